import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { startGateway } from "../../gateway/gateway.ts";
import { silentLog } from "../../gateway/log.ts";

/** Removed at exit, since what uses a directory is stopped by a test hook that would run after ours. */
const root = mkdtempSync(join(tmpdir(), "spendgate-"));
process.once("exit", () => rmSync(root, { recursive: true, force: true }));

export function tempDir(t) {
  return mkdtempSync(join(root, `${t.name.replace(/\W+/g, "-").slice(0, 20)}-`));
}

/** Writes a policy, given as YAML text or as an object, and returns its path. */
export function policyFile(t, config) {
  const file = join(tempDir(t), "app.yaml");
  writeFileSync(file, typeof config === "string" ? config : stringify(config));
  return file;
}

const offsetMs = Date.UTC(2027, 0, 15, 12) - Date.now();

/** Runs on from noon in mid-January 2027, so that no test meets the end of a day or a month by chance. */
const noonClock = () => Date.now() + offsetMs;

/**
 * A gateway in this process, on free loopback ports and a memory store, closed when the test ends.
 * `config` is a policy, `files` are more of them, `clock` replaces the store's, and the rest are `serve` flags.
 * With no `clock`, Redis keeps its own time, as it does for a gateway in another process.
 */
export async function gateway(t, { config, files = [], env = {}, clock, stallMs, log = silentLog, ...flags } = {}) {
  const file = config === undefined ? undefined : policyFile(t, config);
  const running = await startGateway({
    files: file ? [...files, file] : files,
    flags: { listen: "127.0.0.1:0", admin: "127.0.0.1:0", store: "memory", ...flags },
    env,
    log,
    clock: clock ?? (flags.store?.startsWith("redis") ? undefined : noonClock),
    stallMs,
  });
  t.after(() => running.close());
  return { ...running, file };
}
