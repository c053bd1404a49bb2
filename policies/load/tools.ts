import * as z from "zod";
import type { ProtocolName, Tool, Upstream } from "../policy.ts";
import { toolKey } from "../tools.ts";
import type { Names } from "./names.ts";
import type { Reader } from "./reader.ts";
import { compileRoute } from "./routes.ts";
import { valueTemplate } from "./templates.ts";
import { find, isBlank, type Node, positionOf, textNode } from "./tree.ts";
import * as v from "./values.ts";

export const toolSchema = v.mapping({
  match: v.text.optional().describe("The requests that are this tool, such as GET /v1/search. * globs."),
  params: z.record(z.string(), v.name).nullish().describe("The policy's name for a parameter, then the request's."),
  cost_usd: v.nanodollars.optional().describe("The price of one call."),
  cache: z
    .union([v.mapping({ fresh_for: v.durationMs }), v.flag])
    .optional()
    .describe("Keep replies for calls that a limit turns away; with fresh_for, answer repeats from them too."),
  notice: z
    .union([v.mapping({ field: v.name }), v.choice(["body", "header"])])
    .optional()
    .describe("Where a reply carries the gateway's notice."),
  on_miss: v.later,
});

export const onMissSchema = v.mapping({ status: v.httpStatus.optional(), body: v.later });

/** What the model protocols call their endpoints, after the upstream's name. */
export const modelEndpoints = [
  ...["chat", "responses", "messages", "generate", "completions", "embeddings"],
  ...["images", "audio", "videos", "batches", "realtime", "request"],
];

export function countsTokens(protocol: ProtocolName): boolean {
  return protocol !== "http" && protocol !== "mcp";
}

/** Whether a route, the upstream's `tool` or its protocol can give a call this name, or it is listed for callers to give. */
export function declares(upstream: Upstream, key: string): boolean {
  const { name, protocol, tool, tools } = upstream;
  if (protocol !== "http" && key.startsWith(`${toolKey(name)}_`)) return true;
  if (tool !== undefined && toolKey(tool) === key) return true;
  return tools.some((listed) => listed.key === key && (listed.route !== undefined || takesNames(upstream)));
}

/** Whether `x-tool-name` names the calls that no route does. */
export function takesNames({ protocol, tool }: Upstream): boolean {
  return protocol === "http" && tool === undefined;
}

type Owner = Pick<Upstream, "name" | "protocol" | "basePath">;

export function readTools(reader: Reader, names: Names, block: Node | undefined, upstream: Owner): Tool[] {
  const tools: Tool[] = [];
  const keys = new Set<string>();
  const endpoints = countsTokens(upstream.protocol);
  if (endpoints)
    names.declareAll(
      upstream.name,
      modelEndpoints.map((endpoint) => `${upstream.name}.${endpoint}`),
    );
  for (const [written, { keyAt, node }] of reader.entries(block, `tools in upstream ${upstream.name}`)) {
    const subject = `tool ${written}`;
    const name = reader.read(v.toolName, textNode(written, keyAt), `a key of tools in upstream ${upstream.name}`);
    const given = reader.read(toolSchema, node, subject);
    if (name === undefined) continue;
    const routed = find(node, "match") !== undefined;
    const spellings = routed ? [name] : fullNames(name, upstream);
    if (endpoints && !routed) names.pickedBy(spellings, `upstream ${upstream.name}`, keyAt);
    else for (const spelling of spellings) names.declareTool(spelling, "gateway");
    if (!given) continue;
    const at = positionOf(node, "match");
    if (given.match && upstream.protocol === "mcp") {
      reader.report(at, `${subject} can't have a match: on an MCP upstream, each call names its tool.`);
    }
    const params = new Map(Object.entries(given.params ?? {}));
    for (const param of [...params].flat()) names.declareParam(param);
    const context = { basePath: upstream.basePath, earlier: tools, subject, at };
    const settings = {
      route: given.match === undefined ? undefined : compileRoute(reader, given.match, context),
      params,
      nanodollars: given.cost_usd,
      cache: Boolean(given.cache),
      freshForMs: typeof given.cache === "object" ? given.cache.fresh_for : 0,
      notice: given.notice ?? "body",
      onMiss: readOnMiss(reader, names, find(node, "on_miss"), `on_miss of ${subject}`),
    };
    for (const spelling of spellings) {
      const key = toolKey(spelling);
      if (keys.has(key))
        reader.report(keyAt, `${subject} is listed twice: case and separators don't distinguish tools.`);
      keys.add(key);
      tools.push({ name: spelling, key, ...settings });
    }
  }
  return tools;
}

/**
 * A protocol puts the upstream's name before each call's. On the MCP upstream `web`, `web_search` could be the whole
 * name or the server's own, so it stands for both.
 */
function fullNames(name: string, { name: upstream, protocol }: Owner): string[] {
  if (protocol === "http") return [name];
  if (name.toLowerCase().startsWith(`${upstream.toLowerCase()}.`)) return [name];
  const prefixed = `${upstream}.${name}`;
  if (!toolKey(name).startsWith(`${toolKey(upstream)}_`)) return [prefixed];
  return protocol === "mcp" ? [name, prefixed] : [name];
}

function readOnMiss(reader: Reader, names: Names, node: Node | undefined, subject: string): Tool["onMiss"] {
  const given = node && reader.read(onMissSchema, node, subject);
  if (!node || !given) return undefined;
  const written = find(node, "body");
  if (!written || isBlank(written)) return reader.report(node.at, `${subject} needs "body": the reply to send.`);
  const body = valueTemplate({ reader, names, event: "on_miss", subject }, written);
  return body && { status: given.status ?? 200, body };
}
