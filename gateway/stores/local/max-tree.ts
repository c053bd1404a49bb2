import { NumberColumn } from "./columns.ts";

const FAN_BITS = 4;
const FAN = 1 << FAN_BITS;

/**
 * A number of 0 or more for each slot, under levels that each hold the greatest of 16 numbers below. Raising a number
 * usually touches two levels, and the greatest is found without a walk.
 */
export class MaxTree {
  /** The slots' own numbers first; the last level holds one number. */
  private readonly levels = [new NumberColumn()];
  private capacity = 1;

  get max(): number {
    return this.level(this.levels.length - 1).get(0);
  }

  get(slot: number): number {
    return this.level(0).get(slot);
  }

  set(slot: number, value: number): void {
    while (slot >= this.capacity) this.grow();
    const before = this.get(slot);
    this.level(0).set(slot, value);
    let greatest = value;
    for (let depth = 1, node = slot >>> FAN_BITS; depth < this.levels.length; depth++, node >>>= FAN_BITS) {
      const held = this.level(depth).get(node);
      if (value < before && held === before) greatest = this.greatestBelow(depth, node);
      else if (held >= greatest) return;
      if (held === greatest) return;
      this.level(depth).set(node, greatest);
    }
  }

  /** A slot that holds `max`. */
  top(): number {
    const { max } = this;
    let node = 0;
    for (let depth = this.levels.length - 2; depth >= 0; depth--) {
      const level = this.level(depth);
      node <<= FAN_BITS;
      while (level.get(node) !== max) node++;
    }
    return node;
  }

  /** Up to `count` slots above 0, greatest first. */
  greatest(count: number): { slot: number; value: number }[] {
    const found: { slot: number; value: number }[] = [];
    while (found.length < count && this.max > 0) {
      const slot = this.top();
      found.push({ slot, value: this.max });
      this.set(slot, 0);
    }
    for (const { slot, value } of found) this.set(slot, value);
    return found;
  }

  /** How many slots hold at least `floor`, which is above 0. Visits only the branches that hold one. */
  countFrom(floor: number, depth = this.levels.length - 1, node = 0): number {
    if (depth === 0) return this.get(node) >= floor ? 1 : 0;
    const below = this.level(depth - 1);
    let count = 0;
    for (let child = node * FAN; child < (node + 1) * FAN; child++) {
      if (below.get(child) >= floor) count += this.countFrom(floor, depth - 1, child);
    }
    return count;
  }

  private greatestBelow(depth: number, node: number): number {
    const below = this.level(depth - 1);
    let greatest = 0;
    for (let child = node * FAN; child < (node + 1) * FAN; child++) greatest = Math.max(greatest, below.get(child));
    return greatest;
  }

  private grow(): void {
    const root = new NumberColumn();
    root.set(0, this.max);
    this.levels.push(root);
    this.capacity *= FAN;
  }

  private level(depth: number): NumberColumn {
    return this.levels[depth] as NumberColumn;
  }
}
