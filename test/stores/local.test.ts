import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Books } from "../../gateway/stores/local/books.ts";
import { KeyIndex, NO_SLOT } from "../../gateway/stores/local/key-index.ts";
import { MaxTree } from "../../gateway/stores/local/max-tree.ts";
import { Ranking } from "../../gateway/stores/local/ranking.ts";
import { assertNear, exactSpread } from "./exact-spread.ts";
import { add, row, txn } from "./transactions.ts";

test("the key index agrees with a Map as keys come and go", () => {
  const [index, model] = [new KeyIndex(), new Map()];
  for (const n of fc.sample(fc.noBias(fc.nat(20_000)), { seed: 1, numRuns: 100_000 })) {
    const key = `s:${n}`;
    assert.equal(index.find(key), model.get(key) ?? NO_SLOT);
    if (model.has(key)) index.remove(model.get(key));
    if (!model.delete(key)) model.set(key, index.add(key));
  }
  for (const [key, slot] of model) assert.equal(index.keyAt(slot), key);
});

test("the tree of maxima agrees with sorting", () => {
  const changes = fc.array(fc.tuple(fc.oneof(fc.nat(40), fc.nat(9000)), fc.nat(12)), { maxLength: 300, size: "max" });
  const agrees = fc.property(changes, (sets) => {
    const tree = new MaxTree();
    for (const [slot, value] of sets) tree.set(slot, value);
    const sorted = [...new Map(sets).values()].filter(Boolean).sort((a, b) => b - a);
    assert.deepEqual(
      tree.greatest(50).map(({ slot }) => tree.get(slot)),
      sorted.slice(0, 50),
    );
    assert.equal(tree.countFrom(7), sorted.filter((value) => value >= 7).length);
  });
  fc.assert(agrees, { seed: 2, numRuns: 200 });
});

test("crowds of nearly equal sessions are within 1% of brute force, even astride the runaway line", () => {
  const crowd = fc.tuple(fc.integer({ min: 1, max: 150 }), fc.constantFrom(0, 1, 1e6, 1e7, 2e7, 1e12), fc.nat(2000));
  const near = fc.property(fc.array(crowd, { minLength: 1, maxLength: 4 }), (crowds) => {
    const amounts = crowds.flatMap(([count, base, step]) => Array.from({ length: count }, (_, i) => base + i * step));
    const ranking = new Ranking();
    for (const [slot, amount] of amounts.entries()) ranking.set(slot, amount);
    assertNear(ranking.spread(amounts.length), exactSpread(amounts));
  });
  const astride = [
    [150, 0, 0],
    [150, 0, 0],
    [150, 0, 0],
    [51, 1e7, 1],
  ];
  fc.assert(near, { seed: 4, numRuns: 200, examples: [[astride]] });
});

test("commits alone sweep expired rows, so memory stays level with no timer", () => {
  const books = new Books(1e6);
  for (let nowMs = 1; nowMs <= 50_000; nowMs++) {
    const rows = [`s:${nowMs}`, `s:${nowMs - 50}`, `l:${nowMs}`].map((key) => row(key, [add("calls")], { ttlMs: 100 }));
    books.apply(txn(rows), nowMs, undefined);
  }
  assert.ok(books.table.index.end < 400, `${books.table.index.end} slots were used`);
});
