/** The table's rows, and the product's targets for them. */

import type { Contender } from "./contenders/contender.ts";
import { fastify, httpProxy, nginx, portkey, traefik } from "./contenders/peers.ts";
import { dollarBudget, mcpPattern, NO_CAP, type Policy, pattern } from "./contenders/policies.ts";
import { spendgate } from "./contenders/spendgate.ts";
import * as traffic from "./load/traffic.ts";
import { check, redisAdmissions, replay, SHORT_LOG, startUp } from "./measures/commands.ts";
import type { Entry } from "./measures/entrant.ts";
import { latency } from "./measures/latency.ts";
import { openStreams } from "./measures/open-streams.ts";
import { queuedRate, rate } from "./measures/rate.ts";
import { liveSessions } from "./measures/sessions.ts";
import { completion, MCP_RESULT, SHORT_PROMPT_TOKENS, searchResults } from "./rig/replies.ts";
import { answering, modelServer, type StartUpstream } from "./rig/upstreams.ts";
import type { Row, Target } from "./row.ts";

export const CONTENDER_NAMES = [spendgate(pattern()), fastify, httpProxy, traefik, nginx, portkey].map(
  ({ name }) => name,
);

const QUOTA_PER_SECOND = 2000;
const search = traffic.search();
const searchApi = (bytes = 1000, options = {}): StartUpstream => answering(() => searchResults(bytes), options);

function against(policy: Policy, ...peers: Contender[]): Entry[] {
  return [spendgate(policy), ...peers].map((contender) => ({ contender }));
}

function times(atLeast: number, text: string, ...versus: string[]): Target {
  return { text, figure: "callsPerSecond", versus, atLeast };
}

const noSlower = times(1, "no slower than Fastify", "fastify");
const besideFastify = { reference: "fastify", targets: [noSlower] };

function forwarding(
  name: string,
  title: string,
  upstream: StartUpstream,
  sent: traffic.Traffic,
  ...peers: Contender[]
): Row {
  const entries = against(pattern(), fastify, ...peers);
  return { name, title, measure: rate({ upstream, traffic: sent, entries }), ...besideFastify };
}

function turnedAway(name: string, title: string, sent: traffic.Traffic): Row {
  const reference = "fastify, forwarding";
  const entries = [
    { contender: spendgate(pattern()), traffic: sent },
    { contender: fastify, label: reference },
  ];
  const measure = rate({ upstream: searchApi(), traffic: search, entries });
  return { name, title, measure, reference, targets: [times(2, "2× Fastify's forwarding rate", reference)] };
}

/** What a feature costs: the gateway with it, beside the gateway without. */
function costOf(
  feature: Entry,
  without: Entry & { label: string },
  target: [number, string],
): Omit<Row, "name" | "title"> {
  const measure = rate({ upstream: searchApi(), traffic: search, entries: [feature, without] });
  return { measure, reference: without.label, targets: [times(...target, without.label)] };
}

const globalLimit = { limits: [{ id: "hot", per: "global", calls: NO_CAP, window: "1m" }] };
const twoOnRedis = { redis: true, processes: 2 };

