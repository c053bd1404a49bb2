/** How many counts of its own a cap has within the sessions, tenants and time that a figure covers. */

import type { Policy, Window } from "../policy.ts";
import { DAY_MS } from "../rows.ts";
import { type Cap, greatest, priceOf } from "./caps.ts";
import type { Ceiling } from "./packing.ts";

export interface Span {
  readonly sessions: number;
  readonly tenants: number;
  /** Who the tenants may be. Undefined is one with no overrides. */
  readonly among: readonly (string | undefined)[];
  /** One calendar month in this time zone. Undefined is all time. */
  readonly monthIn: string | undefined;
}

/** Months are those of the first monthly limit, since a month elsewhere overlaps more than one of them. */
export function timezoneOf({ limits }: Policy): string {
  const calendars = limits.flatMap(({ window, shadow }) => (window?.type === "calendar" && !shadow ? [window] : []));
  return (calendars.find(({ period }) => period === "month") ?? calendars[0])?.timezone ?? "UTC";
}

export function ceilingsOf(cap: Cap, span: Span, unit: Cap["unit"]): Ceiling[] {
  const owners = cap.per === "global" ? 1 : cap.per === "tenant" ? span.tenants : span.sessions;
  const counts = owners * windowsIn(span, cap.window);
  if (counts === Infinity) return [];
  const max = greatest(span.among.map((tenant) => maxFor(cap, tenant)));
  if (cap.unit === "calls") return [{ kinds: cap.kinds, on: "calls", max: counts * max }];
  if (unit === "usd") return [{ kinds: cap.kinds, on: "value", max: counts * spendUnder(cap, max) }];
  // Dollars bound calls too, of the kinds that cost at least some price.
  const paid = cap.kinds.filter((kind) => priceOf(kind) > 0 && priceOf(kind) < Infinity);
  return [...new Set(paid.map(priceOf))].map((price) => ({
    kinds: paid.filter((kind) => priceOf(kind) >= price),
    on: "calls",
    max: counts * (Math.floor(max / price) + (cap.crossed ? 1 : 0)),
  }));
}

export function maxFor({ max, overrides }: Cap, tenant: string | undefined): number {
  return tenant === undefined ? max : (overrides.get(tenant) ?? max);
}

/** Spend at fixed prices moves in steps, so $1 buys three calls at $0.30. */
function spendUnder({ kinds, crossed }: Cap, max: number): number {
  const prices = kinds.map(priceOf);
  const step = prices.includes(Infinity) ? 1 : prices.reduce(commonDivisor, 0) || 1;
  return max - (max % step) + (crossed ? greatest(prices) : 0);
}

function commonDivisor(a: number, b: number): number {
  return b === 0 ? a : commonDivisor(b, a % b);
}

const PERIODS_IN_MONTH = { month: 1, week: 6, day: 31 };
/** Where clocks change, another zone's month can start after this one's and still end before it. */
const FOREIGN_PERIODS_IN_MONTH = { month: 3, week: 6, day: 33 };
const LONGEST_CLOCK_CHANGE_MS = 2 * 3_600_000;

function windowsIn({ monthIn }: Span, window: Window | undefined): number {
  if (window === undefined) return 1;
  if (monthIn === undefined) return Infinity;
  if (window.type === "calendar") {
    return (window.timezone === monthIn ? PERIODS_IN_MONTH : FOREIGN_PERIODS_IN_MONTH)[window.period];
  }
  return Math.ceil((31 * DAY_MS + (monthIn === "UTC" ? 0 : LONGEST_CLOCK_CHANGE_MS)) / window.ms);
}
