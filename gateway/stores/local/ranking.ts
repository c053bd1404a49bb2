import { type Bucket, bucketOf, spreadOf } from "../spread.ts";
import type { Spread } from "../store.ts";
import { NumberColumn } from "./columns.ts";
import { MaxTree } from "./max-tree.ts";

/** What each session spent of one unit, kept so that no question about it needs a walk over them. */
export class Ranking {
  readonly amounts = new MaxTree();
  /** Each bucket's count, then its sum. */
  private readonly histogram = new NumberColumn();

  set(slot: number, amount: number): void {
    const before = this.amounts.get(slot);
    if (amount === before) return;
    this.amounts.set(slot, amount);
    if (before >= 1) this.tally(before, -1);
    if (amount >= 1) this.tally(amount, 1);
  }

  spread(sessions: number): Spread {
    const buckets: Bucket[] = [];
    for (let bucket = bucketOf(this.amounts.max); bucket >= 0; bucket--) {
      const count = this.histogram.get(bucket * 2);
      if (count > 0) buckets.push({ count, sum: this.histogram.get(bucket * 2 + 1) });
    }
    return spreadOf(buckets, sessions, (floor) => this.amounts.countFrom(floor));
  }

  private tally(amount: number, sign: number): void {
    const at = bucketOf(amount) * 2;
    const count = this.histogram.get(at) + sign;
    this.histogram.set(at, count);
    // A sum past 2^53 is rounded, and an empty bucket must not keep the error.
    this.histogram.set(at + 1, count === 0 ? 0 : this.histogram.get(at + 1) + sign * amount);
  }
}
