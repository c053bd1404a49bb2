/** The latency that each contender adds to calls that come at a fixed rate. */

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { direct } from "../contenders/peers.ts";
import { type Gateway, scrape } from "../contenders/spendgate.ts";
import { until } from "../rig/rig.ts";
import type { Figures, Line, Measure } from "../row.ts";
import { type Entrant, enter, type Field, interleave } from "./entrant.ts";
import { flood, WARM_UP_SECONDS } from "./rate.ts";
import { quantile, sum } from "./statistics.ts";

/** The size at which a new store's journal is first checkpointed. If that changes, the row's check says so. */
const FIRST_CHECKPOINT_BYTES = 8 * 1024 * 1024;

interface Pace {
  readonly callsPerSecond: number;
  /** Whether a checkpoint and expiry sweeps must fall within the measurement. Needs a short `session_ttl`. */
  readonly upkeep: boolean;
}

export interface Timings {
  readonly entrant: Entrant;
  readonly delaysMs: readonly number[];
  readonly figures?: Figures;
}

export function latency(field: Field, { callsPerSecond, upkeep }: Pace): Measure {
  return async (run) => {
    const entrants = await enter(run, { ...field, entries: [...field.entries, { contender: direct }] });
    const watched = (entrant: Entrant): Gateway | undefined => (upkeep ? entrant.gateways[0] : undefined);
    const calls = callsPerSecond * run.seconds * run.rounds;
    const warmUpCalls = callsPerSecond * WARM_UP_SECONDS;
    // This process's own code must be warm before it times anyone.
    await paced(entrants.at(-1) as Entrant, callsPerSecond, callsPerSecond);

    // One unbroken round each: after a rest, the first calls would time new connections and recompiled code.
    const measured = await interleave(entrants, 1, async (entrant) => {
      const gateway = watched(entrant);
      if (gateway) await nearCheckpoint(entrant, gateway, warmUpCalls + calls / 2);
      else await flood(entrant, WARM_UP_SECONDS);
      await paced(entrant, callsPerSecond, warmUpCalls);
      const before = gateway && journal(gateway).ino;
      const { delaysMs } = await paced(entrant, callsPerSecond, calls);
      return { delaysMs, checkpoints: Number(gateway !== undefined && journal(gateway).ino !== before) };
    });
    const timings: Timings[] = [];
    for (const { entrant, results } of measured) {
      const checkpoints = watched(entrant) && sum(results.map((round) => round.checkpoints));
      assert(checkpoints !== 0, "no checkpoint fell within the measurement");
      if (watched(entrant)) await checkExpiry(entrant);

      timings.push({ entrant, delaysMs: results.flatMap((round) => round.delaysMs), figures: { checkpoints } });
    }
    return addedToDirect(timings);
  };
}

/** The last of `timings` went straight to the upstream. */
export function addedToDirect(timings: readonly Timings[]): Line[] {
  const base = timings.at(-1)?.delaysMs ?? [];
  const [p50Ms, p99Ms] = [quantile(base, 0.5), quantile(base, 0.99)];
  return timings.map(({ entrant, delaysMs, figures }) => {
    if (delaysMs === base) return { label: entrant.label, figures: { p50Ms, p99Ms } };
    const added = { addedP50Ms: quantile(delaysMs, 0.5) - p50Ms, addedP99Ms: quantile(delaysMs, 0.99) - p99Ms };
    return { label: entrant.label, figures: { ...added, peakMB: entrant.peakMB(), ...figures } };
  });
}

/**
 * An open loop: each call leaves when it is due, whether or not earlier ones were answered, so a stall delays many.
 * Nothing of a call is kept but its delay, or this process's own garbage collection would be timed too.
 */
function paced(entrant: Entrant, callsPerSecond: number, calls: number): Promise<{ delaysMs: number[] }> {
  const [client] = entrant.clients;
  const delaysMs: number[] = [];
  const failures: unknown[] = [];
  const timed = async (): Promise<void> => {
    const send = client.prepare(client.nextIds());
    const sentMs = performance.now();
    const reply = await send();
    const body = await reply.body.text();
    const delayMs = performance.now() - sentMs;
    entrant.checkReply({ status: reply.statusCode, body });
    delaysMs.push(delayMs);
  };
  return entrant.audited(0, async () => {
    for (let sent = 0, startMs = performance.now(); sent < calls; sent++) {
      const waitMs = startMs + (sent * 1000) / callsPerSecond - performance.now();
      if (waitMs > 0) await sleep(waitMs);
      timed().catch((error: unknown) => failures.push(error));
    }
    await until("every reply", async () => delaysMs.length + failures.length === calls);
    assert.ifError(failures[0]);
    return { calls, delaysMs };
  });
}

function journal({ store }: Gateway): { size: number; ino: number } {
  return statSync(join(store, "counts.journal"));
}

/** At a modest rate checkpoints are minutes apart, so the warm-up fills the journal until one is this many calls away. */
async function nearCheckpoint(entrant: Entrant, gateway: Gateway, callsAway: number): Promise<void> {
  const [client] = entrant.clients;
  const call = async (): Promise<void> => entrant.checkReply(await client.call(client.nextIds()));
  const { ino } = journal(gateway);
  for (let calls = 1; ; calls++) {
    // The journal grows as it will when measured only if calls come a few at a time.
    await Promise.all([call(), call(), call(), call()]);
    const now = journal(gateway);
    assert(now.ino === ino, "the journal was checkpointed sooner than the benchmark expects");
    if (calls > 100 && now.size + (now.size / (4 * calls)) * callsAway >= FIRST_CHECKPOINT_BYTES) return;
  }
}

async function checkExpiry({ gateways, traffic }: Entrant): Promise<void> {
  const metrics = await scrape(gateways);
  const made = metrics("spendgate_calls_total") / traffic.walk.callsEach;
  assert(metrics("spendgate_sessions_active") < made, "no session expired");
}
