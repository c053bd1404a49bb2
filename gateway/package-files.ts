import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The package names itself, which finds its root from the source and from the build alike. */
const root = dirname(createRequire(import.meta.url).resolve("spendgate/package.json"));

/** A file that ships as written. */
export function packageFile(path: string): string {
  return join(root, path);
}
