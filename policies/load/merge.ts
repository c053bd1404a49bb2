import { formatPosition } from "./errors.ts";
import type { Reader } from "./reader.ts";
import { isBlank, type Node, oneOrMany } from "./tree.ts";

/** Settings of which one may be written without a list around it. */
const ONE_OR_MANY = /^gateway\.(service_keys|allowed_hosts|upstreams\..+\.quota|tenants\..+\.keys)$/;

/** Joins the same block of several files: mappings merge, lists add up, and two different values are a mistake. */
export function mergeBlocks(reader: Reader, name: string, blocks: readonly (Node | undefined)[]): Node | undefined {
  const present = blocks.filter((block) => block !== undefined);
  return present.length === 0 ? undefined : present.reduce((first, second) => merge(reader, name, first, second));
}

function merge(reader: Reader, name: string, first: Node, second: Node): Node {
  if (isBlank(first)) return second;
  if (isBlank(second)) return first;
  if (ONE_OR_MANY.test(name) || (first.kind === "list" && second.kind === "list")) {
    return { kind: "list", at: first.at, items: [...oneOrMany(first), ...oneOrMany(second)] };
  }
  if (first.kind === "mapping" && second.kind === "mapping") {
    const entries = new Map(first.entries);
    for (const [key, entry] of second.entries) {
      const earlier = entries.get(key);
      entries.set(
        key,
        earlier ? { ...earlier, node: merge(reader, `${name}.${key}`, earlier.node, entry.node) } : entry,
      );
    }
    return { ...first, entries };
  }
  if (first.kind !== "scalar" || second.kind !== "scalar" || first.text !== second.text) {
    reader.report(second.at, `${name} has another value at ${formatPosition(first.at)}. Keep one of the two.`);
  }
  return first;
}
