import { openRedisStore } from "../../../gateway/stores/redis/store.ts";
import { until } from "../../support/until.ts";
import { add, row, settlement, txn } from "../transactions.ts";

/** A store that is closed when the test ends. `store.logged` collects its warnings and errors. */
export async function open(t, url, options = {}) {
  const logged = [];
  const note = (...parts) => logged.push(JSON.stringify(parts));
  const log = { debug() {}, info() {}, warn: note, error: note };
  const store = await openRedisStore(url, { log, maxSessions: 10_000, cacheBytes: 1 << 20, ...options });
  t.after(() => store.close());
  return Object.assign(store, { logged });
}

export const up = (store) => until(() => store.health().up);
export const down = (store) => until(() => !store.health().up);

/** Reads a row as soon as the store answers. */
export function fieldsWhenUp(store, key) {
  const present = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
  return until(() => store.read(key).then(present, () => false));
}

/** A call that takes a slot and holds 10, which its lease would turn into a charge. */
export const admission = (key = "x") =>
  txn([row(key, [add("calls"), add("slots"), add("held", 10)])], {
    lease: [row(key, [add("slots", -1), add("held", -10), add("used", 10)])],
  });

/** That call turns out to cost 3. */
export const settling = (lease, key = "x") =>
  settlement([row(key, [add("slots", -1), add("held", -10), add("used", 3)])], lease);

export const reply = (body) => ({ status: 200, headers: [], body: Buffer.from(body), storedAtMs: 1 });
