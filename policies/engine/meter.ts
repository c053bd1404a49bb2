import type { Caller } from "../call.ts";
import type { Limit, Policy } from "../policy.ts";
import { limitRow, quotaRow, sessionFields, sessionRow } from "../rows.ts";
import { toolKey } from "../tools.ts";
import { amountOf, type Fields, WINDOW_BUCKETS } from "../txn.ts";
import type { Tab } from "./tabs.ts";

/** Calls reach the upstream a varying time after they are counted, so a quota's window is kept a little longer. */
const QUOTA_MARGIN = 0.04;
const MAX_QUOTA_MARGIN_MS = 1000;
/** Enough to make up for a pause of the garbage collector. */
const MIN_BURST_MS = 50;

/** Spaces a quota's calls out: each moves a time in the quota's row forward, and it may run only so far ahead. */
export interface Pace {
  readonly fields: readonly [string];
  readonly msPerAmount: number;
  readonly burstMs: number;
}

/** Where one limit's count lives for one tool, and how to read it. */
export class Meter {
  readonly limit: Limit;
  /** Limits that count the same thing have the same identity, whatever their ids and sizes, and share a count. */
  readonly identity: string;
  readonly tab: Tab;
  readonly usedFields: readonly string[];
  /** `usedFields` and the hold. */
  readonly takenFields: readonly string[];
  /** The session's total in this limit's unit. */
  readonly totalFields: readonly string[];
  readonly pace: Pace | undefined;
  /** The session's field that raises this limit, if grants do. */
  readonly grantField: string | undefined;
  /** The count is in the session's row, and ends with it. */
  readonly inSession: boolean;
  /** The count is a named run's, and lasts as long as the run keeps calling. */
  readonly followsRun: boolean;
  /** Set when the count is one of its own that the session's counts by tool may know better. */
  readonly covers: ((toolKey: string) => boolean) | undefined;
  readonly #ttlMs: number;
  readonly #globalRow: string;
  readonly #quotaRow: string | undefined;

  /** `per` differs from the limit's for a run's limit on calls that name no run. */
  constructor(policy: Policy, limit: Limit, per: Limit["per"], tool: string) {
    const { unit, window } = limit;
    this.limit = limit;
    this.identity = identityOf(limit, per, tool);
    this.#globalRow = limitRow(this.identity, "");
    this.#quotaRow = limit.quota ? quotaRow(limit.upstream ?? "") : undefined;
    this.inSession = per === "session" && window === undefined && unit !== "concurrent";
    this.followsRun = per === "run" && window === undefined;
    this.totalFields = [unit];

    const ofSession = per === "session" || per === "run";
    this.grantField = ofSession && unit !== "concurrent" ? sessionFields.granted[unit] : undefined;

    let windowMs = window?.type === "sliding" ? window.ms : 0;
    if (limit.quota) windowMs += Math.min(windowMs * QUOTA_MARGIN, MAX_QUOTA_MARGIN_MS);
    this.pace = limit.quota && windowMs > 0 && limit.max > 0 ? paceOf(this.identity, limit.max, windowMs) : undefined;
    if (windowMs > 0) this.#ttlMs = Math.ceil(windowMs * (1 + 2 / WINDOW_BUCKETS));
    else this.#ttlMs = ofSession ? policy.settings.sessionTtlMs : Infinity;

    const own = this.inSession ? sessionFields.limit(this.identity) : "used";
    const held = this.inSession ? sessionFields.held(own) : "held";
    const narrowed = limit.upstream !== undefined || limit.except !== undefined || limit.eachTool;
    if (unit === "concurrent") {
      this.tab = { unit, used: undefined, held, windowMs };
      this.usedFields = [];
    } else if (this.inSession && !narrowed && limit.tools === undefined) {
      // Every session records its totals and its counts by tool, so a cap added later loses nothing.
      this.tab = { unit, used: undefined, held: undefined, windowMs };
      this.usedFields = this.totalFields;
    } else if (this.inSession && !narrowed && limit.tools?.literal) {
      this.tab = { unit, used: undefined, held, windowMs };
      this.usedFields = limit.tools.globs.map((key) => sessionFields.tool(unit, key));
    } else {
      this.tab = { unit, used: own, held, windowMs };
      this.usedFields = [own];
      if (this.inSession) this.covers = coverage(policy, limit, tool);
    }
    this.takenFields =
      unit === "calls" ? this.usedFields : [...this.usedFields, this.tab.held ?? sessionFields.held(unit)];
  }

