/**
 * Comparisons, in place of JSONata's own: those throw on `"7" > 5` and find `missing != 'a'` false, and either would
 * let the way a request is spelt decide whether a gate applies.
 */

import { repeatedValues } from "../scope.ts";

export type Compare = (left: unknown, right: unknown) => boolean;

export const comparisons = {
  "=": eachItem(equal),
  "!=": eachItem((left, right) => !equal(left, right)),
  "<": eachItem((left, right) => order(left, right) < 0),
  "<=": eachItem((left, right) => order(left, right) <= 0),
  ">": eachItem((left, right) => order(left, right) > 0),
  ">=": eachItem((left, right) => order(left, right) >= 0),
  in: (left, right) => itemsOf(left).some((item) => contains(right, item)),
  "not in": (left, right) => itemsOf(left).some((item) => !contains(right, item)),
  contains,
} as const satisfies Record<string, Compare>;

export type Operator = keyof typeof comparisons;

export function isOperator(text: string): text is Operator {
  return Object.hasOwn(comparisons, text);
}

const DECIMAL = /^\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?\s*$/i;

/** Query strings and forms carry numbers as text. Any other value is returned as it is. */
export function asNumber(value: unknown): unknown {
  return typeof value === "string" && DECIMAL.test(value) ? Number(value) : value;
}

/** A key repeated in a query string arrives as a list, and the upstream may heed any of its values. */
function eachItem(compare: Compare): Compare {
  return (left, right) => {
    if (Array.isArray(left) === Array.isArray(right)) return compare(left, right);
    return itemsOf(left).some((one) => itemsOf(right).some((other) => compare(one, other)));
  };
}

function itemsOf(value: unknown): readonly unknown[] {
  if (!Array.isArray(value)) return [value];
  return value.length === 0 ? [undefined] : value;
}

function equal(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (isMissing(left) || isMissing(right)) return isMissing(left) && isMissing(right);
  if (typeof left === "string") return spells(left, right);
  if (typeof right === "string") return spells(right, left);
  if (!isObject(left) || !isObject(right) || Array.isArray(left) !== Array.isArray(right)) return false;
  const keys = Object.keys(left);
  return (
    keys.length === Object.keys(right).length &&
    keys.every((key) => Object.hasOwn(right, key) && equal(left[key], right[key]))
  );
}

function spells(text: string, value: unknown): boolean {
  if (typeof value === "boolean") return text.toLowerCase() === String(value);
  return typeof value === "number" && asNumber(text) === value;
}

/** Negative, zero or positive; NaN, for which every comparison is false, when a side is missing. */
function order(left: unknown, right: unknown): number {
  const one = asNumber(left);
  const other = asNumber(right);
  if (typeof one === "number" && typeof other === "number") return one === other ? 0 : one - other;
  if (isMissing(left) || isMissing(right) || left === "" || right === "") return Number.NaN;
  if (typeof one === "string" && typeof other === "string") return one === other ? 0 : one < other ? -1 : 1;
  // The values stay out of the message, which reaches logs.
  throw new Error(`cannot compare ${kindOf(one)} with ${kindOf(other)}`);
}

function contains(whole: unknown, part: unknown): boolean {
  if (Array.isArray(whole)) {
    const holds = repeatedValues.has(whole) ? contains : equal;
    return whole.some((item) => holds(item, part));
  }
  if (isMissing(whole) || isMissing(part) || isObject(part)) return false;
  if (typeof whole === "string") return whole.includes(String(part));
  return isObject(whole) ? Object.hasOwn(whole, String(part)) : equal(whole, part);
}

function kindOf(value: unknown): string {
  if (typeof value === "string") return "text";
  return Array.isArray(value) ? "a list" : isObject(value) ? "an object" : `a ${typeof value}`;
}

export function isMissing(value: unknown): value is undefined | null {
  return value === undefined || value === null;
}

export function isObject(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null;
}
