/** The outline of a condition or an action: enough to tell whose it is, without reading any of its values. */

import { actionType, conditionType } from "./dialect.ts";
import type { Reader } from "./reader.ts";
import { misspellingOf } from "./spelling.ts";
import { find, type Node } from "./tree.ts";

export interface Typed {
  readonly type: string;
  readonly node: Node;
  readonly children: readonly Typed[];
}

/** The member in which each type holds others of its kind. */
const NESTING: ReadonlyMap<string, string> = new Map([
  ["all_of", "conditions"],
  ["any_of", "conditions"],
  ["not", "condition"],
  ["chain", "actions"],
]);

export function outline(reader: Reader, kind: "condition" | "action", node: Node, hook: string): Typed | undefined {
  const subject = `${kind === "action" ? "an" : "a"} ${kind} of ${hook}`;
  for (const [key, { keyAt }] of node.kind === "mapping" && !node.entries.has("type") ? node.entries : []) {
    if (misspellingOf(key, ["type"]))
      return reader.report(keyAt, `unknown key "${key}" in ${subject}. Did you mean "type"?`);
  }
  const type = reader.read(kind === "action" ? actionType : conditionType, node, subject)?.type;
  if (type === undefined) return undefined;
  const key = NESTING.get(type);
  const inner = key === undefined ? undefined : find(node, key);
  const nodes = type === "not" && inner ? [inner] : reader.items(inner, `${key} in ${subject}`);
  const children = nodes.map((child) => outline(reader, kind, child, hook));
  return children.every((child) => child !== undefined) ? { type, node, children } : undefined;
}

/** It and everything inside it, in the order written. */
export function flatten(typed: Typed | undefined): Typed[] {
  return typed ? [typed, ...typed.children.flatMap(flatten)] : [];
}
