/** What a gateway writes, once Redis is back, so that the store agrees with what callers were told. */

import { type LeaseId, lapseMs, type RowWrites, type Txn, type Value, type Write } from "../../../policies/txn.ts";
import type { AnyRow, AnyWrite, Entry } from "./batch.ts";

/**
 * Takes back a transaction that applied at `atMs` but was reported as failed. Shifts off `replaced` the values that
 * its `set`s replaced.
 */
export function takeBack({ txn, opens }: Entry, atMs: number, replaced: Value[]): Entry {
  const rows = mapWrites(txn.rows, (write) => inverse(write, atMs, replaced));
  return { txn, rows, sure: true, opens: 0, closes: opens, waiter: undefined };
}

/**
 * Opens a lease again for a call that is still in flight. If another gateway applied it, at `lapsedAtMs`, that is
 * taken back. If Redis simply lost it, it lost what the call counted too, so that is counted again.
 */
export function reopen(lease: LeaseId, txn: Txn, lapsedAtMs: number): Entry {
  const rows = lapsedAtMs
    ? mapWrites(txn.lease ?? [], (write) => inverse(write, lapsedAtMs, []))
    : mapWrites(txn.rows, (write) => (["add", "slide", "accrue"].includes(write.op) ? write : undefined));
  return { txn, rows, sure: true, opens: lease, closes: 0, waiter: undefined };
}

function mapWrites(rows: readonly RowWrites[], change: (write: Write) => AnyWrite | undefined): AnyRow[] {
  return rows
    .map(({ key, ttlMs, writes }) => ({
      key,
      ttlMs,
      guards: [],
      reads: [],
      writes: writes.flatMap((write) => change(write) ?? []).reverse(),
    }))
    .filter((row) => row.writes.length > 0);
}

function inverse(write: Write, atMs: number, replaced: Value[]): AnyWrite {
  const { field } = write;
  switch (write.op) {
    case "add":
    case "accrue":
      return { ...write, amount: -write.amount };
    case "advance":
      return { op: "advance", field, floor: 0, amount: -write.amount };
    case "slide":
      return { op: "accrue", field, amount: -write.amount, untilMs: lapseMs(write.windowMs, atMs) };
    case "set":
      return { op: "restore", field, written: write.value, before: replaced.shift() ?? "" };
    case "append":
      return { op: "retract", field, line: write.line };
  }
}
