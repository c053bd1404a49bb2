import type { Limit } from "../policy.ts";
import type { Kind } from "./kinds.ts";

/** Something that is sure to hold of some kinds of call together, whatever callers send. */
export interface Cap extends Pick<Limit, "id" | "per" | "max" | "overrides" | "window"> {
  readonly unit: "calls" | "usd";
  readonly kinds: readonly Kind[];
  /** A gate reads spend without the pending call, so one more call leaves while spend is within `max`. */
  readonly crossed: boolean;
}

/** What one rule means for the worst case. */
export interface Reading {
  readonly id: string;
  readonly caps: readonly Cap[];
  /** The kinds that it always turns away, and why. */
  readonly refuses: readonly { readonly kind: Kind; readonly reason: string }[];
  /** Why it gives no caps, where that is so. */
  readonly doubt: string;
}

export const UNPRICED = "it has no price";

export function noCaps(id: string, doubt: string): Reading {
  return { id, caps: [], refuses: [], doubt };
}

/** The most that one call of the kind can cost. */
export function priceOf({ price }: Kind): number {
  return typeof price === "number" ? price : Infinity;
}

export function greatest(amounts: readonly number[]): number {
  return amounts.reduce((most, amount) => Math.max(most, amount), 0);
}

/** The kinds by their tool, which several upstreams may serve. */
export function byTool(kinds: readonly Kind[]): Kind[][] {
  const groups = new Map<string, Kind[]>();
  for (const kind of kinds) groups.set(kind.key, [...(groups.get(kind.key) ?? []), kind]);
  return [...groups.values()];
}
