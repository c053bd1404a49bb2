import type { Action, LogLevel } from "../policy.ts";
import {
  actionSchemas,
  cacheKeySchema,
  cacheSetSchema,
  paramEditsSchema,
  resultEditsSchema,
  runtimeActions,
} from "./dialect.ts";
import { compileGate, type HookSite } from "./gates.ts";
import { misspellingOf } from "./spelling.ts";
import { type Site, templateAt, valueTemplate } from "./templates.ts";
import { find, keyPosition, type Mapping, type Node, positionOf, writtenText } from "./tree.ts";
import type { Typed } from "./typed.ts";

type Compiler = (site: HookSite, node: Node, subject: string) => (Action | undefined)[];

const compilers: Record<keyof typeof actionSchemas, Compiler> = {
  gate: (site, node) => [compileGate(site, node)],
  inject_message: injectMessage,
  transform_params: transformParams,
  transform_result: transformResult,
  module_action: cacheAction,
  log: (site, node, subject) => log(site, node, subject, "log"),
  notify: (site, node, subject) => log(site, node, subject, "notify"),
  // Its members are compiled in their turn.
  chain: ({ reader }, node, subject) => {
    const empty = reader.read(actionSchemas.chain, node, subject) && !find(node, "actions", 0);
    return empty ? [reader.report(node.at, `${subject} needs an action in "actions".`)] : [];
  },
};

/** Takes an action for which `runtimeActionName` gives nothing. */
export function compileAction(site: HookSite, { type, node }: Typed): Action[] {
  const compile = compilers[type as keyof typeof compilers];
  return compile(site, node, `the ${type} action of ${site.subject}`).filter((action) => action !== undefined);
}

/** What to call an action that is the agent runtime's to run. A slip for one of the gateway's stays, to be reported. */
export function runtimeActionName({ type, node }: Typed): string | undefined {
  if (runtimeActions.includes(type)) return type;
  if (type !== "module_action") return undefined;
  const [module, action] = moduleCall(node);
  const ours = (name: string, known: string[]): boolean =>
    known.includes(name) || misspellingOf(name, known) !== undefined;
  if (!module || !action) return undefined;
  return ours(module, ["cache"]) && action !== "get" && ours(action, ["set", "delete"])
    ? undefined
    : `${module}.${action}`;
}

/** The module may also be written in front of the action. */
function moduleCall(node: Node): [module: string, action: string] {
  const [module, action] = [writtenText(find(node, "module")), writtenText(find(node, "action"))];
  const dot = action.indexOf(".");
  return module || dot < 0 ? [module, action] : [action.slice(0, dot), action.slice(dot + 1)];
}

function injectMessage(site: Site, node: Node, subject: string): Action[] {
  const given = site.reader.read(actionSchemas.inject_message, node, subject);
  const content = given && templateAt(site, node, "content");
  return given && content ? [{ type: "message", role: given.role ?? "user", content }] : [];
}

/** The mapping under `key`, which must have something in it. */
function filled({ reader }: Site, node: Node, key: string, subject: string): Mapping | undefined {
  const block = find(node, key);
  if (block?.kind === "mapping" && block.entries.size > 0) return block;
  return reader.report(positionOf(node, key), `${subject} needs "${key}": a mapping with something in it.`);
}

function transformParams(site: Site, node: Node, subject: string): (Action | undefined)[] {
  const { reader } = site;
  if (site.event === "tool_end") {
    return [reader.report(node.at, `${subject} is at tool_end, when the call has been made. Use on: tool_start.`)];
  }
  const edits =
    reader.read(actionSchemas.transform_params, node, subject) && filled(site, node, "transformation", subject);
  if (!edits) return [];
  // Any other mapping is parameters to merge, unless a key in it is a slip for one of these two.
  const structured = [...edits.entries].some(
    ([key, entry]) =>
      key === "set" || key === "remove" || misspellingOf(key, entry.node.kind === "mapping" ? ["set"] : ["remove"]),
  );
  const given = structured ? reader.read(paramEditsSchema, edits, subject) : { remove: [] };
  const entries = structured ? reader.entries(find(edits, "set"), `set in ${subject}`) : edits.entries;
  site.names.writtenBy(entries, site.subject);
  const set = valueTemplate(site, { ...edits, entries });
  return [given && set && { type: "transform_params", set, remove: given.remove ?? [] }];
}

