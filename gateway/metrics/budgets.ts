import type { Caller, LimitUse } from "../../policies/call.ts";
import { Meter } from "../../policies/engine/meter.ts";
import type { Limit, Policy } from "../../policies/policy.ts";
import { toolKey } from "../../policies/tools.ts";
import { amountOf } from "../../policies/txn.ts";
import type { Store } from "../stores/store.ts";
import { type Family, gauge } from "./family.ts";
import { declaredTenants, MAX_PRESET_COMBINATIONS } from "./labels.ts";

/** A sliding window shorter than this is a rate: it is meant to fill, and nobody should be paged when it does. */
const SHORTEST_BUDGET_MS = 3_600_000;
const EVERYONE = "";

/** The count that one series reports. */
interface Watched {
  readonly tenant: string;
  readonly tool: string;
  /** As last seen. */
  share: number;
}

interface Budget {
  readonly limit: Limit;
  /** By tenant label. */
  readonly watched: Map<string, Watched>;
}

export interface BudgetShare {
  readonly limit: Limit;
  /** Empty for a global limit. */
  readonly tenant: string;
  readonly share: number;
}

/**
 * The share of each tenant and global limit in use. Calls only say which counts to watch. The counts are read from
 * the store, so they fall as a window moves or a limit is raised, and an idle gateway agrees with a busy one.
 */
export class Budgets {
  #budgets = new Map<string, Budget>();

  configure(policy: Policy): void {
    const limits = policy.limits.filter(({ per }) => per === "tenant" || per === "global");
    const tenants = declaredTenants(policy).slice(0, MAX_PRESET_COMBINATIONS / Math.max(1, limits.length));
    const budgets = limits.map((limit): [string, Budget] => {
      const old = this.#budgets.get(limit.id);
      const watched = old?.limit.per === limit.per ? old.watched : new Map<string, Watched>();
      const owners = limit.per === "global" ? [EVERYONE] : tenants;
      if (!limit.eachTool) for (const tenant of owners) watched.set(tenant, { tenant, tool: "", share: 0 });
      return [limit.id, { limit, watched }];
    });
    this.#budgets = new Map(budgets);
  }

  /** Where several counts share a series, as the tenants labelled `other` do, the fullest is watched. */
  record({ id, used, max }: LimitUse, caller: Caller, tenantLabel: string, toolName: string): void {
    const budget = this.#budgets.get(id);
    if (budget === undefined) return;
    const global = budget.limit.per === "global";
    const label = global ? EVERYONE : tenantLabel;
    const tenant = global ? EVERYONE : caller.tenant;
    const tool = budget.limit.eachTool ? toolName : "";
    const share = shareOf(used, max);
    const watched = budget.watched.get(label);
    if (watched?.tenant === tenant && watched.tool === tool) watched.share = share;
    else if (watched === undefined || share > watched.share) budget.watched.set(label, { tenant, tool, share });
  }

  /** Rejects with `StoreUnavailable`. */
  shares(policy: Policy, store: Store): Promise<BudgetShare[]> {
    const reads = [...this.#budgets.values()].flatMap(({ limit, watched }) => {
      const meterFor = (tool: string): Meter => new Meter(policy, limit, limit.per, toolKey(tool));
      const common = limit.eachTool ? undefined : meterFor("");
      return [...watched].map(async ([label, count]) => {
        count.share = await readShare(store, common ?? meterFor(count.tool), count.tenant);
        return { limit, tenant: label, share: count.share };
      });
    });
    return Promise.all(reads);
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

/** Holds are left out, since most of one comes back; but a slot is nothing but a hold. */
async function readShare(store: Store, meter: Meter, tenant: string): Promise<number> {
  const caller = { tenant, session: "", runId: undefined } as Caller;
  const row = await store.read(meter.rowKey(caller));
  const fields = meter.limit.unit === "concurrent" ? meter.takenFields : meter.usedFields;
  const used = fields.reduce((sum, field) => sum + amountOf(row[field], store.nowMs()), 0);
  return shareOf(used, meter.maxFor(tenant));
}

/** A limit of 0 is a ban, with nothing to run out of. */
function shareOf(used: number, max: number): number {
  return max === 0 ? 0 : used / max;
}

function kindOf({ quota, unit, window }: Limit): string {
  if (quota) return "quota";
  return unit === "concurrent" || (window?.type === "sliding" && window.ms < SHORTEST_BUDGET_MS) ? "rate" : "budget";
}
