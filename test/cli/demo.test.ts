import assert from "node:assert/strict";
import { test } from "node:test";
import { tempDir } from "../support/gateway.ts";
import { run, serve } from "../support/process.ts";

test("the demo runs from any directory", async (t) => {
  const { code, stdout, stderr } = await run(["demo"], { cwd: tempDir(t) });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /saved/i);
});

test("the build finds the page's files from any directory", async (t) => {
  const { adminUrl } = await serve(t, ["--upstream", "http://127.0.0.1:9", "--store", "memory"], { cwd: tempDir(t) });
  for (const path of ["/", "/main.js", "/uPlot.esm.js"]) {
    const reply = await fetch(adminUrl + path);
    assert.equal(reply.status, 200, path);
    assert.ok((await reply.text()).length > 100, path);
  }
});
