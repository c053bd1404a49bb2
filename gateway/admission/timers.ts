/** The time by which calls wait. It is not the store's clock, which may step. */
export interface Timers {
  nowMs(): number;
  /** Returns the function that cancels it. */
  after(ms: number, run: () => void): () => void;
}

/** They keep no process alive: a waiting caller's connection does that. */
export const systemTimers: Timers = {
  nowMs: () => performance.now(),
  after(ms, run) {
    const timer = setTimeout(run, ms).unref();
    return () => clearTimeout(timer);
  },
};
