import type { Policy } from "../../policies/policy.ts";
import type { Outcome } from "../outcome.ts";
import type { Runtime } from "../runtime.ts";
import { type BudgetShare, Budgets, budgetFamily } from "./budgets.ts";
import { CallTallies } from "./calls.ts";
import { concentrationFamilies } from "./concentration.ts";
import { expose } from "./exposition.ts";
import type { Family } from "./family.ts";
import { gatewayFamilies, processFamilies, storeFamilies } from "./health.ts";
import { History } from "./history.ts";
import { Queues } from "./queues.ts";
import { RuleFires } from "./rules.ts";

/** A scrape goes out without the store's figures rather than wait longer, since it is what reports the store lost. */
const STORE_PATIENCE_MS = 1500;

export class Metrics {
  readonly calls = new CallTallies();
  readonly fires = new RuleFires();
  readonly #budgets = new Budgets();
  readonly history = new History();
  readonly #queues = new Queues();
  readonly #runtime: Runtime;
  #policy: Policy | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  record(outcome: Outcome): void {
    this.#followPolicy();
    const tenant = this.calls.record(outcome);
    this.history.record(outcome);
    for (const firing of outcome.fired) this.fires.record(firing);
    for (const use of outcome.limits) this.#budgets.record(use, outcome.call.caller, tenant, outcome.tool);
    if (outcome.waitedMs > 0) this.#queues.record(outcome, tenant);
  }

  /** The Prometheus text format. */
  async render(): Promise<Buffer> {
    this.#followPolicy();
    const { store } = this.#runtime;
    const fromStore = await this.#askStore();
    const state = this.#runtime.state();
    return expose([
      ...fromStore,
      ...this.calls.families(),
      this.fires.family(),
      ...this.#queues.families(state.waiting, this.calls.tenants),
      ...storeFamilies(store.health()),
      ...gatewayFamilies(state),
      ...processFamilies(),
    ]);
  }

  /** Rejects with `StoreUnavailable`. */
  budgetShares(): Promise<BudgetShare[]> {
    this.#followPolicy();
    return this.#budgets.shares(this.#runtime.policy(), this.#runtime.store);
  }

  /** Nothing when the store is away: a gap in a graph is true, and a zero or an old figure is not. */
  #askStore(): Promise<Family[]> {
    const { store, log } = this.#runtime;
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, STORE_PATIENCE_MS, []);
      Promise.all([concentrationFamilies(store), this.budgetShares()])
        .then(([concentration, shares]) => [...concentration, budgetFamily(shares)])
        .then(resolve, (error: unknown) => {
          log.debug({ err: error }, "a scrape went without the store's figures");
          resolve([]);
        })
        .finally(() => clearTimeout(timer));
    });
  }

  #followPolicy(): void {
    const policy = this.#runtime.policy();
    if (policy === this.#policy) return;
    this.#policy = policy;
    for (const part of [this.calls, this.fires, this.#budgets, this.#queues]) part.configure(policy);
  }
}
