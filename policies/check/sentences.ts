/** Each part of a policy as one plain sentence. */

import { allOf, anyOf } from "../load/spelling.ts";
import type { Action, Condition, Gate, Hook, Limit, Policy, Tool, Upstream } from "../policy.ts";
import type { ToolPattern } from "../tools.ts";
import { formatUsd } from "../usage.ts";

const SPANS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

/** As a policy would write it. */
function span(ms: number): string {
  const [unit, size] = Object.entries(SPANS).find(([, size]) => ms % size === 0) ?? ["ms", 1];
  return `${ms / size}${unit}`;
}

function tools(policy: Policy, { globs }: ToolPattern): string[] {
  return globs.map((glob) => policy.toolNames.get(glob) ?? glob);
}

function counted(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** The path of a url can hold a credential, so only the origin is given. */
export function describeUpstream(upstream: Upstream): string {
  const { name, root, origin, protocol, credentialName, tool, nanodollars } = upstream;
  const parts = [
    `${root ? "/" : `/${name}/`} goes to ${origin}${protocol === "http" ? "" : ` as ${protocol}`}`,
    credentialName && `with ${credentialName}`,
    tool && `where a call is ${tool}${upstream.tools.some(({ route }) => route) ? " unless a route names it" : ""}`,
    nanodollars !== undefined && `at ${formatUsd(nanodollars)} a call`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}

export function describeTool({ name, route, nanodollars, cache, freshForMs }: Tool): string {
  const parts = [
    route && `is ${route.method ?? "any request for"} ${route.path}`,
    nanodollars !== undefined && `costs ${formatUsd(nanodollars)} a call`,
    cache && "falls back on its cached replies",
    freshForMs > 0 && `is free when repeated within ${span(freshForMs)}`,
  ].filter((part) => typeof part === "string");
  return `${name} ${allOf(parts) || "is known"}.`;
}

const OWNERS = { session: "Each session", run: "Each run", tenant: "Each tenant", global: "All callers together" };

function amount(unit: Limit["unit"], max: number): string {
  if (unit === "usd") return formatUsd(max);
  return counted(max, unit === "tokens" ? "token" : "call");
}

export function describeLimit(policy: Policy, limit: Limit): string {
  const { unit, max, window, per, overrides, warnAt, maxWaitMs } = limit;
  const verb = { calls: "make", tokens: "use", usd: "spend", concurrent: "have" }[unit];
  const exceptions = limit.except ? ` but ${allOf(tools(policy, limit.except))}` : "";
  const targets = limit.eachTool ? `each tool${exceptions}` : limit.tools && allOf(tools(policy, limit.tools));
  const period =
    window?.type === "calendar"
      ? `per calendar ${window.period} (${window.timezone})`
      : window && `in any ${span(window.ms)}`;
  const rule = [
    `${OWNERS[per]} may ${verb} ${amount(unit, max)}`,
    targets && `${unit === "usd" || unit === "tokens" ? "on" : "to"} ${targets}`,
    limit.upstream && `through ${limit.upstream}`,
    unit === "concurrent" ? "in flight" : (period ?? "in all"),
  ];
  const clauses = [
    rule.filter(Boolean).join(" "),
    overrides.size > 0 && allOf([...overrides].map(([tenant, own]) => `${tenant} gets ${amount(unit, own)}`)),
    warnAt !== undefined && `the agent is warned at ${Number((warnAt * 100).toFixed(4))}%`,
    maxWaitMs > 0 && `a call waits up to ${span(maxWaitMs)} for ${limit.quota ? "its tenant's turn" : "room"}`,
  ];
  return `${clauses.filter(Boolean).join("; ")}.`;
}

const EVENTS = { session_start: "At a session's first call", tool_start: "Before a call", tool_end: "After a call" };

export function describeHook(policy: Policy, hook: Hook): string {
  const { event, agentId, condition, actions, cooldownMs, maxFires } = hook;
  const parts = [
    EVENTS[event] + (agentId === undefined ? "" : ` by agent ${agentId}`),
    condition.type !== "always" && `if ${describeCondition(policy, condition)}`,
    allOf(actions.map(describeAction)),
    cooldownMs > 0 && `at most once in ${span(cooldownMs)} for a tenant`,
    maxFires > 0 && `at most ${counted(maxFires, "time")} for a tenant`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}

function describeCondition(policy: Policy, condition: Condition): string {
  const inner = (part: Condition): string => {
    const text = describeCondition(policy, part);
    const compound = "conditions" in part || (part.type === "expression" && /\|\||&&|\b(or|and)\b/.test(text));
    return compound ? `(${text})` : text;
  };
  switch (condition.type) {
    case "always":
      return "true";
    case "never":
      return "false";
    case "all_of":
      return condition.conditions.map(inner).join(" and ");
    case "any_of":
      return condition.conditions.map(inner).join(" or ");
    case "not":
      return `not (${describeCondition(policy, condition.condition)})`;
    case "tool_name":
      return `the tool is ${anyOf(tools(policy, condition.pattern))}`;
    case "tool_failed":
      return "it failed";
    case "error_type":
      return `it failed with ${anyOf(condition.matching)}`;
    case "tool_calls":
      return `it is the session's call number ${condition.threshold} or later`;
    case "expression":
      return oneLine(condition.expression.source);
  }
}

function oneLine(text: string): string {
  return text.trim().replace(/\s+/g, " ");
}

function describeAction(action: Action): string {
  switch (action.type) {
    case "gate":
      return describeGate(action);
    case "message":
      return `tell the agent "${oneLine(action.content.source)}"`;
    case "append":
      return `add "${oneLine(action.content.source)}" to the result`;
    case "transform_params":
      return "edit its parameters";
    case "store":
      return `store "${action.key.source}"${Number.isFinite(action.ttlMs) ? ` for ${span(action.ttlMs)}` : ""}`;
    case "unstore":
      return `delete the stored "${action.key.source}"`;
    case "log":
      return `log a line at level ${action.level}`;
    case "audit":
      return "add fields to its audit line";
  }
}

function describeGate({ status, fallback }: Gate): string {
  if (!fallback) return `refuse it as ${status}`;
  const instead = fallback.type === "cache" ? "answer from the cache" : `call ${fallback.tool} instead`;
  return `${instead} or, failing that, refuse it as ${status}`;
}
