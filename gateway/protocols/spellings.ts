/**
 * Servers disagree on which copy of a param counts: the query's or the body's, `q` or `Q` (Go, ASP.NET), `q` or `q[]`
 * (PHP, Rails, Express). A hook must judge the value that the upstream will use, whichever that is.
 */

import type { Condition, Hook, Upstream } from "../../policies/policy.ts";
import { Failure } from "../failures.ts";
import { foldCase, type JsonObject } from "./json/parse.ts";
import type { Params } from "./protocol.ts";

/** The params that hooks' conditions read. */
export interface Judged {
  /** The request's own names, by their folded case. */
  readonly names: ReadonlyMap<string, string>;
  /** Some condition reads the params as a whole. */
  readonly any: boolean;
}

const PARAM_READ = /\bparams\b(?:\s*\.\s*(?:(\w+)|`([^`]+)`))?/g;

export function judgedParams(upstream: Upstream, hooks: readonly Hook[] | undefined): Judged {
  const names = new Map<string, string>();
  let any = hooks === undefined;
  for (const source of hooks?.flatMap((hook) => (hook.shadow ? [] : sourcesReadingParams(hook.condition))) ?? []) {
    const read = [...source.matchAll(PARAM_READ)].map((match) => match[1] ?? match[2]);
    any ||= read.length === 0 || read.includes(undefined);
    for (const name of read.filter((name) => name !== undefined)) {
      for (const own of [name, ...upstream.tools.flatMap((tool) => tool.params.get(name) ?? [])]) {
        names.set(foldCase(own), own);
      }
    }
  }
  return { names, any };
}

function sourcesReadingParams(condition: Condition): string[] {
  if ("conditions" in condition) return condition.conditions.flatMap(sourcesReadingParams);
  if (condition.type === "not") return sourcesReadingParams(condition.condition);
  return condition.type === "expression" && condition.expression.reads.params ? [condition.expression.source] : [];
}

/** Gives `params` each judged param that any source spells in any way. Throws a `Failure` if the copies differ. */
export function reconcile(params: JsonObject, sources: readonly Params[], judged: Judged): void {
  if (judged.names.size === 0) return;
  for (const source of sources) {
    for (const key in source) {
      const name = judged.names.get(plainName(key));
      if (name === undefined) continue;
      if (!Object.hasOwn(params, name)) params[name] = source[key];
      else if (!agree(params[name], source[key])) throw sentTwice(name);
    }
  }
}

/** The keys of `params` that a server could take for one of `names`, the names themselves included. */
export function spellingsOf(names: readonly string[], params: Params): string[] {
  const plain = names.map(plainName);
  return Object.keys(params).filter((key) => plain.includes(plainName(key)));
}

/** Whether two keys could be taken for one, as `query` and `Query` could. */
export function hasRivalKeys(params: Params): boolean {
  for (const key in params) {
    if (!VARIANT.test(key)) continue;
    const keys = Object.keys(params);
    return new Set(keys.map(plainName)).size < keys.length;
  }
  return false;
}

const VARIANT = /[^a-z0-9_.-]/;

function plainName(key: string): string {
  return foldCase(key.endsWith("[]") ? key.slice(0, -2) : key);
}

/** A query string has only text, so its `5` agrees with a body's number. */
export function agree(one: unknown, other: unknown): boolean {
  return one === other || paramText(one) === paramText(other);
}

export function paramText(value: unknown): string {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

export function sentTwice(name: string): Failure {
  return new Failure(
    "bad_request",
    `The request gives "${name.slice(0, 64)}" two different values, and a rule depends on it. Send it once.`,
  );
}
