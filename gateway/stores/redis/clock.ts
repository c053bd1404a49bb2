/** Redis's time, estimated from this machine's. */
export class StoreClock {
  readonly standIn: (() => number) | undefined;
  private offsetMs = 0;

  constructor(standIn: (() => number) | undefined) {
    this.standIn = standIn;
  }

  nowMs(): number {
    return this.standIn ? this.standIn() : Date.now() + this.offsetMs;
  }

  /**
   * Redis read `storeMs` between the local `sentMs` and now, which bounds the offset on both sides. Moving it only
   * as far as those bounds demand keeps a slow reply from skewing it.
   */
  observe(storeMs: number, sentMs: number): void {
    this.offsetMs = Math.max(storeMs - Date.now(), Math.min(this.offsetMs, storeMs - sentMs));
  }
}
