import type { Firing, LogLine, Message, Refusal } from "../call.ts";
import type { Action, Fallback, Gate, Hook } from "../policy.ts";
import { hookRow } from "../rows.ts";
import type { Write } from "../txn.ts";
import type { CallScope } from "./call-scope.ts";
import { holds } from "./conditions.ts";
import type { Draft } from "./draft.ts";

/** What a hook stores may come from a caller or a reply, and is never evicted. */
const MAX_STORED_LENGTH = 64 * 1024;
const FIRES = ["fires"];
const LAST = ["last"];

/** What hooks and limits did. None of it has happened until the decision that holds it is committed. */
export class Effects {
  readonly fired: Firing[] = [];
  readonly messages: Message[] = [];
  logs: LogLine[] | undefined = undefined;
  appended: string | undefined = undefined;
  auditFields: Record<string, unknown> | undefined = undefined;
  /** Where the writes of `tool_end` hooks stand in the order of decisions and settlements. */
  hookedSeq: number | undefined = undefined;
  edits: { set: Record<string, unknown>; remove: string[] } | undefined = undefined;
  #writes: { key: string; ttlMs: number; write: Write }[] | undefined = undefined;

  write(key: string, ttlMs: number, write: Write): void {
    this.#writes ??= [];
    this.#writes.push({ key, ttlMs, write });
  }

  log(rule: string, level: LogLine["level"], message: string): void {
    this.logs ??= [];
    this.logs.push({ rule, level, message });
  }

