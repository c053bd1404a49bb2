import { Encoder } from "@msgpack/msgpack";
import type { Commit, Guard, LeaseId, RowTxn, Txn, Value, Write } from "../../../policies/txn.ts";
import { UNCONDITIONAL } from "./lua/commit.ts";

/** Besides the engine's writes, two that take back a `set` and an `append` unless a later write has overtaken them. */
export type AnyWrite =
  | Write
  | { readonly op: "restore"; readonly field: string; readonly written: Value; readonly before: Value }
  | { readonly op: "retract"; readonly field: string; readonly line: string };

export interface AnyRow extends Omit<RowTxn, "writes"> {
  readonly writes: readonly AnyWrite[];
}

export interface Waiter<T> {
  readonly resolve: (result: T) => void;
  readonly reject: (error: Error) => void;
}

/** A transaction on its way to Redis. */
export interface Entry {
  /** What the engine asked for. Its lease is opened if `opens` is set. */
  readonly txn: Txn;
  /** What is written: the transaction's own rows, or a repair that stems from them. */
  readonly rows: readonly AnyRow[];
  /** Never refused, and sent again until it is known to have applied. */
  readonly sure: boolean;
  /** 0 for none. */
  readonly opens: LeaseId;
  readonly closes: LeaseId;
  waiter: Waiter<Commit> | undefined;
}

/** `[time, outcomes, fields read, [[row number, [expiry, name, value, ...]], ...]]`, or false if fenced off. */
export type BatchReply = [number, number[], (number | string)[], [number, Value[]][]] | false;

/** How far back to look for an equal step. A turn's calls mostly follow a few rules. */
const RECENT_STEPS = 12;

const encoder = new Encoder();

/**
 * Lays transactions out for lua/commit.ts. A step is what a transaction does to one row. Calls under one rule
 * differ only in their keys, so each key and each step is sent once and a transaction is a few small numbers.
 */
export class Batch {
  readonly entries: readonly Entry[];
  /** Row number n, as the script counts, is `keys[n - 1]`. */
  readonly keys: string[] = [];
  private readonly numbers = new Map<string, number>();
  private readonly steps: AnyRow[] = [];
  private readonly txns: number[] = [];
  private readonly leases: unknown[] = [];
  private readonly reads: number[];

  constructor(entries: readonly Entry[], readKeys: readonly string[]) {
    this.entries = entries;
    for (const entry of entries) this.add(entry);
    this.reads = readKeys.map((key) => this.rowNumber(key));
  }

  encode(header: readonly (string | number)[]): Buffer {
    const bytes = encoder.encodeSharedRef([
      ...header,
      this.keys,
      this.steps.map(encodeStep),
      this.txns,
      this.leases,
      this.reads,
    ]);
    return Buffer.from(bytes);
  }

  private add({ txn, rows, sure, opens, closes }: Entry): void {
    const expiry = txn.expiresMs === Number.POSITIVE_INFINITY ? 0 : Math.max(1, txn.expiresMs);
    this.txns.push(rows.length, sure ? UNCONDITIONAL : expiry, opens, closes);
    for (const row of rows) this.txns.push(this.rowNumber(row.key), this.stepNumber(row));
    if (opens) this.leases.push(txn.lease?.map((row) => [row.key, row.ttlMs, encodeWrites(row.writes)]));
  }

  private rowNumber(key: string): number {
    let number = this.numbers.get(key);
    if (number === undefined) {
      number = this.keys.push(key);
      this.numbers.set(key, number);
    }
    return number;
  }

  private stepNumber(row: AnyRow): number {
    const { steps } = this;
    for (let i = steps.length - 1; i >= 0 && i >= steps.length - RECENT_STEPS; i--) {
      if (sameStep(steps[i] as AnyRow, row)) return i + 1;
    }
    return steps.push(row);
  }
}

function sameStep(a: AnyRow, b: AnyRow): boolean {
  return (
    a.ttlMs === b.ttlMs &&
    sameList(a.writes, b.writes, sameWrite) &&
    sameList(a.guards, b.guards, sameGuard) &&
    sameList(a.reads, b.reads, Object.is)
  );
}

function sameList<T>(a: readonly T[], b: readonly T[], same: (a: T, b: T) => boolean): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (!same(a[i] as T, b[i] as T)) return false;
  return true;
}

function sameGuard(a: Guard, b: Guard): boolean {
  if ("text" in a) return "text" in b && a.field === b.field && a.text === b.text;
  return "fields" in b && a.min === b.min && a.max === b.max && sameList(a.fields, b.fields, Object.is);
}

function sameWrite(a: AnyWrite, b: AnyWrite): boolean {
  return (
    a.op === b.op && a.field === b.field && firstOperand(a) === firstOperand(b) && secondOperand(a) === secondOperand(b)
  );
}

function firstOperand(write: AnyWrite): Value {
  switch (write.op) {
    case "set":
      return write.value;
    case "append":
    case "retract":
      return write.line;
    case "restore":
      return write.written;
    default:
      return write.amount;
  }
}

function secondOperand(write: AnyWrite): Value {
  switch (write.op) {
    case "advance":
      return write.floor;
    case "slide":
      return write.windowMs;
    case "accrue":
      return write.untilMs;
    case "append":
      return write.keep;
    case "restore":
      return write.before;
    default:
      return 0;
  }
}

/** `[ttl, guards, reads, writes]`, with false for an empty list, which Lua then need not allocate. */
function encodeStep({ ttlMs, guards, reads, writes }: AnyRow): unknown[] {
  const flat: unknown[] = [];
  for (const guard of guards) {
    if ("text" in guard) flat.push(guard.field, guard.text, false);
    else flat.push(guard.fields, guard.min, guard.max);
  }
  return [ttlMs, flat.length > 0 && flat, reads.length > 0 && reads, writes.length > 0 && encodeWrites(writes)];
}

function encodeWrites(writes: readonly AnyWrite[]): Value[] {
  const flat: Value[] = [];
  for (const write of writes) flat.push(write.op, write.field, firstOperand(write), secondOperand(write));
  return flat;
}
