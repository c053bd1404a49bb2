/** Calls, tokens and money by tenant and tool: plain numbers on the hot path, turned into series at a scrape. */

import type { Policy } from "../../policies/policy.ts";
import { type Charge, toUsd } from "../../policies/usage.ts";
import { type Outcome, type OutcomeKind, outcomeKinds } from "../outcome.ts";
import { counter, entryOf, type Family, type Labels, type Sample } from "./family.ts";
import { declaredTenants, LabelCap, MAX_PRESET_COMBINATIONS, OTHER } from "./labels.ts";
import { Latency, latencyFamily } from "./latency.ts";

const MAX_MODEL_LABELS = 100;
/** The label caps multiply, so combinations have a cap too: of tenant and tool, and again of those and a model. */
const COMBINATIONS_PER_LABEL = 10;

/** No token is of two kinds, so the kinds add up to the total. */
const tokenKinds = ["input", "cache_read", "cache_write", "output", "reasoning"] as const;

type ModelTally = Record<(typeof tokenKinds)[number] | "nanodollars", number>;

class Tally {
  readonly labels: { readonly tenant: string; readonly tool: string };
  readonly outcomeLabels: readonly (Labels & { readonly outcome: OutcomeKind })[];
  readonly latency: Latency;
  readonly calls: Record<OutcomeKind, number> = { forwarded: 0, cached: 0, fallback: 0, refused: 0, failed: 0 };
  readonly models = new Map<string, ModelTally>();
  nanodollars = 0;
  avoidedNanodollars = 0;
  avoidedTokens = 0;
  upstreamErrors = 0;
  outgrownHolds = 0;
  estimatedCalls = 0;
  estimatedNanodollars = 0;

  constructor(tenant: string, tool: string, latency: Latency) {
    this.labels = { tenant, tool };
    this.outcomeLabels = outcomeKinds.map((outcome) => ({ tenant, tool, outcome }));
    this.latency = latency;
  }
}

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
    const each = (read: (tally: Tally) => number): Sample[] =>
      this.#all.map((tally) => ({ labels: tally.labels, value: read(tally) }));
    // Only model calls can have these, so plain tools don't carry them as zeros.
    const metered = (read: (tally: Tally) => number): Sample[] =>
      each(read).filter(({ value }, i) => value > 0 || (this.#all[i] as Tally).models.size > 0);
    const models = this.#all.flatMap(({ labels, models }) =>
      [...models].map(([model, tally]) => ({ labels: { ...labels, model }, tally })),
    );
    return [
      counter(
        "spendgate_calls_total",
        "Calls, by how they ended.",
        this.#all.flatMap(({ outcomeLabels, calls }) =>
          outcomeLabels.map((labels) => ({ labels, value: calls[labels.outcome] })),
        ),
      ),
      counter(
        "spendgate_spend_usd_total",
        "Dollars charged.",
        each((tally) => toUsd(tally.nanodollars)),
      ),
      counter(
        "spendgate_model_spend_usd_total",
        "The part of the spend that went on each model.",
        models.map(({ labels, tally }) => ({ labels, value: toUsd(tally.nanodollars) })),
      ),
      counter(
        "spendgate_tokens_total",
        "Tokens charged. The kinds do not overlap.",
        models.flatMap(({ labels, tally }) =>
          tokenKinds.map((kind) => ({ labels: { ...labels, kind }, value: tally[kind] })),
        ),
      ),
      counter(
        "spendgate_spend_avoided_usd_total",
        "The estimated cost of calls that were cached, given a fallback or refused.",
        each((tally) => toUsd(tally.avoidedNanodollars)),
      ),
      counter(
        "spendgate_tokens_avoided_total",
        "The estimated tokens of calls that were cached, given a fallback or refused.",
        metered((tally) => tally.avoidedTokens),
      ),
      counter(
        "spendgate_upstream_errors_total",
        "Calls that were sent and ended in an error.",
        each((tally) => tally.upstreamErrors),
      ),
      counter(
        "spendgate_outgrown_holds_total",
        "Calls that cost more than was held for them.",
        metered((tally) => tally.outgrownHolds),
      ),
      counter(
        "spendgate_estimated_charges_total",
        "Calls charged an estimate, because the provider reported no final usage.",
        metered((tally) => tally.estimatedCalls),
      ),
      counter(
        "spendgate_estimated_spend_usd_total",
        "The part of the spend that is estimated.",
        metered((tally) => toUsd(tally.estimatedNanodollars)),
      ),
      latencyFamily(this.#latencies),
    ];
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
      return { input: 0, cache_read: 0, cache_write: 0, output: 0, reasoning: 0, nanodollars: 0 };
    });
  }
}
