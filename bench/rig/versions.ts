import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { onPath, repo } from "./rig.ts";

/** Undefined when the program is not installed. */
export function programVersion(program: string, flag: string): string | undefined {
  if (!onPath(program)) return undefined;
  const { stdout, stderr } = spawnSync(program, [flag], { encoding: "utf8" });
  return /\d+\.\d+\.\d+/.exec(stdout + stderr)?.[0] ?? "of unknown version";
}

/** `dir` is relative to the repository. Undefined when the package is not installed. */
export function packageVersion(dir: string): string | undefined {
  const file = repo(`${dir}/package.json`);
  return existsSync(file) ? (JSON.parse(readFileSync(file, "utf8")) as { version: string }).version : undefined;
}
