import type { Store } from "../stores/store.ts";
import { FairLine, FifoLine } from "./fair-line.ts";
import { Fleet } from "./fleet.ts";
import type { Timers } from "./timers.ts";

/** A shared store announces nothing, so a blocked lane asks again this often. */
const QUOTA_POLL_MS = 20;
const LIMIT_POLL_MS = 100;
/** Turns are measured in milliseconds of the quota. A gateway may run this far, or one call, ahead of the others. */
export const TURN_MS = 25;
/** An empty lane remembers for this long whose turn is next. */
const LINGER_MS = 1000;
/** A fast quota lets calls go in groups, not with a timer each. Its pace always allows a burst of the least doze. */
const MIN_DOZE_MS = 5;
const MAX_DOZE_MS = 20;
/** Larger groups cost less a call, so a doze grows to this share of the time that the line will take anyway. */
const DOZE_SHARE = 1 / 16;
/** The store's clock counts whole milliseconds, and moves on while a group is being decided. */
const CLOCK_SLACK_MS = 1;
const MAX_TRIED_AT_ONCE = 128;
const ADVERTISED_TENANTS = 32;

export interface Queued {
  readonly tenant: string;
  readonly session: string;
  readonly weight: number;
  /** How much of the quota the call takes, in milliseconds of it. */
  readonly cost: number;
  /** How far calls may run ahead of the quota's pace. A lane that sleeps for longer wastes some of the quota. */
  readonly burstMs: number;
  /** The time to live of a quota's row; undefined in any other lane. */
  quotaTtlMs(lane: string): number | undefined;
  /** Tries the call. A number means that this lane still blocks it, for at least that many milliseconds. */
  attempt(lane: Lane): Promise<"went" | "left" | number>;
  /** The lane has taken the call back after an attempt. */
  requeued(): void;
}

/** The calls that wait for one quota, limit or session's holds: fair between tenants, then between their sessions. */
export class Lane {
  readonly key: string;
  readonly #line: FairLine<Queued>;
  readonly #fleet: Fleet | undefined;
  readonly #quotaTtlMs: number;
  readonly #pollMs: number;
  readonly #timers: Timers;
  readonly #onIdle: () => void;
  #trying = 0;
  #running = false;
  #woken = false;
  #blocked = false;
  /** Calls that join an empty lane get their tags from the fleet. */
  #fresh = true;
  #exchangedMs = -Infinity;
  #lastTurn = 0;
  /** Only time can unblock the head, and it soon will. */
  #dozing = false;
  #dozeMs = MIN_DOZE_MS;
  #triedMs = 0;
  #cancelTimer: (() => void) | undefined;

