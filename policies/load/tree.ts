/** A parsed file in which every key and value knows where it was written. Aliases and merge keys are resolved. */

import type { Position } from "../policy.ts";

export type Node = Mapping | List | Scalar;

interface Written {
  readonly at: Position;
  /** It has a YAML anchor, so it may stand where it does only to be used elsewhere. */
  readonly anchored?: boolean;
}

export interface Mapping extends Written {
  readonly kind: "mapping";
  readonly entries: ReadonlyMap<string, Entry>;
}

export interface Entry {
  readonly keyAt: Position;
  readonly node: Node;
}

export interface List extends Written {
  readonly kind: "list";
  readonly items: readonly Node[];
}

export interface Scalar extends Written {
  readonly kind: "scalar";
  /** As YAML types it. */
  readonly value: string | number | boolean | null;
  /** As it was spelt, less any quotes, so that `007` and `1.10` survive. */
  readonly text: string;
  /** Where a character of `text` was written. */
  readonly locate?: (offset: number) => Position;
}

export type Path = readonly PropertyKey[];

export function textNode(text: string, at: Position): Scalar {
  return { kind: "scalar", value: text, text, at };
}

export function isBlank(node: Node | undefined): boolean {
  return node === undefined || (node.kind === "scalar" && node.value === null);
}

export function entryOf(node: Node | undefined, key: string): Entry | undefined {
  return node?.kind === "mapping" ? node.entries.get(key) : undefined;
}

export function find(node: Node | undefined, ...path: Path): Node | undefined {
  return path.reduce<Node | undefined>(
    (parent, step) => (parent?.kind === "list" ? parent.items[Number(step)] : entryOf(parent, String(step))?.node),
    node,
  );
}

/** Empty unless the node is a scalar. Variables are left as written. */
export function writtenText(node: Node | undefined): string {
  return node?.kind === "scalar" ? node.text : "";
}

/** Where the value at `path` is, or else the closest thing around it. */
export function positionOf(node: Node, ...path: Path): Position {
  return find(node, ...path)?.at ?? positionOf(node, ...path.slice(0, -1));
}

export function keyPosition(node: Node, key: string): Position {
  return entryOf(node, key)?.keyAt ?? node.at;
}

/** A list's items, or the node itself where one item may stand for a list. */
export function oneOrMany(node: Node | undefined): readonly Node[] {
  if (node === undefined || isBlank(node)) return [];
  return node.kind === "list" ? node.items : [node];
}
