/** How an amount is entered in a row: charged outright, or held and then settled. */

import type { Limit } from "../policy.ts";
import type { RowDraft } from "./draft.ts";

export interface Tab {
  readonly unit: Limit["unit"];
  /** Undefined where another tab records the same amount, or where nothing is left to record, as for a slot. */
  readonly used: string | undefined;
  readonly held: string | undefined;
  /** Above 0 for a sliding window. */
  readonly windowMs: number;
}

/** What one call takes besides one call and one slot. */
export interface Cost {
  readonly tokens: number;
  readonly nanodollars: number;
  /** Tokens and money are held until the reply says what they were. */
  readonly metered: boolean;
}

export function amountIn(unit: Limit["unit"], cost: Cost): number {
  if (unit === "tokens") return cost.tokens;
  return unit === "usd" ? cost.nanodollars : 1;
}

export function isHeld(unit: Limit["unit"], cost: Cost): boolean {
  return unit === "concurrent" || (cost.metered && unit !== "calls");
}

/** `untilMs` is the end of the calendar period in which the call was admitted, or 0. */
export function openTab(row: RowDraft, tab: Tab, cost: Cost, untilMs: number): void {
  const amount = amountIn(tab.unit, cost);
  if (!isHeld(tab.unit, cost)) charge(row, tab, amount, untilMs);
  else if (tab.held !== undefined) row.add(tab.held, amount);
}

export function closeTab(row: RowDraft, tab: Tab, opened: Cost, actual: Cost, untilMs: number): void {
  const before = amountIn(tab.unit, opened);
  const after = amountIn(tab.unit, actual);
  if (isHeld(tab.unit, opened)) {
    if (tab.held !== undefined) row.add(tab.held, -before);
    charge(row, tab, after, untilMs);
  } else if (tab.windowMs === 0) {
    // A refund can't join a sliding window: it would outlast the charge, and hide other calls.
    charge(row, tab, after - before, untilMs);
  }
}

function charge(row: RowDraft, { used: field, windowMs }: Tab, amount: number, untilMs: number): void {
  if (field === undefined || amount === 0) return;
  if (windowMs > 0) row.writes.push({ op: "slide", field, amount, windowMs });
  else if (untilMs > 0) row.writes.push({ op: "accrue", field, amount, untilMs });
  else row.writes.push({ op: "add", field, amount });
}
