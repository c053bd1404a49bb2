import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { silentLog } from "../../../gateway/log.ts";
import { openStore } from "../../../gateway/stores/open.ts";

const root = mkdtempSync(join(tmpdir(), "spendgate-stores-"));
process.once("exit", () => rmSync(root, { recursive: true, force: true }));
let stores = 0;

/** A path where nothing is yet. */
export const storeDir = () => join(root, `store-${++stores}`);
export const journalOf = (dir) => join(dir, "counts.journal");

export async function open(t, dir, options = {}) {
  const store = await openStore(dir, { log: silentLog, maxSessions: 1_000_000, cacheBytes: 1 << 20, ...options });
  t.after(() => store.close());
  return store;
}

/** The files as `kill -9` would leave them at this instant, in a new directory. */
export function crashCopy(dir) {
  const copy = storeDir();
  mkdirSync(copy);
  for (const name of readdirSync(dir).sort().reverse()) {
    try {
      copyFileSync(join(dir, name), join(copy, name));
    } catch (error) {
      // A finished checkpoint is renamed on another thread.
      if (error.code !== "ENOENT") throw error;
    }
  }
  return copy;
}

export function recordingLog() {
  const lines = [];
  const level = (name) => (message) => lines.push(`${name}: ${message}`);
  return { lines, debug: level("debug"), info: level("info"), warn: level("warn"), error: level("error") };
}
