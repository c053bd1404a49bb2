import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { PolicyError } from "../../../policies/load/errors.ts";
import { loadPolicy } from "../../../policies/load/load.ts";

/** Loads one text as app.yaml, or an object of texts by file name. */
export function load(texts, { env = {}, ...options } = {}) {
  const files = Object.entries(typeof texts === "string" ? { "app.yaml": texts } : texts);
  return loadPolicy(
    files.map(([file, text]) => ({ file, text })),
    { env, ...options },
  );
}

/** The message that loading fails with. */
export async function failure(texts, options) {
  const error = await load(texts, options).then(
    () => assert.fail("it loaded"),
    (error) => error,
  );
  if (!(error instanceof PolicyError)) throw error;
  return error.message;
}

/** A policy as plain data, without positions, so that two can be compared. */
export function meaning(policy) {
  const plain = (key, value) => (key === "at" ? undefined : value instanceof Map ? [...value] : value);
  return JSON.parse(JSON.stringify(policy, plain));
}

export function examplePath(name) {
  return fileURLToPath(new URL(`../../../policies/examples/${name}`, import.meta.url));
}

export const examples = readdirSync(examplePath(""), { recursive: true })
  .filter((name) => name.endsWith(".yaml"))
  .sort()
  .map((name) => ({ name, text: readFileSync(examplePath(name), "utf8") }));

export const exampleEnv = Object.fromEntries(
  ["OPENAI", "ANTHROPIC", "GEMINI", "BRAVE", "TAVILY", "SERPER", "EXA"].map((name) => [
    `${name}_API_KEY`,
    `${name.toLowerCase()}-secret`,
  ]),
);
