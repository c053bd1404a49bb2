import type { Condition, Hook, HookEvent, Policy } from "../policy.ts";
import { compileAction, runtimeActionName } from "./actions.ts";
import { compileCondition, partsOf } from "./conditions.ts";
import { eventKeys, finishEvents, gatewayEvents, hookSchema, runtimeConditions, tuningSchema } from "./dialect.ts";
import type { HookSite } from "./gates.ts";
import type { Reader } from "./reader.ts";
import { find, keyPosition, type Node, positionOf, writtenText } from "./tree.ts";
import { flatten, outline, type Typed } from "./typed.ts";

const DEFAULT_PRIORITY = 100;

interface Placed {
  readonly node: Node;
  readonly agentId: string | undefined;
}

/** A hook as far as it is read before it is known to be the gateway's. */
interface Draft extends Placed {
  readonly id: string;
  readonly on: string;
  readonly condition: Typed | undefined;
  /** With chains opened out; each chain stands before its members. */
  readonly actions: readonly Typed[];
}

type Skip = Policy["skipped"][number];
type Context = Pick<HookSite, "reader" | "names" | "upstreams">;

/** A hook that the gateway runs, or the reason why it doesn't. Undefined if it has a mistake. */
type Compiled = { readonly hook: Hook; readonly priority: number } | string | undefined;

export async function readHooks(context: Context, roots: readonly Node[]): Promise<Pick<Policy, "hooks" | "skipped">> {
  const { reader } = context;
  const ranked: { hook: Hook; priority: number }[] = [];
  const skipped: Skip[] = [];
  for (const [index, placed] of roots.flatMap((root) => placedHooks(reader, root)).entries()) {
    const draft = readDraft(reader, placed, `hook_${index + 1}`);
    const compiled = draft && (await compileHook(context, draft));
    if (!draft || !compiled) continue;
    const { id, node, actions } = draft;
    if (typeof compiled === "string") {
      skipped.push({ id, reason: compiled, at: node.at });
      continue;
    }
    ranked.push(compiled);
    for (const action of actions) {
      const name = runtimeActionName(action);
      if (name)
        skipped.push({ id, reason: `only its ${name} action, which is the agent runtime's`, at: action.node.at });
    }
  }
  return { hooks: qualifyIds(ranked.sort((a, b) => a.priority - b.priority).map(({ hook }) => hook)), skipped };
}

async function compileHook(context: Context, draft: Draft): Promise<Compiled> {
  const { id, node, agentId } = draft;
  const event = gatewayEvents.get(draft.on);
  let reason = whyNotOurs(context.reader, draft, event);
  if (reason || !event) return reason;
  const leave = (why: string): void => {
    reason ??= why;
  };
  const site = { ...context, event, subject: `hook ${id}`, leave: gatesOf(draft).length === 0 ? leave : undefined };
  const condition = draft.condition ? await compileCondition(site, draft.condition) : { type: "always" as const };
  if (reason) return reason;
  const actions = draft.actions.flatMap((action) => (runtimeActionName(action) ? [] : compileAction(site, action)));
  const tuning = context.reader.read(tuningSchema, node, site.subject);
  if (reason || !condition || !tuning) return reason;
  if (actions.length === 0) return "its gate allows the call, so it has nothing to do";
  const { priority = DEFAULT_PRIORITY, cooldown: cooldownMs = 0, max_fires: maxFires = 0, shadow = false } = tuning;
  return { hook: { id, event, agentId, condition, actions, cooldownMs, maxFires, shadow, at: node.at }, priority };
}

/** The gates that may block. */
function gatesOf({ actions }: Draft): Typed[] {
  return actions.filter(({ type, node }) => type === "gate" && !/^true$/i.test(writtenText(find(node, "allow"))));
}

/** In the order of the file. */
function placedHooks(reader: Reader, root: Node): Placed[] {
  const within = (block: Node, name: string, agentId?: string): Placed[] =>
    reader.items(find(block, "hooks"), `hooks in ${name}`).map((node) => ({ node, agentId }));
  return [...(root.kind === "mapping" ? root.entries : [])].flatMap(([name, { node }]) => {
    if (name === "execution" || name === "runtime")
      return reader.entries(node, name).size > 0 ? within(node, name) : [];
    const agents = name === "agents" ? reader.items(node, name) : [];
    return agents.flatMap((agent) => {
      if (agents.length === 1) return within(agent, "an agent");
      const id = writtenText(find(agent, "id"));
      if (!id && find(agent, "hooks"))
        reader.report(agent.at, `an agent with hooks needs "id", for x-agent-id to name.`);
      return within(agent, `agent ${id}`, id);
    });
  });
}

