import {
  amountOf,
  type Commit,
  type LeaseId,
  type RowTxn,
  type RowWrites,
  SESSION_PREFIX,
  type Txn,
  type Value,
} from "../../../policies/txn.ts";
import { guardHolds, valueAfter } from "../writes.ts";
import { NO_SLOT } from "./key-index.ts";
import { Leases } from "./leases.ts";
import { Table } from "./table.ts";

/** Hears of each change as it is made. */
export interface Recorder {
  /** The calls of `field` that follow belong to this row. `beforeMs` is undefined for a row that did not exist. */
  row(key: string, beforeMs: number | undefined, expiresMs: number): void;
  field(name: string, before: Value | undefined, after: Value | undefined): void;
  leaseOpened(id: LeaseId, rows: readonly RowWrites[]): void;
  leaseClosed(id: LeaseId): void;
}

const FULL: Commit = { ok: false, reason: "full" };

/** Rows and open leases in this process, and the rules by which a transaction changes them. */
export class Books {
  readonly table = new Table();
  readonly leases = new Leases();
  maxSessions: number;
  /** The slot of each row of the transaction in hand. */
  private readonly slots: number[] = [];

  constructor(maxSessions: number) {
    this.maxSessions = maxSessions;
  }

  apply(txn: Txn, nowMs: number, recorder: Recorder | undefined): Commit {
    const { rows } = txn;
    // Sweeping faster than rows can be made keeps memory level on any clock, with or without timers.
    this.table.sweep(nowMs, rows.length + 1);
    for (let i = 0; i < rows.length; i++) this.slots[i] = this.table.live((rows[i] as RowTxn).key, nowMs);
    const refusal = txn.settles ? undefined : (this.conflict(txn, nowMs) ?? this.overflow(rows, nowMs));
    if (refusal) return refusal;
    const before: (number | string)[] = [];
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i] as RowTxn;
      const slot = this.slots[i] as number;
      for (const field of row.reads) {
        const value = this.table.fieldsAt(slot)[field];
        before.push(typeof value === "string" ? value : amountOf(value, nowMs));
      }
      this.write(row, slot, nowMs, recorder);
    }
    const closed = txn.settles?.lease;
    if (closed !== undefined && this.leases.delete(closed)) recorder?.leaseClosed(closed);
    return { ok: true, before, lease: txn.lease && this.openLease(txn.lease, recorder) };
  }

  private conflict({ rows, expiresMs }: Txn, nowMs: number): Commit | undefined {
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i] as RowTxn;
      const fields = this.table.fieldsAt(this.slots[i] as number);
      for (const guard of row.guards) {
        if (!guardHolds(fields, guard, nowMs)) return { ok: false, reason: "conflict", row: row.key };
      }
    }
    return nowMs >= expiresMs ? { ok: false, reason: "conflict", row: rows[0]?.key ?? "" } : undefined;
  }

  private overflow(rows: readonly RowTxn[], nowMs: number): Commit | undefined {
    const { table } = this;
    if (table.sessions + rows.length <= this.maxSessions) return undefined;
    const made = rows.filter(
      ({ key, writes }, i) =>
        this.slots[i] === NO_SLOT &&
        key.startsWith(SESSION_PREFIX) &&
        writes.some((write) => valueAfter(undefined, write, nowMs) !== undefined),
    ).length;
    if (made === 0) return undefined;
    const room = this.maxSessions - made;
    // An expired session that still waits for the sweep must not keep a new one out.
    for (let more = true; more && table.sessions > room; ) more = table.sweep(nowMs, 1);
    return table.sessions > room ? FULL : undefined;
  }

  private write({ key, ttlMs, writes }: RowWrites, found: number, nowMs: number, recorder: Recorder | undefined): void {
    if (writes.length === 0 && (found === NO_SLOT || ttlMs === 0)) return;
    const { table } = this;
    const slot = found === NO_SLOT ? table.create(key) : found;
    const beforeMs = table.expiryAt(slot);
    const expiresMs = ttlMs === 0 ? beforeMs : nowMs + ttlMs;
    // The stored key is one flat string, quicker to read than the caller's freshly joined one.
    recorder?.row(table.index.keyAt(slot) as string, found === NO_SLOT ? undefined : beforeMs, expiresMs);
    const fields = table.fieldsAt(slot);
    for (const write of writes) {
      const before = fields[write.field];
      const after = valueAfter(before, write, nowMs);
      if (after === before) continue;
      table.change(slot, write.field, before, after);
      recorder?.field(write.field, before, after);
    }
    table.finish(slot, expiresMs, nowMs);
  }

  private openLease(rows: readonly RowWrites[], recorder: Recorder | undefined): LeaseId {
    const id = this.leases.open(rows);
    recorder?.leaseOpened(id, rows);
    return id;
  }
}
