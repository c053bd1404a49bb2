/**
 * How many admissions one Redis takes a second. Starts a redis-server and drives it through the real store, with
 * no HTTP in between: `node --import tsx bench/redis-admissions.ts [--seconds 10] [--program valkey-server]`.
 */

import { parseArgs } from "node:util";
import { silentLog } from "../gateway/log.ts";
import { openRedisStore } from "../gateway/stores/redis/store.ts";
import type { Store } from "../gateway/stores/store.ts";
import { DAY_MS, LEDGER_TTL_MS, ledgerField, ledgerRow, limitRow, sessionRow, tenantRow } from "../policies/rows.ts";
import type { Guard, RowTxn, Txn, Write } from "../policies/txn.ts";
import { redis } from "../test/support/redis.ts";

const SESSIONS = 10_000;
/** Each store stands for a gateway. With two, Redis has a batch to work on while the other's is being prepared. */
const STORES = 2;
const CALLS_IN_FLIGHT = 32;
const NO_CAP = 1e12;

const cases = [
  { name: "a cap per session", globalLimit: false, cached: false },
  { name: "and a cached 1 KB reply", globalLimit: false, cached: true },
  { name: "and one global sliding limit", globalLimit: true, cached: true },
];
type Case = (typeof cases)[number];

const upTo = (field: string, max: number): Guard => ({ fields: [field], min: 0, max });
const count = (field: string): Write => ({ op: "add", field, amount: 1 });
const ledger = ledgerRow(Date.now());
const ledgerCalls = ledgerField("default", "web.search", "", "calls");
const reply = { status: 200, headers: ["content-type", "application/json"], body: Buffer.alloc(1024), storedAtMs: 0 };

function admission(session: string, { globalLimit }: Case): Txn {
  const rows: RowTxn[] = [
    {
      key: session,
      ttlMs: DAY_MS,
      guards: [upTo("rev", 0), upTo("calls:web.search", NO_CAP)],
      reads: ["calls:web.search"],
      writes: [count("calls"), count("calls:web.search")],
    },
    { key: tenantRow("default"), ttlMs: 0, guards: [upTo("blocked", 0)], reads: [], writes: [] },
    { key: ledger, ttlMs: LEDGER_TTL_MS, guards: [], reads: [], writes: [count(ledgerCalls)] },
  ];
  if (globalLimit) {
    const writes: Write[] = [{ op: "slide", field: "used", amount: 1, windowMs: 1000 }];
    rows.push({ key: limitRow("calls/1s", ""), ttlMs: 2000, guards: [upTo("used", NO_CAP)], reads: [], writes });
  }
  return { rows, expiresMs: Number.POSITIVE_INFINITY, lease: undefined, settles: undefined };
}

let admitted = 0;

async function admitUntil(store: Store, shape: Case, endMs: number): Promise<void> {
  while (performance.now() < endMs) {
    const session = sessionRow("default", `session-${Math.floor(Math.random() * SESSIONS)}`);
    store.peek(session);
    if (!(await store.commit(admission(session, shape))).ok) throw new Error("an admission was refused");
    const query = `query ${admitted++}`;
    if (shape.cached) store.replies.put(session, query, query, reply, DAY_MS);
  }
}

async function measure(shape: Case, program: string, seconds: number): Promise<Record<string, string | number>> {
  const cleanups: (() => unknown)[] = [];
  const server = await redis({ after: (cleanup: () => unknown) => cleanups.push(cleanup) }, { program });
  const options = { log: silentLog, maxSessions: SESSIONS, cacheBytes: 128 * 1024 * 1024 };
  try {
    const stores = await Promise.all(Array.from({ length: STORES }, () => openRedisStore(server.url, options)));
    cleanups.unshift(() => Promise.all(stores.map((store) => store.close())));
    const drive = async (ms: number): Promise<{ admitted: number; redisUs: number; nodeUs: number }> => {
      const endMs = performance.now() + ms;
      const callers = stores.flatMap((store) => Array<Store>(CALLS_IN_FLIGHT).fill(store));
      await Promise.all(callers.map((store) => admitUntil(store, shape, endMs)));
      const times = [...String(await server.call("info", "cpu")).matchAll(/used_cpu_(?:sys|user):([\d.]+)/g)];
      const { user, system } = process.cpuUsage();
      return { admitted, redisUs: times.reduce((us, [, s]) => us + Number(s) * 1e6, 0), nodeUs: user + system };
    };
    const start = await drive(seconds * 300);
    const end = await drive(seconds * 1000);
    const calls = end.admitted - start.admitted;
    return {
      case: shape.name,
      "admissions/s": Math.round(calls / seconds),
      "Redis CPU µs each": Number(((end.redisUs - start.redisUs) / calls).toFixed(1)),
      "Node CPU µs each": Number(((end.nodeUs - start.nodeUs) / calls).toFixed(1)),
    };
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

const { values } = parseArgs({
  options: { seconds: { type: "string", default: "10" }, program: { type: "string", default: "redis-server" } },
});
const results = [];
for (const shape of cases) results.push(await measure(shape, values.program, Number(values.seconds)));
console.table(results);
