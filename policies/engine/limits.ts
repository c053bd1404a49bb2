import type { Refusal } from "../call.ts";
import type { Estimate } from "../usage.ts";
import type { CallScope } from "./call-scope.ts";
import type { RowDraft } from "./draft.ts";
import type { Effects } from "./hooks.ts";
import type { Meter } from "./meter.ts";
import { amountIn, type Cost } from "./tabs.ts";
import { busyRefusal, limitRefusal, unmeterableRefusal, unpricedRefusal } from "./wording.ts";

/** How long a call waits to see what calls in flight will really cost. */
export const MAX_HOLD_WAIT_MS = 60_000;
/** Nothing says when a call in flight will end. */
export const IN_FLIGHT_RETRY_MS = 1000;
/** The smallest output limit that every provider accepts. */
const MIN_OUTPUT_LIMIT = 16;
/** Until this time, in the quota's row, calls are waiting on some gateway. */
export const CONTENDED = "contended";
const CONTENDED_FIELDS = [CONTENDED];

/** Where a call stands towards the queues. */
export interface Turn {
  readonly waitedMs: number;
  /** A fresh reply will answer the call, so gates apply to it but nothing counts. */
  readonly free: boolean;
  /** Whether other calls are ahead of this one in a lane. */
  behind(lane: string): boolean;
  /** Whether the lane has given this call its turn. */
  leads(lane: string): boolean;
}

/** Something in a call's way. */
export interface Obstacle {
  /** What the call is told if it doesn't wait. */
  readonly refusal: Refusal;
  readonly lane: string;
  /** The call may wait until it has waited this long in all. */
  readonly maxWaitMs: number;
  /** No try can succeed sooner, unless a call in flight settles. */
  readonly retryInMs: number;
}

/** One limit, as it applies to one call. */
export interface Entry {
  readonly meter: Meter;
  readonly row: RowDraft;
  /** With any override or grant. */
  readonly max: number;
  readonly untilMs: number;
  /** What the row lacks of the session's counts by tool. */
  readonly unseeded: number;
  /** Settled use: as the snapshot had it, and then as each commit reports it. */
  used: number;
  readonly held: number;
}

export interface Fit extends Cost {
  /** Set when the budget affords less output than the estimate assumed. */
  readonly outputLimit: number | undefined;
}

export function canWait({ maxWaitMs, retryInMs }: Obstacle, turn: Turn): boolean {
  return turn.waitedMs + retryInMs < maxWaitMs;
}

export function entriesOf(scope: CallScope): Entry[] {
  const { call, plan, draft } = scope;
  const { caller } = call;
  return (caller.runId === undefined ? plan.meters : plan.runMeters).map((meter) => {
    const row = meter.inSession ? scope.session : draft.row(meter.rowKey(caller));
    const untilMs = meter.untilMs(draft.nowMs);
    if (untilMs > 0) draft.expiresMs = Math.min(draft.expiresMs, untilMs);
    const used = row.sum(meter.usedFields, draft.nowMs);
    // A stale snapshot could hide counts by tool that a new count must start from.
    if (meter.covers !== undefined && used === 0) guardTotal(row, meter, 0, 0, draft.nowMs);
    // As for a session, a refused call keeps a run's count alive.
    if (meter.followsRun) row.ttlMs = meter.ttlMs(draft.nowMs);
    const unseeded = Math.max(0, meter.seed(row.fields, draft.nowMs) - used);
    const held = row.sum(meter.takenFields, draft.nowMs) - used;
    return {
      meter,
      row,
      max: meter.maxFor(caller.tenant) + scope.granted(meter.grantField),
      untilMs,
      unseeded,
      used: used + unseeded,
      held,
    };
  });
}

/** Calls can change a session's counts by tool without joining a limit's own count, but not without its total. */
function guardTotal(session: RowDraft, { totalFields }: Meter, fall: number, rise: number, nowMs: number): void {
  const total = session.sum(totalFields, nowMs);
  session.guard(totalFields, total - fall, total + rise);
}

function isShadow({ meter }: Entry, scope: CallScope): boolean {
  return meter.limit.shadow || scope.plan.policy.settings.shadow;
}

/** Lowers an open output limit to what the tightest budget affords. */
export function fit(estimate: Estimate, entries: readonly Entry[], scope: CallScope, turn: Turn): Fit {
  const { tokens, nanodollars = 0, metered, openOutput } = estimate;
  let cut = 0;
  if (openOutput !== undefined) {
    for (const entry of entries) {
      const { unit, maxWaitMs, window } = entry.meter.limit;
      const perToken = unit === "tokens" ? 1 : unit === "usd" ? openOutput.nanodollarsPerToken : 0;
      if (perToken === 0 || isShadow(entry, scope)) continue;
      // What a wait would bring back is not given up: a window's use, and other calls' holds.
      const waitsForWindow = window?.type === "sliding" && turn.waitedMs < maxWaitMs;
      const waitsForHolds = turn.waitedMs < holdWaitMs(entry);
      const room = entry.max - (waitsForWindow ? 0 : entry.used) - (waitsForHolds ? 0 : entry.held);
      cut = Math.max(
        cut,
        Math.ceil(((unit === "tokens" ? tokens : nanodollars) - room) / (perToken * openOutput.choices)),
      );
    }
    cut = Math.min(cut, openOutput.limit - MIN_OUTPUT_LIMIT);
  }
  if (openOutput === undefined || cut <= 0) return { tokens, nanodollars, metered, outputLimit: undefined };
  return {
    tokens: tokens - cut * openOutput.choices,
    nanodollars: Math.ceil(nanodollars - cut * openOutput.choices * openOutput.nanodollarsPerToken),
    metered,
    outputLimit: openOutput.limit - cut,
  };
}

