/** What must be true when the soak ends. */

import type { Gateway, ReportRow } from "./gateway.ts";
import type { Load } from "./load.ts";
import { BUDGET_MICRODOLLARS, SEARCHES, SLOTS, TOOL_CALLS } from "./policy.ts";
import type { Upstream } from "./upstream.ts";

const MiB = 2 ** 20;
/** The journal rises and falls below this however little it holds. */
const JOURNAL_SWING_BYTES = 16 * MiB;
const EXPECTED_ANSWER = /^(200 |4\d\d rate_limited$)/;

export interface Sample {
  readonly residentBytes: number;
  readonly storeBytes: number;
}

export interface Findings {
  readonly upstream: Upstream;
  readonly load: Load;
  readonly audit: Gateway["audit"];
  readonly report: readonly ReportRow[];
  /** The calls that the rate asked for. */
  readonly due: number;
  readonly smallSearches: number;
  /** One a second since the last kill. */
  readonly samples: readonly Sample[];
  /** What the gateway says that it still has, a session's lifetime after the last call. */
  readonly left: { readonly requests: number; readonly sessions: number };
}

export type Check = readonly [name: string, passed: boolean, figures: string];

const whole = (amount: number): string => Math.round(amount).toLocaleString("en-US");
const mebibytes = (bytes: number): string => `${(bytes / MiB).toFixed(1)} MiB`;
const dollars = (microdollars: number): string => `$${(microdollars / 1e6).toFixed(4)}`;
const sum = (amounts: readonly number[]): number => amounts.reduce((total, amount) => total + amount, 0);
const median = (amounts: readonly number[]): number =>
  amounts.toSorted((a, b) => a - b)[amounts.length >> 1] ?? Number.NaN;

export function checks(findings: Findings): Check[] {
  return [...traffic(findings), ...caps(findings), ...leaks(findings), ...records(findings), ...levels(findings)];
}

function traffic({ load, due }: Findings): Check[] {
  const answers = [...load.answers].sort(([, a], [, b]) => b - a);
  return [
    [
      "the rate was kept up",
      load.sent >= 0.95 * due,
      `${whole(load.sent)} calls of ${whole(due)}; ${whole(load.hungUp)} hung up, ${whole(load.killed)} cut by a kill`,
    ],
    [
      "ordinary calls were answered",
      answers.every(([answer]) => EXPECTED_ANSWER.test(answer)) && load.answers.has("200 rate_limited"),
      answers.map(([answer, count]) => `${answer}: ${whole(count)}`).join(", "),
    ],
  ];
}

/** A cap that the traffic never came near would prove nothing, so that fails too. */
function caps({ upstream, smallSearches }: Findings): Check[] {
  const cap = (name: string, seen: number, max: number, format = whole): Check => [
    `cap held: ${name}`,
    seen <= max && seen >= 0.75 * max,
    `the upstream saw at most ${format(seen)} of ${format(max)}`,
  ];
  return [
    cap("a session's searches", upstream.most.searches, SEARCHES),
    cap("a session's MCP calls", upstream.most.toolCalls, TOOL_CALLS),
    cap("a session's model spend", upstream.most.microdollars, BUDGET_MICRODOLLARS, dollars),
    cap("a tenant's searches", upstream.smallSearches, smallSearches),
    cap("calls at once", upstream.mostAtOnce, SLOTS),
  ];
}

function leaks({ upstream, left }: Findings): Check[] {
  return [
    ["no slot leaked", upstream.mostGathered === SLOTS, `${upstream.mostGathered} of ${SLOTS} could be taken at once`],
    [
      "no request or session is left",
      left.requests + left.sessions === 0,
      `${left.requests} requests in flight, ${left.sessions} live sessions`,
    ],
  ];
}

function records({ upstream, load, report, audit }: Findings): Check[] {
  const rowsOf = (name: string): ReportRow[] => report.filter(({ tool }) => tool.startsWith(`${name}.`));
  const counts = Object.entries(upstream.calls).map(([name, saw]) => {
    return { name, saw, reported: sum(rowsOf(name).map(({ calls }) => calls)) };
  });
  // A call is counted before it is sent, so a hang-up or a kill between the two leaves one too many.
  const extra = sum(counts.map(({ saw, reported }) => reported - saw));
  // A call that was broken off is charged an estimate, which may be more than was billed.
  const microdollars = (column: "usd" | "estimated_usd"): number =>
    Math.round(sum(rowsOf("llm").map((row) => row[column])) * 1e6);
  const [spend, estimated] = [microdollars("usd"), microdollars("estimated_usd")];
  return [
    [
      "every call is in the report",
      counts.every(({ saw, reported }) => reported >= saw) && extra <= load.hungUp + load.killed,
      counts.map(({ name, saw, reported }) => `${name} ${whole(reported)} for ${whole(saw)}`).join(", "),
    ],
    [
      "all model spend is in the report",
      spend >= upstream.billedMicrodollars && spend - estimated <= upstream.billedMicrodollars,
      `${dollars(spend)}, of which ${dollars(estimated)} estimated, for ${dollars(upstream.billedMicrodollars)} billed`,
    ],
    [
      "the audit chain verifies",
      audit.faults.length === 0,
      [`${whole(audit.lines)} lines in ${audit.files} files`, ...audit.faults].join("; "),
    ],
  ];
}

/** The first third of the last stretch is the new process warming up. The other two are compared. */
function levels({ samples }: Findings): Check[] {
  const third = Math.floor(samples.length / 3);
  const level = (
    name: string,
    figure: (part: readonly Sample[]) => number,
    allowed: (before: number) => number,
  ): Check => {
    const [before, after] = [figure(samples.slice(third, 2 * third)), figure(samples.slice(2 * third))];
    return [
      name,
      after <= allowed(before),
      `${mebibytes(before)}, then ${mebibytes(after)}, over ${third} samples each`,
    ];
  };
  return [
    level(
      "memory is level (median resident)",
      (part) => median(part.map(({ residentBytes }) => residentBytes)),
      (before) => 1.1 * before,
    ),
    level(
      "disk is level (the store's peak)",
      (part) => Math.max(...part.map(({ storeBytes }) => storeBytes)),
      (before) => Math.max(1.25 * before, JOURNAL_SWING_BYTES),
    ),
  ];
}
