/** Compiles expressions and templates where they stand in a file, and notes the names that they use. */

import { compileExpression, compileTemplate, compileValue, ExpressionError } from "../expressions/index.ts";
import type { HookEvent } from "../policy.ts";
import type { Expression, Template, ValueTemplate } from "../scope.ts";
import { describeNode } from "./issues.ts";
import type { Names } from "./names.ts";
import type { Reader } from "./reader.ts";
import { find, type Node, type Scalar } from "./tree.ts";

/** The part of a policy that is being compiled. */
export interface Site {
  readonly reader: Reader;
  readonly names: Names;
  readonly event: HookEvent | "on_miss";
  /** Such as `hook cap_searches`. */
  readonly subject: string;
  /** Leaves the hook to the agent's runtime. Undefined where that would turn a cap off. */
  readonly leave?: (reason: string) => void;
}

export async function expressionAt(site: Site, parent: Node, key: string): Promise<Expression | undefined> {
  const node = scalarAt(site, parent, key);
  const source = node && site.reader.source(node);
  if (!node || source === undefined) return undefined;
  try {
    const expression = await compileExpression(source, { event: site.event });
    site.names.usedIn(node, expression.reads, site.subject);
    return expression;
  } catch (error) {
    return reportFault(site, node, source, error);
  }
}

export function templateAt(site: Site, parent: Node, key: string): Template | undefined {
  const node = scalarAt(site, parent, key);
  return node && template(site, node);
}

/** Any JSON value. Its strings are compiled one by one first, so that a mistake has its own position. */
export function valueTemplate(site: Site, node: Node): ValueTemplate | undefined {
  const before = site.reader.mistakeCount;
  const value = json(site, node);
  return site.reader.mistakeCount === before ? compileValue(value, { event: site.event }) : undefined;
}

function json(site: Site, node: Node): unknown {
  if (node.kind === "list") return node.items.map((item) => json(site, item));
  if (node.kind === "mapping") {
    return Object.fromEntries([...node.entries].map(([key, entry]) => [key, json(site, entry.node)]));
  }
  return typeof node.value === "string" ? template(site, node)?.source : node.value;
}

function template(site: Site, node: Scalar): Template | undefined {
  // Taken for text, this would give every query the same cache key.
  const lone = /(?<!\{)\{ ?((?:tool|session|tenant|notice|env|secret)\.[\w.]+) ?\}/.exec(node.text);
  if (lone) {
    const at = node.locate?.(lone.index) ?? node.at;
    return site.reader.report(at, `a variable in ${site.subject} needs two braces on each side: {{${lone[1]}}}.`);
  }
  const source = site.reader.source(node);
  if (source === undefined) return undefined;
  try {
    const compiled = compileTemplate(source, { event: site.event });
    site.names.usedIn(node, compiled.reads, site.subject);
    return compiled;
  } catch (error) {
    return reportFault(site, node, source, error);
  }
}

function scalarAt({ reader, subject }: Site, parent: Node, key: string): Scalar | undefined {
  const node = find(parent, key);
  if (!node) return reader.report(parent.at, `${subject} needs "${key}": some text.`);
  if (node.kind === "scalar" && node.value !== null && node.text.trim() !== "") return node;
  return reader.report(node.at, `${key} in ${subject} must be some text, but is ${describeNode(node, false)}.`);
}

function reportFault({ reader, subject, leave }: Site, node: Scalar, source: string, error: unknown): undefined {
  if (!(error instanceof ExpressionError)) throw error;
  if (error.needsRuntime && leave) return void leave(error.message);
  const at = (source === node.text ? node.locate?.(error.offset) : undefined) ?? node.at;
  return reader.report(at, `in ${subject}, ${error.message}`);
}
