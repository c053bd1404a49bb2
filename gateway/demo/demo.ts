import { setTimeout as sleep } from "node:timers/promises";
import type { Flags } from "../../policies/load/load.ts";
import { formatUsd } from "../../policies/usage.ts";
import { type Gateway, startGateway } from "../gateway.ts";
import { silentLog } from "../log.ts";
import { normalAgent, play, runawayAgent, type Search } from "./agents.ts";
import { DEMO_UPSTREAM, SESSION_CAP_POLICY } from "./examples.ts";
import { type SearchApi, startSearchApi } from "./search-api.ts";

const NORMAL_AGENTS = 20;
const RUNAWAY_CALLS = 500;
const SHOWN_CALLS = 13;
const LABELS = { forwarded: "sent upstream", fallback: "from the cache", refused: "refused (429)" } as const;

/** With `keep` it never resolves: traffic goes on until the process is stopped. */
export async function demo(keep: boolean, flags: Flags): Promise<void> {
  const api = await startSearchApi();
  try {
    const free = keep ? {} : { listen: "127.0.0.1:0", admin: "127.0.0.1:0" };
    const gateway = await startGateway({
      files: [SESSION_CAP_POLICY, DEMO_UPSTREAM],
      flags: { ...free, ...flags, store: "memory" },
      env: { SEARCH_API_URL: api.url, SPENDGATE_ADMIN_TOKEN: process.env.SPENDGATE_ADMIN_TOKEN },
      log: silentLog,
    });
    try {
      await tell(gateway, api);
      if (keep) await keepBusy(gateway);
    } finally {
      await gateway.close();
    }
  } finally {
    api.close();
  }
}

async function tell({ url, runtime }: Gateway, api: SearchApi): Promise<void> {
  const price = runtime.policy().upstreams[0]?.tools[0]?.nanodollars ?? 0;
  const agents = [
    runawayAgent(1, RUNAWAY_CALLS),
    ...Array.from({ length: NORMAL_AGENTS }, (_, i) => normalAgent(i + 1)),
  ];
  const [runaway = [], ...others] = await Promise.all(agents.map((agent) => play(url, agent)));
  const normal = others.flat();
  const asked = runaway.length + normal.length;
  const lines = [
    `${NORMAL_AGENTS} normal agents and one in a loop share a search API at ${formatUsd(price)} a call.`,
    `The policy is ${SESSION_CAP_POLICY}`,
    "",
    "What the looping agent saw:",
    ...runaway
      .slice(0, SHOWN_CALLS)
      .flatMap(({ query, outcome, told }, i) => [
        `${String(i + 1).padStart(5)}  ${query.padEnd(26)}${LABELS[outcome]}`,
        ...(told === undefined ? [] : [`         > ${told}`]),
      ]),
    `       and ${runaway.length - SHOWN_CALLS} more`,
    "",
    row("", ["calls", "upstream", "cached", "refused"]),
    row("Looping agent", tally(runaway)),
    row("Normal agents", tally(normal)),
    "",
    `Without the gateway: ${asked} paid calls, ${formatUsd(asked * price)}`,
    `With it:             ${api.served()} paid calls, ${formatUsd(api.served() * price)}`,
    `Saved:               ${formatUsd((asked - api.served()) * price)}`,
  ];
  console.log(lines.join("\n"));
}

function tally(searches: readonly Search[]): number[] {
  return [
    searches.length,
    ...Object.keys(LABELS).map((kind) => searches.filter(({ outcome }) => outcome === kind).length),
  ];
}

function row(name: string, cells: readonly (string | number)[]): string {
  return name.padEnd(14) + cells.map((cell) => String(cell).padStart(10)).join("");
}

async function keepBusy({ url, adminUrl }: Gateway): Promise<never> {
  console.log(`\nThe page is at ${adminUrl}/ and traffic goes on. Stop with Ctrl-C.`);
  for (let n = NORMAL_AGENTS + 1; ; n++) {
    const looping = n % 40 === 25;
    const agent = looping ? runawayAgent(n, 200) : normalAgent(n);
    play(url, agent, () => sleep(looping ? 150 : 700)).catch((error: unknown) => console.error(error));
    await sleep(1000);
  }
}
