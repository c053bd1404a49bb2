/** Rows with no load of calls: starting, the commands, and the store on its own. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { pattern } from "../contenders/policies.ts";
import { CLI, policyFile, spendgate, startGateway } from "../contenders/spendgate.ts";
import { search } from "../load/traffic.ts";
import { memoryMB } from "../rig/proc.ts";
import { CONTENDER_CORE, LOAD_CORE, repo, tsx } from "../rig/rig.ts";
import type { StartUpstream } from "../rig/upstreams.ts";
import type { Line, Measure } from "../row.ts";
import { Entrant } from "./entrant.ts";
import { median, medianOf } from "./statistics.ts";

const IDLE_MS = 1000;
export const SHORT_LOG = "spendgate, a third as many";

function ours(measure: Measure): Measure {
  return async (run) => (run.includes(spendgate(pattern())) ? measure(run) : []);
}

export function startUp(startUpstream: StartUpstream): Measure {
  return ours(async (run) => {
    const upstream = await startUpstream(run.rig);
    const idle: number[] = [];
    const startMs = await medianOf(run.rounds, async () => {
      const gateway = await startGateway(run.rig, pattern(), { upstream });
      // Calls come before the reading, so that it includes whatever is loaded on first use.
      await new Entrant(run, "spendgate", search(), upstream, [gateway]).sample();
      await sleep(IDLE_MS);
      idle.push(memoryMB(gateway.pid, "VmRSS"));
      return gateway.startMs;
    });
    return [{ label: "spendgate", figures: { startMs, idleMB: median(idle) } }];
  });
}

export const check = ours(async ({ rig, rounds }) => {
  const lines: Line[] = [];
  for (const tools of [1, 100]) {
    const file = policyFile(rig, pattern({ tools }), "http://127.0.0.1:9000");
    const commandMs = await medianOf(rounds, async () => {
      const startedMs = performance.now();
      const output = await rig.start(CONTENDER_CORE, [process.execPath, CLI, "check", file]).output();
      assert(output.includes(`cap_search${tools - 1}`), "check left out a hook");
      return performance.now() - startedMs;
    });
    lines.push({ label: `spendgate, ${2 * tools} hooks`, figures: { commandMs } });
  }
  return lines;
});

/** In a process of its own, so that its files and its child are cleared up with the rig. */
export const replay = ours(async ({ rig, seconds }) => {
  const line = async (label: string, calls: number): Promise<Line> => {
    const script = `const { benchReplay } = await import(${JSON.stringify(pathToFileURL(repo("bench/replay.ts")))});
      console.log(JSON.stringify(await benchReplay(${calls})));`;
    const output = await rig.start(CONTENDER_CORE, tsx("--input-type=module", "--eval", script)).output();
    const { callsPerSecond, peakMiB } = JSON.parse(output) as { callsPerSecond: number; peakMiB: number };
    return { label, figures: { callsPerSecond, peakMB: (peakMiB * 2 ** 20) / 1e6 } };
  };
  const calls = seconds * 300_000;
  return [await line(`spendgate, ${calls.toLocaleString("en-US")} calls`, calls), await line(SHORT_LOG, calls / 3)];
});

/** The script starts its own Redis, so the two share both cores. */
export const redisAdmissions = ours(async ({ rig, seconds }) => {
  const script = tsx(repo("bench/redis-admissions.ts"), "--seconds", String(seconds));
  const table = await rig.start(`${CONTENDER_CORE},${LOAD_CORE}`, script).output();
  const cases = [...table.matchAll(/'(.+)' *│ *([\d.]+) *│ *([\d.]+) *│ *([\d.]+)/g)];
  assert(cases.length > 0, `no figures in: ${table}`);
  return cases.map(([, label = "", rate, redisUs, nodeUs]) => ({
    label,
    figures: { callsPerSecond: Number(rate), cpuUs: Number(nodeUs), redisCpuUs: Number(redisUs) },
  }));
});
