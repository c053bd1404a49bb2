import type { Obstacle } from "../../../policies/engine/limits.ts";
import type { Timeline } from "./timeline.ts";

interface Lane<T> {
  readonly calls: Set<T>;
  /** When the head is next tried. */
  dueMs: number;
}

/** Tries a call that leads a lane. Gives what blocks it and for how much longer it may wait, or nothing if it is done. */
type Retry<T> = (call: T, lane: string) => Promise<{ obstacle: Obstacle; leftMs: number } | undefined>;

/** Calls that the candidate makes wait, first come first served, on the log's clock. */
export class Waiting<T> {
  size = 0;
  readonly #lanes = new Map<string, Lane<T>>();
  readonly #timeline: Timeline;
  readonly #retry: Retry<T>;

  constructor(timeline: Timeline, retry: Retry<T>) {
    this.#timeline = timeline;
    this.#retry = retry;
  }

  isBusy(key: string): boolean {
    return this.size > 0 && this.#lanes.has(key);
  }

  join(call: T, key: string): void {
    const lane = this.#lanes.get(key) ?? { calls: new Set(), dueMs: Infinity };
    this.#lanes.set(key, lane);
    lane.calls.add(call);
    this.size++;
    if (lane.calls.size === 1) this.wake(key, 0);
  }

  wake(key: string, delayMs: number): void {
    const lane = this.#lanes.get(key);
    const dueMs = this.#timeline.nowMs + Math.ceil(delayMs);
    if (lane === undefined || dueMs >= lane.dueMs) return;
    lane.dueMs = dueMs;
    this.#timeline.after(delayMs, async () => {
      if (lane.dueMs === dueMs) await this.#run(key, lane);
    });
  }

  async #run(key: string, lane: Lane<T>): Promise<void> {
    lane.dueMs = Infinity;
    for (const call of lane.calls) {
      const blocked = await this.#retry(call, key);
      if (blocked?.obstacle.lane === key) {
        this.wake(key, Math.max(1, Math.min(blocked.obstacle.retryInMs || Infinity, blocked.leftMs)));
        return;
      }
      lane.calls.delete(call);
      this.size--;
      if (blocked) this.join(call, blocked.obstacle.lane);
    }
    this.#lanes.delete(key);
  }
}
