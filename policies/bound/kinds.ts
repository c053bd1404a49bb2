/** Sorts every call that could reach an upstream into kinds that the policy treats alike. */

import { normalisePath } from "../paths.ts";
import type { Condition, Policy, Route, Upstream } from "../policy.ts";
import { type ToolPattern, toolKey } from "../tools.ts";

export interface Kind {
  readonly upstream: string;
  /** For people. */
  readonly name: string;
  readonly key: string;
  /** Set when the kind stands for every name that the policy doesn't know: what their keys start with. */
  readonly anyAfter: string | undefined;
  /** `metered` calls cost what their replies report. */
  readonly price: number | "metered" | "unpriced";
}

/** No tool's key has a `#`, so only a wildcard matches this. */
const ANY_NAME = "#";

/** Stands in when the files name no upstream, since one may be added, and at any price. */
const NO_UPSTREAM = { name: "upstream", protocol: "http", tool: undefined, tools: [], nanodollars: undefined } as const;

export function kindsOf(policy: Policy): Kind[] {
  const patterns = policy.hooks.flatMap(({ condition }) => patternsIn(condition));
  const literals = patterns.flatMap(({ globs }) => globs).filter((glob) => !/[*?]/.test(glob));
  const known = new Map([...literals.map((key) => [key, key] as const), ...policy.toolNames]);
  if (policy.upstreams.length === 0) return kindsOn(NO_UPSTREAM, known, "metered");
  return policy.upstreams.flatMap((upstream) =>
    kindsOn(upstream, known, upstream.protocol === "http" || upstream.protocol === "mcp" ? "unpriced" : "metered"),
  );
}

function kindsOn(
  upstream: Pick<Upstream, "name" | "protocol" | "tool" | "tools" | "nanodollars">,
  known: ReadonlyMap<string, string>,
  otherwise: Kind["price"],
): Kind[] {
  const { name, protocol, tool, tools } = upstream;
  const keys = new Set(tools.filter(({ route }) => route).map(({ key }) => key));
  const kind = (key: string, spelling: string, anyAfter?: string): Kind => ({
    upstream: name,
    name: spelling,
    key,
    anyAfter,
    price: tools.find((one) => one.key === key)?.nanodollars ?? upstream.nanodollars ?? otherwise,
  });
  const named = (): Kind[] => [...keys].map((key) => kind(key, known.get(key) ?? key));
  if (tools.some(({ route }) => route && takesEverything(route))) return named();
  if (tool !== undefined) keys.add(toolKey(tool));
  if (tool !== undefined && protocol === "http") return named();

  // The caller names the call: in x-tool-name, or in the protocol, which puts the upstream's name first.
  const prefix = protocol === "http" ? "" : `${toolKey(name)}_`;
  for (const key of [...tools.map((one) => one.key), ...known.keys()]) if (key.startsWith(prefix)) keys.add(key);
  return [...named(), kind(prefix + ANY_NAME, keys.size > 0 ? "any other tool" : "any tool", prefix)];
}

function takesEverything({ method, path }: Route): boolean {
  return method === undefined && /^\/\*+$/.test(normalisePath(path) ?? "");
}

/** Undefined when the pattern may match some of the kind's names and not others. */
export function picks(pattern: ToolPattern, { key, anyAfter }: Kind): boolean | undefined {
  if (anyAfter === undefined) return pattern.matches(key);
  let answer: false | undefined = false;
  for (const glob of pattern.globs) {
    const wildcard = glob.search(/[*?]/);
    if (wildcard < 0) continue;
    const head = glob.slice(0, wildcard);
    if (anyAfter.startsWith(head) && /^\*+$/.test(glob.slice(wildcard))) return true;
    if (anyAfter.startsWith(head) || head.startsWith(anyAfter)) answer = undefined;
  }
  return answer;
}

export function patternsIn(condition: Condition): ToolPattern[] {
  if (condition.type === "tool_name") return [condition.pattern];
  if (condition.type === "not") return patternsIn(condition.condition);
  return "conditions" in condition ? condition.conditions.flatMap(patternsIn) : [];
}
