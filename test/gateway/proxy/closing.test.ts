import assert from "node:assert/strict";
import { test } from "node:test";
import { promisify } from "node:util";
import { until } from "../../support/until.ts";
import { capAt, head, idle, setUp, used, wire } from "./support.ts";

const REST = Buffer.alloc(33 * 2 ** 20, "x");

/** Like most blocking clients, it reads nothing until it has sent everything. */
function sendsFirst(t, running, text) {
  const line = wire(t, running, text);
  line.socket.pause();
  return { line, write: promisify(line.socket.write.bind(line.socket)) };
}

for (const [name, header, status] of [
  ["a body", "Connection: close", 413],
  ["headers", `X-Pad: ${"x".repeat(65 * 1024)}`, 431],
]) {
  test(`a caller that is still sending gets the refusal of ${name} over the limit`, async (t) => {
    const { running } = await setUp(t, { hooks: [capAt(2)] });
    const start = head("POST /api/search", header, "Content-Type: application/json", `Content-Length: ${REST.length}`);
    const { line, write } = sendsFirst(t, running, start);
    await write(REST);
    line.socket.resume();
    assert.match(await line.closed, new RegExp(`^HTTP/1.1 ${status} `));
    assert.equal(line.error, undefined);
  });
}

test("a caller that stays after its last reply is cut off, and makes no more calls", async (t) => {
  const { api, running } = await setUp(t, {}, undefined, { stallMs: 2000 });
  for (const more of ["x", head("GET /api/search")]) {
    const line = wire(t, running, head("GET /api/search", "Connection: close"));
    line.socket.allowHalfOpen = true;
    await until(() => line.socket.readableEnded);
    await until(() => {
      line.socket.write(more);
      return line.socket.destroyed;
    });
  }
  assert.equal(api.seen.length, 2);
  assert.equal(await used(running), 2);
});

test("a request that was answered with 408 does not go upstream when the rest of it comes", async (t) => {
  const { api, running } = await setUp(t, {}, undefined, { stallMs: 2000 });
  const line = wire(t, running, `${head("POST /api/search", "Content-Length: 4")}ab`);
  line.socket.allowHalfOpen = true;
  await until(() => line.received.startsWith("HTTP/1.1 408 ") && line.socket.readableEnded);
  line.socket.write("cd");
  await until(() => idle(running));
  assert.deepEqual([api.seen.length, await used(running)], [0, 0]);
});
