import { readFileSync } from "node:fs";
import { openAuditLog } from "../../gateway/audit/log.ts";
import { silentLog } from "../../gateway/log.ts";
import { NO_CHARGE } from "../../policies/usage.ts";

export const START_MS = Date.UTC(2026, 11, 1);

export function open(file, { secrets = [], log = silentLog, nowMs = () => START_MS } = {}) {
  return openAuditLog(file, { log, secrets: () => secrets, nowMs });
}

/** The `n`th call of a run in which calls don't overlap. */
export function outcome(n, { params = { query: `q${n}` }, caller = {}, call = {}, ...rest } = {}) {
  return {
    kind: "forwarded",
    call: {
      caller: { tenant: "acme", session: "s1", sessionNamed: true, credential: "", ...caller },
      upstream: "api",
      tool: "web.search",
      model: "",
      estimate: { tokens: 0, nanodollars: 5_000_000, metered: false },
      params: () => params,
      fingerprint: () => `fingerprint-${n}`,
      ...call,
    },
    tool: "web.search",
    status: 200,
    decidedAtMs: START_MS + n,
    settledAtMs: START_MS + n,
    decidedSeq: 2 * n - 1,
    settledSeq: 2 * n,
    waitedMs: 0,
    end: { httpStatus: 200, durationMs: 0, tokens: 0, nanodollars: 5_000_000 },
    unsent: false,
    charge: { ...NO_CHARGE, nanodollars: 5_000_000 },
    outgrewHold: false,
    fired: [],
    limits: [],
    ...rest,
  };
}

/** One run of a gateway that logs these outcomes. */
export async function writeLog(file, outcomes, options) {
  const audit = await open(file, options);
  for (const each of outcomes) audit.call(each);
  await audit.close();
}

export function outcomes(count) {
  return Array.from({ length: count }, (_, i) => outcome(i + 1));
}

/** The whole lines, so it can be used while the log is being written. */
export function rawLines(file) {
  return readFileSync(file, "utf8").split("\n").slice(0, -1);
}

export function readLog(file) {
  return rawLines(file).map((line) => JSON.parse(line));
}

export function readCalls(file) {
  return readLog(file).filter(({ event }) => event === "call");
}

export function recordingLog() {
  const errors = [];
  return { errors, log: { debug() {}, info() {}, warn() {}, error: (_details, message) => errors.push(message) } };
}
