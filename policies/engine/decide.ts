import type { Call, Refusal } from "../call.ts";
import type { Fallback } from "../policy.ts";
import { sessionFields, sessionRow, tenantRow } from "../rows.ts";
import type { Snapshot } from "../txn.ts";
import { CallScope, type Digest } from "./call-scope.ts";
import { Draft } from "./draft.ts";
import { Effects, type Gated, runHooks } from "./hooks.ts";
import {
  canWait,
  type Entry,
  entriesOf,
  fit,
  IN_FLIGHT_RETRY_MS,
  limitObstacle,
  MAX_HOLD_WAIT_MS,
  type Obstacle,
  type Turn,
  uncountable,
} from "./limits.ts";
import type { Plan } from "./plan.ts";
import { Ticket } from "./ticket.ts";
import { refusal } from "./wording.ts";

/** The rule that a refusal names when the upstream itself asked for a pause. */
export const UPSTREAM_PAUSE = "upstream_pause";

const REVISION = [sessionFields.revision];
const BLOCKED = [sessionFields.blocked];
const BEGUN = ["calls", sessionFields.started];
const UNTIL = ["until"];
const NO_ENTRIES: readonly Entry[] = [];

interface Decided {
  /** Its `draft` is the transaction. The decision stands only if that commits. */
  readonly scope: CallScope;
  readonly effects: Effects;
}

export interface Forward extends Decided {
  readonly type: "forward";
  readonly ticket: Ticket;
}

/** No gate objects to a call that a fresh reply will answer. */
export interface Pass extends Decided {
  readonly type: "pass";
}

export interface Refuse extends Decided {
  readonly type: "refuse";
  readonly refusal: Refusal;
  /** `any` is whatever the cache keeps for the tool. */
  readonly fallback: Fallback | "any" | undefined;
  readonly entries: readonly Entry[];
}

export interface Wait extends Decided {
  readonly type: "wait";
  readonly obstacle: Obstacle;
}

export type Decision = Forward | Pass | Refuse | Wait;

/** Decides one call on a snapshot. Changes nothing. Answers at once unless an expression has to be worked out. */
export function decide(
  call: Call,
  plan: Plan,
  snapshot: Snapshot,
  turn: Turn,
  digest: Digest,
): Decision | Promise<Decision> {
  const { tenant, session: sessionId } = call.caller;
  const draft = new Draft(snapshot, snapshot.nowMs());
  const session = draft.newRow(sessionRow(tenant, sessionId));
  session.ttlMs = plan.policy.settings.sessionTtlMs;
  const scope = new CallScope(call, plan, draft, session, digest);
  const effects = new Effects();

  const revision = session.sum(REVISION, draft.nowMs);
  session.guard(REVISION, revision, revision);
  const tenantBlocked = draft.newRow(tenantRow(tenant)).above(BLOCKED, 0, draft.nowMs);
  if (tenantBlocked || session.sum(BLOCKED, draft.nowMs) > 0) {
    const message = `An operator has blocked this ${tenantBlocked ? "tenant" : "session"}.`;
    return refuse(scope, effects, refusal("blocked", "operator_block", message), undefined, NO_ENTRIES);
  }

  const starting = plan.sessionStartHooks.length > 0 && !session.above(BEGUN, 0, draft.nowMs);
  const gated = starting ? startSession(scope, effects) : runHooks(plan.toolStartHooks, scope, effects);
  if (gated instanceof Promise) return gated.then((value) => afterHooks(value, scope, effects, turn));
  return afterHooks(gated, scope, effects, turn);
}

async function startSession(scope: CallScope, effects: Effects): Promise<Gated | undefined> {
  const { plan, session } = scope;
  const gated = await runHooks(plan.sessionStartHooks, scope, effects);
  // A session that a gate turns away has not started, or its second call would pass.
  if (gated !== undefined) return gated;
  effects.write(session.key, session.ttlMs, { op: "set", field: sessionFields.started, value: 1 });
  return runHooks(plan.toolStartHooks, scope, effects);
}

