/** What agents are told about limits. */

import type { Call, Refusal } from "../call.ts";
import type { Limit } from "../policy.ts";
import { formatUsd } from "../usage.ts";
import type { Plan } from "./plan.ts";

export function refusal(status: string, rule: string, message: string, retryAfterMs?: number): Refusal {
  return { status, message, rule, retryAfterMs, extra: undefined };
}

function amount(unit: Limit["unit"], value: number): string {
  return unit === "usd" ? formatUsd(value) : String(value);
}

const nouns = { calls: " calls", tokens: " tokens", usd: "", concurrent: " simultaneous calls" } as const;

/** Such as `10 of 10 calls to web.search per minute`. */
function usage({ unit, window, tools, eachTool }: Limit, plan: Plan, used: number, max: number): string {
  const single = eachTool || (tools?.literal && tools.globs.length === 1);
  const span = window === undefined ? "" : ` per ${window.type === "calendar" ? window.period : duration(window.ms)}`;
  return `${amount(unit, used)} of ${amount(unit, max)}${nouns[unit]}${single ? ` for ${plan.name}` : ""}${span}`;
}

const spans = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
] as const;

function duration(ms: number): string {
  const [name, size] = spans.find(([, size]) => ms % size === 0) ?? ["millisecond", 1];
  return ms === size ? name : `${ms / size} ${name}s`;
}

function owner({ per, quota, upstream }: Limit): string {
  if (quota) return `The quota shared by all callers of ${upstream}`;
  return per === "global" ? "The gateway" : `This ${per}`;
}

export function limitWarning(limit: Limit, plan: Plan, used: number, max: number): string {
  return `${owner(limit)} has used ${usage(limit, plan, used, max)} (limit ${limit.id}).`;
}

export function limitRefusal(
  limit: Limit,
  plan: Plan,
  taken: number,
  cost: number,
  max: number,
  retryAfterMs: number | undefined,
): Refusal {
  const need = taken < max ? ` This call may need ${amount(limit.unit, cost)}${nouns[limit.unit]}.` : "";
  return refusal("rate_limited", limit.id, limitWarning(limit, plan, taken, max) + need, retryAfterMs);
}

export function busyRefusal(limit: Limit, retryAfterMs: number): Refusal {
  return refusal(
    "rate_limited",
    limit.id,
    `${owner(limit)} is busy with other calls (limit ${limit.id}).`,
    retryAfterMs,
  );
}

export function unpricedRefusal(rule: string, { upstream, name }: Plan, call: Call): Refusal {
  const [what, line] =
    call.model !== "" && call.estimate.metered
      ? [`model ${call.model}`, `prices: { ${JSON.stringify(call.model)}: { input: 1.00, output: 1.00 } }`]
      : [`tool ${name}`, `tools: { ${JSON.stringify(name)}: { cost_usd: 0.01 } }`];
  return refusal(
    "unpriced",
    rule,
    `The ${what} has no price, so ${rule} can't count it. Under gateway.upstreams.${upstream.name}, add this with the real price: ${line}`,
  );
}

export function unmeterableRefusal(rule: string, reason: string): Refusal {
  return refusal("unmeterable", rule, `${rule} can't count this call: ${reason}`);
}
