/** Short ways to write transactions. */

export const row = (key, writes = [], rest = {}) => ({ key, ttlMs: 0, writes, guards: [], reads: [], ...rest });
export const txn = (rows, rest = {}) => ({ rows, expiresMs: Infinity, lease: undefined, settles: undefined, ...rest });
export const settlement = (rows, lease) => txn(rows, { settles: { lease } });
export const add = (field, amount = 1) => ({ op: "add", field, amount });
export const set = (field, value) => ({ op: "set", field, value });
export const within = (fields, min, max) => ({ fields: [fields].flat(), min, max });

/** A row's present fields, as a plain object. */
export async function fieldsOf(store, key) {
  return Object.fromEntries(Object.entries(await store.read(key)).filter(([, value]) => value !== undefined));
}

/** A clock that moves only when told to. */
export function manualClock(startMs = Date.UTC(2030, 0, 1)) {
  let nowMs = startMs;
  return Object.assign(() => nowMs, {
    advance(ms): void {
      nowMs += ms;
    },
  });
}
