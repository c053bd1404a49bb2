/** How fast `spendgate replay` runs, and in how much memory. Needs `npm run build`. Run alone: `tsx bench/replay.ts [CALLS]`. */

import { execFile } from "node:child_process";
import { mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { openAuditLog } from "../gateway/audit/log.ts";
import type { Report } from "../gateway/audit/replay/tally.ts";
import { silentLog } from "../gateway/log.ts";
import type { Outcome } from "../gateway/outcome.ts";
import { NO_CHARGE } from "../policies/usage.ts";

const BUILT_CLI = fileURLToPath(new URL("../dist/spendgate.js", import.meta.url));
const PRINT_PEAK = "data:text/javascript,process.on('exit',()=>console.error(process.resourceUsage().maxRSS))";
const START_MS = Date.UTC(2026, 0, 1);
const LIVE_SESSIONS = 1000;
const CALLS_PER_SESSION = 12;
const CAP = 10;
const PRICE = 5_000_000;
/** Calls in flight together. Their lines are written last first, so replay has to reorder them. */
const WAVE = 50;

const POLICY = `
gateway:
  session_ttl: 1m
  upstreams:
    api: { url: "http://127.0.0.1:9", tools: { web.search: { match: GET /search, cost_usd: 0.005 } } }
execution:
  hooks:
    - id: warn
      on: tool_end
      condition: { type: expression, expr: "session.tool_calls.web_search.count == 5" }
      action: { type: inject_message, content: Half of the searches are used. }
    - id: cap
      on: tool_start
      condition: { type: expression, expr: "session.tool_calls.web_search.count >= ${CAP}" }
      action:
        type: gate
        result:
          status: rate_limited
          fallback_tool: cache.get
          fallback_params: { key: "search:{{tool.params.query}}" }
`;

export interface ReplayResult {
  readonly calls: number;
  readonly logBytes: number;
  /** Over the whole command, start-up included. */
  readonly callsPerSecond: number;
  readonly peakMiB: number;
}

/** Replays a log of uncapped searches under a session cap with a cached fallback, and checks the report. */
export async function benchReplay(calls: number, cli = BUILT_CLI): Promise<ReplayResult> {
  const dir = await mkdtemp(join(tmpdir(), "spendgate-replay-"));
  const [log, policy] = [join(dir, "audit.jsonl"), join(dir, "app.yaml")];
  try {
    await writeFile(policy, POLICY);
    const overCap = await writeLog(log, calls);
    const startedMs = performance.now();
    const args = ["--import", PRINT_PEAK, cli, "replay", log, policy, "--json"];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { maxBuffer: Infinity });
    const seconds = (performance.now() - startedMs) / 1000;
    const { outcomes } = JSON.parse(stdout) as Report;
    if (outcomes.forwarded !== calls - overCap || outcomes.fallback + outcomes.refused !== overCap)
      throw new Error(`${overCap} of ${calls} calls were over the cap, but replay gave ${JSON.stringify(outcomes)}`);
    const logBytes = (await stat(log)).size;
    return { calls, logBytes, callsPerSecond: calls / seconds, peakMiB: Number(stderr) / 1024 };
  } finally {
    await rm(dir, { recursive: true });
  }
}

/** Resolves to the number of calls that are over the cap. */
async function writeLog(file: string, calls: number): Promise<number> {
  const secrets = ["a-provider-key-0123456789"];
  const audit = await openAuditLog(file, { log: silentLog, secrets: () => secrets, nowMs: () => START_MS });
  let overCap = 0;
  for (let first = 0; first < calls; first += WAVE) {
    const size = Math.min(WAVE, calls - first);
    for (let i = size - 1; i >= 0; i--) {
      audit.call(search(first + i, 2 * first + i + 1, 2 * (first + size) - i));
      if (ordinal(first + i) >= CAP) overCap++;
    }
    // Nothing else slows this loop down to the disk's pace.
    while (audit.health().waitingLines > 10_000) await nextTurn();
  }
  await audit.close();
  return overCap;
}

function ordinal(n: number): number {
  return Math.floor(n / LIVE_SESSIONS) % CALLS_PER_SESSION;
}

function search(n: number, decidedSeq: number, settledSeq: number): Outcome {
  const session = `session-${Math.floor(n / (LIVE_SESSIONS * CALLS_PER_SESSION))}-${n % LIVE_SESSIONS}`;
  const query = `what is known about subject ${ordinal(n) === CAP ? n - LIVE_SESSIONS : n}`;
  const unnamed = { userId: undefined, agentId: undefined, runId: undefined };
  return {
    kind: "forwarded",
    call: {
      caller: { tenant: "acme", session, sessionNamed: true, credential: "", ...unnamed },
      upstream: "api",
      tool: "web.search",
      model: "",
      estimate: { tokens: 0, nanodollars: PRICE, metered: false },
      params: () => ({ query }),
      fingerprint: () => String(n).padStart(22, "f"),
    },
    tool: "web.search",
    credentialName: "env.SEARCH_KEY",
    status: 200,
    decidedAtMs: START_MS + n,
    settledAtMs: START_MS + n + 1,
    decidedSeq,
    settledSeq,
    waitedMs: 0,
    refusal: undefined,
    end: { httpStatus: 200, error: undefined, durationMs: 1, tokens: 0, nanodollars: PRICE, result: undefined },
    unsent: false,
    charge: { ...NO_CHARGE, nanodollars: PRICE },
    outgrewHold: false,
    fired: [],
    limits: [],
    auditFields: undefined,
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(await benchReplay(Number(process.argv[2] ?? 1e6)));