function holdWaitMs({ meter: { limit } }: Entry): number {
  return limit.quota || limit.unit === "concurrent" ? limit.maxWaitMs : Math.max(limit.maxWaitMs, MAX_HOLD_WAIT_MS);
}

/** The first limit that refuses the call, or else the first that it must wait for. Guards what it reads. */
export function limitObstacle(
  entries: readonly Entry[],
  estimate: Estimate,
  cost: Cost,
  scope: CallScope,
  turn: Turn,
  effects: Effects,
): Obstacle | undefined {
  let wait: Obstacle | undefined;
  for (const entry of entries) {
    const { unit, id } = entry.meter.limit;
    const amount = amountIn(unit, cost);
    const shadow = isShadow(entry, scope);
    const uncounted = unit === "usd" || unit === "tokens" ? uncountable(unit, id, estimate, scope) : undefined;
    if (uncounted === undefined && amount === 0) continue;
    const obstacle =
      uncounted ?? full(entry, amount, scope) ?? (shadow ? undefined : queued(entry, amount, scope, turn));
    if (obstacle === undefined) continue;
    if (canWait(obstacle, turn)) {
      if (!shadow) wait ??= obstacle;
    } else if (shadow) effects.fired.push({ rule: id, effect: "refuse", shadow });
    else return obstacle;
  }
  return wait;
}

/** A call that a cap can't count would pass it for free. */
export function uncountable(
  unit: "usd" | "tokens",
  rule: string,
  estimate: Estimate,
  scope: CallScope,
): Obstacle | undefined {
  let refusal: Refusal | undefined;
  if (unit === "usd" && scope.plan.nanodollars !== undefined) return undefined;
  if (estimate.unmeterable !== undefined) refusal = unmeterableRefusal(rule, estimate.unmeterable);
  else if (unit === "usd" && estimate.nanodollars === undefined)
    refusal = unpricedRefusal(rule, scope.plan, scope.call);
  return refusal && { refusal, lane: "", maxWaitMs: 0, retryInMs: 0 };
}

function full(entry: Entry, amount: number, { plan, draft }: CallScope): Obstacle | undefined {
  const { meter, row, max, used, held } = entry;
  const room = max - amount;
  const storedRoom = room - entry.unseeded;
  if (used + held <= room) {
    row.guard(meter.takenFields, -Infinity, storedRoom);
    if (meter.covers !== undefined) guardTotal(row, meter, Infinity, room - used - held, draft.nowMs);
    return undefined;
  }
  if (entry.unseeded > 0) guardTotal(row, meter, 0, 0, draft.nowMs);
  const lane = meter.lane(row.key);
  if (used <= room) {
    row.guard(meter.takenFields, storedRoom + 1, Infinity);
    const refusal = limitRefusal(meter.limit, plan, used + held, amount, max, IN_FLIGHT_RETRY_MS);
    return { refusal, lane, maxWaitMs: holdWaitMs(entry), retryInMs: 0 };
  }
  if (room >= 0) row.guard(meter.usedFields, storedRoom + 1, Infinity);
  const retryInMs = meter.msUntil(row.fields, room, draft.nowMs);
  const refusal = limitRefusal(meter.limit, plan, used, amount, max, retryInMs);
  return { refusal, lane, maxWaitMs: meter.limit.maxWaitMs, retryInMs: retryInMs ?? Infinity };
}

/** The call fits, but it may be another's turn, or too soon. */
function queued(entry: Entry, amount: number, { draft }: CallScope, turn: Turn): Obstacle | undefined {
  const { meter } = entry;
  const { limit, pace } = meter;
  const lane = meter.lane(entry.row.key);
  if (!limit.quota) {
    const maxWaitMs = limit.unit === "calls" ? limit.maxWaitMs : holdWaitMs(entry);
    if (turn.waitedMs >= maxWaitMs || !turn.behind(lane)) return undefined;
    return { refusal: busyRefusal(limit, IN_FLIGHT_RETRY_MS), lane, maxWaitMs, retryInMs: 0 };
  }
  const row = draft.row(lane);
  let retryInMs = 0;
  if (pace !== undefined) {
    const latestMs = draft.nowMs + pace.burstMs;
    retryInMs = Math.max(0, row.sum(pace.fields, draft.nowMs) - latestMs);
    if (retryInMs > 0) row.guard(pace.fields, latestMs, Infinity);
    else row.guard(pace.fields, -Infinity, latestMs);
  }
  const waitsItsTurn =
    limit.maxWaitMs > 0 &&
    !turn.leads(lane) &&
    (turn.behind(lane) || row.above(CONTENDED_FIELDS, draft.nowMs, draft.nowMs));
  if (retryInMs === 0 && !waitsItsTurn) return undefined;
  const refusal = busyRefusal(
    limit,
    Math.max(retryInMs, pace === undefined ? IN_FLIGHT_RETRY_MS : amount * pace.msPerAmount),
  );
  return { refusal, lane, maxWaitMs: limit.maxWaitMs, retryInMs };
}
