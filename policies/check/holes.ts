/** What a policy that loads still doesn't enforce, each with the way to close it. */

import { partsOf } from "../load/conditions.ts";
import { isGate } from "../load/hooks.ts";
import { allOf } from "../load/spelling.ts";
import { countsTokens, declares, takesNames } from "../load/tools.ts";
import type { Condition, Hook, Limit, Policy, Upstream } from "../policy.ts";
import type { SessionCounter } from "../scope.ts";
import { toolKey } from "../tools.ts";

/** A gate or a limit that refuses calls. */
interface Cap {
  readonly id: string;
  /** Tool keys and globs. Undefined: any tool. */
  readonly tools: readonly string[] | undefined;
  readonly upstream: string | undefined;
  /** The keys of the tools whose counts a gate reads. */
  readonly counted: readonly string[];
  /** What it counts. */
  readonly reads: readonly (SessionCounter["kind"] | "concurrent")[];
  readonly perSession: boolean;
}

export function findHoles(policy: Policy): string[] {
  const caps = capsOf(policy);
  return [
    ...settingHoles(policy, caps),
    ...[...policy.hooks, ...policy.limits]
      .filter(({ shadow }) => shadow)
      .map(({ id }) => `${id} is in shadow: it only records what it would do.`),
    ...gatesOf(policy).flatMap(gateHoles),
    ...sessionHoles(policy, caps),
    ...callerHoles(policy),
    ...findMisnamed(policy),
    ...caps.flatMap((cap) => [...unpriced(policy, cap), ...unmetered(policy, cap)]),
    ...policy.limits.filter(neverResets).map(({ id }) => `${id} has no window, so once it is spent it stays spent.`),
  ];
}

/** The holes that may be typos, and so are worth a warning whenever the policy loads. */
export function findMisnamed(policy: Policy): string[] {
  return [...capsOf(policy).flatMap((cap) => unnamedTools(policy, cap)), ...policy.upstreams.flatMap(repeatedPrefixes)];
}

function gatesOf({ hooks }: Policy): Hook[] {
  return hooks.filter((hook) => isGate(hook) && !hook.shadow);
}

function capsOf(policy: Policy): Cap[] {
  return [...gatesOf(policy).map(gateCap), ...policy.limits.filter(({ shadow }) => !shadow).map(limitCap)];
}

function gateCap({ id, condition }: Hook): Cap {
  const counters = partsOf(condition).flatMap((part): SessionCounter[] => {
    if (part.type === "expression") return part.expression.reads.counters.map(({ counter }) => counter);
    return part.type === "tool_calls" ? [{ kind: "calls" }] : [];
  });
  const reads = counters.map(({ kind }) => kind);
  const counted = counters.flatMap((counter) => ("tool" in counter ? counter.tool : []));
  const perSession = reads.some((kind) => kind !== "repeats" && kind !== "consecutive_failures");
  return { id, tools: toolsOf(condition), upstream: undefined, counted, reads, perSession };
}

/** The tools outside which a condition is false. */
function toolsOf(condition: Condition): readonly string[] | undefined {
  if (condition.type === "tool_name") return condition.pattern.globs;
  if (!("conditions" in condition)) return undefined;
  const each = condition.conditions.map(toolsOf);
  if (condition.type === "all_of") return each.find((tools) => tools !== undefined);
  return each.every((tools) => tools !== undefined) ? each.flat() : undefined;
}

function limitCap({ id, tools, upstream, unit, per }: Limit): Cap {
  return {
    id,
    tools: tools?.globs,
    upstream,
    counted: [],
    reads: [unit],
    perSession: per === "session" || per === "run",
  };
}

function settingHoles({ settings, upstreams }: Policy, caps: readonly Cap[]): string[] {
  return [
    upstreams.length === 0 && "There is no upstream. Add gateway.upstreams, or give --upstream.",
    caps.length === 0 && "Nothing is capped: no gate, limit or quota is in force.",
    settings.shadow && "The whole gateway is in shadow: it refuses nothing.",
    settings.store === "memory" && "The store is memory, so a restart forgets every count.",
    settings.onStoreFailure === "allow" && "While the store is lost, calls pass uncounted (on_store_failure: allow).",
  ].filter((hole) => hole !== false);
}

function gateHoles({ id, cooldownMs, maxFires, agentId }: Hook): string[] {
  return [
    cooldownMs > 0 && `${id} has a cooldown, during which it lets every call through. Remove it.`,
    maxFires > 0 && `${id} has max_fires, after which it lets every call through. Remove it.`,
    agentId !== undefined && `${id} applies only to calls that send x-agent-id: ${agentId}.`,
  ].filter((hole) => hole !== false);
}

function sessionHoles(policy: Policy, caps: readonly Cap[]): string[] {
  const backstops = policy.limits.filter(
    ({ per, unit, shadow, quota }) =>
      (per === "tenant" || per === "global") && unit !== "concurrent" && !shadow && !quota,
  );
  const covers = (limit: Limit, cap: Cap, tool: string | undefined): boolean =>
    (limit.tools === undefined ||
      (tool !== undefined && (limit.tools.globs.includes(tool) || limit.tools.matches(tool)))) &&
    !(tool !== undefined && limit.except?.matches(tool)) &&
    reachedBy(policy, cap, tool).every(
      ({ name, protocol }) => (limit.upstream ?? name) === name && (limit.unit !== "tokens" || countsTokens(protocol)),
    );
  const open = caps.filter(
    (cap) =>
      cap.perSession &&
      !(cap.tools ?? [undefined]).every((tool) => backstops.some((limit) => covers(limit, cap, tool))),
  );
  if (open.length === 0) return [];
  const subject = `${allOf(open.map(({ id }) => id))} ${open.length === 1 ? "starts" : "start"}`;
  return [
    `${subject} afresh with each new session or run id, and no tenant cap stands behind. Add a limit with per: tenant.`,
  ];
}

