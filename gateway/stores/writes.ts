/** What guards and writes mean, on fields in this process. */

import {
  type Accruals,
  amountOf,
  type Fields,
  type Guard,
  lapseMs,
  type Value,
  type Write,
} from "../../policies/txn.ts";

export type MutableFields = Record<string, Value | undefined>;

// Objects made by a constructor stay compact, where `Object.create(null)` makes a hash table of each.
class BareFields {}
Object.setPrototypeOf(BareFields.prototype, null);
Reflect.deleteProperty(BareFields.prototype, "constructor");

/** Inherits nothing, so `constructor` and `__proto__` are field names like any other. */
export function newFields(): MutableFields {
  return new BareFields() as MutableFields;
}

export const NO_FIELDS: Fields = Object.freeze(newFields());

export function guardHolds(fields: Fields, guard: Guard, nowMs: number): boolean {
  if ("text" in guard) return (fields[guard.field] ?? "") === guard.text;
  let sum = 0;
  for (const field of guard.fields) sum += amountOf(fields[field], nowMs);
  return sum >= guard.min && sum <= guard.max;
}

/** A field that becomes absent is left as `undefined`: deleting it would turn the object into a hash table. */
export function applyWrite(fields: MutableFields, write: Write, nowMs: number): void {
  const before = fields[write.field];
  const after = valueAfter(before, write, nowMs);
  if (after !== before) fields[write.field] = after;
}

/** Undefined for 0, for empty text and for no accruals. Never changes `before`. */
export function valueAfter(before: Value | undefined, write: Write, nowMs: number): Value | undefined {
  switch (write.op) {
    case "add":
      return positive(amountOf(before, nowMs) + write.amount);
    case "advance":
      return positive(Math.max(amountOf(before, nowMs), write.floor) + write.amount);
    case "slide":
      return accrued(before, write.amount, lapseMs(write.windowMs, nowMs), nowMs);
    case "accrue":
      return accrued(before, write.amount, write.untilMs, nowMs);
    case "set":
      return typeof write.value === "number" ? positive(write.value) : write.value || undefined;
    case "append":
      return lastLines(typeof before === "string" ? `${before}\n${write.line}` : write.line, write.keep) || undefined;
  }
}

function positive(amount: number): number | undefined {
  return amount > 0 ? amount : undefined;
}

function accrued(before: Value | undefined, amount: number, untilMs: number, nowMs: number): Accruals | undefined {
  const old = typeof before === "object" ? before : [];
  let lapsed = 0;
  while (lapsed < old.length && (old[lapsed] as number) <= nowMs) lapsed += 2;
  const pairs = old.slice(lapsed);
  if (untilMs > nowMs) {
    let at = pairs.length;
    while (at > 0 && (pairs[at - 2] as number) >= untilMs) at -= 2;
    if (pairs[at] !== untilMs) {
      if (amount > 0) return pairs.toSpliced(at, 0, untilMs, amount);
    } else {
      const sum = (pairs[at + 1] as number) + amount;
      if (sum > 0) pairs[at + 1] = sum;
      else pairs.splice(at, 2);
    }
  }
  return pairs.length > 0 ? pairs : undefined;
}

function lastLines(text: string, keep: number): string {
  let kept = 0;
  if (keep <= 0) return "";
  for (let at = text.length - 1; at >= 0; at--) {
    if (text.charCodeAt(at) === 10 && ++kept === keep) return text.slice(at + 1);
  }
  return text;
}
