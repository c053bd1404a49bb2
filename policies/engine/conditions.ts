import type { Action, Condition, Hook } from "../policy.ts";
import type { Reads, Scope, SessionCounter } from "../scope.ts";

const ALWAYS: Condition = { type: "always" };
const NEVER: Condition = { type: "never" };
const CALLS: SessionCounter = { kind: "calls" };

/** The condition as it stands for one tool, with every `tool_name` answered. */
export function forTool(condition: Condition, toolKey: string): Condition {
  switch (condition.type) {
    case "tool_name":
      return condition.pattern.matches(toolKey) ? ALWAYS : NEVER;
    case "not": {
      const inner = forTool(condition.condition, toolKey);
      if (inner.type === "always") return NEVER;
      return inner.type === "never" ? ALWAYS : { type: "not", condition: inner };
    }
    case "all_of":
    case "any_of": {
      const [neutral, decisive] = condition.type === "all_of" ? [ALWAYS, NEVER] : [NEVER, ALWAYS];
      const open = condition.conditions
        .map((part) => forTool(part, toolKey))
        .filter(({ type }) => type !== neutral.type);
      if (open.some(({ type }) => type === decisive.type)) return decisive;
      return open.length > 1 ? { type: condition.type, conditions: open } : (open[0] ?? neutral);
    }
    default:
      return condition;
  }
}

/** Takes a condition that `forTool` gave. */
export function holds(condition: Condition, scope: Scope, pendingCalls: 0 | 1): boolean | Promise<boolean> {
  switch (condition.type) {
    case "expression":
      return condition.expression.test(scope);
    case "tool_calls": {
      const cut = condition.threshold - pendingCalls;
      return scope.counter(CALLS, [cut]) >= cut;
    }
    case "tool_failed":
      return scope.end?.error !== undefined;
    case "error_type":
      return condition.matching.includes(scope.end?.error?.type ?? "");
    case "not": {
      const inner = holds(condition.condition, scope, pendingCalls);
      return typeof inner === "boolean" ? !inner : inner.then((value) => !value);
    }
    case "all_of":
    case "any_of":
      return firstDecisive(condition.conditions, condition.type === "any_of", scope, pendingCalls);
    default:
      return condition.type === "always";
  }
}

function firstDecisive(
  parts: readonly Condition[],
  decisive: boolean,
  scope: Scope,
  pendingCalls: 0 | 1,
): boolean | Promise<boolean> {
  for (let i = 0; i < parts.length; i++) {
    const answer = holds(parts[i] as Condition, scope, pendingCalls);
    if (answer === decisive) return decisive;
    if (typeof answer !== "boolean") {
      const rest = parts.slice(i + 1);
      return answer.then((value) =>
        value === decisive ? decisive : firstDecisive(rest, decisive, scope, pendingCalls),
      );
    }
  }
  return !decisive;
}

const NOTHING: Reads = { counters: [], params: false, end: false, result: false, stored: false, identity: false };

export function conditionReads(condition: Condition): Reads[] {
  switch (condition.type) {
    case "expression":
      return [condition.expression.reads];
    case "tool_calls":
      return [{ ...NOTHING, counters: [{ counter: CALLS, cuts: undefined }] }];
    case "tool_failed":
    case "error_type":
      return [{ ...NOTHING, end: true }];
    case "not":
      return conditionReads(condition.condition);
    case "all_of":
    case "any_of":
      return condition.conditions.flatMap(conditionReads);
    default:
      return [];
  }
}

function actionReads(action: Action): (Reads | undefined)[] {
  switch (action.type) {
    case "gate": {
      const { message, extra, fallback } = action;
      if (fallback === undefined) return [message.reads, extra?.reads];
      // Either fallback needs the whole request: as a key, or to pass on.
      const template = fallback.type === "cache" ? fallback.key : fallback.params;
      return [message.reads, extra?.reads, template?.reads, { ...NOTHING, params: true }];
    }
    case "message":
    case "append":
      return [action.content.reads];
    case "transform_params":
      return [action.set.reads, { ...NOTHING, params: true }];
    case "store":
      return [action.key.reads, action.value.reads];
    case "unstore":
      return [action.key.reads];
    case "log":
      return [action.message.reads];
    case "audit":
      return [action.fields.reads];
  }
}

/** Everything that a hook's condition and actions read. */
export function hookReads(hook: Hook): Reads[] {
  return [...conditionReads(hook.condition), ...hook.actions.flatMap(actionReads)].filter(
    (reads) => reads !== undefined,
  );
}

export function countersOf(reads: readonly Reads[]): SessionCounter[] {
  return reads.flatMap(({ counters }) => counters.map(({ counter }) => counter));
}
