import assert from "node:assert/strict";
import { test } from "node:test";
import { Leases } from "../../gateway/stores/local/leases.ts";

test("an id is never given out while its lease is open, and ids stay few", () => {
  const leases = new Leases();
  const open = new Map();
  for (let i = 0; i < 50_000; i++) {
    const rows = [{ key: `row${i}` }];
    const id = leases.open(rows);
    assert.ok(!open.has(id) && id <= 10_000, `id ${id}`);
    if (i % 10 === 0) open.set(id, rows);
    else assert.deepEqual([leases.delete(id), leases.delete(id)], [true, false]);
  }
  assert.equal(leases.size, open.size);
  assert.deepEqual(new Map(leases), open);
});
