import type { Hook, HookEvent, Policy, Tool, Upstream } from "../policy.ts";
import { pauseRow, quotaRow, sessionFields } from "../rows.ts";
import type { SessionCounter, Template } from "../scope.ts";
import { toolKey } from "../tools.ts";
import { type Charge, type Estimate, NO_CHARGE, units } from "../usage.ts";
import { conditionReads, countersOf, forTool, hookReads } from "./conditions.ts";
import { counterField } from "./counters.ts";
import { Ledger } from "./ledger.ts";
import { appliesTo, Meter } from "./meter.ts";
import type { Tab } from "./tabs.ts";

/** Callers choose tool names, so the plans kept for one upstream are bounded. */
const MAX_PLANS = 4096;

/** All that a policy says about the calls of one tool on one upstream, worked out once. */
export class Plan {
  readonly policy: Policy;
  readonly ledger: Ledger;
  readonly upstream: Upstream;
  readonly key: string;
  /** The policy's spelling, if it has one. */
  readonly name: string;
  readonly known: boolean;
  readonly tool: Tool | undefined;
  /** A price for each call. It beats any price by tokens. */
  readonly nanodollars: number | undefined;
  /** What a call with no tokens costs. */
  readonly flatCharge: Charge;

  readonly sessionStartHooks: readonly Hook[];
  readonly toolStartHooks: readonly Hook[];
  /** `tool_end` hooks that need only the call's ordinal. They run at admission, so other replies are never held back. */
  readonly earlyEndHooks: readonly Hook[];
  readonly lateEndHooks: readonly Hook[];
  /** The counters that `tool_end` hooks read, and the session's fields that an admission reports for them. */
  readonly endCounters: readonly SessionCounter[];
  readonly sessionReads: readonly string[];
  /** A late hook may add to the reply, or reads it. */
  readonly endEditsReply: boolean;
  readonly endReadsResult: boolean;
  readonly readsParams: boolean;
  readonly tracksRepeats: boolean;
  /** Undefined unless some hook reads this tool's failures. */
  readonly failuresField: string | undefined;
  /** A gate that reads each unit, and so needs calls to be priced or metered. */
  readonly gateOn: { readonly usd: Hook | undefined; readonly tokens: Hook | undefined };

  readonly totalTabs: readonly Tab[];
  readonly toolTabs: readonly Tab[];
  /** For calls that name no run, and for those that do. Quotas come last. */
  readonly meters: readonly Meter[];
  readonly runMeters: readonly Meter[];
  /** Undefined if the upstream has no quota in force. */
  readonly quota: { readonly row: string; readonly maxWaitMs: number } | undefined;
  /** The quotas' row outlasts any pace that it holds, and the turns of any queue. */
  readonly quotaRowTtlMs: number;
  /** The keys under which replies are kept. Undefined stands for the whole request. */
  readonly cacheKeys: readonly (Template | undefined)[];
  readonly #sharedPauseRow: string;
  readonly #flatEstimate: Estimate;

