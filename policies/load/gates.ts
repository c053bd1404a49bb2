import { compileTemplate } from "../expressions/index.ts";
import type { Fallback, Gate, Upstream } from "../policy.ts";
import { toolKey } from "../tools.ts";
import { actionSchemas, cacheKeySchema, resultSchema, statuses } from "./dialect.ts";
import { describeKey } from "./issues.ts";
import { misspellingOf, suggestion } from "./spelling.ts";
import { type Site, templateAt, valueTemplate } from "./templates.ts";
import { find, isBlank, keyPosition, type Mapping, type Node, positionOf } from "./tree.ts";

const RESULT_KEYS = Object.keys(resultSchema.shape);

export interface HookSite extends Site {
  /** Undefined when one of them failed to load, and so a fallback can't be looked up. */
  readonly upstreams: readonly Upstream[] | undefined;
}

/** Undefined also for a gate that allows the call. */
export function compileGate(site: HookSite, node: Node): Gate | undefined {
  const { reader, subject, event } = site;
  const given = reader.read(actionSchemas.gate, node, `the gate of ${subject}`);
  if (!given) return undefined;
  if (given.allow) {
    const contradiction = `the gate of ${subject} has allow: true, so its result would never be given. Remove one of them.`;
    return find(node, "result") && reader.report(keyPosition(node, "allow"), contradiction);
  }
  if (event === "tool_end") {
    return reader.report(
      node.at,
      `the gate of ${subject} is at tool_end, when the call has been made. Use on: tool_start.`,
    );
  }
  const block = find(node, "result");
  const where = `the result of ${subject}`;
  const result: Mapping = { kind: "mapping", at: block?.at ?? node.at, entries: reader.entries(block, where) };
  const before = reader.mistakeCount;
  const extra = extraMembers(site, result, where);
  const fields = reader.read(resultSchema, result, where);
  if (!fields || reader.mistakeCount > before) return undefined;
  const { status = "blocked", retry_after: retryAfterMs } = fields;
  const meant = misspellingOf(status, statuses);
  if (meant)
    reader.report(positionOf(result, "status"), `unknown status "${status}" in ${where}. Did you mean "${meant}"?`);
  const reason = find(node, "reason") && templateAt(site, node, "reason");
  const message = find(result, "message") ? templateAt(site, result, "message") : reason;
  return {
    type: "gate",
    status,
    message: message ?? compileTemplate("The gateway's policy does not allow this call.", { event }),
    retryAfterMs,
    extra,
    fallback: compileFallback(site, result, fields.fallback_tool ?? (fields.fallback && "cache.get")),
  };
}

function extraMembers(site: Site, result: Mapping, where: string): Gate["extra"] {
  const entries = new Map([...result.entries].filter(([key]) => !RESULT_KEYS.includes(key)));
  for (const [key, { keyAt, node }] of entries) {
    if (!isBlank(node) && !misspellingOf(key, RESULT_KEYS)) continue;
    site.reader.report(keyAt, describeKey(key, node, where, RESULT_KEYS));
  }
  return entries.size > 0 ? valueTemplate(site, { ...result, entries }) : undefined;
}

function compileFallback(site: HookSite, result: Mapping, tool: string | undefined): Fallback | undefined {
  const { reader, subject } = site;
  const params = find(result, "fallback_params");
  const where = `fallback_params of ${subject}`;
  if (tool === undefined) {
    return params && reader.report(keyPosition(result, "fallback_params"), `${where} needs a fallback_tool beside it.`);
  }
  if (toolKey(tool) === "cache_get") {
    const keyed = params && reader.read(cacheKeySchema, params, where) && find(params, "key");
    return { type: "cache", key: params && keyed && templateAt(site, params, "key") };
  }
  if (find(result, "fallback")) {
    return reader.report(keyPosition(result, "fallback"), `${subject} has both fallback and fallback_tool. Keep one.`);
  }
  const target = findTarget(site, tool, result);
  const entries = reader.entries(params, where);
  site.names.writtenBy(entries, subject);
  const values = params && valueTemplate(site, { kind: "mapping", at: params.at, entries });
  return target && { type: "tool", ...target, params: values };
}

/** The gateway makes the fallback's request itself, so it must know the whole of where to send it. */
function findTarget(site: HookSite, name: string, result: Mapping): { upstream: string; tool: string } | undefined {
  const { reader, subject, upstreams } = site;
  if (!upstreams) return undefined;
  const key = toolKey(name);
  const at = positionOf(result, "fallback_tool");
  const targets = upstreams.flatMap((upstream) => {
    const tool = upstream.tools.find((candidate) => candidate.key === key);
    const reachable =
      upstream.protocol === "mcp"
        ? key.startsWith(`${toolKey(upstream.name)}_`)
        : tool?.route !== undefined && !tool.route.path.includes("*");
    return reachable ? [{ upstream: upstream.name, tool: tool?.name ?? name }] : [];
  });
  const [target, rival] = targets;
  if (target && !rival) {
    site.names.pickedBy([name], subject, at);
    return target;
  }
  const fallback = `fallback_tool "${name}" in ${subject}`;
  if (rival)
    return reader.report(
      at,
      `${fallback} is on both ${target?.upstream} and ${rival.upstream}. Give each its own name.`,
    );
  const listed = upstreams.flatMap(({ tools }) => tools.filter((tool) => tool.key !== key).map((tool) => tool.name));
  const hint =
    suggestion(name, ["cache.get", ...listed]) ??
    "It must be cache.get, a tool whose match has no *, or an MCP upstream's tool.";
  return reader.report(at, `${fallback} can't be called. ${hint}`);
}
