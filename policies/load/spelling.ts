import { nearest } from "../expressions/nearest.ts";
import { toolKey } from "../tools.ts";

/** The first list that is worded loads a locale, which would hold up a start, so no formatter is made ahead. */
export function anyOf(names: readonly string[]): string {
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format(names);
}

export function allOf(names: Iterable<string>): string {
  return new Intl.ListFormat("en-GB", { type: "conjunction" }).format(names);
}

export function suggestion(name: string, valid: readonly string[]): string | undefined {
  const partOf = (part: string, whole: string): boolean => `_${toolKey(whole)}_`.includes(`_${toolKey(part)}_`);
  const related = valid.filter((other) => partOf(name, other) || partOf(other, name));
  const meant = misspellingOf(name, valid) ?? (related.length === 1 ? related[0] : nearest(name, valid));
  return meant === undefined ? undefined : `Did you mean "${meant}"?`;
}

/** The sentence that follows "unknown ...". */
export function advice(name: string, valid: readonly string[]): string {
  return suggestion(name, valid) ?? (valid.length > 0 ? `Expected ${anyOf(valid)}.` : "None is declared.");
}

/**
 * For places where other names are allowed too: the known name that this one can only be a slip for. That is
 * one slip away, or two in a long name, whatever the case and separators.
 */
export function misspellingOf(name: string, known: readonly string[]): string | undefined {
  if (known.includes(name)) return undefined;
  const squeeze = (text: string): string => toolKey(text).replaceAll("_", "");
  const written = squeeze(name);
  return known.find((candidate) => withinSlips(written, squeeze(candidate), candidate.length >= 9 ? 2 : 1));
}

/** A slip adds, drops or changes a character, or swaps two neighbours. Compares from `fromA` and `fromB` on. */
export function withinSlips(a: string, b: string, slips: number, fromA = 0, fromB = 0): boolean {
  if (slips < 0 || Math.abs(a.length - fromA - (b.length - fromB)) > slips) return false;
  let i = fromA;
  let j = fromB;
  for (; i < a.length && a[i] === b[j]; j++) i++;
  if (i >= a.length || j >= b.length) return true;
  return (
    withinSlips(a, b, slips - 1, i + 1, j) ||
    withinSlips(a, b, slips - 1, i, j + 1) ||
    withinSlips(a, b, slips - 1, i + 1, j + 1) ||
    (a[i] === b[j + 1] && a[i + 1] === b[j] && withinSlips(a, b, slips - 1, i + 2, j + 2))
  );
}
