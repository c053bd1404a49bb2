import assert from "node:assert/strict";
import { test } from "node:test";
import { Connections } from "../../../gateway/proxy/connections.ts";
import { upstream } from "../../support/upstream.ts";

test("a connection that has lain idle for seconds is not reused, though no timer has fired", async (t) => {
  const connections = new Connections({});
  t.after(() => connections.close());
  const origin = connections.to((await upstream(t)).url);
  t.mock.timers.enable({ apis: ["Date"] });
  const line = origin.acquire(false);
  origin.release(line, true);
  t.mock.timers.tick(1000);
  assert.equal(origin.acquire(false), line);
  origin.release(line, true);
  t.mock.timers.tick(4500);
  assert.notEqual(origin.acquire(false), line);
});
