import assert from "node:assert/strict";
import { test } from "node:test";
import { expose } from "../../gateway/metrics/exposition.ts";
import { counter, gauge } from "../../gateway/metrics/family.ts";

test("a long family lets other work run, and still has one heading and every sample", async () => {
  const values = [...Array(50_001).keys()];
  let otherWorkRan = false;
  let ranBeforeTheEnd;
  function* samples() {
    setImmediate(() => {
      otherWorkRan = true;
    });
    for (const value of values) yield { labels: { n: `${value}` }, value };
    ranBeforeTheEnd = otherWorkRan;
  }
  const text = await expose([
    counter("long", "Long.", samples()),
    gauge("none", "Empty.", []),
    gauge("one", "One.", 1),
  ]);
  assert.equal(ranBeforeTheEnd, true);
  assert.deepEqual(String(text).split("\n\n"), [
    ["# HELP long Long.", "# TYPE long counter", ...values.map((value) => `long{n="${value}"} ${value}`)].join("\n"),
    "# HELP none Empty.\n# TYPE none gauge",
    "# HELP one One.\n# TYPE one gauge\none 1\n",
  ]);
});
