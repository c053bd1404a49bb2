import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { spawnChild } from "../support/children.ts";
import { tempDir } from "../support/gateway.ts";
import { until } from "../support/until.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));
const { scripts, bin } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

test("the start script runs the package's command, and serves an example when there is no policy", async (t) => {
  assert.ok(scripts.start.includes(bin.spendgate));
  // Elsewhere, since a checkout may have an app.yaml of its own.
  const cwd = tempDir(t);
  symlinkSync(join(root, "dist"), join(cwd, "dist"));
  const env = { PATH: dirname(process.execPath) };
  const child = spawnChild("/bin/sh", ["-c", `${scripts.start} --listen 127.0.0.1:0 --admin 127.0.0.1:0`], {
    cwd,
    env,
  });
  t.after(() => child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  await until(() => output.includes("The page is at") || child.exitCode !== null);
  const url = /"(http:[^"]+topic\+3)"/.exec(output)?.[1];
  assert.ok(url, output);
  assert.equal((await fetch(url, { headers: { "x-session-id": "me" } })).status, 200);
});
