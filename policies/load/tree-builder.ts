import { isAlias, isMap, isScalar, isSeq, type ParsedNode } from "yaml";
import type { Position } from "../policy.ts";
import { fail, type Mistake, PolicyError } from "./errors.ts";
import { type Entry, type Node, type Scalar, textNode } from "./tree.ts";

export const MAX_DEPTH = 64;
/** How much text aliases may add to a file, counting each key and value as its length and a little more. */
const MAX_ALIASED_SIZE = 16 * 1024 * 1024;
const NODE_SIZE = 16;
/** Text pasted from a web page is often indented with these, which YAML takes for part of a key. */
const ODD_SPACE = /^[\u00a0\u2000-\u200b\u202f\u3000\ufeff]/;
export const TOO_DEEP = `this is nested more than ${MAX_DEPTH} levels deep.`;
/** Inside JSON, YAML joins such a comment to the key after it. */
export const FOREIGN_COMMENT = /^\/[/*]/;
export const WRONG_COMMENT = "a comment starts with # here, not with // or /*.";

/** A node with the size and height that it has once its aliases are spelt out. */
interface Measured {
  readonly node: Node;
  readonly size: number;
  readonly height: number;
}

/** Turns the library's nodes into ours. */
export class TreeBuilder {
  readonly #text: string;
  readonly #locate: (offset: number) => Position;
  readonly #anchors = new Map<string, Measured>();
  readonly #mistakes: Mistake[] = [];
  #size = 0;
  #aliasedSize = 0;
  #deepest = 0;

  constructor(text: string, locate: (offset: number) => Position) {
    this.#text = text;
    this.#locate = locate;
  }

  root(contents: ParsedNode): Node {
    const node = this.#build(contents, 0);
    if (this.#mistakes.length > 0) throw new PolicyError(this.#mistakes);
    return node;
  }

  #build(yaml: ParsedNode, depth: number): Node {
    const at = this.#locate(yaml.range[0]);
    if (isAlias(yaml)) return this.#alias(yaml.source, at, depth);
    if (depth > MAX_DEPTH) fail(at, TOO_DEEP);
    // YAML would drop the ! of `expr: ! x`, and with it the negation.
    if (yaml.tag === "!") fail(at, "YAML takes the ! before this for a tag. Put the whole value in quotes.");
    const [sizeBefore, deepestBefore] = [this.#size, this.#deepest];
    this.#deepest = depth;
    let node = this.#value(yaml, at, depth);
    this.#size += NODE_SIZE + (node.kind === "scalar" ? node.text.length : 0);
    if (yaml.anchor) {
      node = { ...node, anchored: true };
      this.#anchors.set(yaml.anchor, { node, size: this.#size - sizeBefore, height: this.#deepest - depth });
    }
    this.#deepest = Math.max(this.#deepest, deepestBefore);
    return node;
  }

  #alias(name: string, at: Position, depth: number): Node {
    const target = this.#anchors.get(name);
    if (!target)
      fail(at, `the alias *${name} needs a complete anchor &${name} above it. If it is text, put it in quotes.`);
    this.#size += target.size;
    this.#aliasedSize += target.size;
    this.#deepest = Math.max(this.#deepest, depth + target.height);
    if (this.#deepest > MAX_DEPTH) fail(at, TOO_DEEP);
    if (this.#aliasedSize > MAX_ALIASED_SIZE) {
      fail(at, `aliases make this file more than ${MAX_ALIASED_SIZE / 1024 / 1024} MiB larger.`);
    }
    return { ...target.node, anchored: false };
  }

  #value(yaml: ParsedNode, at: Position, depth: number): Node {
    if (isSeq(yaml)) return { kind: "list", at, items: yaml.items.map((item) => this.#build(item, depth + 1)) };
    if (!isMap(yaml)) return this.#scalar(yaml, at);
    // To YAML, an unquoted {{env.KEY}} is a mapping whose key is a mapping. Nobody means that.
    if (this.#text.startsWith("{{", yaml.range[0]) && this.#text.endsWith("}}", yaml.range[1])) {
      return textNode(this.#text.slice(yaml.range[0], yaml.range[1]), at);
    }
    const entries = new Map<string, Entry>();
    const own = new Map<string, Position>();
    for (const pair of yaml.items) {
      const key = this.#build(pair.key, depth + 1);
      const node = pair.value ? this.#build(pair.value, depth + 1) : { ...textNode("", key.at), value: null };
      const name = key.kind === "scalar" ? key.text : this.#text.slice(pair.key.range[0], pair.key.range[1]);
      const first = own.get(name);
      if (ODD_SPACE.test(name))
        fail(key.at, "this line is indented with a no-break or other special space. Use plain spaces.");
      if (FOREIGN_COMMENT.test(this.#text.slice(pair.key.range[0], pair.key.range[1]))) fail(key.at, WRONG_COMMENT);
      if (name === "<<") this.#inherit(entries, node);
      else if (first) this.#mistakes.push({ at: key.at, message: `"${name}" is already set on line ${first.line}.` });
      else {
        own.set(name, key.at);
        entries.set(name, { keyAt: key.at, node });
      }
    }
    return { kind: "mapping", at, entries };
  }

  #inherit(entries: Map<string, Entry>, merged: Node): void {
    for (const parent of merged.kind === "list" ? merged.items : [merged]) {
      if (parent.kind !== "mapping") fail(parent.at, "<< merges mappings, and this is not one.");
      for (const [name, entry] of parent.entries) if (!entries.has(name)) entries.set(name, entry);
    }
  }

  #scalar(yaml: ParsedNode, at: Position): Scalar {
    const { value, source = "", type } = isScalar(yaml) ? yaml : { value: null, type: undefined };
    const typed = value === null || typeof value === "number" || typeof value === "boolean";
    const locate = (offset: number): Position => {
      const [start, end] = yaml.range;
      const opening = type?.startsWith("BLOCK") ? this.#text.indexOf("\n", start) : start + (type === "PLAIN" ? 0 : 1);
      // Folding changes only white space, so the other characters are the same in the file and in the value.
      const before = source.slice(0, offset).replace(/\s/g, "").length;
      const mark = [...this.#text.slice(opening, end).matchAll(/\S/g)][before];
      return mark ? this.#locate(opening + mark.index) : at;
    };
    return { kind: "scalar", at, value: typed ? value : source, text: source, locate };
  }
}