function transformResult(site: Site, node: Node, subject: string): (Action | undefined)[] {
  const { reader } = site;
  if (site.event !== "tool_end") {
    return [reader.report(node.at, `${subject} is at ${site.event}, when there is no result yet. Use on: tool_end.`)];
  }
  const edits =
    reader.read(actionSchemas.transform_result, node, subject) && filled(site, node, "transformation", subject);
  if (!edits || !reader.read(resultEditsSchema, edits, subject)) return [];
  return [...edits.entries.keys()].map((key) => {
    const content = templateAt(site, edits, key);
    return (
      content && (key === "inject_note" ? { type: "message", role: "system", content } : { type: "append", content })
    );
  });
}

function cacheAction(site: Site, node: Node, subject: string): (Action | undefined)[] {
  const { reader } = site;
  if (!reader.read(actionSchemas.module_action, node, subject)) return [];
  const [module, action] = moduleCall(node);
  if (!module || !action) return [reader.report(node.at, `${subject} needs "module" and "action".`)];
  const meant = `cache.${misspellingOf(action, ["set", "delete"]) ?? action}`;
  if (`${module}.${action}` !== meant) {
    const at = positionOf(node, module === "cache" ? "action" : "module");
    return [reader.report(at, `unknown action "${module}.${action}" in ${site.subject}. Did you mean "${meant}"?`)];
  }
  if (find(node, "params") && find(node, "action_params")) {
    return [
      reader.report(keyPosition(node, "action_params"), `${subject} has both params and action_params. Keep one.`),
    ];
  }
  const params = filled(site, node, find(node, "action_params") ? "action_params" : "params", subject);
  if (!params) return [];
  if (action === "delete") {
    const key = reader.read(cacheKeySchema, params, subject) && templateAt(site, params, "key");
    return [key && { type: "unstore", key }];
  }
  const given = reader.read(cacheSetSchema, params, subject);
  if (!given) return [];
  const key = templateAt(site, params, "key");
  site.names.declareKey(writtenText(find(params, "key")));
  const written = find(params, "value") ?? reader.report(params.at, `${subject} needs "value": what to store.`);
  const value = written && valueTemplate(site, written);
  return [key && value && { type: "store", key, value, ttlMs: given.ttl ?? Number.POSITIVE_INFINITY }];
}

const LEVELS = { success: "info", warning: "warn", critical: "error" } as const;

function log(site: Site, node: Node, subject: string, type: "log" | "notify"): (Action | undefined)[] {
  const { reader } = site;
  const given = reader.read(actionSchemas[type], node, subject);
  if (!given) return [];
  if (given.target === "audit") {
    const entries = new Map(reader.entries(find(node, "fields"), `fields in ${subject}`));
    const message = find(node, "message");
    if (message && !entries.has("message")) entries.set("message", { keyAt: message.at, node: message });
    const fields = valueTemplate(site, { kind: "mapping", at: node.at, entries });
    return [fields && { type: "audit", fields }];
  }
  const stray = ["fields", "chain"].find((key) => find(node, key));
  if (stray) return [reader.report(keyPosition(node, stray), `${stray} in ${subject} needs target: audit.`)];
  const { level: written = "info" } = given;
  const level: LogLevel =
    written === "success" || written === "warning" || written === "critical" ? LEVELS[written] : written;
  const message = templateAt(site, node, find(node, "title") && !find(node, "message") ? "title" : "message");
  return [message && { type: "log", level, message }];
}
