import TinyQueue from "tinyqueue";

interface Timer {
  readonly atMs: number;
  readonly order: number;
  readonly run: () => Promise<void>;
}

/**
 * The log's clock, with timers for what the log has no line for. It may step back a little: a decision takes its
 * place once it is safely stored, and must still be replayed at the time that it was made.
 */
export class Timeline {
  nowMs = 0;
  readonly #timers = new TinyQueue<Timer>([], (a, b) => a.atMs - b.atMs || a.order - b.order);
  #made = 0;

  after(delayMs: number, run: () => Promise<void>): void {
    this.#timers.push({ atMs: this.nowMs + Math.ceil(delayMs), order: this.#made++, run });
  }

  /** Returns a promise only if there are timers to run on the way. Infinity runs them all. */
  advance(toMs: number): Promise<void> | undefined {
    if (this.#isDue(toMs)) return this.#runTimers(toMs);
    if (toMs < Infinity) this.nowMs = toMs;
    return undefined;
  }

  #isDue(toMs: number): boolean {
    return this.#timers.length > 0 && (this.#timers.peek() as Timer).atMs <= toMs;
  }

  async #runTimers(toMs: number): Promise<void> {
    while (this.#isDue(toMs)) {
      const timer = this.#timers.pop() as Timer;
      this.nowMs = timer.atMs;
      await timer.run();
    }
    await this.advance(toMs);
  }
}