export const ROWS: readonly Row[] = [
  {
    ...forwarding("get", "Forwarded GET, 1 KB reply", searchApi(), search, httpProxy, traefik, nginx),
    targets: [
      times(2, "goal of 2× the faster of Fastify and Traefik", "fastify", "traefik"),
      times(1.5, "at least 1.5× that", "fastify", "traefik"),
      times(1.25, "1.25× Fastify", "fastify"),
    ],
  },
  forwarding("post", "Forwarded POST, 1 KB reply", searchApi(), traffic.postedSearch, nginx),
  {
    name: "latency",
    title: "Latency at 1,000 calls a second, with a checkpoint and expiry sweeps",
    measure: latency(
      {
        upstream: searchApi(),
        traffic: { ...search, walk: { ...traffic.ROTATING, live: 20 } },
        entries: against(pattern({ gateway: { session_ttl: "2s" } }), fastify, nginx),
      },
      { callsPerSecond: 1000, upkeep: true },
    ),
    targets: [{ text: "adds under 1 ms at p99", figure: "addedP99Ms", below: 1 }],
  },
  turnedAway("fallback", "Fallback hit", traffic.repeatedSearch),
  turnedAway("refusal", "Refusal", traffic.refusedSearch),
  forwarding("100kb", "100 KB reply", searchApi(1e5), traffic.search(1e5), nginx),
  forwarding(
    "10mb",
    "10 MB reply",
    searchApi(1e7),
    { ...traffic.search(1e7), connections: 4, walk: { ...traffic.ROTATING, live: 4 } },
    nginx,
  ),
  forwarding("gzip", "10 KB reply, gzipped", searchApi(1e4, { gzip: true }), traffic.gzipSearch(1e4)),
  { ...forwarding("tls", "TLS upstream", searchApi(1000, { tls: true }), search), needs: ["openssl"] },
  {
    name: "chat",
    title: "Small chat completion, dollar budget",
    measure: rate({
      upstream: answering(() => completion(SHORT_PROMPT_TOKENS)),
      traffic: traffic.chat,
      entries: against(dollarBudget, portkey, fastify),
    }),
    reference: "portkey",
    targets: [times(20, "20× Portkey", "portkey"), noSlower],
  },
  {
    name: "prompt",
    title: "500 KB prompt",
    measure: rate({ upstream: modelServer, traffic: traffic.longChat, entries: against(dollarBudget, fastify) }),
    ...besideFastify,
  },
  {
    name: "prompt-latency",
    title: "500 KB prompt, 50 a second",
    measure: latency(
      { upstream: modelServer, traffic: traffic.longChat, entries: against(dollarBudget) },
      { callsPerSecond: 50, upkeep: false },
    ),
    targets: [{ text: "adds under 2 ms at p50", figure: "addedP50Ms", below: 2 }],
  },
  {
    name: "streams",
    title: "Streamed completion, 20 tokens",
    measure: rate({ upstream: modelServer, traffic: traffic.streamedChat, entries: against(dollarBudget, fastify) }),
    ...besideFastify,
  },
  {
    name: "open-streams",
    title: "1,000 open streams, 10 events a second each",
    measure: openStreams(1000, against(dollarBudget, fastify)),
    targets: [
      { text: "adds under 2 ms an event at p99", figure: "addedP99Ms", below: 2 },
      { text: "under 250 MB", figure: "peakMB", below: 250 },
    ],
  },
  {
    name: "mcp",
    title: "MCP tool call",
    measure: rate({
      upstream: answering(() => MCP_RESULT),
      traffic: traffic.mcpCall,
      entries: against(mcpPattern, fastify),
    }),
    ...besideFastify,
  },
  {
    name: "queue",
    title: "Fair queue, 1,000 tenants on a quota of 2,000 a second",
    measure: queuedRate({
      upstream: searchApi(),
      traffic: traffic.tenantSearch(1000),
      entries: against(pattern({ upstream: { quota: { calls: QUOTA_PER_SECOND, window: "1s" } } }), fastify),
    }),
    targets: [
      { text: "90% of the quota used", figure: "callsPerSecond", atLeast: 0.9 * QUOTA_PER_SECOND },
      { text: "less CPU a call than Fastify", figure: "cpuUs", versus: ["fastify"], below: 1 },
    ],
  },
  {
    name: "hooks",
    title: "200 hooks over 100 tools",
    ...costOf(
      {
        contender: spendgate(pattern({ tools: 100 })),
        traffic: { ...search, walk: { ...traffic.ROTATING, groups: 100 } },
      },
      { contender: spendgate(pattern()), label: "spendgate, two hooks" },
      [0.85, "85% of the two-hook rate"],
    ),
  },
  {
    name: "audit",
    title: "Audit log on",
    ...costOf(
      { contender: spendgate(pattern({ gateway: { audit: "audit.jsonl" } })) },
      { contender: spendgate(pattern()), label: "spendgate, audit off" },
      [0.85, "costs under 15%"],
    ),
  },
  {
    name: "redis",
    title: "Counting in Redis",
    needs: ["redis-server"],
    measure: rate({
      upstream: searchApi(),
      traffic: search,
      entries: against(pattern(), fastify).map((entry) => ({ ...entry, redis: true })),
    }),
    reference: "fastify",
    targets: [times(1.5, "1.5× Fastify with Redis", "fastify")],
  },
  {
    name: "global-limit",
    title: "One hot global limit, two gateways on one core and one Redis",
    needs: ["redis-server"],
    ...costOf(
      { contender: spendgate(pattern({ gateway: globalLimit })), ...twoOnRedis },
      { contender: spendgate(pattern()), label: "spendgate, without it", ...twoOnRedis },
      [0.8, "costs under 20%"],
    ),
  },
  {
    name: "redis-admissions",
    title: "Admissions on one Redis, with no HTTP",
    needs: ["redis-server"],
    measure: redisAdmissions,
  },
  {
    name: "sessions",
    title: "Live sessions",
    measure: liveSessions(searchApi(), { "spendgate, a million": 1e6, "spendgate, a thousand": 1e3 }),
    reference: "spendgate, a thousand",
    targets: [
      times(0.8, "80% of the rate with a thousand", "spendgate, a thousand"),
      { text: "under 600 MB besides the cache", figure: "besidesCacheMB", below: 600 },
      { text: "a scrape under 20 ms", figure: "scrapeMs", below: 20 },
      { text: "ready within 5 s of a clean stop", figure: "restartMs", below: 5000 },
      { text: "and of kill -9", figure: "recoveryMs", below: 5000 },
    ],
  },
  {
    name: "start",
    title: "Start-up",
    measure: startUp(searchApi()),
    targets: [
      { text: "under half a second", figure: "startMs", below: 500 },
      { text: "under 100 MB idle", figure: "idleMB", below: 100 },
    ],
  },
  { name: "check", title: "`spendgate check`", measure: check },
  {
    name: "replay",
    title: "`spendgate replay`",
    measure: replay,
    targets: [
      { text: "100,000 calls a second", figure: "callsPerSecond", atLeast: 100_000 },
      { text: "flat memory (under 1.25× the shorter log's)", figure: "peakMB", versus: [SHORT_LOG], below: 1.25 },
    ],
  },
];
