import type * as z from "zod";
import type { Position } from "../policy.ts";
import { MAX_LISTED, type Mistake, PolicyError } from "./errors.ts";
import { describeIssues, describeNode } from "./issues.ts";
import { type Entry, find, isBlank, type Node, type Scalar } from "./tree.ts";
import { later } from "./values.ts";
import { describeUnset, type Environment, resolveVariables, type Substitution } from "./variables.ts";

/** What stands for an unset variable where just any text would be a mistake. */
const STAND_INS: ReadonlyMap<string, string> = new Map([
  ["url", "https://unset.invalid"],
  ["listen", "127.0.0.1:0"],
  ["admin", "127.0.0.1:0"],
]);

/** Shorter values, such as `1` or `true`, occur in ordinary text. */
const MIN_REDACTED_LENGTH = 6;

/**
 * Turns nodes into checked values, and collects the mistakes it meets so that one load reports them all. Variables
 * are resolved only in what is read. A read that gives undefined has reported why.
 */
export class Reader {
  readonly #env: Environment;
  readonly #placeholders: boolean;
  readonly #mistakes: Mistake[] = [];
  /** Each variable that has been read: its value, and its name. */
  readonly #variables = new Map<string, string>();

  constructor(env: Environment, placeholders: boolean) {
    this.#env = env;
    this.#placeholders = placeholders;
  }

  report(at: Position, message: string): undefined {
    // Wording a mistake can cost a search for the nearest name, so the load ends once no more would be shown.
    if (this.#mistakes.push({ at, message }) > MAX_LISTED) throw new PolicyError(this.mistakes());
  }

  /** Grows with each mistake, so a caller can tell whether one step had any. */
  get mistakeCount(): number {
    return this.#mistakes.length;
  }

  /** With the value of any variable put back to its name. */
  mistakes(): Mistake[] {
    const long = [...this.#variables].filter(([value]) => value.length >= MIN_REDACTED_LENGTH);
    return this.#mistakes.map(({ at, message }) => ({
      at,
      message: long.reduce((text, [value, name]) => text.replaceAll(value, `{{${name}}}`), message),
    }));
  }

  /** The values of the `secret.` variables that have been read. */
  secretValues(): string[] {
    return [...this.#variables].filter(([, name]) => name.startsWith("secret.")).map(([value]) => value);
  }

  /** `subject` names the node in messages, such as `hook cap_searches`. */
  read<Schema extends z.ZodType>(schema: Schema, node: Node, subject: string): z.output<Schema> | undefined {
    const unresolved = new Set<Node | undefined>();
    const shape = "shape" in schema ? (schema.shape as Record<string, unknown>) : undefined;
    const wanted = (key: string): boolean => !shape || (Object.hasOwn(shape, key) && shape[key] !== later);
    const input = this.#plain(node, "", unresolved, wanted);
    // Most schemas are used a few times, too few to repay compiling them.
    const result = schema.safeParse(shape ? (input ?? {}) : input, { jitless: true });
    const issues = (result.error?.issues ?? []).filter(({ path }) => !unresolved.has(find(node, ...path)));
    for (const { at, message } of describeIssues(issues, node, subject)) this.report(at, message);
    return unresolved.size === 0 ? result.data : undefined;
  }

  /** A block that is absent, or whose lines are all commented out, is empty. */
  entries(node: Node | undefined, subject: string): ReadonlyMap<string, Entry> {
    if (node?.kind === "mapping") return node.entries;
    if (node && !isBlank(node))
      this.report(node.at, `${subject} must be a mapping, but is ${describeNode(node, true)}.`);
    return new Map();
  }

  items(node: Node | undefined, subject: string): readonly Node[] {
    if (node?.kind === "list") return node.items;
    if (node && !isBlank(node)) {
      this.report(node.at, `${subject} must be a list, but is ${describeNode(node, true)}. Start each item with "- ".`);
    }
    return [];
  }

  /** The text of a template or an expression: load-time variables are filled in, and the rest left as they are. */
  source(node: Scalar): string | undefined {
    const { text, substitutions } = resolveVariables(node.text, this.#env);
    return this.#accept(node, substitutions) ? text : undefined;
  }

  /** The variables that a value was made from. */
  substitutions(node: Node | undefined): readonly Substitution[] {
    return node?.kind === "scalar" ? resolveVariables(node.text, this.#env).substitutions : [];
  }

  #plain(node: Node, key: string, unresolved: Set<Node | undefined>, wanted?: (key: string) => boolean): unknown {
    if (node.kind === "list") return node.items.map((item) => this.#plain(item, key, unresolved));
    if (node.kind === "mapping") {
      return Object.fromEntries(
        [...node.entries].map(([name, entry]) => [
          name,
          wanted?.(name) === false ? null : this.#plain(entry.node, name, unresolved),
        ]),
      );
    }
    if (node.value === null) return null;
    const { text, substitutions, strayOffset } = resolveVariables(node.text, this.#env);
    if (strayOffset !== undefined) {
      const message = "this is not a variable that can be used here. Write {{env.NAME}} or {{env.NAME ?? 'default'}}.";
      this.report(node.locate?.(strayOffset) ?? node.at, message);
    }
    if (!this.#accept(node, substitutions) || strayOffset !== undefined) unresolved.add(node);
    return substitutions.some(({ value }) => value === undefined) ? (STAND_INS.get(key) ?? text) : text;
  }

  #accept(node: Scalar, substitutions: readonly Substitution[]): boolean {
    const before = this.mistakeCount;
    for (const { name, value, offset } of substitutions) {
      if (value !== undefined) this.#variables.set(value, name);
      else if (!this.#placeholders) this.report(node.locate?.(offset) ?? node.at, describeUnset(name, this.#env));
    }
    return this.mistakeCount === before;
  }
}
