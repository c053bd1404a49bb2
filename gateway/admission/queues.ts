import type { Call } from "../../policies/call.ts";
import type { Obstacle, Turn } from "../../policies/engine/limits.ts";
import type { Plan, Plans } from "../../policies/engine/plan.ts";
import type { Ticket } from "../../policies/engine/ticket.ts";
import type { RuntimeState } from "../runtime.ts";
import type { Store } from "../stores/store.ts";
import type { Admitter } from "./admitter.ts";
import { Lane, type Queued } from "./lane.ts";
import { systemTimers, type Timers } from "./timers.ts";
import { type Room, Waiter, type Waiting } from "./waiter.ts";

/** Every lane of one gateway. */
export class Queues implements Room {
  /** The turn of a call that has just arrived. */
  readonly arrival: Turn = { waitedMs: 0, free: false, behind: (lane) => this.isBusy(lane), leads: () => false };
  readonly admitter: Admitter;
  readonly timers: Timers;
  readonly #store: Store;
  readonly #lanes = new Map<string, Lane>();
  /** By tenant, oldest first. */
  readonly #waiters = new Map<string, Set<Waiter>>();
  #size = 0;
  #reloaded: Plans | undefined;

  constructor(store: Store, admitter: Admitter, timers = systemTimers) {
    this.#store = store;
    this.admitter = admitter;
    this.timers = timers;
  }

  wait(call: Call, plan: Plan, obstacle: Obstacle): Waiting {
    const waiter = new Waiter(this, call, plan);
    const own = this.#waiters.get(waiter.tenant) ?? new Set();
    this.#waiters.set(waiter.tenant, own.add(waiter));
    this.#size++;
    waiter.join(obstacle);
    if (this.#size > plan.policy.settings.maxQueue) this.#shed();
    return waiter;
  }

  /** Wakes whatever waited for what a settled call held. */
  released({ entries, scope }: Ticket): void {
    if (this.#lanes.size === 0) return;
    this.#wake(scope.session.key);
    for (const { meter, row } of entries) if (meter.limit.unit !== "calls") this.#wake(meter.lane(row.key));
  }

  /** Waiting calls are tried again, under the new policy: a cap that it lowers holds for them too. */
  reload(plans: Plans): void {
    this.#reloaded = plans;
    for (const key of this.#lanes.keys()) this.#wake(key);
  }

  current(plan: Plan): Plan {
    const plans = this.#reloaded;
    if (plans === undefined || plans.policy === plan.policy) return plan;
    const upstream = plans.policy.upstreams.find(({ name }) => name === plan.upstream.name);
    return upstream === undefined ? plan : plans.for(upstream, plan.name);
  }

  /** Ends every wait now. */
  flush(): void {
    for (const waiters of this.#waiters.values()) for (const waiter of waiters) waiter.expire(Infinity);
  }

  state(): RuntimeState["waiting"] {
    const groups = new Map<string, { upstream: string; tenant: string; calls: number; oldestMs: number }>();
    for (const [tenant, waiters] of this.#waiters) {
      for (const { upstream, sinceMs } of waiters) {
        const key = `${tenant}\t${upstream}`;
        const group = groups.get(key) ?? { upstream, tenant, calls: 0, oldestMs: this.timers.nowMs() - sinceMs };
        group.calls++;
        groups.set(key, group);
      }
    }
    return [...groups.values()];
  }

  isBusy(key: string): boolean {
    return this.#lanes.size > 0 && this.#lanes.get(key)?.busy === true;
  }

  lane(key: string, first: Queued): Lane {
    const lane = this.#lanes.get(key) ?? new Lane(key, first, this.#store, this.timers, () => this.#lanes.delete(key));
    this.#lanes.set(key, lane);
    return lane;
  }

  forget(waiter: Waiter): void {
    const own = this.#waiters.get(waiter.tenant);
    if (own?.delete(waiter)) this.#size--;
    if (own?.size === 0) this.#waiters.delete(waiter.tenant);
  }

  #wake(key: string): void {
    if (this.isBusy(key)) this.#lanes.get(key)?.wake();
  }

  /** The tenant with most waiting gives up a place, so that a flood can't fill the queue against the others. */
  #shed(): void {
    let longest = new Set<Waiter>();
    for (const waiters of this.#waiters.values()) if (waiters.size > longest.size) longest = waiters;
    for (const waiter of longest) if (waiter.shed()) return;
  }
}