  constructor(policy: Policy, ledger: Ledger, upstream: Upstream, name: string) {
    const key = toolKey(name);
    this.policy = policy;
    this.ledger = ledger;
    this.upstream = upstream;
    this.key = key;
    this.name = policy.toolNames.get(key) ?? name;
    this.known = policy.toolNames.has(key);
    this.tool = upstream.tools.find((tool) => tool.key === key);
    this.nanodollars = this.tool?.nanodollars ?? upstream.nanodollars;
    this.flatCharge = { ...NO_CHARGE, nanodollars: this.nanodollars ?? 0 };
    this.#flatEstimate = { tokens: 0, nanodollars: this.nanodollars, metered: false };
    this.#sharedPauseRow = pauseRow(upstream.name, "");

    const hooks = policy.hooks
      .map((hook) => ({ ...hook, condition: forTool(hook.condition, key) }))
      .filter(({ condition }) => condition.type !== "never");
    const at = (event: HookEvent): Hook[] => hooks.filter((hook) => hook.event === event);
    this.sessionStartHooks = at("session_start");
    this.toolStartHooks = at("tool_start");
    this.earlyEndHooks = at("tool_end").filter(needsOnlyOrdinals);
    this.lateEndHooks = at("tool_end").filter((hook) => !needsOnlyOrdinals(hook));
    this.endCounters = countersOf(at("tool_end").flatMap(hookReads));
    this.sessionReads = [
      ...new Set([sessionFields.messages, ...this.endCounters.map((counter) => counterField(counter))]),
    ];
    this.endEditsReply = this.lateEndHooks.some(({ actions }) =>
      actions.some(({ type }) => type === "message" || type === "append"),
    );
    this.endReadsResult = this.lateEndHooks.flatMap(hookReads).some(({ result }) => result);

    const counters = countersOf(policy.hooks.flatMap(hookReads));
    this.tracksRepeats = counters.some(({ kind }) => kind === "repeats");
    const failures = counters.find((counter) => counter.kind === "consecutive_failures" && counter.tool === key);
    this.failuresField = failures && counterField(failures);
    const gates = hooks.filter(({ actions }) => actions.some(({ type }) => type === "gate"));
    const gateOn = (kind: string): Hook | undefined =>
      gates.find(
        (hook) => !hook.shadow && countersOf(conditionReads(hook.condition)).some((read) => read.kind === kind),
      );
    this.gateOn = { usd: gateOn("usd"), tokens: gateOn("tokens") };

    this.totalTabs = units.map((unit) => ({ unit, used: unit, held: sessionFields.held(unit), windowMs: 0 }));
    this.toolTabs = units.map((unit) => ({ unit, used: sessionFields.tool(unit, key), held: undefined, windowMs: 0 }));
    const limits = policy.limits.filter((limit) => appliesTo(limit, upstream.name, key));
    this.meters = limits.map((limit) => new Meter(policy, limit, limit.per === "run" ? "session" : limit.per, key));
    this.runMeters = limits.map((limit) => new Meter(policy, limit, limit.per, key));
    const waits = limits.filter((limit) => limit.quota && !limit.shadow).map(({ maxWaitMs }) => maxWaitMs);
    this.quota = waits.length > 0 ? { row: quotaRow(upstream.name), maxWaitMs: Math.max(...waits) } : undefined;
    this.quotaRowTtlMs =
      10_000 + 2 * Math.ceil(Math.max(0, ...this.meters.map(({ pace, tab }) => (pace ? tab.windowMs : 0))));

    this.cacheKeys = cacheKeysOf(gates, this.tool);
    this.readsParams =
      this.tracksRepeats ||
      this.cacheKeys.length > 0 ||
      this.tool?.onMiss !== undefined ||
      hooks.flatMap(hookReads).some(({ params }) => params);
  }

  /** The protocol's estimate, if it has one, under this tool's price. */
  price(estimate: Estimate | undefined): Estimate {
    const { nanodollars } = this;
    if (estimate === undefined) return this.#flatEstimate;
    if (nanodollars === undefined) return estimate;
    const openOutput = estimate.openOutput && { ...estimate.openOutput, nanodollarsPerToken: 0 };
    return { ...estimate, nanodollars, openOutput };
  }

  /** Providers limit each model of each credential. An injected credential is everyone's. */
  pauseRow(credential: string, model: string): string {
    const { headers, query, name } = this.upstream;
    const owner = headers.size + query.size > 0 ? model : credential + model;
    return owner === "" ? this.#sharedPauseRow : pauseRow(name, owner);
  }
}

/** A policy's plans, made as its tools are first called. */
export class Plans {
  readonly policy: Policy;
  readonly #ledger: Ledger;
  readonly #byUpstream = new Map<Upstream, Map<string, Plan>>();

  constructor(policy: Policy) {
    this.policy = policy;
    this.#ledger = new Ledger(policy);
  }

  for(upstream: Upstream, tool: string): Plan {
    return this.#byUpstream.get(upstream)?.get(tool) ?? this.#make(upstream, tool);
  }

  #make(upstream: Upstream, tool: string): Plan {
    let plans = this.#byUpstream.get(upstream);
    if (plans === undefined || plans.size >= MAX_PLANS) {
      plans = new Map();
      this.#byUpstream.set(upstream, plans);
    }
    // Also kept by key, so that every spelling of a tool has the first one's name.
    const plan = plans.get(toolKey(tool)) ?? new Plan(this.policy, this.#ledger, upstream, tool);
    plans.set(tool, plan).set(plan.key, plan);
    return plan;
  }
}

function needsOnlyOrdinals(hook: Hook): boolean {
  const reads = hookReads(hook);
  return (
    hook.cooldownMs === 0 &&
    hook.maxFires === 0 &&
    hook.actions.every(({ type }) => type === "message") &&
    reads.every(({ end, stored }) => !end && !stored) &&
    countersOf(reads).every(({ kind }) => kind === "calls" || kind === "tool_calls" || kind === "repeats")
  );
}

function cacheKeysOf(gates: readonly Hook[], tool: Tool | undefined): (Template | undefined)[] {
  const keys = new Map<string | undefined, Template | undefined>();
  if (tool?.cache || tool?.freshForMs) keys.set(undefined, undefined);
  for (const action of gates.flatMap(({ actions }) => actions)) {
    if (action.type === "gate" && action.fallback?.type === "cache")
      keys.set(action.fallback.key?.source, action.fallback.key);
  }
  return [...keys.values()];
}
