import { nearest } from "../expressions/nearest.ts";
import { toolKey } from "../tools.ts";

const alternatives = new Intl.ListFormat("en-GB", { type: "disjunction" });

export function anyOf(names: readonly string[]): string {
  return alternatives.format(names);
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

/** A slip adds, drops or changes a character, or swaps two neighbours. */
export function withinSlips(a: string, b: string, slips: number): boolean {
  if (a === b) return true;
  if (slips === 0 || Math.abs(a.length - b.length) > slips) return false;
  let same = 0;
  while (a[same] === b[same]) same++;
  const rest = (skipA: number, skipB: number): boolean =>
    withinSlips(a.slice(same + skipA), b.slice(same + skipB), slips - 1);
  const swapped = a[same] === b[same + 1] && a[same + 1] === b[same];
  return rest(1, 0) || rest(0, 1) || rest(1, 1) || (swapped && rest(2, 2));
}
