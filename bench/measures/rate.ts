/** The most calls a second that each contender serves. */

import assert from "node:assert/strict";
import { scrape } from "../contenders/spendgate.ts";
import { loadCoreIdleMs } from "../rig/proc.ts";
import type { Line, Measure, Run } from "../row.ts";
import { type Entrant, enter, type Field, interleave } from "./entrant.ts";
import { median, sum } from "./statistics.ts";

/** A core that is busier than this has nothing to spare. */
const SATURATED = 0.9;

interface Round {
  readonly calls: number;
  readonly callsPerSecond: number;
  readonly cpuUs: number;
  readonly loadCoreBusy: number;
}

export function rate(field: Field): Measure {
  return async (run) => race(run, await enter(run, field));
}

/** The rate under a quota, and the share of calls that had to wait for it. */
export function queuedRate(field: Field): Measure {
  return async (run) => {
    const entrants = await enter(run, field);
    const lines = await race(run, entrants);
    return Promise.all(
      lines.map(async (line, i) => {
        const gateways = entrants[i]?.gateways ?? [];
        if (gateways.length === 0) return line;
        const metrics = await scrape(gateways);
        const queued = metrics("spendgate_queued_calls_total", 'result="admitted"');
        const queuedPercent = (100 * queued) / metrics("spendgate_calls_total", 'outcome="forwarded"');
        assert(queuedPercent > 50, `the quota did not bind: ${queuedPercent.toFixed(0)}% of calls waited`);
        return { label: line.label, figures: { ...line.figures, queuedPercent }, note: "held to its quota" };
      }),
    );
  };
}

export function warmUpSeconds({ seconds }: Run): number {
  return Math.ceil((seconds * 2) / 3);
}

export async function race(run: Run, entrants: readonly Entrant[]): Promise<Line[]> {
  await interleave(entrants, 1, (entrant) => flood(entrant, warmUpSeconds(run)));
  const measured = await interleave(entrants, run.rounds, (entrant) => flood(entrant, run.seconds));
  const lines = measured.map(({ entrant, results }) => summarise(entrant, results));
  for (const entrant of entrants) await entrant.sample();
  return lines;
}

export function flood(entrant: Entrant, seconds: number): Promise<Round> {
  const { label, traffic, clients } = entrant;
  return entrant.audited(traffic.connections * clients.length, async () => {
    const before = { cpuUs: entrant.cpuUs(), idleMs: loadCoreIdleMs(), atMs: performance.now() };
    const floods = await Promise.all(clients.map((client) => client.flood(seconds)));
    const loadCoreBusy = 1 - (loadCoreIdleMs() - before.idleMs) / (performance.now() - before.atMs);
    for (const { calls, bytes, errorStatuses, socketErrors } of floods) {
      const expected = traffic.outcome === "refused" ? calls : 0;
      assert(socketErrors === 0, `${label}: ${socketErrors} socket errors`);
      assert(errorStatuses === expected, `${label}: ${errorStatuses} of ${calls} replies had an error status`);
      assert(bytes >= calls * traffic.replyBytes, `${label}: only ${bytes} bytes in ${calls} replies`);
    }
    const calls = sum(floods.map((one) => one.calls));
    const callsPerSecond = sum(floods.map((one) => (one.calls / one.us) * 1e6));
    return { calls, callsPerSecond, cpuUs: (entrant.cpuUs() - before.cpuUs) / calls, loadCoreBusy };
  });
}

function summarise(entrant: Entrant, rounds: readonly Round[]): Line {
  const middle = (figure: keyof Round): number => median(rounds.map((round) => round[figure]));
  const figures = { callsPerSecond: middle("callsPerSecond"), cpuUs: middle("cpuUs"), peakMB: entrant.peakMB() };
  const busy = median(rounds.map(({ callsPerSecond, cpuUs }) => (callsPerSecond * cpuUs) / 1e6));
  if (busy >= SATURATED) return { label: entrant.label, figures };
  const cause = middle("loadCoreBusy") >= SATURATED ? "the load's core was the bottleneck: " : "";
  return { label: entrant.label, figures, note: `${cause}used ${(busy * 100).toFixed(0)}% of its core` };
}
