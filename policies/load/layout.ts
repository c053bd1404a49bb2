/**
 * Most of an app.yaml is the agent runtime's and is ignored, so a key of ours that is misspelt or wrongly indented
 * would be ignored with it. This finds those.
 */

import { describeNode } from "./issues.ts";
import type { Reader } from "./reader.ts";
import { gatewaySchema } from "./settings.ts";
import { misspellingOf } from "./spelling.ts";
import { type Entry, find, type Node, oneOrMany } from "./tree.ts";

const BLOCKS = ["gateway", "execution", "runtime", "agents", "tools", "capabilities", "modules"];
const GATEWAY_KEYS = Object.keys(gatewaySchema.shape);

/** Where each key belongs, for keys that mean nothing to the runtime in the wrong place. */
const HOMES: ReadonlyMap<string, string> = new Map([
  ["gateway", "at the top level"],
  ["execution", "at the top level"],
  ["hooks", "under execution, runtime or an agent"],
  ["max_tokens_per_run", "under execution or runtime"],
  ["rate_limits", "under tools.capabilities"],
  ["limits", "under gateway"],
  ["upstreams", "under gateway"],
  ["tenants", "under gateway"],
  ["service_keys", "under gateway"],
  ["quota", "under an upstream in gateway.upstreams"],
]);

const TOP_LEVEL_HOMES: ReadonlyMap<string, string> = new Map([
  ...GATEWAY_KEYS.map((key) => [key, "under gateway"] as const),
  ...HOMES,
]);

/** The keys that are read in each block. */
const READ: ReadonlyMap<string, readonly string[]> = new Map([
  ["", BLOCKS],
  ["execution", ["hooks", "max_tokens_per_run"]],
  ["runtime", ["hooks", "max_tokens_per_run"]],
  ["agents", ["hooks"]],
  ["tools", ["capabilities", "modules"]],
  ["capabilities", ["rate_limits"]],
  ["tools.capabilities", ["rate_limits"]],
]);

export function checkLayout(reader: Reader, root: Node): void {
  if (root.kind !== "mapping") {
    reader.report(
      root.at,
      `a policy must be a mapping, with keys such as gateway, but this is ${describeNode(root, true)}.`,
    );
    return;
  }
  checkBlock(reader, root, "");
  for (const [name, entry] of root.entries) {
    if (name === "gateway" || name === "modules" || holdsAnchors(name, entry) || misspellingOf(name, BLOCKS)) continue;
    for (const block of oneOrMany(entry.node)) checkBlock(reader, block, name);
  }
  checkBlock(reader, find(root, "tools", "capabilities"), "tools.capabilities");
}

function checkBlock(reader: Reader, block: Node | undefined, name: string): void {
  const read = READ.get(name) ?? [];
  const homes = name === "" ? TOP_LEVEL_HOMES : HOMES;
  for (const [key, entry] of block?.kind === "mapping" ? block.entries : []) {
    if (read.includes(key) || (name === "" && holdsAnchors(key, entry))) continue;
    const where = name === "" ? "at the top level" : `in ${name}`;
    const meant = misspellingOf(key, read) ?? (key === "spendgate" ? "gateway" : undefined);
    const home =
      homes.get(key) ?? (READ.has(name) ? HOMES.get(misspellingOf(key, [...HOMES.keys()]) ?? "") : undefined);
    if (meant) reader.report(entry.keyAt, `unknown key "${key}" ${where}. Did you mean "${meant}"?`);
    else if (home) reader.report(entry.keyAt, `"${key}" does nothing ${where}. It belongs ${home}.`);
  }
}

/** A top-level block that is there to be reused, which may hold anything. */
function holdsAnchors(key: string, { node }: Entry): boolean {
  return /^(x-|[._])/.test(key) || (node.anchored === true && !BLOCKS.includes(key) && !misspellingOf(key, BLOCKS));
}
