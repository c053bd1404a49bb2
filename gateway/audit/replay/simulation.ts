import { type Refuse, UPSTREAM_PAUSE, type Wait } from "../../../policies/engine/decide.ts";
import type { Obstacle, Turn } from "../../../policies/engine/limits.ts";
import type { Plan } from "../../../policies/engine/plan.ts";
import type { Ending } from "../../../policies/engine/ticket.ts";
import { refusal } from "../../../policies/engine/wording.ts";
import type { Fallback } from "../../../policies/policy.ts";
import { Admitter, alone, type FinalVerdict, STORE_UNAVAILABLE, type Verdict } from "../../admission/admitter.ts";
import { outcomeOf, type Settled } from "../../admission/outcomes.ts";
import { fallbackKeys } from "../../cache/keys.ts";
import { silentLog } from "../../log.ts";
import type { OutcomeKind } from "../../outcome.ts";
import { isCacheTool } from "../../proxy/open.ts";
import type { Store } from "../../stores/store.ts";
import { type Candidate, endingOf } from "./calls.ts";
import { type Admitted, Play } from "./play.ts";
import type { Replies } from "./replies.ts";
import type { Tally } from "./tally.ts";
import type { Timeline } from "./timeline.ts";
import { Waiting } from "./waiting.ts";

const QUEUE_FULL = refusal("rate_limited", "max_queue", "");
const FREE = alone(0, true);
const WHOLE_REQUEST = [undefined];
const NO_EXCHANGE = { status: 0, standIn: undefined };

/** Stands in for the proxy around the real admitter: the log supplies the requests, the replies and the clock. */
export class Simulation {
  readonly #candidate: Candidate;
  readonly #timeline: Timeline;
  readonly #tally: Tally;
  readonly #admitter: Admitter;
  readonly #replies: Replies;
  readonly #waiting: Waiting<Play>;
  /** How long each tool's latest call took, for calls that never went when recorded. */
  readonly #durationsMs = new WeakMap<Plan, number>();

  constructor(candidate: Candidate, store: Store, replies: Replies, timeline: Timeline, tally: Tally) {
    this.#candidate = candidate;
    this.#timeline = timeline;
    this.#tally = tally;
    this.#admitter = new Admitter(store, silentLog);
    this.#replies = replies;
    this.#waiting = new Waiting(timeline, (play, lane) => this.#retry(play, lane));
  }

  /** At the place where the call was decided when recorded. */
  decide(play: Play): Promise<void> | undefined {
    const { line, plan } = play;
    const rule = line.refusal?.rule;
    if (line.fallback_for !== undefined && play.hop?.wanted === false) this.#tally.notMade(line);
    else if (rule === STORE_UNAVAILABLE || rule === QUEUE_FULL.rule) {
      this.#answerOriginal(play, line.outcome, false);
      this.#tally.unchanged(line);
    } else if (plan.tool?.freshForMs && !plan.policy.settings.shadow)
      return this.#isFresh(play).then((fresh) => this.#attempt(play, fresh));
    else return this.#attempt(play, isCacheTool(plan));
    return undefined;
  }

  /** At the place where the call was settled when recorded. */
  settle(play: Play): Promise<void> | undefined {
    return play.offScript ? undefined : this.#settle(play);
  }

  #attempt(play: Play, free: boolean): Promise<void> {
    return this.#admitter
      .attempt(play.call, play.plan, free ? FREE : this.#turn(play, undefined))
      .then((verdict) =>
        verdict.decision.type === "wait" ? this.#wait(play, verdict.decision) : this.#act(play, verdict),
      );
  }

