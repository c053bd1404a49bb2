/** The most that calls can be worth under a set of ceilings. */

import type { Kind } from "./kinds.ts";

export interface Ceiling {
  readonly kinds: readonly Kind[];
  readonly on: "calls" | "value";
  readonly max: number;
}

/** Up to `value` can be had at `price` a call. At an infinite price it takes no calls to speak of. */
interface Lot {
  readonly price: number;
  readonly value: number;
}

/** The first n calls of `lots`, dearest first, are worth at least as much as any n calls of these kinds. */
interface Group {
  readonly kinds: readonly Kind[];
  readonly lots: readonly Lot[];
}

/**
 * Merges kinds into ever larger groups, narrowest ceiling first, and cuts each group down to its ceiling. That is
 * exact, but for fractions of a call, where ceilings nest. Where two overlap, the wider is applied to fewer kinds
 * than it covers, which can only overstate.
 */
export function mostValue(
  kinds: readonly Kind[],
  ceilings: readonly Ceiling[],
  priceOf: (kind: Kind) => number,
): { total: number; each: Map<Kind, number> } {
  const finite = ceilings.filter(({ max }) => max < Infinity).map((one) => ({ ...one, covers: new Set(one.kinds) }));
  const each = new Map<Kind, number>();
  let groups = kinds.map((kind): Group => {
    const price = priceOf(kind);
    const unlimited: readonly Lot[] = price > 0 ? [{ price, value: Infinity }] : [];
    const lots = finite.filter(({ covers }) => covers.has(kind)).reduce(cut, unlimited);
    each.set(kind, worth(lots));
    return { kinds: [kind], lots };
  });
  for (const ceiling of finite.sort((a, b) => a.kinds.length - b.kinds.length)) {
    const inside = new Set(groups.filter((group) => group.kinds.every((kind) => ceiling.covers.has(kind))));
    const lots = [...inside].flatMap((group) => group.lots).sort((a, b) => b.price - a.price || 0);
    const merged = { kinds: [...inside].flatMap((group) => group.kinds), lots: cut(lots, ceiling) };
    groups = [...groups.filter((group) => !inside.has(group)), merged];
  }
  return { total: worth(groups.flatMap(({ lots }) => lots)), each };
}

function cut(lots: readonly Lot[], { on, max }: Ceiling): Lot[] {
  let left = max;
  return lots.flatMap((lot) => {
    if (left <= 0) return [];
    if (on === "calls" && lot.price === Infinity) return [lot];
    const scale = on === "calls" ? lot.price : 1;
    const value = Math.min(lot.value, left * scale);
    left -= value / scale;
    return [{ price: lot.price, value }];
  });
}

/** Real totals are whole, so rounding takes away only the error of floating point. */
function worth(lots: readonly Lot[]): number {
  return Math.round(lots.reduce((sum, { value }) => sum + value, 0));
}
