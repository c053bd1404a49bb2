/** Scripted agents that search through a gateway. */

export interface Search {
  readonly query: string;
  readonly outcome: "forwarded" | "fallback" | "refused";
  /** What the gateway told the agent, if anything. */
  readonly told: string | undefined;
}

export interface Agent {
  readonly tenant: string;
  readonly session: string;
  readonly queries: readonly string[];
}

const TENANTS = ["research", "support", "sales"];
const TOPICS = [
  "solar tariffs",
  "freight rates",
  "battery recycling",
  "wheat futures",
  "heat pumps",
  "port strikes",
  "copper supply",
];

function topic(n: number): string {
  return TOPICS[n % TOPICS.length] as string;
}

/** Asks a few things and stops. */
export function normalAgent(n: number): Agent {
  const queries = Array.from({ length: 1 + ((n * n) % 5) }, (_, i) => topic(n + i));
  return { tenant: TENANTS[n % TENANTS.length] as string, session: `agent-${n}`, queries };
}

/** Goes round the same few searches, and now and then rewords one. */
export function runawayAgent(n: number, calls: number): Agent {
  const queries = Array.from({ length: calls }, (_, i) => (i % 12 === 11 ? `${topic(i)} update ${i}` : topic(i)));
  return { tenant: "research", session: `runaway-${n}`, queries };
}

export async function play(
  gatewayUrl: string,
  { tenant, session, queries }: Agent,
  pause?: () => Promise<void>,
): Promise<Search[]> {
  const searches: Search[] = [];
  for (const query of queries) {
    const headers = { "x-tenant-id": tenant, "x-session-id": session };
    const reply = await fetch(`${gatewayUrl}/web/search?${new URLSearchParams({ query })}`, { headers });
    const { spendgate: notice } = (await reply.json()) as {
      spendgate?: { message?: string; cached?: boolean; messages?: { content: string }[] };
    };
    const outcome = notice?.cached ? "fallback" : reply.ok ? "forwarded" : "refused";
    searches.push({ query, outcome, told: notice?.message ?? notice?.messages?.[0]?.content });
    await pause?.();
  }
  return searches;
}
