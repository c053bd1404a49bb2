import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { open, storeDir } from "./embedded/directories.ts";

test("an address of no known store is an error that shows no password", async (t) => {
  await assert.rejects(open(t, "postgres://user:hunter2@127.0.0.1/db"), (error) => {
    assert.match(error.message, /there is no postgres:\/\/ store/);
    assert.doesNotMatch(error.message, /hunter2/);
    return true;
  });
});

test("a mistyped Redis address is not taken for a directory", async (t) => {
  for (const location of [
    "redis:6379",
    "redis:/localhost",
    "localhost:6379",
    "127.0.0.1:6379/0",
    "",
    " redis://localhost",
  ]) {
    await assert.rejects(open(t, location), /neither a whole URL nor a plain directory name/);
  }
});

test("a path that cannot be a directory is an error that names it", async (t) => {
  const path = storeDir();
  writeFileSync(path, "a file");
  await assert.rejects(open(t, path), /cannot use the directory .*store-\d as a store: EEXIST/);
});
