import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { FairLine, FifoLine } from "../../../gateway/admission/fair-line.ts";

const fairLine = () =>
  new FairLine(
    ({ flow }) => flow,
    ({ cost }) => cost,
    () => new FifoLine(),
  );
const fill = (line, flow, count, cost = 1) => {
  for (let i = 0; i < count; i++) line.push({ flow, cost, i });
};
const takeFlows = (line, count) => Array.from({ length: count }, () => line.take().flow).join("");

test("backlogged flows get equal cost, to within one item each", () => {
  fc.assert(
    fc.property(
      fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 2, maxLength: 6 }),
      fc.integer({ min: 1, max: 150 }),
      (costs, takes) => {
        const line = fairLine();
        for (const [flow, cost] of costs.entries()) fill(line, String(flow), 200, cost);
        const served = costs.map(() => 0);
        for (const flow of takeFlows(line, takes)) served[flow] += costs[flow];
        assert.ok(Math.max(...served) - Math.min(...served) <= Math.max(...costs));
      },
    ),
    { seed: 1 },
  );
});

test("a flow that was idle goes next, and has saved up nothing", () => {
  const line = fairLine();
  fill(line, "a", 100);
  takeFlows(line, 50);
  fill(line, "b", 100);
  assert.equal(takeFlows(line, 6), "bababa");
});

test("items that are put back come out again in the same order", () => {
  const line = fairLine();
  fill(line, "a", 5);
  fill(line, "b", 5, 2);
  for (let round = 0; round < 300; round++) {
    const taken = [line.take(), line.take(), line.take()];
    for (const item of taken.toReversed()) line.putBack(item);
    assert.deepEqual(
      taken.map(({ flow, i }) => flow + i),
      ["a0", "b0", "a1"],
    );
  }
  assert.equal(line.size, 10);
});
