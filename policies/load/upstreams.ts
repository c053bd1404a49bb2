import type * as z from "zod";
import type { ModelPrice, Position, Upstream } from "../policy.ts";
import { toolKey } from "../tools.ts";
import { readCredentials } from "./credentials.ts";
import { starGlob } from "./glob.ts";
import type { Names } from "./names.ts";
import type { Reader } from "./reader.ts";
import { countsTokens, readTools } from "./tools.ts";
import { type Entry, entryOf, find, keyPosition, type Node, positionOf } from "./tree.ts";
import * as v from "./values.ts";

const DEFAULT_TIMEOUT_MS = 15 * 60_000;
const UPSTREAM_NAME = /^[a-z0-9][\w.-]{0,63}$/i;

/** Other price lists are per token. One of their figures here would let a million times a budget through. */
const perMillion = v.dollars.refine(
  (usd) => usd === 0 || usd >= 0.001,
  "dollars per million tokens, not per token: 0, or 0.001 or more",
);

export const priceSchema = v.mapping({
  input: perMillion,
  output: perMillion,
  cache_read: v.dollars.optional(),
  cache_write: v.dollars.optional(),
});

const url = v.value(
  "an http:// or https:// URL",
  { type: "string" },
  (text) => (/^https?:\/\/[^\s/]\S*$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined),
  { secret: true },
);

export const upstreamSchema = v.mapping({
  url: url.describe("Where calls go. A path in it comes before each call's own."),
  protocol: v.choice(["http", "openai", "anthropic", "gemini", "mcp"]).optional().describe("Default: http."),
  tool: v.toolName.optional().describe("Names every call that no route names."),
  cost_usd: v.nanodollars.optional().describe("The price of a call whose tool has none."),
  provider: v.name.optional().describe("Whose list prices apply, such as groq or deepseek."),
  default_price: priceSchema.optional().describe("Dollars per million tokens, for models with no other price."),
  timeout: v.timeoutMs.optional().describe("The longest silence from the upstream. Default: 15m."),
  headers: v.later,
  query: v.later,
  tools: v.later,
  prices: v.later,
  quota: v.later,
});

export interface Declared {
  /** Undefined if it has a mistake. */
  readonly upstream: Upstream | undefined;
  readonly node: Node;
  readonly secrets: readonly string[];
}

/** By name. `flags` are the nodes of `--upstream` and `--tool`. */
export async function readUpstreams(
  reader: Reader,
  names: Names,
  block: Node | undefined,
  flags: { readonly url: Node | undefined; readonly tool: Node | undefined },
): Promise<Map<string, Declared>> {
  const declared = new Map<string, Declared>();
  const taken = new Map<string, string>();
  for (const [name, { keyAt, node }] of reader.entries(block, "upstreams")) {
    const problem = nameProblem(name, taken.get(toolKey(name)));
    if (problem) reader.report(keyAt, `an upstream can't be named "${name}": ${problem}.`);
    taken.set(toolKey(name), name);
    declared.set(name, await readUpstream(reader, names, node, { name, root: false, at: keyAt }));
  }
  if (flags.url) {
    const entries = new Map<string, Entry>();
    for (const [key, node] of Object.entries(flags)) if (node) entries.set(key, { keyAt: node.at, node });
    let name = "upstream";
    for (let n = 2; taken.has(name); n++) name = `upstream${n}`;
    const { at } = flags.url;
    declared.set(name, await readUpstream(reader, names, { kind: "mapping", at, entries }, { name, root: true, at }));
  } else if (flags.tool) {
    reader.report(
      flags.tool.at,
      "this names the calls of --upstream, which is not given. In a file, set the upstream's tool.",
    );
  }
  return declared;
}

function nameProblem(name: string, twin: string | undefined): string | undefined {
  if (/^(s|_spendgate)$/i.test(name)) return `the path /${name.toLowerCase()}/ is the gateway's own`;
  if (!UPSTREAM_NAME.test(name)) return "it is part of a path, so use up to 64 letters, digits, dots, - and _";
  return twin && `only case or separators tell it from "${twin}"`;
}

async function readUpstream(
  reader: Reader,
  names: Names,
  node: Node,
  identity: Pick<Upstream, "name" | "root" | "at">,
): Promise<Declared> {
  const subject = identity.root ? "the upstream" : `upstream ${identity.name}`;
  const given = reader.read(upstreamSchema, node, subject);
  const { secrets, ...credentials } = readCredentials(reader, node, subject);
  const prices = readPrices(reader, find(node, "prices"), subject);
  if (!given) return { upstream: undefined, node, secrets };
  const { url, protocol = "http", tool, provider } = given;
  checkUrl(reader, url, positionOf(node, "url"), subject);
  for (const key of countsTokens(protocol) ? [] : ["prices", "default_price", "provider"]) {
    const entry = entryOf(node, key);
    if (entry) reader.report(entry.keyAt, `${key} in ${subject} needs protocol: openai, anthropic or gemini.`);
  }
  if (provider !== undefined) await checkProvider(reader, provider, positionOf(node, "provider"), subject);
  if (tool !== undefined && protocol !== "http") {
    reader.report(keyPosition(node, "tool"), `tool in ${subject} does nothing: protocol ${protocol} names every call.`);
  } else if (tool !== undefined) names.declareTool(tool, "gateway");
  const basePath = url.pathname === "/" ? "" : url.pathname;
  const upstream = {
    ...identity,
    ...credentials,
    origin: url.origin,
    basePath,
    protocol,
    tool,
    tools: readTools(reader, names, find(node, "tools"), { name: identity.name, protocol, basePath }),
    nanodollars: given.cost_usd,
    prices,
    defaultPrice: given.default_price && modelPrice(given.default_price),
    provider,
    timeoutMs: given.timeout ?? DEFAULT_TIMEOUT_MS,
  };
  return { upstream, node, secrets };
}

function checkUrl(reader: Reader, url: URL, at: Position, subject: string): void {
  if (url.username || url.password) {
    reader.report(at, `url in ${subject} has a user or password. Send them in headers: { authorization: ... }.`);
  } else if (url.search || url.hash) {
    reader.report(at, `url in ${subject} has a query or a fragment. Put parameters in query: { name: value }.`);
  }
}

async function checkProvider(reader: Reader, providerId: string, at: Position, subject: string): Promise<void> {
  const { findProvider } = await import("@pydantic/genai-prices");
  if (findProvider({ providerId })) return;
  const way = "Name one such as openai, groq, deepseek or mistral, or leave it out and set prices.";
  reader.report(at, `the bundled price list has no provider "${providerId}", named in ${subject}. ${way}`);
}

function readPrices(reader: Reader, block: Node | undefined, subject: string): Upstream["prices"] {
  return [...reader.entries(block, `prices in ${subject}`)].flatMap(([pattern, { node }]) => {
    const given = reader.read(priceSchema, node, `the price of ${pattern}`);
    const matches = starGlob(pattern.toLowerCase());
    return given ? [{ matches: (model: string) => matches(model.toLowerCase()), price: modelPrice(given) }] : [];
  });
}

function modelPrice({ input, output, cache_read, cache_write }: z.output<typeof priceSchema>): ModelPrice {
  return { input, output, cacheRead: cache_read, cacheWrite: cache_write };
}
