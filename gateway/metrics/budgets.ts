import type { LimitUse } from "../../policies/call.ts";
import type { Limit, Policy } from "../../policies/policy.ts";
import { lapseMs } from "../../policies/txn.ts";
import type { Outcome } from "../outcome.ts";
import { type Family, gauge } from "./family.ts";

/** A sliding window shorter than this is a rate: it is meant to fill, and nobody should be paged when it does. */
const SHORTEST_BUDGET_MS = 3_600_000;
/** Slots are given back unseen, so a reading of a concurrency limit says little for long. */
const CONCURRENT_READING_MS = 60_000;

/** What the latest call saw of one limit. */
interface Reading {
  tenant: string;
  used: number;
  atMs: number;
  seq: number;
}

interface Budget {
  readonly limit: Limit;
  /** By tenant label, or "" for a global limit. */
  readonly readings: Map<string, Reading>;
}

export interface BudgetShare {
  readonly limit: Limit;
  readonly tenant: string;
  readonly share: number;
}

/** The share of each tenant and global limit in use, judged against today's policy and clock. */
export class Budgets {
  #budgets = new Map<string, Budget>();

  configure({ limits }: Policy): void {
    this.#budgets = new Map(
      limits.map((limit) => {
        const old = this.#budgets.get(limit.id);
        return [limit.id, { limit, readings: old && countsAlike(old.limit, limit) ? old.readings : new Map() }];
      }),
    );
  }

  record({ id, used }: LimitUse, outcome: Outcome, tenantLabel: string): void {
    const budget = this.#budgets.get(id);
    if (budget === undefined) return;
    const { limit, readings } = budget;
    const { decidedAtMs: atMs, decidedSeq: seq } = outcome;
    const global = limit.per === "global";
    const tenant = global ? "" : outcome.call.caller.tenant;
    const label = global ? "" : tenantLabel;
    const reading = readings.get(label);
    if (reading === undefined) {
      readings.set(label, { tenant, used, atMs, seq });
      return;
    }
    // Calls finish out of order; and of the tenants that share the label `other`, the fullest speaks.
    if (reading.tenant === tenant ? seq < reading.seq : used / maxOf(limit, tenant) < shareOf(limit, reading, atMs))
      return;
    reading.tenant = tenant;
    reading.used = used;
    reading.atMs = atMs;
    reading.seq = seq;
  }

  shares(nowMs: number): BudgetShare[] {
    return [...this.#budgets.values()].flatMap(({ limit, readings }) =>
      [...readings].map(([tenant, reading]) => ({ limit, tenant, share: shareOf(limit, reading, nowMs) })),
    );
  }
}

export function budgetFamily(shares: readonly BudgetShare[]): Family {
  return gauge(
    "spendgate_budget_used_ratio",
    "The share of a tenant or global limit that is in use.",
    shares.map(({ limit, tenant, share }) => ({
      labels: { limit: limit.id, tenant, unit: limit.unit, kind: kindOf(limit) },
      value: share,
    })),
  );
}

function kindOf({ quota, unit, window }: Limit): string {
  if (quota) return "quota";
  return unit === "concurrent" || (window?.type === "sliding" && window.ms < SHORTEST_BUDGET_MS) ? "rate" : "budget";
}

function maxOf(limit: Limit, tenant: string): number {
  return limit.overrides.get(tenant) ?? limit.max;
}

function shareOf(limit: Limit, { tenant, used, atMs }: Reading, nowMs: number): number {
  if (nowMs >= emptyAtMs(limit, atMs)) return 0;
  const max = maxOf(limit, tenant);
  return max === 0 ? 1 : used / max;
}

function emptyAtMs({ unit, window }: Limit, atMs: number): number {
  if (window === undefined) return unit === "concurrent" ? atMs + CONCURRENT_READING_MS : Infinity;
  return window.type === "sliding" ? lapseMs(window.ms, atMs) : window.endMs(atMs);
}

function countsAlike(a: Limit, b: Limit): boolean {
  const counted = ({ per, unit, tools, except, upstream, window }: Limit): string =>
    JSON.stringify([per, unit, tools, except, upstream, window]);
  return counted(a) === counted(b);
}
