import type { Call } from "../../policies/call.ts";
import { IN_FLIGHT_RETRY_MS, type Obstacle, type Turn } from "../../policies/engine/limits.ts";
import type { Plan } from "../../policies/engine/plan.ts";
import { refusal } from "../../policies/engine/wording.ts";
import type { Admitter, FinalVerdict, Verdict } from "./admitter.ts";
import { type Lane, type Queued, TURN_MS } from "./lane.ts";
import type { Timers } from "./timers.ts";

const QUEUE_FULL = refusal(
  "rate_limited",
  "max_queue",
  "As many calls are waiting as gateway.max_queue allows.",
  IN_FLIGHT_RETRY_MS,
);

/** A call's time in the queues. */
export interface Waiting {
  /** Undefined if the caller left first. */
  readonly verdict: Promise<FinalVerdict | undefined>;
  /** As the last decision saw it. */
  readonly waitedMs: number;
  /** Says that the caller has gone. A try already under way may still give a verdict, which must be settled. */
  abandon(): void;
}

/** What a waiting call needs of the queues. */
export interface Room {
  readonly admitter: Admitter;
  readonly timers: Timers;
  /** The plan for the same tool under the policy now in force. */
  current(plan: Plan): Plan;
  isBusy(lane: string): boolean;
  lane(key: string, first: Queued): Lane;
  forget(waiter: Waiter): void;
}

/** A call that moves from lane to lane until nothing blocks it, its time is up, or its caller leaves. */
export class Waiter implements Waiting, Queued, Turn {
  readonly verdict: Promise<FinalVerdict | undefined>;
  readonly tenant: string;
  readonly session: string;
  readonly upstream: string;
  readonly weight: number;
  readonly cost: number;
  readonly burstMs: number;
  readonly free = false;
  readonly sinceMs: number;
  waitedMs = 0;
  readonly #queues: Room;
  readonly #call: Call;
  #plan: Plan;
  /** Lanes that have given this call its turn. It doesn't queue there again unless their limit really blocks it. */
  readonly #led = new Set<string>();
  #resolve!: (verdict: FinalVerdict | undefined) => void;
  #reject!: (error: unknown) => void;
  /** Undefined while the call is being tried. */
  #lane: Lane | undefined;
  #triedIn: Lane | undefined;
  #cancelDeadline: (() => void) | undefined;
  #maxWaitMs = 0;
  #expiredAtMs = 0;
  #abandoned = false;

  constructor(queues: Room, call: Call, plan: Plan) {
    this.#queues = queues;
    this.sinceMs = queues.timers.nowMs();
    this.#call = call;
    this.#plan = plan;
    this.tenant = call.caller.tenant;
    this.session = call.caller.session;
    this.upstream = call.upstream;
    this.weight = plan.policy.tenants.get(this.tenant)?.weight ?? 1;
    let cost = 0;
    this.burstMs = Infinity;
    for (const { pace, limit } of plan.meters) {
      if (pace === undefined) continue;
      cost = Math.max(cost, pace.msPerAmount * (limit.unit === "tokens" ? call.estimate.tokens : 1));
      this.burstMs = Math.min(this.burstMs, pace.burstMs);
    }
    this.cost = cost || TURN_MS;
    this.verdict = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  behind(lane: string): boolean {
    return !this.#led.has(lane) && this.#queues.isBusy(lane);
  }

  leads(lane: string): boolean {
    return this.#led.has(lane);
  }

  quotaTtlMs(lane: string): number | undefined {
    return lane === this.#plan.quota?.row ? this.#plan.quotaRowTtlMs : undefined;
  }

  join({ lane: key, maxWaitMs }: Obstacle): void {
    if (this.#abandoned) {
      this.#finish(undefined);
      return;
    }
    this.#led.clear();
    if (this.#triedIn !== undefined && this.#triedIn.key !== this.#plan.quota?.row) this.#led.add(this.#triedIn.key);
    this.#setDeadline(maxWaitMs);
    this.#lane = this.#queues.lane(key, this);
    this.#lane.join(this);
  }

  async attempt(lane: Lane): Promise<"went" | "left" | number> {
    this.#lane = undefined;
    this.#triedIn = lane;
    this.#led.add(lane.key);
    const decision = (await this.#try())?.decision;
    if (decision?.type !== "wait") return decision?.type === "forward" ? "went" : "left";
    const { obstacle } = decision;
    if (obstacle.lane !== lane.key) {
      this.join(obstacle);
      return "left";
    }
    this.#led.delete(lane.key);
    if (obstacle.maxWaitMs !== this.#maxWaitMs) this.#setDeadline(obstacle.maxWaitMs);
    return obstacle.retryInMs;
  }

  requeued(): void {
    this.#lane = this.#triedIn;
    if (this.#abandoned) this.abandon();
    else if (this.#expiredAtMs > this.waitedMs) this.expire(this.#expiredAtMs);
  }

  abandon(): void {
    this.#abandoned = true;
    if (this.#leave()) this.#finish(undefined);
  }

  /** Has the call decided as one that has waited `waitedMs`, and is not at the head of its lane. */
  expire(waitedMs: number): void {
    this.#expiredAtMs = Math.max(this.#expiredAtMs, waitedMs);
    if (!this.#leave()) return;
    void this.#try().then((verdict) => verdict?.decision.type === "wait" && this.join(verdict.decision.obstacle));
  }

  /** False if the call is being tried, and so holds no place. */
  shed(): boolean {
    if (!this.#leave()) return false;
    this.waitedMs = this.#queues.timers.nowMs() - this.sinceMs;
    this.#finish(this.#queues.admitter.turnAway(this.#call, this.#plan, QUEUE_FULL));
    return true;
  }

  #setDeadline(maxWaitMs: number): void {
    this.#maxWaitMs = maxWaitMs;
    this.#cancelDeadline?.();
    const leftMs = this.#expiredAtMs >= maxWaitMs ? 0 : this.sinceMs + maxWaitMs - this.#queues.timers.nowMs();
    this.#cancelDeadline = this.#queues.timers.after(Math.max(0, leftMs), () => this.expire(maxWaitMs));
  }

  #leave(): boolean {
    const lane = this.#lane;
    this.#lane = undefined;
    lane?.leave(this);
    return lane !== undefined;
  }

  /** Undefined if the try threw; the error goes to whoever awaits the verdict. */
  async #try(): Promise<Verdict | undefined> {
    const elapsedMs = this.#queues.timers.nowMs() - this.sinceMs;
    this.waitedMs = Math.max(elapsedMs, this.#expiredAtMs);
    try {
      this.#plan = this.#queues.current(this.#plan);
      const verdict = await this.#queues.admitter.attempt(this.#call, this.#plan, this);
      if (verdict.decision.type === "wait") return verdict;
      if (this.waitedMs === Infinity) this.waitedMs = elapsedMs;
      this.#finish(verdict as FinalVerdict);
      return verdict;
    } catch (error) {
      this.#reject(error);
      this.#finish(undefined);
      return undefined;
    }
  }

  #finish(verdict: FinalVerdict | undefined): void {
    this.#cancelDeadline?.();
    this.#queues.forget(this);
    this.#resolve(verdict);
  }
}
