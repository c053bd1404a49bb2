/**
 * What a journal frame holds. Records give values as they now stand, never differences, so a checkpoint can copy rows
 * one at a time between commits and the mixture still replays to the truth.
 */

import type { LeaseId, RowWrites, Value, Write } from "../../../policies/txn.ts";
import type { Books } from "../local/books.ts";
import { NO_SLOT } from "../local/key-index.ts";
import { ByteReader, ByteWriter } from "./bytes.ts";
import { FRAME_HEADER_BYTES } from "./format.ts";

/** A frame starts with who wrote it. Each writer numbers field names on its own. */
export const COMMITS = 0;
export const CHECKPOINT = 1;

/** A key and an expiry. The field records that follow change this row. */
const ROW = 1;
/** The same, for a row that starts empty. */
const NEW_ROW = 2;
/** A field's name, then its value. */
const ABSENT = 3;
const UINT = 4;
const FLOAT = 5;
const TEXT = 6;
const ACCRUALS = 7;
/** An id, then its rows: each a key, a ttl and writes of the three types below. */
const LEASE_OPENED = 8;
const LEASE_CLOSED = 9;
/** A field's name and an amount, then a window or a time for the last two. */
const ADD = 10;
const SLIDE = 11;
const ACCRUE = 12;

/** A name is spelt out once, after one of these two, and from then on is its number in the list. */
const FIRST_NAME = 0;
const NEXT_NAME = 1;
const KNOWN_NAMES = 2;
const MAX_NAMES = 8192;

type LeasedWrite = Extract<Write, { op: "add" | "slide" | "accrue" }>;

export class RecordWriter {
  private readonly out = new ByteWriter(FRAME_HEADER_BYTES + 1);
  private readonly names = new Map<string, number>();
  private readonly source: number;

  constructor(source: typeof COMMITS | typeof CHECKPOINT) {
    this.source = source;
  }

  get bytes(): number {
    return this.out.length - FRAME_HEADER_BYTES - 1;
  }

  takeFrame(): Buffer {
    const frame = this.out.take();
    frame[FRAME_HEADER_BYTES] = this.source;
    return frame;
  }

  /** For when the next frame may be read without those before it. */
  forgetNames(): void {
    this.names.clear();
  }

  row(key: string, startsEmpty: boolean, expiresMs: number): void {
    this.out.uint(startsEmpty ? NEW_ROW : ROW);
    this.out.text(key);
    this.out.float(expiresMs);
  }

  field(name: string, value: Value | undefined): void {
    const { out } = this;
    if (value === undefined) {
      this.head(ABSENT, name);
    } else if (typeof value === "string") {
      this.head(TEXT, name);
      out.text(value);
    } else if (typeof value !== "number") {
      this.head(ACCRUALS, name);
      out.uint(value.length);
      for (const number of value) out.float(number);
    } else if ((value | 0) === value) {
      this.head(UINT, name);
      out.uint(value);
    } else {
      this.head(FLOAT, name);
      out.float(value);
    }
  }

  leaseOpened(id: LeaseId, rows: readonly RowWrites[]): void {
    this.out.uint(LEASE_OPENED);
    this.out.float(id);
    this.out.uint(rows.length);
    for (const { key, ttlMs, writes } of rows) {
      this.out.text(key);
      this.out.float(ttlMs);
      this.out.uint(writes.length);
      for (const write of writes) this.leasedWrite(write as LeasedWrite);
    }
  }

  leaseClosed(id: LeaseId): void {
    this.out.uint(LEASE_CLOSED);
    this.out.float(id);
  }

  private leasedWrite(write: LeasedWrite): void {
    this.head(write.op === "add" ? ADD : write.op === "slide" ? SLIDE : ACCRUE, write.field);
    this.out.float(write.amount);
    if (write.op !== "add") this.out.float(write.op === "slide" ? write.windowMs : write.untilMs);
  }

  private head(type: number, name: string): void {
    this.out.uint(type);
    const known = this.names.get(name);
    if (known !== undefined) {
      this.out.uint(KNOWN_NAMES + known);
      return;
    }
    if (this.names.size === MAX_NAMES) this.forgetNames();
    this.out.uint(this.names.size === 0 ? FIRST_NAME : NEXT_NAME);
    this.out.text(name);
    this.names.set(name, this.names.size);
  }
}

/** Rebuilds the books from frames. Nothing expires meanwhile, since a later record may put an expiry off. */
export class Replay {
  checkpointBytes = 0;
  private readonly books: Books;
  private readonly names: readonly [string[], string[]] = [[], []];

  constructor(books: Books) {
    this.books = books;
  }

  frame(payload: Buffer): void {
    if (payload.length === 0) return;
    const { table } = this.books;
    const input = new ByteReader(payload);
    const source = input.uint();
    if (source === CHECKPOINT) this.checkpointBytes += payload.length;
    const names = this.names[source] as string[];
    let slot = NO_SLOT;
    let expiresMs = 0;
    while (!input.done) {
      const type = input.uint();
      if (type === ROW || type === NEW_ROW) {
        if (slot !== NO_SLOT) table.finish(slot, expiresMs, 0);
        slot = table.ensure(input.text(), type === NEW_ROW);
        expiresMs = input.float();
      } else if (type === LEASE_OPENED) {
        this.books.leases.set(input.float(), readLease(input, names));
      } else if (type === LEASE_CLOSED) {
        this.books.leases.delete(input.float());
      } else {
        const name = readName(input, names);
        table.change(slot, name, table.fieldsAt(slot)[name], readValue(input, type));
      }
    }
    if (slot !== NO_SLOT) table.finish(slot, expiresMs, 0);
  }
}

function readLease(input: ByteReader, names: string[]): RowWrites[] {
  return Array.from({ length: input.uint() }, () => ({
    key: input.text(),
    ttlMs: input.float(),
    writes: Array.from({ length: input.uint() }, () => readLeasedWrite(input, names)),
  }));
}

function readLeasedWrite(input: ByteReader, names: string[]): LeasedWrite {
  const type = input.uint();
  const field = readName(input, names);
  const amount = input.float();
  if (type === ADD) return { op: "add", field, amount };
  if (type === SLIDE) return { op: "slide", field, amount, windowMs: input.float() };
  return { op: "accrue", field, amount, untilMs: input.float() };
}

function readName(input: ByteReader, names: string[]): string {
  const code = input.uint();
  if (code >= KNOWN_NAMES) return names[code - KNOWN_NAMES] as string;
  if (code === FIRST_NAME) names.length = 0;
  const name = input.text();
  names.push(name);
  return name;
}

function readValue(input: ByteReader, type: number): Value | undefined {
  switch (type) {
    case ABSENT:
      return undefined;
    case UINT:
      return input.uint();
    case FLOAT:
      return input.float();
    case TEXT:
      return input.text();
    case ACCRUALS: {
      const pairs: number[] = [];
      for (let left = input.uint(); left > 0; left--) pairs.push(input.float());
      // Growing left spare room in it, which a million sessions would each keep.
      return pairs.slice();
    }
    default:
      throw new Error(`the journal holds a record of unknown type ${type}`);
  }
}
