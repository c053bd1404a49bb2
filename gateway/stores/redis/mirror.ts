import { type Fields, PINS, type RowWrites, type Value } from "../../../policies/txn.ts";
import { applyWrite, type MutableFields, NO_FIELDS, newFields } from "../writes.ts";
import type { StoreClock } from "./clock.ts";

/** The mirror holds up to twice this, by a rough count of bytes. Forgetting a row costs at most one conflict. */
const GENERATION_BYTES = 12 * 1024 * 1024;
const ROW_BYTES = 200;
const FIELD_BYTES = 40;

interface Row {
  fields: MutableFields;
  expiresMs: number;
  bytes: number;
}

/**
 * Rows as this gateway last saw or wrote them. Rows in use move to the young generation, and when that is full the
 * old one is dropped whole: unlike an LRU list, this costs a hit nothing and copes with rows that grow in place.
 */
export class Mirror {
  private young = new Map<string, Row>();
  private old = new Map<string, Row>();
  private youngBytes = 0;

  peek(key: string, clock: StoreClock): Fields {
    const row = this.find(key);
    return row === undefined || isExpired(row, clock.nowMs()) ? NO_FIELDS : row.fields;
  }

  /** Follows a transaction that Redis applied at `nowMs`. */
  apply(rows: readonly RowWrites[], nowMs: number): void {
    for (const { key, ttlMs, writes } of rows) {
      if (writes.length === 0 && ttlMs === 0) continue;
      let row = this.find(key);
      if (row === undefined || isExpired(row, nowMs)) {
        if (writes.length === 0) continue;
        row = this.keep(key, {
          fields: newFields(),
          expiresMs: Number.POSITIVE_INFINITY,
          bytes: ROW_BYTES + key.length,
        });
      }
      let grownBytes = 0;
      for (const write of writes) {
        const before = row.fields[write.field];
        const isNew = before === undefined && !(write.field in row.fields);
        applyWrite(row.fields, write, nowMs);
        grownBytes += sizeOf(row.fields[write.field]) - sizeOf(before);
        if (isNew) grownBytes += FIELD_BYTES + write.field.length;
      }
      if (ttlMs > 0) row.expiresMs = nowMs + ttlMs;
      row.bytes += grownBytes;
      this.grow(grownBytes);
    }
  }

  /** Takes a row as Redis has it: names and values in turn. */
  replace(key: string, expiresMs: number, pairs: readonly Value[]): Fields {
    const row = { fields: newFields(), expiresMs, bytes: ROW_BYTES + key.length };
    for (let i = 0; i < pairs.length; i += 2) {
      const name = pairs[i] as string;
      row.fields[name] = pairs[i + 1];
      row.bytes += FIELD_BYTES + name.length + sizeOf(pairs[i + 1]);
    }
    this.forget([{ key }]);
    return this.keep(key, row).fields;
  }

  forget(rows: readonly { readonly key: string }[]): void {
    for (const { key } of rows) {
      this.youngBytes -= this.young.get(key)?.bytes ?? 0;
      this.young.delete(key);
      this.old.delete(key);
    }
  }

  clear(): void {
    [this.young, this.old, this.youngBytes] = [new Map(), new Map(), 0];
  }

  private find(key: string): Row | undefined {
    const row = this.young.get(key);
    if (row !== undefined) return row;
    const old = this.old.get(key);
    // One huge row, such as a day's ledger, must not be carried along for ever.
    return old !== undefined && old.bytes < GENERATION_BYTES / 2 ? this.keep(key, old) : undefined;
  }

  private keep(key: string, row: Row): Row {
    this.young.set(key, row);
    this.grow(row.bytes);
    return row;
  }

  private grow(bytes: number): void {
    this.youngBytes += bytes;
    if (this.youngBytes > GENERATION_BYTES) [this.old, this.young, this.youngBytes] = [this.young, new Map(), 0];
  }
}

function isExpired(row: Row, nowMs: number): boolean {
  return row.expiresMs <= nowMs && !row.fields[PINS];
}

function sizeOf(value: Value | undefined): number {
  if (typeof value === "string") return value.length;
  return typeof value === "object" ? 8 * value.length : 0;
}