/** The upstreams on which a cap can meet a tool: those that declare it, or else any that could give a call its name. */
function reachedBy({ upstreams }: Policy, cap: Cap, tool: string | undefined): Upstream[] {
  const tokensOnly = cap.reads.every((kind) => kind === "tokens") && cap.reads.length > 0;
  const within = upstreams.filter(
    ({ name, protocol }) => (cap.upstream ?? name) === name && (!tokensOnly || countsTokens(protocol)),
  );
  if (tool === undefined || /[*?]/.test(tool)) return within;
  const declaring = within.filter((upstream) => declares(upstream, tool));
  return declaring.length > 0 ? declaring : within.filter(takesNames);
}

function callerHoles({ tenants, serviceKeys, limits, upstreams, capsByToolName, settings }: Policy): string[] {
  const keyed = serviceKeys.length > 0 || [...tenants.values()].some(({ keys }) => keys.length > 0);
  const byTenant = tenants.size > 0 || limits.some(({ per }) => per === "tenant");
  const injects = upstreams.some(({ credentialName }) => credentialName !== undefined);
  const open = (capsByToolName ? upstreams : [])
    .filter((upstream) => takesNames(upstream) && !billsEveryName(upstream, limits))
    .map(({ name }) => name);
  return [
    !keyed &&
      byTenant &&
      "Callers choose their own tenant in x-tenant-id. Give tenants keys, or add a limit with per: global.",
    !keyed &&
      injects &&
      settings.trustNetwork &&
      "Anyone who can reach the gateway spends its credentials (trust_network).",
    open.length > 0 &&
      `On ${allOf(open)}, a call that no route names takes its name from x-tool-name, so a caller can pick one that has no cap. Set the upstream's tool, or give --tool.`,
  ].filter((hole) => hole !== false);
}

/** Under a dollar limit on all its tools, any name that a caller picks is charged or refused, unless it is free. */
function billsEveryName({ name, nanodollars, tools }: Upstream, limits: readonly Limit[]): boolean {
  return (
    nanodollars !== 0 &&
    tools.every((tool) => tool.nanodollars !== 0) &&
    limits.some(
      ({ unit, shadow, tools, upstream }) => unit === "usd" && !shadow && !tools && (upstream ?? name) === name,
    )
  );
}

function unnamedTools(policy: Policy, cap: Cap): string[] {
  const { upstreams, toolNames, cacheTools } = policy;
  const anywhere = { ...cap, reads: [] };
  return (upstreams.length === 0 ? [] : [...new Set([...(cap.tools ?? []), ...cap.counted])])
    .filter((tool) => toolNames.has(tool) && reachedBy(policy, anywhere, tool).length === 0)
    .filter((tool) => !(cacheTools && /^cache_[gs]et$/.test(tool)))
    .filter((tool) => !cap.id.startsWith("rate_limits.") || tool.includes("_"))
    .map((tool) => `${cap.id} names ${toolNames.get(tool)}, but no call through its upstreams can have that name.`);
}

/** Not a mistake, since an API may well have paths that begin with the name that its upstream was given. */
function repeatedPrefixes({ name, root, tools }: Upstream): string[] {
  const prefix = `/${name}/`;
  return (root ? [] : tools).flatMap(({ name: tool, route }) =>
    route?.path.toLowerCase().startsWith(prefix.toLowerCase())
      ? `${tool} matches only calls to /${name}${route.path}, as a route is below its upstream's ${prefix}. ` +
        `If callers send ${route.path}, match ${route.path.slice(prefix.length - 1)}.`
      : [],
  );
}

function unpriced(policy: Policy, cap: Cap): string[] {
  if (!cap.reads.includes("usd")) return [];
  const names = (cap.tools ?? [undefined]).flatMap((wanted) =>
    reachedBy(policy, cap, wanted)
      .filter(({ protocol, nanodollars }) => !countsTokens(protocol) && nanodollars === undefined)
      .flatMap(({ name, tool, tools }) => {
        const priced = (key: string): boolean => tools.some((one) => one.key === key && one.nanodollars !== undefined);
        if (wanted !== undefined && policy.toolNames.has(wanted))
          return priced(wanted) ? [] : [policy.toolNames.get(wanted) ?? wanted];
        const listed = [...tools.map((one) => one.name), ...(tool === undefined ? [] : [tool])].filter(
          (one) => !priced(toolKey(one)),
        );
        return tool === undefined ? [...listed, `any unlisted tool of ${name}`] : listed;
      }),
  );
  if (names.length === 0) return [];
  return [
    `${cap.id} counts dollars, so it refuses what has no price: ${allOf(new Set(names))}. Set cost_usd; 0 is a price.`,
  ];
}

function unmetered({ upstreams }: Policy, { id, reads }: Cap): string[] {
  if (!reads.includes("tokens") || upstreams.some(({ protocol }) => countsTokens(protocol))) return [];
  return [`${id} counts tokens, but no upstream has protocol: openai, anthropic or gemini, so it never fills.`];
}

function neverResets({ per, unit, window, max }: Limit): boolean {
  return (per === "tenant" || per === "global") && unit !== "concurrent" && window === undefined && max > 0;
}
