import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { LocalCache } from "../../gateway/cache/local-cache.ts";

const MiB = 2 ** 20;
const reply = (bytes, fill) => ({ status: 200, headers: [], body: Buffer.alloc(bytes, fill), storedAtMs: 0 });

test("under any puts and resizes, a key gives its latest reply or none, and recent ones are all there", () => {
  const put = fc.record({ shelf: fc.nat(5), key: fc.nat(600), bytes: fc.oneof(fc.nat(50), fc.nat(2000)) });
  const cache = new LocalCache(200_000, () => 0);
  const latest = new Map();
  for (const [n, { shelf, key, bytes }] of fc.sample(put, { seed: 6, numRuns: 20_000 }).entries()) {
    cache.put(`${shelf}`, `${key}`, `${key}`, reply(bytes, `${n},`), 1);
    latest.set(`${shelf} ${key}`, { n, bytes });
    if (n % 1000 !== 999) continue;
    const maxBytes = n % 3 === 0 ? 900_000 : 200_000;
    cache.resize(maxBytes);
    assert.ok(cache.bytes <= maxBytes);
    const live = [];
    for (const [name, last] of latest) {
      const found = cache.get(...name.split(" "));
      if (found || last.n > n - 50) assert.deepEqual(found, reply(last.bytes, `${last.n},`));
      if (found && name.startsWith("0 ")) live.push({ label: name.slice(2), n: last.n });
    }
    assert.deepEqual(
      cache.labels("0", 1000),
      live.sort((a, b) => b.n - a.n).map(({ label }) => label),
    );
  }
});

test("replies of many megabytes lie among small ones", () => {
  const cache = new LocalCache(20 * MiB, () => 0);
  const sizes = [10, 8 * MiB, 10, MiB, MiB - 100, 10];
  for (const [i, bytes] of sizes.entries()) cache.put("shelf", `${i}`, "", reply(bytes, i + 1), 1);
  for (const [i, bytes] of sizes.entries()) assert.deepEqual(cache.get("shelf", `${i}`), reply(bytes, i + 1));
});

test("a reply too big for the cache evicts nothing, but does end the one it replaces", () => {
  const cache = new LocalCache(10_000, () => 0);
  cache.put("shelf", "other", "", reply(10, 1), 1);
  cache.put("shelf", "key", "", reply(10, 2), 1);
  cache.put("shelf", "key", "", reply(10_000, 3), 1);
  assert.deepEqual([cache.get("shelf", "other"), cache.get("shelf", "key")], [reply(10, 1), undefined]);
});

test("a cache of no size keeps nothing", () => {
  const cache = new LocalCache(0, () => 0);
  cache.put("shelf", "key", "label", reply(0, 0), 1);
  assert.deepEqual([cache.get("shelf", "key"), cache.labels("shelf", 1), cache.bytes], [undefined, [], 0]);
});
