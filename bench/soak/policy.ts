/** The soak's policy: the example's cap with its cached fallback, and a cap of each other kind. */

export const TENANTS = ["small", "acme", "beta", "gamma"] as const;
export const SESSION_TTL_MS = 10_000;
/** What policies/examples/session-cap.yaml allows. */
export const SEARCHES = 10;
export const TOOL_CALLS = 4;
export const SLOTS = 8;
/** Money is in millionths of a dollar, so a price for a million tokens is the price of one. */
export const BUDGET_MICRODOLLARS = 30_000;
export const PRICE = { input: 10, output: 100 } as const;

/** The example's own tenant cap would end all searching a few minutes in. */
const NO_DAILY_CAP = { daily_searches: 1e9 };

/** `smallSearches` is all that the first tenant may ever make. Each `edition` renames, raises or lowers something. */
export function policyText(url: string, smallSearches: number, edition: number): string {
  const lifetime = `lifetime_${edition}`;
  const gateway = {
    session_ttl: `${SESSION_TTL_MS}ms`,
    cache: { max_size: "2MiB" },
    upstreams: {
      web: { url: `${url}/web`, tool: "web.search", cost_usd: 0.001 },
      llm: { url: `${url}/llm`, protocol: "anthropic", prices: { "soak-model": PRICE } },
      kit: { url: `${url}/kit`, protocol: "mcp", cost_usd: 0.002 },
      slow: { url: `${url}/slow`, tool: "slow.render", quota: { concurrent: SLOTS, max_wait: "2s" } },
    },
    tenants: {
      small: { limits: { ...NO_DAILY_CAP, [lifetime]: smallSearches } },
      acme: { limits: NO_DAILY_CAP, weight: 1 + (edition % 3) },
      beta: { limits: NO_DAILY_CAP },
      gamma: { limits: NO_DAILY_CAP },
    },
    limits: [
      { id: `budget_${edition}`, per: "session", upstream: "llm", usd: BUDGET_MICRODOLLARS / 1e6 },
      { id: "tool_calls", per: "session", tool: "kit.*", calls: TOOL_CALLS },
      { id: "model_rate", per: "tenant", upstream: "llm", usd: 1e5 * (1 + (edition % 2)), window: "1m" },
      { id: lifetime, per: "tenant", upstream: "web", calls: 1e9 },
    ],
  };
  return JSON.stringify({ gateway });
}
