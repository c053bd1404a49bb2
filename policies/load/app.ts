/** What the gateway takes from a Digitorn app's own blocks, besides hooks. */

import type { Limit } from "../policy.ts";
import { toolKey, toolPattern } from "../tools.ts";
import { plainLimit } from "./limits.ts";
import { mergeBlocks } from "./merge.ts";
import type { Names } from "./names.ts";
import type { Reader } from "./reader.ts";
import { entryOf, find, type Node, oneOrMany, textNode, writtenText } from "./tree.ts";
import * as v from "./values.ts";

const MINUTE = { type: "sliding", ms: 60_000 } as const;

/** `modules` and `capabilities` may stand under `tools` or, in older apps, at the top level. */
function toolBlocks(roots: readonly Node[], name: string): Node[] {
  return roots.flatMap((root) => [find(root, "tools", name), find(root, name)]).filter((block) => block !== undefined);
}

export function declaresCache(roots: readonly Node[]): boolean {
  const isCache = (node: Node): boolean => entryOf(node, "cache") !== undefined || writtenText(node) === "cache";
  return toolBlocks(roots, "modules").flatMap(oneOrMany).some(isCache);
}

/** The tools in agents' `modules` and in grants. These blocks are the runtime's, so no shape of them is a mistake. */
export function declareAppTools(names: Names, roots: readonly Node[]): void {
  const declare = (module: string, actions: Node | undefined): void => {
    for (const action of oneOrMany(actions).map(writtenText))
      if (action) names.declareTool(`${module}.${action}`, "app");
  };
  const agents = roots.flatMap((root) => oneOrMany(find(root, "agents")));
  for (const modules of agents.flatMap((agent) => oneOrMany(find(agent, "modules")))) {
    for (const [module, { node }] of modules.kind === "mapping" ? modules.entries : []) declare(module, node);
  }
  for (const capabilities of toolBlocks(roots, "capabilities")) {
    for (const grant of ["grant", "approve", "deny"].flatMap((key) => oneOrMany(find(capabilities, key)))) {
      if (writtenText(grant).includes(".")) names.declareTool(writtenText(grant), "app");
      for (const key of ["tools", "actions"]) declare(writtenText(find(grant, "module")), find(grant, key));
    }
  }
}

/**
 * As in Digitorn, a module's entry caps its actions together, and `*` caps each action that has no entry of its own.
 * Digitorn counts for a whole app, which here is a tenant.
 */
export function readRateLimits(reader: Reader, names: Names, roots: readonly Node[]): Limit[] {
  const blocks = toolBlocks(roots, "capabilities").map((capabilities) => find(capabilities, "rate_limits"));
  const entries = reader.entries(mergeBlocks(reader, "rate_limits", blocks), "rate_limits");
  const actions = [...entries.keys()].filter((name) => name !== "*" && !name.includes("*"));
  return [...entries].flatMap(([name, { keyAt, node }]): Limit[] => {
    const written = reader.read(v.toolGlobs, textNode(name, keyAt), "a key of rate_limits")?.flat();
    const max = reader.read(v.count, node, `${name} in rate_limits`);
    if (!written || !max) return [];
    const id = `rate_limits.${encodeURI(name)}`;
    const limit = { ...plainLimit, id, per: "tenant", unit: "calls", max, window: MINUTE, at: keyAt } as const;
    if (name === "*")
      return [{ ...limit, eachTool: true, except: actions.length > 0 ? toolPattern(actions) : undefined }];
    // With no dot it is a module, or an action in the spelling that has none.
    const isModule = !/[.*?|]/.test(name);
    names.pickedBy(isModule && !toolKey(name).includes("_") ? [`${name}.*`] : written, "rate_limits", keyAt);
    return [{ ...limit, tools: toolPattern(isModule ? [name, `${name}.*`] : written) }];
  });
}

/** Where it is set more than once, all apply, so the lowest is the limit. */
export function readRunTokens(reader: Reader, roots: readonly Node[]): Limit[] {
  const id = "max_tokens_per_run";
  return roots
    .flatMap((root) => [entryOf(find(root, "execution"), id), entryOf(find(root, "runtime"), id)])
    .flatMap((entry): Limit[] => {
      const max = entry && reader.read(v.positiveCount, entry.node, id);
      return entry && max ? [{ ...plainLimit, id, per: "run", unit: "tokens", max, at: entry.keyAt }] : [];
    })
    .sort((a, b) => a.max - b.max)
    .slice(0, 1);
}
