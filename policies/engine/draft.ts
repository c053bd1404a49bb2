import {
  amountOf,
  type Fields,
  type Guard,
  type RowTxn,
  type RowWrites,
  type Snapshot,
  type Txn,
  type Write,
} from "../txn.ts";

const NONE: readonly never[] = [];
const UNREAD: Fields = {};

/** One row of a transaction in the making. */
export class RowDraft implements RowTxn {
  readonly key: string;
  readonly fields: Fields;
  ttlMs = 0;
  readonly guards: Guard[] = [];
  readonly writes: Write[] = [];
  reads: readonly string[] = NONE;

  constructor(key: string, fields: Fields) {
    this.key = key;
    this.fields = fields;
  }

  sum(fields: readonly string[], nowMs: number): number {
    let sum = 0;
    for (const field of fields) sum += amountOf(this.fields[field], nowMs);
    return sum;
  }

  guard(fields: readonly string[], min: number, max: number): void {
    this.guards.push({ fields, min, max });
  }

  /** Reads text, and guards it. */
  text(field: string): string {
    const value = this.fields[field];
    const text = typeof value === "string" ? value : "";
    this.guards.push({ field, text });
    return text;
  }

  /** Whether a sum of whole numbers is above `bound`, with a guard that it stays on that side. */
  above(fields: readonly string[], bound: number, nowMs: number): boolean {
    const above = this.sum(fields, nowMs) > bound;
    if (above) this.guard(fields, bound + 1, Infinity);
    else this.guard(fields, -Infinity, bound);
    return above;
  }

  add(field: string, amount: number): void {
    if (amount !== 0) this.writes.push({ op: "add", field, amount });
  }

  read(field: string): void {
    if (!this.reads.includes(field)) this.reads = [...this.reads, field];
  }
}

/** A transaction in the making, over one snapshot at one time. */
export class Draft implements Txn {
  readonly nowMs: number;
  readonly rows: RowDraft[] = [];
  expiresMs = Infinity;
  lease: readonly RowWrites[] | undefined = undefined;
  settles: Txn["settles"] = undefined;
  readonly #snapshot: Snapshot | undefined;

  /** With no snapshot the transaction can only write. */
  constructor(snapshot: Snapshot | undefined, nowMs: number) {
    this.#snapshot = snapshot;
    this.nowMs = nowMs;
  }

  row(key: string): RowDraft {
    for (const row of this.rows) if (row.key === key) return row;
    return this.newRow(key);
  }

  /** For a key that can't be in the transaction yet. */
  newRow(key: string): RowDraft {
    const row = new RowDraft(key, this.#snapshot?.peek(key) ?? UNREAD);
    this.rows.push(row);
    return row;
  }

  /** As `newRow`, for a row that is written without being looked at. */
  blindRow(key: string, ttlMs: number): RowDraft {
    const row = new RowDraft(key, UNREAD);
    row.ttlMs = ttlMs;
    this.rows.push(row);
    return row;
  }

  /** Picks one of a row's `reads` out of what the commit reported. */
  before(reported: readonly (number | string)[], key: string, field: string): number | string {
    let offset = 0;
    for (const row of this.rows) {
      if (row.key === key) return reported[offset + row.reads.indexOf(field)] ?? 0;
      offset += row.reads.length;
    }
    return 0;
  }
}
