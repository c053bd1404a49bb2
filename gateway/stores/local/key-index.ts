import { hashText, newSeed } from "../hash.ts";
import { Column, NumberColumn } from "./columns.ts";

export const NO_SLOT = -1;

const SHARD_BITS = 8;
const FIRST_CELLS = 8;
const KINDS = 32;

/**
 * Gives each key a small whole number, its slot, and reuses the slots of removed keys. A `Map` of a million keys
 * stops the process for tens of milliseconds when it grows; these 256 open-addressed tables grow one at a time.
 */
export class KeyIndex {
  /** Every slot is below this. */
  end = 0;
  private readonly seed = newSeed();
  /** Pairs of a hash and its slot plus 1, so that 0 marks an empty cell. */
  private readonly shards: Int32Array[] = Array.from(
    { length: 1 << SHARD_BITS },
    () => new Int32Array(FIRST_CELLS * 2),
  );
  private readonly sizes = new Int32Array(1 << SHARD_BITS);
  private readonly keys = new Column<string>();
  private readonly freeSlots = new NumberColumn();
  private freeCount = 0;
  /** The last answer for each kind of row, told by its first letter: a call asks about the same few keys repeatedly. */
  private readonly lastKeys = new Array<string>(KINDS).fill("");
  private readonly lastSlots = new Int32Array(KINDS).fill(NO_SLOT);

  keyAt(slot: number): string | undefined {
    return this.keys.get(slot);
  }

  find(key: string): number {
    const kind = kindOf(key);
    return this.lastKeys[kind] === key ? (this.lastSlots[kind] as number) : this.remember(key, this.search(key));
  }

  /** `key` must be new. */
  add(key: string): number {
    const hash = hashText(key, this.seed);
    const shard = shardOf(hash);
    const size = (this.sizes[shard] as number) + 1;
    this.sizes[shard] = size;
    let cells = this.shards[shard] as Int32Array;
    if (size * 3 > cells.length) {
      cells = doubled(cells);
      this.shards[shard] = cells;
    }
    const slot = this.freeCount > 0 ? this.freeSlots.get(--this.freeCount) | 0 : this.end++;
    place(cells, hash, slot + 1);
    this.keys.set(slot, key);
    return this.remember(key, slot);
  }

  remove(slot: number): void {
    const key = this.keys.get(slot) as string;
    const hash = hashText(key, this.seed);
    const shard = shardOf(hash);
    const cells = this.shards[shard] as Int32Array;
    let at = homeOf(cells, hash);
    while (cells[at + 1] !== slot + 1) at = after(cells, at);
    cells[at + 1] = 0;
    // A search stops at an empty cell, so whatever was placed past this one is placed again.
    for (at = after(cells, at); cells[at + 1] !== 0; at = after(cells, at)) {
      const entry = cells[at + 1] as number;
      cells[at + 1] = 0;
      place(cells, cells[at] as number, entry);
    }
    this.sizes[shard] = (this.sizes[shard] as number) - 1;
    this.keys.set(slot, undefined);
    this.freeSlots.set(this.freeCount++, slot);
    this.remember(key, NO_SLOT);
  }

  private search(key: string): number {
    const hash = hashText(key, this.seed);
    const cells = this.shards[shardOf(hash)] as Int32Array;
    for (let at = homeOf(cells, hash); cells[at + 1] !== 0; at = after(cells, at)) {
      const slot = (cells[at + 1] as number) - 1;
      if (cells[at] === hash && this.keys.get(slot) === key) return slot;
    }
    return NO_SLOT;
  }

  private remember(key: string, slot: number): number {
    const kind = kindOf(key);
    this.lastKeys[kind] = key;
    this.lastSlots[kind] = slot;
    return slot;
  }
}

function kindOf(key: string): number {
  return key.charCodeAt(0) & (KINDS - 1);
}

function shardOf(hash: number): number {
  return hash >>> (32 - SHARD_BITS);
}

function homeOf(cells: Int32Array, hash: number): number {
  return (hash << 1) & (cells.length - 1);
}

function after(cells: Int32Array, at: number): number {
  return (at + 2) & (cells.length - 1);
}

function place(cells: Int32Array, hash: number, entry: number): void {
  let at = homeOf(cells, hash);
  while (cells[at + 1] !== 0) at = after(cells, at);
  cells[at] = hash;
  cells[at + 1] = entry;
}

function doubled(cells: Int32Array): Int32Array {
  const bigger = new Int32Array(cells.length * 2);
  for (let at = 0; at < cells.length; at += 2) {
    if (cells[at + 1] !== 0) place(bigger, cells[at] as number, cells[at + 1] as number);
  }
  return bigger;
}
