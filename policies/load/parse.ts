import { isAlias, isMap, isScalar, isSeq, LineCounter, type ParsedNode, parseAllDocuments, type YAMLError } from "yaml";
import type { Position } from "../policy.ts";
import { type Mistake, PolicyError, wholeOf } from "./errors.ts";
import { type Entry, type Node, type Scalar, textNode } from "./tree.ts";

export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;
const MAX_DEPTH = 64;
/** How much text aliases may add to a file, counting each key and value as its length and a little more. */
const MAX_ALIASED_SIZE = 4 * MAX_CONFIG_BYTES;
const NODE_SIZE = 16;
/** Text pasted from a web page is often indented with these, which YAML takes for part of a key. */
const ODD_SPACE = /^[\u00a0\u2000-\u200b\u202f\u3000\ufeff]/;
const TOO_DEEP = `this is nested more than ${MAX_DEPTH} levels deep.`;

export interface Source {
  readonly file: string;
  readonly text: string;
}

export function tooLarge(file: string): PolicyError {
  const message = `this file is larger than the ${MAX_CONFIG_BYTES / 1024 / 1024} MiB that a policy may be.`;
  return new PolicyError([{ at: wholeOf(file), message }]);
}

/** Throws a `PolicyError` unless the text is one YAML document with something in it. */
export function parseSource({ file, text: saved }: Source): Node {
  if (saved.length > MAX_CONFIG_BYTES) throw tooLarge(file);
  const text = saved.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const lines = new LineCounter();
  const locate = (offset: number): Position => {
    const { line, col } = lines.linePos(offset);
    return { file, line: Math.max(line, 1), column: Math.max(col, 1) };
  };
  // The library's search for repeated keys and for anchors is quadratic, so the tree builder does both.
  const documents = parseAllDocuments(text, { lineCounter: lines, prettyErrors: false, uniqueKeys: false });
  const [problem] = documents.flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED"),
  ]);
  // What follows a syntax error is mostly its echo.
  if (problem) fail(locate(problem.pos[0]), explain(problem, text));
  const [document, second] = documents.filter(({ contents }) => !(isScalar(contents) && contents.value === null));
  if (second) {
    fail(locate(second.range[0]), "a second YAML document starts here. Join the two, or give each a file of its own.");
  }
  // A file is empty for a moment while some editors save it, and loading that would lift every cap.
  if (!document?.contents) fail(locate(0), "this file is empty. For a policy with no rules, write {}.");
  return new TreeBuilder(text, locate).root(document.contents);
}

function fail(at: Position, message: string): never {
  throw new PolicyError([{ at, message }]);
}

function explain({ code, message, pos: [offset] }: YAMLError, text: string): string {
  if (code === "RESOURCE_EXHAUSTION") return TOO_DEEP;
  const line = text.slice(text.lastIndexOf("\n", offset) + 1).split("\n", 1)[0] ?? "";
  const cause = `not valid YAML: ${message}.`;
  if (line.includes("\u00a0")) return `${cause} This line has a no-break space: use plain spaces.`;
  if (/^[^"']*(\{\{|: [*!@])/.test(line))
    return `${cause} Put a value with {{, or that starts with *, ! or @, in quotes.`;
  return cause;
}

/** A node with the size and height that it has once its aliases are spelt out. */
interface Measured {
  readonly node: Node;
  readonly size: number;
  readonly height: number;
}

class TreeBuilder {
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
