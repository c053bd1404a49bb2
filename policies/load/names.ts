/**
 * The tools, parameters and stored keys that a policy names. Callers can name tools too, so an unknown name is no mistake in
 * itself. One that is a slip away from a known name is: a cap on it would never count anything.
 */

import type { Position } from "../policy.ts";
import type { Reads } from "../scope.ts";
import { toolKey } from "../tools.ts";
import type { Reader } from "./reader.ts";
import { globMeant, SlipFinder } from "./slips.ts";
import { advice, misspellingOf } from "./spelling.ts";
import type { Entry, Scalar } from "./tree.ts";

interface Use {
  readonly name: string;
  readonly subject: string;
  /** Finding a place within a value takes time, and few are ever asked for. */
  at(): Position;
  /** No other spelling stands beside it, as one does in `[bash, shell.bash]`. */
  readonly alone: boolean;
  /** Why no call can have this name, for when it is not a slip. */
  readonly unreachable?: string;
}

/** `gateway` is an upstream's `tools` or `tool`; `app` is an agent's modules, a grant, or a protocol's own name. */
type Declarer = "gateway" | "app";

export class Names {
  /** By tool key. */
  readonly #declared = { gateway: new Map<string, string>(), app: new Map<string, string>() };
  readonly #picked: Use[] = [];
  readonly #counted: Use[] = [];
  /** Upstreams whose protocol has a name for every call, by key. */
  readonly #closed = new Map<string, readonly string[]>();
  readonly #declaredParams = new Set<string>();
  readonly #usedParams: Use[] = [];
  readonly #storedKeys: string[] = [];
  readonly #readKeys: Use[] = [];

  declareTool(name: string, by: Declarer): void {
    if (!this.#declared[by].has(toolKey(name))) this.#declared[by].set(toolKey(name), name);
  }

  /** Says that these are all the names that start with the upstream's, besides those of routes. */
  declareAll(upstream: string, tools: readonly string[]): void {
    this.#closed.set(toolKey(upstream), tools);
    for (const tool of tools) this.declareTool(tool, "app");
  }

  declareParam(name: string): void {
    this.#declaredParams.add(name);
  }

  /** The key, as written, under which a hook stores a value. */
  declareKey(key: string): void {
    this.#storedKeys.push(key);
  }

  /** Names or globs that pick tools out, in a condition, a limit or a fallback. */
  pickedBy(globs: readonly string[], subject: string, at: Position, unreachable?: string): void {
    const alone = globs.length === 1;
    for (const name of globs) this.#picked.push({ name, subject, at: () => at, alone, unreachable });
  }

  /** The parameters that a hook writes. */
  writtenBy(params: ReadonlyMap<string, Entry>, subject: string): void {
    for (const [name, { keyAt }] of params) this.#usedParams.push({ name, subject, at: () => keyAt, alone: true });
  }

  /** The names in an expression or a template. */
  usedIn(node: Scalar, reads: Reads, subject: string): void {
    const at = (offset: number): Position => (offset < 0 ? undefined : node.locate?.(offset)) ?? node.at;
    for (const { counter } of reads.counters) {
      if ("tool" in counter)
        this.#counted.push({ name: counter.tool, subject, at: () => at(node.text.indexOf(counter.tool)), alone: true });
    }
    const collect = (pattern: RegExp, uses: Use[]): void => {
      for (const { 0: name, index } of node.text.matchAll(pattern)) {
        uses.push({ name, subject, at: () => at(index), alone: false });
      }
    };
    if (reads.params) collect(/(?<=\btool\.params\.)\w+/g, this.#usedParams);
    if (reads.identity) collect(/(?<=\btool\.name ?[=!]?= ?["'])[\w.-]+(?=["'])/g, this.#picked);
    if (reads.stored) collect(/(?<=\bcache\.get\( ?["'])[^"']+(?=["'] ?\))/g, this.#readKeys);
  }

  /** Each tool that the gateway declares or a rule names, by key, in the best spelling that the policy has. */
  toolNames(): Map<string, string> {
    const spellings = new Map(this.#declared.gateway);
    for (const { name } of [...this.#picked.filter((use) => !isGlob(use.name)), ...this.#counted]) {
      const key = toolKey(name);
      if (!spellings.has(key)) spellings.set(key, this.#declared.app.get(key) ?? name);
    }
    return spellings;
  }

  reportSlips(reader: Reader): void {
    this.#reportTools(reader);
    this.#reportParams(reader);
    for (const { name, subject, at } of this.#readKeys) {
      const meant = misspellingOf(name, this.#storedKeys);
      if (meant)
        reader.report(at(), `no hook stores the key "${name}" that ${subject} reads. Did you mean "${meant}"?`);
    }
  }

  #reportTools(reader: Reader): void {
    const declared = new Map([...this.#declared.app, ...this.#declared.gateway]);
    const spellings = new Map([...this.toolNames(), ...declared]);
    const uses = [...this.#picked, ...this.#counted];
    const literal = uses.filter(({ name }) => !isGlob(name)).map(({ name }) => toolKey(name));
    const tools = new SlipFinder(declared.keys(), literal);
    for (const { name, subject, at, alone, unreachable } of uses) {
      const key = toolKey(name);
      if (!isGlob(name) && declared.has(key)) {
        if (unreachable) reader.report(at(), `${subject} would never count "${name}". ${unreachable}`);
        continue;
      }
      const meant = isGlob(name)
        ? globMeant(name, [...spellings.keys()])
        : (tools.meant(key) ?? (alone ? this.#withModule(key) : undefined));
      const all = [...this.#closed].find(([upstream]) => key.startsWith(`${upstream}_`) && !isGlob(name))?.[1];
      const way = "If it is another tool, list it under its upstream's tools.";
      const hint = meant ? `Did you mean "${spellings.get(meant)}"? ${way}` : all ? advice(name, all) : unreachable;
      if (hint) reader.report(at(), `unknown tool "${name}" in ${subject}. ${hint}`);
    }
  }

  #reportParams(reader: Reader): void {
    const used = this.#usedParams.map(({ name }) => name);
    const params = new SlipFinder(this.#declaredParams, used);
    for (const { name, subject, at } of this.#usedParams) {
      const meant = params.meant(name);
      const way = `If it is another one, list it in its tool's params: { ${name}: ${name} }.`;
      if (meant) reader.report(at(), `unknown parameter "${name}" in ${subject}. Did you mean "${meant}"? ${way}`);
    }
  }

  /** A bare `search`, where the gateway knows those calls as `web.search`. */
  #withModule(key: string): string | undefined {
    for (const [full, spelling] of this.#declared.gateway) {
      if (spelling.includes(".") && toolKey(spelling.slice(spelling.indexOf(".") + 1)) === key) return full;
    }
    return undefined;
  }
}

export function isGlob(name: string): boolean {
  return /[*?]/.test(name);
}
