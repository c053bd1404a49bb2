import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readPolicy } from "../../gateway/config.ts";
import { tempDir } from "../support/gateway.ts";

const POLICY = "gateway: { limits: [{ id: a, per: global, calls: 1 }], tenants: { café: {} } }\n";

function saved(t, bytes) {
  const file = join(tempDir(t), "app.yaml");
  writeFileSync(file, bytes);
  return file;
}

const read = (...files) => readPolicy(files, { env: {} });

test("a file is read as UTF-8, with or without a byte-order mark, and once if it is named twice", async (t) => {
  const file = saved(t, `\uFEFF${POLICY}`);
  const { tenants, limits } = await read(file, file);
  assert.deepEqual([[...tenants.keys()], limits.length], [["café"], 1]);
});

test("a file that can't be read is named, with the cause", async (t) => {
  const dir = tempDir(t);
  for (const [file, cause] of [
    [join(dir, "missing.yaml"), "there is no such file."],
    [dir, "this is a directory. Name the policy files in it."],
    [saved(t, Buffer.from(POLICY, "latin1")), "this file is not UTF-8 text. Save it as UTF-8."],
    [saved(t, Buffer.from(`\uFEFF${POLICY}`, "utf16le")), "this file is not UTF-8 text. Save it as UTF-8."],
  ]) {
    await assert.rejects(read(file), { name: "PolicyError", message: `${file}: ${cause}` });
  }
});

test("a file may be 4 MiB and no larger", async (t) => {
  const full = Buffer.alloc(4 * 1024 * 1024, "#");
  full.write(POLICY);
  assert.equal((await read(saved(t, full))).limits.length, 1);
  await assert.rejects(read(saved(t, `${full}#`)), /app\.yaml: this file is larger than the 4 MiB/);
});