  #isFresh(play: Play): Promise<boolean> {
    const staleMs = this.#timeline.nowMs - (play.plan.tool?.freshForMs ?? 0);
    // A call looks in the cache before it waits, not after.
    const lookedMs = play.line.waited_ms ? play.arrivedMs : Infinity;
    return this.#replies.answers(play, WHOLE_REQUEST, (storedAtMs) => storedAtMs > staleMs && storedAtMs <= lookedMs);
  }

  #turn({ line, plan, arrivedMs }: Play, led: string | undefined): Turn {
    // Its time ran out behind other calls, which the log doesn't show. It would again, unless the quota was raised.
    const { rule, max = 0 } = line.refusal ?? {};
    const outwaited =
      led === undefined &&
      line.waited_ms !== undefined &&
      plan.meters.some(({ limit }) => limit.quota && limit.id === rule && limit.max <= max);
    return {
      waitedMs: Math.max(0, this.#timeline.nowMs - arrivedMs),
      free: false,
      behind: (lane) => lane !== led && (outwaited || this.#waiting.isBusy(lane)),
      leads: (lane) => lane === led,
    };
  }

  async #wait(play: Play, { obstacle }: Wait): Promise<void> {
    const { call, plan } = play;
    if (obstacle.refusal.rule === UPSTREAM_PAUSE && (await this.#replies.answers(play, plan.cacheKeys)))
      return this.#act(play, this.#admitter.turnAway(call, plan, obstacle.refusal));
    play.offScript = true;
    if (this.#waiting.size >= plan.policy.settings.maxQueue)
      return this.#act(play, this.#admitter.turnAway(call, plan, QUEUE_FULL));
    this.#waiting.join(play, obstacle.lane);
  }

  async #retry(play: Play, lane: string): Promise<{ obstacle: Obstacle; leftMs: number } | undefined> {
    const turn = this.#turn(play, lane);
    const verdict = await this.#admitter.attempt(play.call, play.plan, turn);
    const { decision } = verdict;
    if (decision.type === "wait")
      return { obstacle: decision.obstacle, leftMs: decision.obstacle.maxWaitMs - turn.waitedMs };
    await this.#act(play, verdict);
    return undefined;
  }

  #act(play: Play, verdict: Verdict): Promise<void> | undefined {
    const { line, plan } = play;
    if (verdict.decision.type === "refuse") return this.#refuse(play, verdict as Verdict<Refuse>);
    if (verdict.decision.type === "pass") {
      if (isCacheTool(plan)) this.#replies.agentStored(play);
      this.#finish(play, "cached", verdict as FinalVerdict, undefined);
      return undefined;
    }
    play.admitted = verdict as Admitted;
    this.#replies.admitted(play);
    if (line.settled_ms === undefined) play.offScript = true;
    else this.#durationsMs.set(plan, line.settled_ms);
    if (play.offScript) this.#timeline.after(this.#durationMs(play), async () => this.#settle(play));
    return undefined;
  }

  #durationMs({ line, plan }: Play): number {
    return line.settled_ms ?? this.#durationsMs.get(plan) ?? 0;
  }

  async #refuse(play: Play, verdict: Verdict<Refuse>): Promise<void> {
    const { fallback } = verdict.decision;
    if (fallback !== "any" && fallback?.type === "tool" && play.line.fallback_for === undefined)
      return this.#hop(play, verdict, fallback);
    const keys = fallbackKeys(verdict.decision, play.plan);
    const hit = keys.length > 0 && (await this.#replies.answers(play, keys));
    this.#finish(play, hit ? "fallback" : "refused", verdict, undefined);
  }

  /** The recorded call to the fallback tool comes at its own place. If there was none, one is made up now. */
  async #hop(play: Play, verdict: Verdict<Refuse>, fallback: Extract<Fallback, { type: "tool" }>): Promise<void> {
    const line = this.#candidate.hopLine(play.line, fallback, verdict.decision.scope);
    const plan = this.#candidate.plan(line);
    const original = { play, verdict };
    if (play.hop?.plan === plan && !play.offScript) {
      play.hop.wanted = true;
      play.hop.original = original;
      return;
    }
    const hop = new Play(line, plan, this.#candidate.call(line, plan), this.#timeline.nowMs);
    hop.invented = true;
    hop.hop = { plan, original, wanted: true };
    await this.decide(hop);
  }

  #settle(play: Play): Promise<void> | undefined {
    const { admitted, line, plan } = play;
    if (admitted === undefined) return undefined;
    const { decision } = admitted;
    const ticket = decision.type === "forward" ? decision.ticket : undefined;
    const ending = endingOf(line, plan, ticket?.cost ?? play.call.estimate, this.#durationMs(play));
    this.#replies.ended(play);
    if (this.#waiting.size > 0) {
      this.#waiting.wake(decision.scope.session.key, 0);
      for (const { meter, row } of ticket?.entries ?? []) this.#waiting.wake(meter.lane(row.key), 0);
    }
    if (line.seq.length > 2 && !play.offScript) return this.#settleHoldingHooks(play, admitted, ending);
    const settling = this.#admitter.settle(admitted, ending);
    if (typeof settling !== "number") return settling.then(() => this.#settled(play, admitted, ending));
    this.#settled(play, admitted, ending);
    return undefined;
  }

  /** Resolves once the counts are settled. `play.resume` then runs the hooks. */
  #settleHoldingHooks(play: Play, admitted: Admitted, ending: Ending): Promise<void> {
    return new Promise((counted, failed) => {
      const hold = (): Promise<void> =>
        new Promise((release) => {
          play.resume = (): Promise<void> => {
            release();
            return done;
          };
          counted();
        });
      const done = Promise.resolve(this.#admitter.settle(admitted, ending, hold)).then(() =>
        this.#settled(play, admitted, ending),
      );
      done.then(counted, failed);
    });
  }

  #settled(play: Play, admitted: Admitted, ending: Ending): void {
    const { line } = play;
    const kind = line.reply !== undefined && line.outcome === "failed" ? "failed" : "forwarded";
    play.admitted = undefined;
    this.#finish(play, kind, admitted, {
      ending,
      unsent: false,
      uncacheable: false,
      seq: 0,
      atMs: this.#timeline.nowMs,
    });
  }

  #finish(play: Play, kind: OutcomeKind, verdict: FinalVerdict, settled: Settled | undefined): void {
    this.#tally.replayed(play.line, outcomeOf(kind, verdict, NO_EXCHANGE, 0, settled), play.invented);
    if (play.hop !== undefined) this.#answerOriginal(play, kind, settled?.ending.end.error !== undefined);
  }

  /** If this was a call to a fallback tool, the call that it stood in for ends with it. */
  #answerOriginal({ hop, line, invented }: Play, kind: OutcomeKind, erred: boolean): void {
    if (line.fallback_for === undefined || hop?.original === undefined) return;
    const { play, verdict } = hop.original;
    hop.original = undefined;
    const answered = !erred && kind !== "refused" && kind !== "failed";
    const asRecorded = !invented && kind === line.outcome;
    this.#finish(play, asRecorded ? play.line.outcome : answered ? "fallback" : "refused", verdict, undefined);
  }
}
