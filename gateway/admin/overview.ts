/** Everything that the page shows, in one reply. */

import { describeHook, describeLimit } from "../../policies/check/sentences.ts";
import type { Hook, Limit, Policy } from "../../policies/policy.ts";
import type { Unit } from "../../policies/usage.ts";
import type { BudgetShare } from "../metrics/budgets.ts";
import { shownAmount } from "../metrics/concentration.ts";
import type { Timeline } from "../metrics/history.ts";
import type { Metrics } from "../metrics/metrics.ts";
import type { OutcomeKind } from "../outcome.ts";
import type { Runtime } from "../runtime.ts";
import { type Spread, type Store, StoreUnavailable } from "../stores/store.ts";
import { type TopSessions, topSessions } from "./sessions.ts";

const TOP_SESSIONS = 10;
const TIMELINE_STEPS = 72;

export interface RuleView {
  readonly id: string;
  readonly sentence: string;
  readonly shadow: boolean;
  readonly refused: number;
  readonly warned: number;
  readonly ran: number;
  /** For a tenant or global limit that is in use: its fullest count. */
  readonly fullest: { readonly tenant: string; readonly share: number } | undefined;
}

export interface Overview {
  readonly unit: Unit;
  readonly shared: boolean;
  readonly shadow: boolean;
  readonly warnings: readonly string[];
  /** The whole store's figures; undefined while it is away. */
  readonly fleet: { readonly top: TopSessions; readonly spread: Spread } | undefined;
  /** The rest are this gateway's, since it started. */
  readonly calls: Readonly<Record<OutcomeKind, number>>;
  readonly timeline: Timeline;
  readonly rules: readonly RuleView[];
}

export async function overview(
  runtime: Runtime,
  metrics: Metrics,
  asked: Unit | undefined,
  spanMs: number,
): Promise<Overview> {
  const { store } = runtime;
  const [fleet, shares = []] = await Promise.all([
    fleetFigures(store, asked).catch(unlessAway),
    metrics.budgetShares().catch(unlessAway),
  ]);
  const unit = fleet?.top.unit ?? asked ?? "calls";
  const timeline = metrics.history.timeline(unit, spanMs, TIMELINE_STEPS, store.nowMs());
  const shown = (amounts: readonly number[]): number[] => amounts.map((amount) => shownAmount(unit, amount));
  const { reloads, audit } = runtime.state();
  return {
    unit,
    shared: store.shared,
    shadow: runtime.policy().settings.shadow,
    warnings: [
      ...(fleet === undefined || !store.health().up ? ["This gateway cannot reach its store."] : []),
      ...(reloads.lastFailed ? ["The last edit to the policy did not load, so an older policy is in force."] : []),
      ...(audit?.up === false ? ["The audit log cannot be written."] : []),
    ],
    fleet,
    calls: metrics.calls.totals(),
    timeline: { ...timeline, spent: shown(timeline.spent), avoided: shown(timeline.avoided) },
    rules: rules(runtime.policy(), metrics, shares),
  };
}

async function fleetFigures(store: Store, asked: Unit | undefined): Promise<Overview["fleet"]> {
  const concentration = await store.concentration();
  const top = await topSessions(store, concentration, asked, TOP_SESSIONS);
  const spread = concentration.units[top.unit];
  return { top, spread: { ...spread, total: shownAmount(top.unit, spread.total) } };
}

function unlessAway(error: unknown): undefined {
  if (error instanceof StoreUnavailable) return undefined;
  throw error;
}

function rules(policy: Policy, metrics: Metrics, budgets: readonly BudgetShare[]): RuleView[] {
  const shares = budgets.filter(({ share }) => share > 0).sort((a, b) => b.share - a.share);
  const view = ({ id, shadow }: Hook | Limit, sentence: string): RuleView => {
    const count = (effect: string): number =>
      metrics.fires.of(id).reduce((sum, fires) => sum + (fires.effect === effect ? fires.count : 0), 0);
    const fullest = shares.find(({ limit }) => limit.id === id);
    return {
      id,
      sentence,
      shadow: shadow || policy.settings.shadow,
      refused: count("refuse"),
      warned: count("warn"),
      ran: count("act"),
      fullest: fullest && { tenant: fullest.tenant, share: fullest.share },
    };
  };
  return [
    ...policy.hooks.map((hook) => view(hook, describeHook(policy, hook))),
    ...policy.limits.map((limit) => view(limit, describeLimit(policy, limit))),
  ];
}
