import { decode } from "@msgpack/msgpack";
import { type Unit, units } from "../../../policies/usage.ts";
import { spreadOf } from "../spread.ts";
import type { Concentration, RankedSession, Spread } from "../store.ts";
import type { Script } from "./connection.ts";
import { countScript, histogramsScript, topScript } from "./lua/figures.ts";

/** When more sessions than these sweeps cover expire at once, the figures lag until the heartbeats catch up. */
const MAX_SWEEPS = 20;

type Run = (script: Script, args: readonly (string | number)[]) => Promise<Buffer>;

export async function concentration(run: Run): Promise<Concentration> {
  const [sessions, histograms] = await ask<[number, [count: number, sum: number][][]]>(run, histogramsScript, []);
  const spreads = units.map(async (unit, i) => [unit, await spread(run, unit, histograms[i] ?? [], sessions)]);
  return { sessions, units: Object.fromEntries(await Promise.all(spreads)) as Concentration["units"] };
}

export async function topSessions(run: Run, unit: Unit, count: number): Promise<RankedSession[]> {
  const flat = count > 0 ? await ask<string[]>(run, topScript, [unit, count]) : [];
  return flat.flatMap((key, i) => (i % 2 === 0 ? { key, amount: Math.floor(Number(flat[i + 1])) } : []));
}

async function spread(run: Run, unit: Unit, histogram: [number, number][], sessions: number): Promise<Spread> {
  const buckets = histogram.map(([count, sum]) => ({ count, sum }));
  let border: number | undefined;
  const estimate = spreadOf(buckets, sessions, (floor) => {
    border = floor;
    return undefined;
  });
  if (border === undefined) return estimate;
  return { ...estimate, runaways: await ask<number>(run, countScript, [unit, border]) };
}

async function ask<Answer>(run: Run, script: Script, args: readonly (string | number)[]): Promise<Answer> {
  for (let sweeps = 1; ; sweeps++) {
    const [behind, answer] = decode(await run(script, args)) as [boolean, Answer];
    if (!behind || sweeps === MAX_SWEEPS) return answer;
  }
}
