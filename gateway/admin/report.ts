import {
  DAY_MS,
  LEDGER_TTL_MS,
  type LedgerColumn,
  ledgerColumns,
  ledgerRow,
  parseLedgerField,
} from "../../policies/rows.ts";
import { amountOf } from "../../policies/txn.ts";
import { toUsd } from "../../policies/usage.ts";
import { entryOf } from "../metrics/family.ts";
import type { Store } from "../stores/store.ts";

/** Money is in dollars. The estimated columns are the part of `calls` and `usd` that no provider confirmed. */
export type Totals = Record<LedgerColumn, number>;

export interface ReportRow extends Totals {
  readonly tenant: string;
  readonly tool: string;
  readonly model: string;
}

export interface Report {
  readonly month: string;
  /** False when some of the month's days are older than the store keeps. */
  readonly complete: boolean;
  readonly rows: readonly ReportRow[];
  readonly tenants: readonly (Totals & { readonly tenant: string })[];
  readonly total: Totals;
}

/** `month` is like `2026-12`, in UTC, and defaults to the current one. */
export async function monthReport(store: Store, month = monthOf(store.nowMs())): Promise<Report> {
  const rows = new Map<string, ReportRow>();
  const tenants = new Map<string, Totals & { tenant: string }>();
  const total = zeros();
  const startMs = Date.parse(`${month}-01T00:00:00Z`);
  // A day at a time: a day can be large, and calls share this store.
  for (let dayMs = startMs; monthOf(dayMs) === month; dayMs += DAY_MS) {
    const day = await store.read(ledgerRow(dayMs));
    for (const [field, value] of Object.entries(day)) {
      const amount = amountOf(value, dayMs);
      if (amount === 0) continue;
      const { tenant, tool, model, column } = parseLedgerField(field);
      entryOf(rows, `${tenant}\t${tool}\t${model}`, () => ({ tenant, tool, model, ...zeros() }))[column] += amount;
      entryOf(tenants, tenant, () => ({ tenant, ...zeros() }))[column] += amount;
      total[column] += amount;
    }
  }
  return {
    month,
    complete: startMs + LEDGER_TTL_MS > store.nowMs(),
    rows: byKey(rows).map(inDollars),
    tenants: byKey(tenants).map(inDollars),
    total: inDollars(total),
  };
}

function monthOf(atMs: number): string {
  return new Date(atMs).toISOString().slice(0, 7);
}

function zeros(): Totals {
  return Object.fromEntries(ledgerColumns.map((column) => [column, 0])) as Totals;
}

/** Only after summing, so that no rounding builds up. */
function inDollars<T extends Totals>(totals: T): T {
  return { ...totals, usd: toUsd(totals.usd), estimated_usd: toUsd(totals.estimated_usd) };
}

function byKey<T>(map: ReadonlyMap<string, T>): T[] {
  return [...map].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, value]) => value);
}