/** Undefined also for a disabled hook. */
function readDraft(reader: Reader, placed: Placed, fallbackId: string): Draft | undefined {
  const { node } = placed;
  const subject = `hook ${writtenText(find(node, "id")) || fallbackId}`;
  const given = reader.read(hookSchema, node, subject);
  if (!given || given.enabled === false) return undefined;
  const [key, otherKey] = eventKeys.filter((candidate) => given[candidate] !== undefined);
  const on = key && given[key];
  if (!on) return reader.report(node.at, `${subject} needs "on": tool_start, tool_end or session_start.`);
  if (otherKey && given[otherKey] !== on) {
    return reader.report(keyPosition(node, otherKey), `${subject} names two events. Give each a hook of its own.`);
  }
  const before = reader.mistakeCount;
  const [condition, action] = (["condition", "action"] as const).map((kind) => {
    const part = find(node, kind);
    return part && outline(reader, kind, part, subject);
  });
  if (!find(node, "action")) reader.report(node.at, `${subject} needs "action": what it does, such as { type: gate }.`);
  if (reader.mistakeCount > before) return undefined;
  return { ...placed, id: given.id ?? fallbackId, on, condition, actions: flatten(action) };
}

/** Why the whole hook is left to the agent's runtime. Leaving out a cap would turn it off, so that is a mistake. */
function whyNotOurs(reader: Reader, draft: Draft, event: HookEvent | undefined): string | undefined {
  const { id, on, node, actions } = draft;
  const conditions = flatten(draft.condition);
  const gates = gatesOf(draft);
  if (!event) {
    const aboutCalls = conditions.some(readsCalls) || gates.some((gate) => find(gate.node, "result"));
    if (gates.length > 0 && aboutCalls && !finishEvents.includes(on)) {
      const at = positionOf(node, eventKeys.find((key) => find(node, key)) ?? "on");
      reader.report(at, `hook ${id} caps calls at ${on}, which a gateway never sees. Use on: tool_start.`);
    }
    return `a gateway never sees the event ${on}`;
  }
  const foreign = conditions.find(({ type }) => runtimeConditions.includes(type));
  if (foreign) {
    const reason = `its ${foreign.type} condition needs the conversation, which a gateway doesn't have`;
    if (gates.length > 0) reader.report(foreign.node.at, `the gate of hook ${id} can't be enforced: ${reason}.`);
    return reason;
  }
  const theirs = actions
    .filter(({ type, children }) => type !== "chain" || children.length === 0)
    .map(runtimeActionName);
  if (theirs.includes(undefined)) return undefined;
  return `its action, ${[...new Set(theirs)].join(" and ")}, is the agent runtime's`;
}

function readsCalls({ type, node }: Typed): boolean {
  return (
    type === "tool_name" || type === "tool_calls" || /\b(session|tool|tenant)\./.test(writtenText(find(node, "expr")))
  );
}

/** Different agents may each have a hook of the same id. */
function qualifyIds(hooks: readonly Hook[]): Hook[] {
  const agentsById = new Map<string, Set<string | undefined>>();
  for (const { id, agentId } of hooks) agentsById.set(id, (agentsById.get(id) ?? new Set()).add(agentId));
  return hooks.map((hook) =>
    hook.agentId !== undefined && agentsById.get(hook.id)?.size !== 1
      ? { ...hook, id: `${hook.agentId}.${hook.id}` }
      : hook,
  );
}

export function isGate(hook: Hook): boolean {
  return hook.actions.some(({ type }) => type === "gate");
}

/** Whether what a call is named can change the answer. */
export function picksByName(condition: Condition): boolean {
  return partsOf(condition).some(
    (part) =>
      part.type === "tool_name" ||
      (part.type === "expression" &&
        (/\btool\.name\b/.test(part.expression.source) ||
          part.expression.reads.counters.some(({ counter }) => "tool" in counter))),
  );
}
