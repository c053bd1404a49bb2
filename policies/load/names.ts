/**
 * The tools and parameters that a policy names. Callers can name tools too, so an unknown name is no mistake in
 * itself. One that is a slip away from a known name is: a cap on it would never count anything.
 */

import type { Position } from "../policy.ts";
import type { Reads } from "../scope.ts";
import { toolKey, toolPattern } from "../tools.ts";
import type { Reader } from "./reader.ts";
import { advice, withinSlips } from "./spelling.ts";
import type { Scalar } from "./tree.ts";

interface Use {
  readonly name: string;
  readonly subject: string;
  readonly at: Position;
  /** No other spelling stands beside it, as one does in `[bash, shell.bash]`. */
  readonly alone: boolean;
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

  /** Names or globs that pick tools out, in a condition, a limit or a fallback. */
  pickedBy(globs: readonly string[], subject: string, at: Position): void {
    for (const name of globs) this.#picked.push({ name, subject, at, alone: globs.length === 1 });
  }

  /** The counters and parameters of an expression or a template. */
  usedIn(node: Scalar, reads: Reads, subject: string): void {
    const at = (offset: number): Position => (offset < 0 ? undefined : node.locate?.(offset)) ?? node.at;
    for (const { counter } of reads.counters) {
      if ("tool" in counter)
        this.#counted.push({ name: counter.tool, subject, at: at(node.text.indexOf(counter.tool)), alone: true });
    }
    if (!reads.params) return;
    for (const { 0: name, index } of node.text.matchAll(/(?<=\btool\.params\.)\w+/g)) {
      this.#usedParams.push({ name, subject, at: at(index), alone: true });
    }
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
    const declared = new Map([...this.#declared.app, ...this.#declared.gateway]);
    const spellings = new Map([...this.toolNames(), ...declared]);
    const uses = [...this.#picked, ...this.#counted];
    const literal = uses.filter(({ name }) => !isGlob(name)).map(({ name }) => toolKey(name));
    const tools = new SlipFinder(declared.keys(), literal);
    for (const { name, subject, at, alone } of uses) {
      const key = toolKey(name);
      if (!isGlob(name) && declared.has(key)) continue;
      const meant = isGlob(name)
        ? globMeant(name, [...spellings.keys()])
        : (tools.meant(key) ?? (alone ? this.#withModule(key) : undefined));
      const all = [...this.#closed].find(([upstream]) => key.startsWith(`${upstream}_`) && !isGlob(name))?.[1];
      const way = "If it is another tool, list it under its upstream's tools.";
      const hint = meant ? `Did you mean "${spellings.get(meant)}"? ${way}` : all && advice(name, all);
      if (hint) reader.report(at, `unknown tool "${name}" in ${subject}. ${hint}`);
    }
    const used = this.#usedParams.map(({ name }) => name);
    const params = new SlipFinder(this.#declaredParams, used);
    for (const { name, subject, at } of this.#usedParams) {
      const meant = params.meant(name);
      const way = `If it is another one, list it in its tool's params: { ${name}: ${name} }.`;
      if (meant) reader.report(at, `unknown parameter "${name}" in ${subject}. Did you mean "${meant}"? ${way}`);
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

function isGlob(name: string): boolean {
  return /[*?]/.test(name);
}

/** For a glob that matches no known tool: a known tool whose first words are a slip away from the glob's. */
function globMeant(glob: string, known: readonly string[]): string | undefined {
  const { matches } = toolPattern([glob]);
  if (known.some(matches)) return undefined;
  const stem = toolKey(glob.replace(/[*?].*/, ""));
  const words = stem.split("_").length;
  return known.find((key) => isSlip(stem, key.split("_").slice(0, words).join("_"), false));
}

class SlipFinder {
  readonly #declared: ReadonlySet<string>;
  /** Undeclared names, most used first, and then in order of first use. */
  readonly #ranked: readonly string[];
  readonly #answers = new Map<string, string | undefined>();

  constructor(declared: Iterable<string>, uses: readonly string[]) {
    this.#declared = new Set(declared);
    const counts = new Map<string, number>();
    for (const name of uses) if (!this.#declared.has(name)) counts.set(name, (counts.get(name) ?? 0) + 1);
    this.#ranked = [...counts].sort(([, a], [, b]) => b - a).map(([name]) => name);
  }

  /** A declared name, or a better used one, that this name is a slip for. */
  meant(name: string): string | undefined {
    if (this.#declared.has(name)) return undefined;
    if (!this.#answers.has(name)) {
      const better = this.#ranked.slice(0, this.#ranked.indexOf(name));
      const declared = [...this.#declared].find((known) => isSlip(name, known, true));
      this.#answers.set(name, declared ?? better.find((known) => isSlip(name, known, false)));
    }
    return this.#answers.get(name);
  }
}

/**
 * Whether two names differ as a slip of the finger does, and not as sibling tools do: `tool_1` and `tool_2`, `get` and
 * `set`, `a.search` and `b.search`. Beside a declared name, a plural or two slips in a long word count too.
 */
function isSlip(written: string, known: string, declared: boolean): boolean {
  if (written === known || !withinSlips(written, known, 2)) return false;
  const [a, b] = differingWords(written, known);
  if (b.length < 3 || a.replace(/\d/g, "") === b.replace(/\d/g, "")) return false;
  if (a.length === b.length && a.length <= 4 && a.slice(1) === b.slice(1)) return false;
  if (!declared) return withinSlips(a, b, 1) && a !== `${b}s` && b !== `${a}s`;
  return withinSlips(a, b, b.length >= 6 && a.slice(0, 2) === b.slice(0, 2) ? 2 : 1);
}

function differingWords(first: string, second: string): [string, string] {
  const [a, b] = [first.split("_"), second.split("_")];
  while (a.length > 0 && a[0] === b[0]) [a, b].map((words) => words.shift());
  while (a.length > 0 && a.at(-1) === b.at(-1)) [a, b].map((words) => words.pop());
  return [a.join("_"), b.join("_")];
}
