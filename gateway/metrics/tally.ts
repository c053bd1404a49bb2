/** The counts of one tenant and tool, and the series that they become. */

import { toUsd } from "../../policies/usage.ts";
import { type OutcomeKind, outcomeKinds } from "../outcome.ts";
import { counter, type Family, type Labels, type Sample } from "./family.ts";
import type { Latency } from "./latency.ts";

/** No token is of two kinds, so the kinds add up to the total. */
const tokenKinds = ["input", "cache_read", "cache_write", "output", "reasoning"] as const;

export class ModelTally {
  readonly labels: Labels;
  readonly kindLabels: readonly Labels[];
  input = 0;
  cache_read = 0;
  cache_write = 0;
  output = 0;
  reasoning = 0;
  nanodollars = 0;

  constructor(labels: Labels) {
    this.labels = labels;
    this.kindLabels = tokenKinds.map((kind) => ({ ...labels, kind }));
  }
}

export class Tally {
  readonly labels: { readonly tenant: string; readonly tool: string };
  readonly outcomeLabels: readonly Labels[];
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

/** Only the numbers are copied now, which is quick, so the series agree however long they take to write. */
export function tallyFamilies(tallies: readonly Tally[]): Family[] {
  const models: ModelTally[] = [];
  for (const tally of tallies) for (const model of tally.models.values()) models.push(model);
  // Only model calls can have these, so plain tools don't carry them as zeros.
  const metered = (read: (tally: Tally) => number): Iterable<Sample> =>
    each(
      tallies.filter((tally) => tally.models.size > 0 || read(tally) > 0),
      read,
    );
  return [
    counter(
      "spendgate_calls_total",
      "Calls, by how they ended.",
      split(
        tallies.map((tally) => tally.outcomeLabels),
        outcomeKinds.map((kind) => tallies.map((tally) => tally.calls[kind])),
      ),
    ),
    counter(
      "spendgate_spend_usd_total",
      "Dollars charged.",
      each(tallies, (tally) => toUsd(tally.nanodollars)),
    ),
    counter(
      "spendgate_model_spend_usd_total",
      "The part of the spend that went on each model.",
      each(models, (model) => toUsd(model.nanodollars)),
    ),
    counter(
      "spendgate_tokens_total",
      "Tokens charged. The kinds do not overlap.",
      split(
        models.map((model) => model.kindLabels),
        tokenKinds.map((kind) => models.map((model) => model[kind])),
      ),
    ),
    counter(
      "spendgate_spend_avoided_usd_total",
      "The estimated cost of calls that were cached, given a fallback or refused.",
      each(tallies, (tally) => toUsd(tally.avoidedNanodollars)),
    ),
    counter(
      "spendgate_tokens_avoided_total",
      "The estimated tokens of calls that were cached, given a fallback or refused.",
      metered((tally) => tally.avoidedTokens),
    ),
    counter(
      "spendgate_upstream_errors_total",
      "Calls that were sent and ended in an error.",
      each(tallies, (tally) => tally.upstreamErrors),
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
  ];
}

/** `items` may grow meanwhile. */
function each<T extends { readonly labels: Labels }>(items: readonly T[], read: (item: T) => number): Iterable<Sample> {
  return labelled(items, items.map(read));
}

function* labelled(items: readonly { readonly labels: Labels }[], values: readonly number[]): Generator<Sample> {
  for (const [i, value] of values.entries()) yield { labels: items[i]?.labels as Labels, value };
}

/** Several series for each item: `labels[item][kind]` has the value `columns[kind][item]`. */
function* split(labels: readonly (readonly Labels[])[], columns: readonly (readonly number[])[]): Generator<Sample> {
  for (const [item, byKind] of labels.entries()) {
    for (const [kind, labels] of byKind.entries()) yield { labels, value: columns[kind]?.[item] as number };
  }
}
