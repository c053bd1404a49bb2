import type { LeaseId, RowWrites } from "../../../policies/txn.ts";

const MIN_IDS = 1024;

/**
 * Open leases. An id is a place in a list, and is given out again some time after its lease closes. A `Map` whose
 * keys come and go with every call keeps its old tables, and all that they held, until a full garbage collection.
 */
export class Leases {
  size = 0;
  private readonly rows: (readonly RowWrites[] | undefined)[] = [];
  private last = 0;

  open(rows: readonly RowWrites[]): LeaseId {
    // At least half of these are free, so the search is short on average.
    const ids = Math.max(MIN_IDS, this.rows.length, 2 * this.size);
    do this.last = (this.last % ids) + 1;
    while (this.rows[this.last - 1] !== undefined);
    this.set(this.last, rows);
    return this.last;
  }

  set(id: LeaseId, rows: readonly RowWrites[]): void {
    if (this.rows[id - 1] === undefined) this.size++;
    this.rows[id - 1] = rows;
  }

  /** False if it was not open. */
  delete(id: LeaseId): boolean {
    if (this.rows[id - 1] === undefined) return false;
    this.rows[id - 1] = undefined;
    this.size--;
    return true;
  }

  /** Leases may open and close between steps. Each is given as it stands when it is reached. */
  *[Symbol.iterator](): Generator<[LeaseId, readonly RowWrites[]]> {
    for (const [index, rows] of this.rows.entries()) if (rows !== undefined) yield [index + 1, rows];
  }
}
