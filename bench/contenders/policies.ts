/** The policies that spendgate runs under. Each has one upstream, `api`. */

import { CAP } from "./contender.ts";

export type Policy = (upstreamUrl: string) => object;

export const PRICE_USD = 0.005;
export const NO_CAP = 1_000_000_000;

interface PatternOptions {
  readonly cap?: number;
  /** Each has its own route and its own two hooks. */
  readonly tools?: number;
  /** Members to add to the upstream, and to `gateway`. */
  readonly upstream?: object;
  readonly gateway?: object;
}

/** A cap per session with a cached fallback, and a warning on the fifth call. */
export function pattern({ cap = CAP, tools = 1, upstream, gateway }: PatternOptions = {}): Policy {
  const names = Array.from({ length: tools }, (_, i) => `search${i}`);
  const routes = names.map((name, i) => [
    `web.${name}`,
    { match: `/search/${padTool(i)}`, params: { query: "q" }, cost_usd: PRICE_USD },
  ]);
  return (url) => ({
    gateway: { upstreams: { api: { url, tools: Object.fromEntries(routes), ...upstream } }, ...gateway },
    execution: { hooks: names.flatMap((name) => hooks("web", name, cap)) },
  });
}

export function padTool(index: number): string {
  return String(index).padStart(3, "0");
}

export const mcpPattern: Policy = (url) => ({
  gateway: { upstreams: { api: { url, protocol: "mcp", tools: { search: { cost_usd: PRICE_USD } } } } },
  execution: { hooks: hooks("api", "search", CAP) },
});

export const dollarBudget: Policy = (url) => ({
  gateway: {
    upstreams: { api: { url, protocol: "openai" } },
    limits: [
      { id: "session_bill", per: "session", usd: 2 },
      { id: "monthly_bill", per: "tenant", usd: 1_000_000, window: "month" },
    ],
  },
});

function hooks(module: string, name: string, cap: number): object[] {
  const when = (comparison: string): object => ({
    type: "all_of",
    conditions: [
      { type: "tool_name", match: `${module}.${name}` },
      { type: "expression", expr: `session.tool_calls.${module}_${name}.count ${comparison}` },
    ],
  });
  const result = {
    status: "rate_limited",
    message: "This session is out of searches. Work with what you have.",
    fallback_tool: "cache.get",
    fallback_params: { key: `${name}:{{tool.params.query}}` },
  };
  const warning = {
    type: "inject_message",
    role: "system",
    content: "That was the fifth search. Start on your answer.",
  };
  return [
    { id: `cap_${name}`, on: "tool_start", condition: when(`>= ${cap}`), action: { type: "gate", result } },
    { id: `warn_${name}`, on: "tool_end", condition: when("== 5"), action: warning },
  ];
}
