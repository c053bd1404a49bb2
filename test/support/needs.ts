import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** The path of a file in the outside test data. */
export function corpus(...parts) {
  return join(process.env.SPENDGATE_CORPUS ?? "", ...parts);
}

/** Test options that skip, by name, without the outside test data. */
export const needsCorpus = { skip: !process.env.SPENDGATE_CORPUS && "SPENDGATE_CORPUS is not set" };

export function findProgram(name) {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((dir) => join(dir, name))
    .find((path) => existsSync(path));
}

/** Test options that skip, by name, without these programs. */
export function needsPrograms(...names) {
  const missing = names.filter((name) => !findProgram(name));
  return { skip: missing.length > 0 && `${missing.join(", ")} is not installed` };
}
