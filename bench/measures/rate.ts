/** The most calls a second that each contender serves. */

import assert from "node:assert/strict";
import { scrape } from "../contenders/spendgate.ts";
import { idleMs } from "../rig/proc.ts";
import { CONTENDER_CORE, LOAD_CORE } from "../rig/rig.ts";
import type { Line, Measure, Run } from "../row.ts";
import { type Entrant, enter, type Field, interleave } from "./entrant.ts";
import { median, sum } from "./statistics.ts";

/** A core that is busier than this has nothing to spare. */
const SATURATED = 0.9;

interface Round {
  readonly calls: number;
  readonly callsPerSecond: number;
  readonly cpuUs: number;
  readonly ownCoreBusy: number;
  readonly loadCoreBusy: number;
}

export function rate(field: Field): Measure {
  return async (run) => race(run, await enter(run, field));
}

/** The rate under a quota, and the share of calls that had to wait for it. */
export function queuedRate(field: Field): Measure {
  return async (run) => {
    const entrants = await enter(run, field);
    // One long round, since opening a connection for each tenant would be most of a short one.
    const lines = await race({ ...run, rounds: 1, seconds: run.rounds * run.seconds }, entrants);
    return Promise.all(
      lines.map(async (line, i) => {
        const gateways = entrants[i]?.gateways ?? [];
        if (gateways.length === 0) return line;
        const metrics = await scrape(gateways);
        const queuedPercent = (100 * metrics("spendgate_queued_calls_total")) / metrics("spendgate_calls_total");
        assert(queuedPercent > 50, `the quota did not bind: ${queuedPercent.toFixed(0)}% of calls waited`);
        return { label: line.label, figures: { ...line.figures, queuedPercent }, note: "held to its quota" };
      }),
    );
  };
}

/** On one core the compiler shares the processor with the load, and Node's contenders take this long to level off. */
export const WARM_UP_SECONDS = 5;

export async function race(run: Run, entrants: readonly Entrant[]): Promise<Line[]> {
  await interleave(entrants, 1, (entrant) => flood(entrant, WARM_UP_SECONDS));
  const measured = await interleave(entrants, run.rounds, (entrant) => flood(entrant, run.seconds));
  const lines = measured.map(({ entrant, results }) => summarise(entrant, results));
  for (const entrant of entrants) await entrant.sample();
  return lines;
}

export function flood(entrant: Entrant, seconds: number): Promise<Round> {
  const { label, traffic, clients } = entrant;
  return entrant.audited(traffic.connections * clients.length, async () => {
    const [cpuBeforeUs, ownCore, loadCore] = [entrant.cpuUs(), watchCore(CONTENDER_CORE), watchCore(LOAD_CORE)];
    const floods = await Promise.all(clients.map((client) => client.flood(seconds)));
    for (const { calls, bytes, errorStatuses, socketErrors } of floods) {
      const expected = traffic.outcome === "refused" ? calls : 0;
      assert(socketErrors === 0, `${label}: ${socketErrors} socket errors`);
      assert(errorStatuses === expected, `${label}: ${errorStatuses} of ${calls} replies had an error status`);
      assert(bytes >= calls * traffic.replyBytes, `${label}: only ${bytes} bytes in ${calls} replies`);
    }
    const calls = sum(floods.map((one) => one.calls));
    const callsPerSecond = sum(floods.map((one) => (one.calls / one.us) * 1e6));
    const cpuUs = (entrant.cpuUs() - cpuBeforeUs) / calls;
    return { calls, callsPerSecond, cpuUs, ownCoreBusy: ownCore(), loadCoreBusy: loadCore() };
  });
}

/** The function gives the share of the time since now that the core has been busy. */
function watchCore(core: string): () => number {
  const [idleBeforeMs, startMs] = [idleMs(core), performance.now()];
  return () => 1 - (idleMs(core) - idleBeforeMs) / (performance.now() - startMs);
}

function summarise(entrant: Entrant, rounds: readonly Round[]): Line {
  const middle = (figure: keyof Round): number => median(rounds.map((round) => round[figure]));
  const figures = { callsPerSecond: middle("callsPerSecond"), cpuUs: middle("cpuUs"), peakMB: entrant.peakMB() };
  const busy = median(rounds.map(({ callsPerSecond, cpuUs }) => (callsPerSecond * cpuUs) / 1e6));
  if (busy >= SATURATED) return { label: entrant.label, figures };
  const used = `used ${(busy * 100).toFixed(0)}% of its core`;
  const noted = (note: string): Line => ({ label: entrant.label, figures, note });
  if (middle("ownCoreBusy") - busy > 1 - SATURATED) return noted(`${used}, and other work took some`);
  return noted(middle("loadCoreBusy") >= SATURATED ? `${used}: the load's core was the bottleneck` : used);
}