  rowKey({ tenant, session, runId }: Caller): string {
    const { per } = this.limit;
    if (this.inSession) return sessionRow(tenant, session);
    if (per === "global") return this.#globalRow;
    if (per === "tenant") return limitRow(this.identity, tenant);
    return limitRow(this.identity, `${tenant}\t${per === "run" ? (runId ?? session) : session}`);
  }

  /** The queue that calls wait in for this count. All of an upstream's quotas have one. */
  lane(rowKey: string): string {
    return this.#quotaRow ?? rowKey;
  }

  maxFor(tenant: string): number {
    return this.limit.overrides.get(tenant) ?? this.limit.max;
  }

  /** The end of the current calendar period, or 0. */
  untilMs(nowMs: number): number {
    const { window } = this.limit;
    return window?.type === "calendar" ? window.endMs(nowMs) : 0;
  }

  ttlMs(nowMs: number): number {
    return this.limit.window?.type === "calendar" ? this.untilMs(nowMs) - nowMs : this.#ttlMs;
  }

  /** What the session's counts by tool say that this limit has used. */
  seed(fields: Fields, nowMs: number): number {
    if (this.covers === undefined) return 0;
    const prefix = `${this.limit.unit}:`;
    let sum = 0;
    for (const field in fields) {
      if (field.startsWith(prefix) && this.covers(field.slice(prefix.length))) sum += amountOf(fields[field], nowMs);
    }
    return sum;
  }

  /** How long until a window holds no more than `room`. Undefined if time alone won't bring that. */
  msUntil(fields: Fields, room: number, nowMs: number): number | undefined {
    const accruals = fields.used;
    if (room < 0 || this.limit.window === undefined) return undefined;
    if (typeof accruals !== "object") return 0;
    let kept = 0;
    for (let i = accruals.length - 2; i >= 0; i -= 2) {
      kept += accruals[i + 1] as number;
      if (kept > room) return Math.max(0, (accruals[i] as number) - nowMs);
    }
    return 0;
  }
}

export function appliesTo(limit: Limit, upstream: string, tool: string): boolean {
  return (limit.upstream ?? upstream) === upstream && picks(limit, tool);
}

export function picks(limit: Limit, tool: string): boolean {
  return (limit.tools?.matches(tool) ?? true) && !limit.except?.matches(tool);
}

/** Part of the stored format. `except` is left out, so that a new `rate_limits` entry resets no other. */
function identityOf(
  { quota, unit, window, tools, eachTool, upstream }: Limit,
  per: Limit["per"],
  tool: string,
): string {
  const span = window?.type === "calendar" ? `${window.period}@${window.timezone}` : (window?.ms ?? "");
  const filter = eachTool ? tool : (tools?.globs.join(",") ?? "");
  return [quota ? "quota" : per, unit, span, upstream ?? "", filter].join("|");
}

/** Counts by tool don't say which upstream served them, so only tools that can be on no other are taken. */
function coverage(policy: Policy, limit: Limit, tool: string): (key: string) => boolean {
  if (limit.eachTool) return (key) => key === tool;
  const owners = (key: string): string[] =>
    policy.upstreams
      .filter(
        (upstream) =>
          key.startsWith(`${toolKey(upstream.name)}_`) ||
          upstream.tools.some((known) => known.key === key) ||
          (upstream.tool !== undefined && toolKey(upstream.tool) === key),
      )
      .map(({ name }) => name);
  const anywhere = limit.upstream === undefined || policy.upstreams.length === 1;
  return (key) => picks(limit, key) && (anywhere || owners(key).join() === limit.upstream);
}

function paceOf(identity: string, max: number, windowMs: number): Pace {
  const msPerAmount = (windowMs * (1 + 1 / WINDOW_BUCKETS)) / max;
  // A burst is paid for by a stall when the window fills, so a short window allows little. Over a long one nobody
  // can wait for the next call's turn, and ordinary work comes in bursts.
  const burstMs =
    windowMs > 2 * 60_000
      ? windowMs / 4
      : Math.min(windowMs / 4, Math.max(windowMs / 50, MIN_BURST_MS, 2 * msPerAmount));
  return { fields: [`pace:${identity}`], msPerAmount, burstMs };
}
