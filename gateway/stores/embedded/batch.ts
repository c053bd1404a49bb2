import type { LeaseId, RowWrites, Txn, Value } from "../../../policies/txn.ts";
import type { Books, Recorder } from "../local/books.ts";
import { NO_SLOT } from "../local/key-index.ts";
import type { RecordWriter } from "./records.ts";

/** The commits of one turn of the event loop: their records, and how to take them back if the write fails. */
export class Batch implements Recorder {
  readonly settlements: Txn[] = [];
  private readonly records: RecordWriter;
  /** Threes of a key, a field and its old value; with no field, the row's old expiry. */
  private readonly undo: (Value | undefined)[] = [];
  private readonly opened: LeaseId[] = [];
  private readonly closed: LeaseId[] = [];
  private key = "";

  constructor(records: RecordWriter) {
    this.records = records;
  }

  row(key: string, beforeMs: number | undefined, expiresMs: number): void {
    this.key = key;
    this.undo.push(key, undefined, beforeMs);
    this.records.row(key, beforeMs === undefined, expiresMs);
  }

  field(name: string, before: Value | undefined, after: Value | undefined): void {
    this.undo.push(this.key, name, before);
    this.records.field(name, after);
  }

  leaseOpened(id: LeaseId, rows: readonly RowWrites[]): void {
    this.opened.push(id);
    this.records.leaseOpened(id, rows);
  }

  leaseClosed(id: LeaseId): void {
    this.closed.push(id);
    this.records.leaseClosed(id);
  }

  /** Leaves the books as if only the settlements had been made, and those in `arrears`. */
  takeBack(books: Books, nowMs: number, arrears: Arrears): void {
    const { table } = books;
    for (let at = this.undo.length - 3; at >= 0; at -= 3) {
      const slot = table.ensure(this.undo[at] as string, false);
      const name = this.undo[at + 1] as string | undefined;
      const before = this.undo[at + 2];
      if (name === undefined) table.finish(slot, (before as number | undefined) ?? Infinity, nowMs);
      else table.change(slot, name, table.fieldsAt(slot)[name], before);
    }
    for (const id of this.opened) books.leases.delete(id);
    for (const id of this.closed) arrears.leaseClosed(id);
    for (const settlement of this.settlements) books.apply(settlement, nowMs, arrears);
  }
}

/** What settlements changed while the journal could not be written. It names rows, so it cannot outgrow the books. */
export class Arrears implements Recorder {
  private readonly keys = new Set<string>();
  private readonly closed: LeaseId[] = [];

  get empty(): boolean {
    return this.keys.size === 0 && this.closed.length === 0;
  }

  row(key: string): void {
    this.keys.add(key);
  }

  field(): void {}

  leaseOpened(): void {}

  leaseClosed(id: LeaseId): void {
    this.closed.push(id);
  }

  write({ table }: Books, records: RecordWriter): void {
    for (const key of this.keys) {
      const slot = table.index.find(key);
      records.row(key, true, slot === NO_SLOT ? 0 : table.expiryAt(slot));
      for (const [name, value] of Object.entries(table.fieldsAt(slot))) records.field(name, value);
    }
    for (const id of this.closed) records.leaseClosed(id);
  }
}