  constructor(key: string, first: Queued, store: Store, timers: Timers, onIdle: () => void) {
    const quotaTtlMs = first.quotaTtlMs(key);
    this.key = key;
    this.#timers = timers;
    this.#onIdle = onIdle;
    this.#quotaTtlMs = quotaTtlMs ?? 0;
    this.#fleet = store.shared && quotaTtlMs !== undefined ? new Fleet(store, key) : undefined;
    this.#pollMs = this.#fleet ? QUOTA_POLL_MS : store.shared ? LIMIT_POLL_MS : LINGER_MS;
    this.#line = new FairLine(
      ({ tenant }) => tenant,
      ({ tenant, weight, cost }) => (cost * (this.#fleet?.gatewaysOf(tenant) ?? 1)) / weight,
      () =>
        new FairLine(
          ({ session }) => session,
          ({ cost }) => cost,
          () => new FifoLine(),
        ),
    );
  }

  get busy(): boolean {
    return this.#line.size + this.#trying > 0;
  }

  join(call: Queued): void {
    const idle = !this.busy;
    const headTag = this.#line.nextTag();
    this.#line.push(call);
    // A new head may be small enough to go now.
    if (idle || (!this.#dozing && this.#line.nextTag() < headTag)) this.wake();
  }

  /** Only for a call that is not being tried. */
  leave(call: Queued): void {
    this.#line.remove(call);
    this.#later(0);
  }

  /** Something that the head may be waiting for has changed. */
  wake(): void {
    this.#woken = true;
    if (!this.#running) void this.#run();
  }

  async #run(): Promise<void> {
    this.#running = true;
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    let sleepMs: number | undefined;
    // Tried one at a time, a lane would pass one call for each trip to the store, and never catch up with a fast quota.
    for (let streak = 0; this.#line.size > 0 && (sleepMs === undefined || this.#woken); streak++) {
      this.#woken = false;
      if (sleepMs !== undefined) streak = 0;
      if (this.#fleet && (this.#fresh || this.#yields() || this.#timers.nowMs() - this.#exchangedMs >= QUOTA_POLL_MS)) {
        await this.#exchange(this.#fleet);
      }
      sleepMs = await this.#try(Math.ceil(2 ** (streak - 1)));
      this.#blocked = sleepMs !== undefined;
    }
    this.#running = false;
    this.#dozing = this.#quotaTtlMs > 0 && this.#line.size > 0 && (sleepMs || Infinity) < MIN_DOZE_MS;
    if (this.#dozing) this.#later(this.#dozeMs);
    else if (this.#line.size > 0) this.#later(Math.min(sleepMs || Infinity, this.#pollMs));
    else this.#rest();
  }

  /** Undefined if nothing blocked; otherwise the least time until a try can succeed, or 0 if unknown. */
  async #try(width: number): Promise<number | undefined> {
    const calls = this.#take(width);
    if (calls.length === 0) return QUOTA_POLL_MS / 4;
    this.#trying = calls.length;
    const results = await Promise.all(calls.map((call) => call.attempt(this)));
    this.#trying = 0;
    let sleepMs: number | undefined;
    for (const call of calls.reverse()) {
      const result = results.pop();
      if (result === "left") this.#line.refund(call);
      else if (typeof result === "number") {
        sleepMs = result;
        this.#dozeMs = dozeMs(call, this.#line.size);
        this.#line.putBack(call);
        call.requeued();
      }
    }
    return sleepMs;
  }

  /** After a doze, that is as many as the quota has made room for meanwhile, and one more to find it full again. */
  #take(width: number): Queued[] {
    const nowMs = this.#timers.nowMs();
    let roomMs = this.#dozing ? nowMs - this.#triedMs + CLOCK_SLACK_MS : 0;
    this.#triedMs = nowMs;
    const calls: Queued[] = [];
    while ((calls.length < width || roomMs > 0) && calls.length < MAX_TRIED_AT_ONCE && !this.#yields()) {
      const call = this.#line.take();
      if (call === undefined) break;
      if (calls.push(call) > 1) roomMs -= call.cost;
      this.#lastTurn = Math.max(call.cost, TURN_MS) / call.weight;
    }
    return calls;
  }

  #yields(): boolean {
    return this.#fleet !== undefined && this.#line.nextTag() > this.#fleet.rivalTag + this.#lastTurn;
  }

  async #exchange(fleet: Fleet): Promise<void> {
    const fresh = this.#fresh;
    this.#fresh = false;
    await fleet.exchange(this.#line.nextTag(), this.#line.longest(ADVERTISED_TENANTS), this.#blocked, this.#quotaTtlMs);
    this.#line.catchUp(fleet.virtual, fresh);
    this.#exchangedMs = this.#timers.nowMs();
  }

  #later(ms: number): void {
    if (this.#running) this.#woken = true;
    else {
      this.#cancelTimer?.();
      this.#cancelTimer = this.#timers.after(Math.ceil(ms), () => this.wake());
    }
  }

  #rest(): void {
    if (!this.#fresh) void this.#fleet?.exchange(Infinity, [], false, this.#quotaTtlMs);
    this.#fresh = true;
    this.#blocked = false;
    this.#cancelTimer = this.#timers.after(LINGER_MS, this.#onIdle);
  }
}

function dozeMs({ cost, burstMs }: Queued, waiting: number): number {
  return Math.max(MIN_DOZE_MS, Math.min(MAX_DOZE_MS, burstMs / 2, waiting * cost * DOZE_SHARE));
}
