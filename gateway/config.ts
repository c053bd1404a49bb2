import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { PolicyError, wholeOf } from "../policies/load/errors.ts";
import { type LoadOptions, loadPolicy, type Source } from "../policies/load/load.ts";
import { MAX_CONFIG_BYTES, tooLarge } from "../policies/load/parse.ts";
import type { Policy } from "../policies/policy.ts";

const causes: ReadonlyMap<unknown, string> = new Map([
  ["ENOENT", "there is no such file."],
  ["EISDIR", "this is a directory. Name the policy files in it."],
  ["EACCES", "this user may not read the file."],
  ["ERR_ENCODING_INVALID_ENCODED_DATA", "this file is not UTF-8 text. Save it as UTF-8."],
]);

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Throws a `PolicyError` that names the file, for one that can't be read as for one that is wrong. */
export async function readPolicy(files: readonly string[], options: LoadOptions): Promise<Policy> {
  const sources: Source[] = [];
  for (const file of new Set(files)) sources.push({ file, text: await readText(file) });
  return loadPolicy(sources, options);
}

async function readText(file: string): Promise<string> {
  try {
    // A pipe has no size to ask for, so the read itself stops, one byte past the limit.
    const bytes = await buffer(createReadStream(file, { end: MAX_CONFIG_BYTES }));
    if (bytes.length <= MAX_CONFIG_BYTES) return utf8.decode(bytes);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new PolicyError([{ at: wholeOf(file), message: causes.get(code) ?? `this file can't be read: ${message}` }]);
  }
  throw tooLarge(file);
}
