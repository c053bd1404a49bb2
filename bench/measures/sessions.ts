/** The gateway with many live sessions: its rate, memory, scrapes and restarts. */

import assert from "node:assert/strict";
import { NO_CAP, pattern } from "../contenders/policies.ts";
import { type Gateway, scrape, spendgate } from "../contenders/spendgate.ts";
import { fixedSessions, search } from "../load/traffic.ts";
import { getText, type StartUpstream } from "../rig/upstreams.ts";
import type { Figures, Line, Measure } from "../row.ts";
import { type Entrant, enter } from "./entrant.ts";
import { flood, race } from "./rate.ts";
import { medianOf } from "./statistics.ts";

const SCRAPES = 9;

/** `sessions` gives each line's label and its number of live sessions. */
export function liveSessions(upstream: StartUpstream, sessions: Record<string, number>): Measure {
  const entries = Object.entries(sessions).map(([label, live]) => ({
    label,
    contender: spendgate(pattern({ cap: NO_CAP })),
    traffic: { ...search(), walk: fixedSessions(live), capped: false },
  }));
  return async (run) => {
    const entrants = await enter(run, { upstream, traffic: search(), entries });
    for (const entrant of entrants) await populate(entrant);
    const lines: Line[] = [];
    for (const [i, line] of (await race(run, entrants)).entries())
      lines.push({ ...line, figures: { ...line.figures, ...(await operate(entrants[i] as Entrant)) } });
    return lines;
  };
}

async function active(gateway: Gateway): Promise<number> {
  return (await scrape([gateway]))("spendgate_sessions_active");
}

async function populate(entrant: Entrant): Promise<void> {
  const { walk, connections } = entrant.traffic;
  for (let calls = 0; (await active(entrant.gateways[0] as Gateway)) < walk.live; ) {
    assert(calls < 3 * walk.live + 1e6, `${calls} calls did not make ${walk.live} live sessions`);
    calls += (await flood(entrant, walk.live > 1e5 ? 4 : 1)).calls;
    // The last calls of a flood may never have left, and their sessions would wait for the next lap.
    entrant.clients[0].next -= 4 * connections;
  }
}

async function operate(entrant: Entrant): Promise<Figures> {
  const gateway = entrant.gateways[0] as Gateway;
  const scrapeMs = await medianOf(SCRAPES, async () => {
    // Fresh calls, so that no scrape is answered from the one before.
    await entrant.sample();
    const startedMs = performance.now();
    await getText(`${gateway.adminUrl}/metrics`);
    return performance.now() - startedMs;
  });
  const besidesCacheMB = Number(entrant.peakMB()) - (await scrape([gateway]))("spendgate_cache_bytes") / 1e6;
  const restarted = await restart(gateway, "SIGTERM", entrant.traffic.walk.live);
  // So that the crash has fresh commits to recover.
  await entrant.clients[0].flood(1);
  const recovered = await restart(restarted, "SIGKILL", entrant.traffic.walk.live);
  return { besidesCacheMB, scrapeMs, restartMs: restarted.startMs, recoveryMs: recovered.startMs };
}

async function restart(gateway: Gateway, signal: NodeJS.Signals, live: number): Promise<Gateway> {
  const next = await gateway.restart(signal);
  assert.equal(await active(next), live, `sessions were lost over ${signal}`);
  return next;
}
