import type { Call } from "../../policies/call.ts";
import type { CallScope } from "../../policies/engine/call-scope.ts";
import {
  type Decision,
  decide,
  type Forward,
  type Pass,
  type Refuse,
  turnAway,
  unreadScope,
} from "../../policies/engine/decide.ts";
import { Draft } from "../../policies/engine/draft.ts";
import { Effects, runHooks } from "../../policies/engine/hooks.ts";
import { IN_FLIGHT_RETRY_MS, type Turn } from "../../policies/engine/limits.ts";
import type { Plan } from "../../policies/engine/plan.ts";
import type { Ending } from "../../policies/engine/ticket.ts";
import { refusal } from "../../policies/engine/wording.ts";
import { sessionFields } from "../../policies/rows.ts";
import type { LeaseId } from "../../policies/txn.ts";
import type { Log } from "../log.ts";
import { digest } from "../proxy/credentials.ts";
import { type Store, StoreUnavailable } from "../stores/store.ts";
import { writeHookLogs } from "./hook-logs.ts";
import { KeyedLock } from "./keyed-lock.ts";

/** The rule that a refusal names when the store can't be reached. */
export const STORE_UNAVAILABLE = "store_unavailable";
const STORE_LOST = refusal(
  "service_unavailable",
  STORE_UNAVAILABLE,
  "The gateway can't reach the store that holds its counts.",
  IN_FLIGHT_RETRY_MS,
);
const SESSIONS_FULL = refusal(
  "service_unavailable",
  "max_sessions",
  "The gateway holds as many live sessions as gateway.max_sessions allows.",
  60_000,
);

/** After this many conflicts a call stops racing the others for the row, which would cost each a try per winner. */
const RACED_TRIES = 2;

/** A call goes on with nothing counted, since the store is away and the policy allows that. */
export interface Uncounted extends Omit<Pass, "type"> {
  readonly type: "uncounted";
}

/** A decision that was committed. */
export interface Verdict<D = Decision | Uncounted> {
  readonly decision: D;
  readonly lease: LeaseId | undefined;
  /** The session has messages that no reply could carry yet. */
  readonly hasMail: boolean;
  /** See `Outcome`. 0 for a wait. */
  readonly seq: number;
}

export type FinalVerdict = Verdict<Forward | Pass | Refuse | Uncounted>;

/** A call that takes no notice of queues, and has waited this long. */
export function alone(waitedMs: number, free = false): Turn {
  return { waitedMs, free, behind: () => false, leads: () => true };
}

/** Drives the engine against a store: decide, commit, and decide again if a guard failed. It never waits in a queue. */
export class Admitter {
  readonly #store: Store;
  readonly #log: Log;
  readonly #rowLocks = new KeyedLock();
  #seq = 0;

  constructor(store: Store, log: Log) {
    this.#store = store;
    this.#log = log;
  }

  /** Once it forwards, the decision's effects hold the messages of every hook that needs no reply. */
  async attempt(call: Call, plan: Plan, turn: Turn): Promise<Verdict> {
    let unlock: (() => void) | undefined;
    try {
      for (let tries = 1; ; tries++) {
        const pending = decide(call, plan, this.#store, turn, digest);
        const decision = pending instanceof Promise ? await pending : pending;
        const { scope, effects } = decision;
        const commit = await this.#store.commit(scope.draft);
        if (commit.ok) {
          if (decision.type === "wait") return { decision, lease: undefined, hasMail: false, seq: 0 };
          const seq = ++this.#seq;
          let hasMail = false;
          if (decision.type === "forward") {
            decision.ticket.admitted(commit.before, effects);
            hasMail = typeof scope.draft.before(commit.before, scope.session.key, sessionFields.messages) === "string";
            const early = runHooks(plan.earlyEndHooks, scope, effects);
            if (early !== undefined) await early;
          }
          this.#writeLogs(scope, effects);
          return { decision, lease: commit.lease, hasMail, seq };
        }
        if (commit.reason === "full") return this.turnAway(call, plan, SESSIONS_FULL);
        if (tries === RACED_TRIES) unlock = await this.#rowLocks.lock(commit.row);
      }
    } catch (error) {
      if (!(error instanceof StoreUnavailable)) throw error;
      return this.turnAway(call, plan, STORE_LOST);
    } finally {
      unlock?.();
    }
  }

  /** A place in the sequence for something else that changes the store, such as an operator's grant. */
  nextSeq(): number {
    return ++this.#seq;
  }

  /** For a call that the gateway itself can't take. */
  turnAway(call: Call, plan: Plan, reason: Refuse["refusal"]): FinalVerdict {
    const { shadow, onStoreFailure } = plan.policy.settings;
    const nowMs = this.#store.nowMs();
    const decision: Refuse | Uncounted =
      shadow || (reason === STORE_LOST && onStoreFailure === "allow")
        ? { type: "uncounted", scope: unreadScope(call, plan, nowMs, digest), effects: new Effects() }
        : turnAway(call, plan, nowMs, reason, digest);
    return { decision, lease: undefined, hasMail: false, seq: ++this.#seq };
  }

  /**
   * Call it exactly once for each verdict that let a call go. It runs the `tool_end` hooks, adds what they and the
   * limits did to the decision's effects, and gives the settlement's place in the sequence. Replay uses
   * `beforeHooks` to hold the hooks back until their own place.
   */
  settle(
    { decision, lease }: Verdict<Forward | Uncounted>,
    ending: Ending,
    beforeHooks?: () => Promise<void>,
  ): number | Promise<number> {
    if (decision.type === "uncounted") return ++this.#seq;
    const draft = decision.ticket.settlement(ending, lease, this.#store.nowMs());
    if (draft === undefined && decision.scope.plan.lateEndHooks.length === 0) return ++this.#seq;
    return this.#settle(decision, draft, ending, beforeHooks);
  }

  async #settle(
    decision: Forward,
    draft: Draft | undefined,
    ending: Ending,
    beforeHooks: (() => Promise<void>) | undefined,
  ): Promise<number> {
    const { ticket, scope, effects } = decision;
    let seq = 0;
    try {
      const commit = draft && (await this.#store.commit(draft));
      seq = ++this.#seq;
      if (draft && commit?.ok) ticket.settled(draft, commit.before, ending, effects);
      scope.end = ending.end;
      if (beforeHooks !== undefined) await beforeHooks();
      if (scope.plan.lateEndHooks.length > 0) await this.#runLateHooks(decision);
    } catch (error) {
      // The store keeps the settlement for when it is back. Only the hooks are lost.
      if (!(error instanceof StoreUnavailable)) throw error;
    }
    return seq || ++this.#seq;
  }

  async #runLateHooks({ scope, effects }: Forward): Promise<void> {
    for (;;) {
      const late = new Effects();
      const draft = new Draft(this.#store, this.#store.nowMs());
      scope.draft = draft;
      scope.justStored = undefined;
      await runHooks(scope.plan.lateEndHooks, scope, late);
      late.writeInto(draft);
      if (draft.rows.length > 0 && !(await this.#store.commit(draft)).ok) continue;
      if (draft.rows.length > 0) effects.hookedSeq = ++this.#seq;
      this.#writeLogs(scope, late);
      effects.fired.push(...late.fired);
      effects.messages.push(...late.messages);
      effects.appended = late.appended;
      if (late.auditFields) effects.auditFields = { ...effects.auditFields, ...late.auditFields };
      return;
    }
  }

  #writeLogs(scope: CallScope, { logs }: Effects): void {
    if (logs !== undefined) writeHookLogs(this.#log, scope, logs);
  }
}
