/** Calls, tokens and money by tenant and tool: plain numbers on the hot path, turned into series at a scrape. */

import type { Policy } from "../../policies/policy.ts";
import type { Charge } from "../../policies/usage.ts";
import { type Outcome, type OutcomeKind, outcomeKinds } from "../outcome.ts";
import { entryOf, type Family } from "./family.ts";
import { declaredTenants, LabelCap, MAX_PRESET_COMBINATIONS, OTHER } from "./labels.ts";
import { Latency, latencyFamily } from "./latency.ts";
import { ModelTally, Tally, tallyFamilies } from "./tally.ts";

const MAX_MODEL_LABELS = 100;
/** The label caps multiply, so combinations have a cap too: of tenant and tool, and again of those and a model. */
const COMBINATIONS_PER_LABEL = 10;

/** The upstream was spared this call, by the cache or by a rule. */
export function wasAvoided({ kind }: Outcome): boolean {
  return kind !== "forwarded" && kind !== "failed";
}

export class CallTallies {
  readonly tenants = new LabelCap(0);
  readonly #tools = new LabelCap(0);
  readonly #models = new LabelCap(MAX_MODEL_LABELS);
  readonly #byTenant = new Map<string, Map<string, Tally>>();
  readonly #latencies = new Map<string, Latency>();
  readonly #all: Tally[] = [];
  #maxCombinations = 0;
  #undeclaredPairs = 0;
  #modelTallies = 0;

  /** Declared pairs start at 0, since `increase()` misses whatever a series holds when it first appears. */
  configure(policy: Policy): void {
    const tenants = declaredTenants(policy);
    const tools = [...policy.toolNames.values()];
    const caps = policy.settings.labels;
    this.tenants.configure(caps.tenants, tenants);
    this.#tools.configure(caps.tools, tools);
    this.#maxCombinations = COMBINATIONS_PER_LABEL * Math.max(caps.tenants, caps.tools);
    for (const tenant of tenants.slice(0, MAX_PRESET_COMBINATIONS / Math.max(1, tools.length))) {
      for (const tool of tools) this.#tally(tenant, tool);
    }
  }

  /** Returns the tenant's label. */
  record(outcome: Outcome): string {
    const { call, charge, end } = outcome;
    const tally =
      this.#byTenant.get(call.caller.tenant)?.get(outcome.tool) ?? this.#admit(call.caller.tenant, outcome.tool);
    tally.calls[outcome.kind]++;
    tally.nanodollars += charge.nanodollars;
    if (wasAvoided(outcome)) {
      tally.avoidedNanodollars += call.estimate.nanodollars ?? 0;
      tally.avoidedTokens += call.estimate.tokens;
    }
    if (end !== undefined && !outcome.unsent) {
      tally.latency.observe(end.durationMs);
      if (end.error !== undefined) tally.upstreamErrors++;
    }
    if (charge.inputTokens + charge.outputTokens > 0 || call.model !== "") this.#chargeModel(tally, call.model, charge);
    if (outcome.outgrewHold) tally.outgrownHolds++;
    if (charge.estimated) {
      tally.estimatedCalls++;
      tally.estimatedNanodollars += charge.nanodollars;
    }
    return tally.labels.tenant;
  }

  /** Calls by outcome, over all tenants and tools. */
  totals(): Record<OutcomeKind, number> {
    const totals = { forwarded: 0, cached: 0, fallback: 0, refused: 0, failed: 0 };
    for (const { calls } of this.#all) for (const kind of outcomeKinds) totals[kind] += calls[kind];
    return totals;
  }

  families(): Family[] {
    return [...tallyFamilies(this.#all), latencyFamily(this.#latencies)];
  }

  #admit(tenantId: string, toolName: string): Tally {
    const tenant = this.tenants.label(tenantId);
    const tool = this.#tools.label(toolName);
    const known = this.#byTenant.get(tenant)?.get(tool);
    if (known !== undefined) return known;
    if (this.tenants.declares(tenant) && this.#tools.declares(tool)) return this.#tally(tenant, tool);
    if (this.#undeclaredPairs < this.#maxCombinations) {
      this.#undeclaredPairs++;
      return this.#tally(tenant, tool);
    }
    return this.#tools.declares(tool) ? this.#tally(OTHER, tool) : this.#tally(tenant, OTHER);
  }

  #tally(tenant: string, tool: string): Tally {
    const tools = entryOf(this.#byTenant, tenant, () => new Map<string, Tally>());
    return entryOf(tools, tool, () => {
      const tally = new Tally(
        tenant,
        tool,
        entryOf(this.#latencies, tool, () => new Latency()),
      );
      this.#all.push(tally);
      return tally;
    });
  }

  #chargeModel(tally: Tally, name: string, charge: Charge): void {
    const model = tally.models.get(name) ?? this.#admitModel(tally, name);
    model.input += Math.max(0, charge.inputTokens - charge.cacheReadTokens - charge.cacheWriteTokens);
    model.cache_read += charge.cacheReadTokens;
    model.cache_write += charge.cacheWriteTokens;
    model.output += Math.max(0, charge.outputTokens - charge.reasoningTokens);
    model.reasoning += charge.reasoningTokens;
    model.nanodollars += charge.nanodollars;
  }

  #admitModel(tally: Tally, name: string): ModelTally {
    const label = this.#modelTallies < this.#maxCombinations ? this.#models.label(name) : OTHER;
    return entryOf(tally.models, label, () => {
      this.#modelTallies++;
      return new ModelTally({ ...tally.labels, model: label });
    });
  }
}