function afterHooks(gated: Gated | undefined, scope: CallScope, effects: Effects, turn: Turn): Decision {
  const { call, plan } = scope;
  if (gated?.dependsOnHolds) {
    const unsettled = { ...gated.refusal, retryAfterMs: IN_FLIGHT_RETRY_MS };
    const obstacle = { refusal: unsettled, lane: scope.session.key, maxWaitMs: MAX_HOLD_WAIT_MS, retryInMs: 0 };
    return stop(obstacle, gated.fallback, NO_ENTRIES, scope, effects, turn);
  }
  if (gated !== undefined) return refuse(scope, effects, gated.refusal, gated.fallback, NO_ENTRIES);
  if (turn.free) {
    effects.writeInto(scope.draft);
    return { type: "pass", scope, effects };
  }

  const { edits } = effects;
  const estimate = (edits && call.reestimate?.(edits.set, edits.remove)) ?? call.estimate;
  const entries = plan.meters.length === 0 ? NO_ENTRIES : entriesOf(scope);
  const cost = fit(estimate, entries, scope, turn);
  let obstacle = limitObstacle(entries, estimate, cost, scope, turn, effects);
  if (!plan.policy.settings.shadow) {
    const { usd, tokens } = plan.gateOn;
    const uncounted =
      (usd && uncountable("usd", usd.id, estimate, scope)) ??
      (tokens && uncountable("tokens", tokens.id, estimate, scope));
    if (obstacle === undefined || canWait(obstacle, turn)) obstacle = uncounted ?? paused(scope) ?? obstacle;
  }
  if (obstacle !== undefined) return stop(obstacle, "any", entries, scope, effects, turn);

  effects.writeInto(scope.draft);
  return { type: "forward", scope, effects, ticket: new Ticket(scope, entries, cost) };
}

function paused({ call, plan, draft }: CallScope): Obstacle | undefined {
  const row = draft.newRow(plan.pauseRow(call.caller.credential, call.model));
  if (!row.above(UNTIL, draft.nowMs, draft.nowMs)) return undefined;
  const retryInMs = row.sum(UNTIL, draft.nowMs) - draft.nowMs;
  const message = `The upstream ${plan.upstream.name} has asked for a pause in calls.`;
  return {
    refusal: refusal("rate_limited", UPSTREAM_PAUSE, message, retryInMs),
    // A lane of its own, since the quota may have room for other credentials and models.
    lane: row.key,
    maxWaitMs: plan.quota?.maxWaitMs ?? 0,
    retryInMs,
  };
}

function stop(
  obstacle: Obstacle,
  fallback: Refuse["fallback"],
  entries: readonly Entry[],
  scope: CallScope,
  effects: Effects,
  turn: Turn,
): Decision {
  if (canWait(obstacle, turn)) return { type: "wait", scope, effects, obstacle };
  effects.fired.push({ rule: obstacle.refusal.rule, effect: "refuse", shadow: false });
  return refuse(scope, effects, obstacle.refusal, fallback, entries);
}

function refuse(
  scope: CallScope,
  effects: Effects,
  refusal: Refusal,
  fallback: Refuse["fallback"],
  entries: readonly Entry[],
): Refuse {
  effects.writeInto(scope.draft);
  return { type: "refuse", scope, effects, refusal, fallback, entries };
}

/** A refusal for a reason that is not the policy's, such as a full queue or a lost store. It commits nothing. */
export function turnAway(call: Call, plan: Plan, nowMs: number, reason: Refusal, digest: Digest): Refuse {
  const scope = unreadScope(call, plan, nowMs, digest);
  const effects = new Effects();
  effects.fired.push({ rule: reason.rule, effect: "refuse", shadow: false });
  return { type: "refuse", scope, effects, refusal: reason, fallback: "any", entries: NO_ENTRIES };
}

/** A scope in which every counter is 0. */
export function unreadScope(call: Call, plan: Plan, nowMs: number, digest: Digest): CallScope {
  const draft = new Draft(undefined, nowMs);
  return new CallScope(call, plan, draft, draft.newRow(sessionRow(call.caller.tenant, call.caller.session)), digest);
}