  /** Left until the verdict is final, since a call that waits runs its hooks again. */
  writeInto(draft: Draft): void {
    if (this.#writes === undefined) return;
    for (const { key, ttlMs, write } of this.#writes) {
      const row = draft.row(key);
      row.ttlMs = ttlMs;
      row.writes.push(write);
    }
  }
}

export interface Gated {
  readonly refusal: Refusal;
  readonly fallback: Fallback | undefined;
  /** The gate blocks only if calls in flight cost what they hold, or only if they don't. */
  readonly dependsOnHolds: boolean;
}

/** Runs one event's hooks in order, until a gate blocks. Answers at once unless an expression has to be worked out. */
export function runHooks(
  hooks: readonly Hook[],
  scope: CallScope,
  effects: Effects,
): Gated | undefined | Promise<Gated | undefined> {
  for (let i = 0; i < hooks.length; i++) {
    const hook = hooks[i] as Hook;
    if (hook.agentId !== undefined && hook.agentId !== scope.call.caller.agentId) continue;
    scope.sawHolds = false;
    const answer = holds(hook.condition, scope, scope.ordinals === undefined ? 1 : 0);
    if (typeof answer !== "boolean" || scope.sawHolds) {
      return runSlowly(hook, answer, scope, effects).then(
        (gated) => gated ?? runHooks(hooks.slice(i + 1), scope, effects),
      );
    }
    const gated = answer ? fire(hook, scope, effects) : undefined;
    if (gated !== undefined) return gated;
  }
  return undefined;
}

async function runSlowly(
  hook: Hook,
  pending: boolean | Promise<boolean>,
  scope: CallScope,
  effects: Effects,
): Promise<Gated | undefined> {
  const gate = isShadow(hook, scope) ? undefined : hook.actions.find((action) => action.type === "gate");
  try {
    const answer = await pending;
    if (gate !== undefined && scope.sawHolds) {
      scope.assumeHolds = true;
      if (answer !== (await holds(hook.condition, scope, 1)))
        return { ...block(hook, gate, scope), dependsOnHolds: true };
    }
    scope.assumeHolds = false;
    return answer ? fire(hook, scope, effects) : undefined;
  } catch (error) {
    const message = `The condition of hook ${hook.id} failed: ${error instanceof Error ? error.message : String(error)}`;
    effects.log(hook.id, "warn", message);
    if (gate === undefined) return undefined;
    // Passing the call would turn the cap off.
    effects.fired.push({ rule: hook.id, effect: "refuse", shadow: false });
    const refusal = { status: "blocked", message, rule: hook.id, retryAfterMs: undefined, extra: undefined };
    return { refusal, fallback: undefined, dependsOnHolds: false };
  } finally {
    scope.assumeHolds = false;
  }
}

function isShadow(hook: Hook, scope: CallScope): boolean {
  return hook.shadow || scope.plan.policy.settings.shadow;
}

function fire(hook: Hook, scope: CallScope, effects: Effects): Gated | undefined {
  if (throttled(hook, scope, effects)) return undefined;
  const shadow = isShadow(hook, scope);
  const has = (type: Action["type"]): boolean => hook.actions.some((action) => action.type === type);
  effects.fired.push({ rule: hook.id, effect: has("gate") ? "refuse" : has("message") ? "warn" : "act", shadow });
  if (hook.shadow) return undefined;
  let gated: Gated | undefined;
  for (const action of hook.actions) {
    // A gateway in shadow still keeps hooks' own state, or a breaker could never show that it would have opened.
    if (action.type === "gate") gated ??= shadow ? undefined : block(hook, action, scope);
    else if (!shadow || !agentSees(action)) act(hook, action, scope, effects);
  }
  return gated;
}

function agentSees({ type }: Action): boolean {
  return type === "message" || type === "append" || type === "transform_params";
}

function throttled({ id, cooldownMs, maxFires }: Hook, scope: CallScope, effects: Effects): boolean {
  if (cooldownMs === 0 && maxFires === 0) return false;
  const { draft } = scope;
  const row = draft.row(hookRow(scope.tenantId, id));
  if (maxFires > 0 && row.above(FIRES, maxFires - 1, draft.nowMs)) return true;
  if (cooldownMs > 0 && row.above(LAST, Math.max(0, Math.floor(draft.nowMs - cooldownMs)), draft.nowMs)) return true;
  const ttlMs = maxFires > 0 ? Infinity : Math.ceil(cooldownMs);
  effects.write(row.key, ttlMs, { op: "add", field: "fires", amount: 1 });
  effects.write(row.key, ttlMs, { op: "set", field: "last", value: draft.nowMs });
  return false;
}

function block(hook: Hook, gate: Gate, scope: CallScope): Gated {
  const refusal = {
    status: gate.status,
    message: gate.message.render(scope),
    rule: hook.id,
    retryAfterMs: gate.retryAfterMs,
    extra: gate.extra?.render(scope) as Refusal["extra"],
  };
  return { refusal, fallback: gate.fallback, dependsOnHolds: false };
}

function act(hook: Hook, action: Exclude<Action, Gate>, scope: CallScope, effects: Effects): void {
  switch (action.type) {
    case "message":
      effects.messages.push({ role: action.role, content: action.content.render(scope) });
      break;
    case "append":
      effects.appended = (effects.appended === undefined ? "" : `${effects.appended}\n`) + action.content.render(scope);
      break;
    case "transform_params":
      editParams(action.set.render(scope) as Record<string, unknown>, action.remove, scope, effects);
      break;
    case "store":
      store(hook, action.key.render(scope), action.value.render(scope), action.ttlMs, scope, effects);
      break;
    case "unstore":
      store(hook, action.key.render(scope), undefined, 0, scope, effects);
      break;
    case "log":
      effects.log(hook.id, action.level, action.message.render(scope));
      break;
    case "audit":
      effects.auditFields = { ...effects.auditFields, ...(action.fields.render(scope) as object) };
      break;
  }
}

function editParams(set: Record<string, unknown>, remove: readonly string[], scope: CallScope, effects: Effects): void {
  const without = (params: object): Record<string, unknown> =>
    Object.fromEntries(Object.entries(params).filter(([name]) => !remove.includes(name)));
  scope.edited = without({ ...scope.params(), ...set });
  effects.edits = {
    set: without({ ...effects.edits?.set, ...set }),
    remove: [...(effects.edits?.remove ?? []).filter((name) => !Object.hasOwn(set, name)), ...remove],
  };
}

function store(hook: Hook, key: string, value: unknown, ttlMs: number, scope: CallScope, effects: Effects): void {
  const json = JSON.stringify(value) ?? "";
  if (json.length > MAX_STORED_LENGTH) {
    effects.log(
      hook.id,
      "error",
      `Not stored: the value has ${json.length} characters, and the most is ${MAX_STORED_LENGTH}.`,
    );
    return;
  }
  const row = scope.storedRow(key);
  scope.justStored = (scope.justStored ?? new Map()).set(row, value);
  effects.write(row, Math.ceil(ttlMs), { op: "set", field: "value", value: json });
}
