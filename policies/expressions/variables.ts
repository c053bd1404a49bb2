/** The variables that expressions and templates share. */

import type { HookEvent } from "../policy.ts";
import type { CounterUse, Reads, Scope, SessionCounter } from "../scope.ts";
import { toolKey } from "../tools.ts";
import { NANODOLLARS_PER_USD, toUsd } from "../usage.ts";
import { asNumber, isObject } from "./compare.ts";
import { didYouMean, ExpressionError } from "./error.ts";
import { nearest } from "./nearest.ts";
import { stepsOf, type Token } from "./tokens.ts";

/** Where the source stands in the policy. */
export interface Context {
  readonly event: HookEvent | "on_miss";
}

export type Read = (scope: Scope) => unknown;
type Need = Exclude<keyof Reads, "counters">;

export interface Variable {
  readonly read: Read;
  readonly needs: readonly Need[];
  /** The counters that `read` takes at their exact value. */
  readonly counters?: readonly SessionCounter[];
  /** Set when the variable is one counter: its value for a stored amount. Never falls as the amount rises. */
  readonly fromAmount?: (amount: number) => number;
  /** How to read a variable with several spellings, so that it equals whichever of the constants means the same. */
  readonly against?: (looksInside: boolean, constants: readonly unknown[], offset: number) => Read;
}

const FIXED: Readonly<Record<string, Variable>> = {
  "session.id": { needs: ["identity"], read: (scope) => scope.sessionId },
  "session.user_id": { needs: ["identity"], read: (scope) => scope.userId },
  "session.calls": counter({ kind: "calls" }),
  "session.tokens": counter({ kind: "tokens" }),
  "session.cost_usd": counter({ kind: "usd" }, toUsd),
  "session.cost_cents": counter({ kind: "usd" }, (amount) => amount / (NANODOLLARS_PER_USD / 100)),
  "session.repeats": counter({ kind: "repeats" }),
  "tenant.id": { needs: ["identity"], read: (scope) => scope.tenantId },
  "tool.name": { needs: ["identity"], read: (scope) => scope.toolName, against: toolNameAgainst },
  "tool.status": { needs: ["end"], read: statusOf, against: statusAgainst },
  "tool.http_status": { needs: ["end"], read: (scope) => scope.end?.httpStatus },
  "tool.error": { needs: ["end"], read: (scope) => scope.end?.error?.message },
  "tool.duration_ms": { needs: ["end"], read: (scope) => scope.end?.durationMs },
  "tool.tokens": { needs: ["end"], read: (scope) => scope.end?.tokens },
  "tool.cost_usd": { needs: ["end"], read: (scope) => toUsd(scope.end?.nanodollars ?? 0) },
  tool_failed: { needs: ["end"], read: (scope) => scope.end?.error !== undefined },
};

const NOTICE = ["notice.status", "notice.message"];
const CONVERSATION = "tokens_used max_tokens messages message_count turn_count turns open_tasks tasks".split(" ");

/** Throws unless the path is a variable that has a value where the source stands. */
export function resolve(path: Token, context: Context): Variable {
  const steps = stepsOf(path);
  const variable = find(steps, context);
  if (variable === undefined) throw unknown(path, steps, context);
  if (variable.needs.includes("end") && context.event !== "tool_end") {
    throw new ExpressionError(`"${path.text}" is known only at tool_end, not at ${context.event}`, path.offset);
  }
  return variable;
}

function find(steps: readonly string[], { event }: Context): Variable | undefined {
  const name = steps.join(".");
  if (Object.hasOwn(FIXED, name)) return FIXED[name];
  // As in the condition of this name, the pending call is included.
  if (name === "tool_calls") return counter({ kind: "calls" }, (amount) => amount + (event === "tool_end" ? 0 : 1));
  if (event === "on_miss" && NOTICE.includes(name)) return { needs: [], read: (scope) => walk(scope.params(), steps) };
  const rest = steps.slice(2);
  switch (steps.slice(0, 2).join(".")) {
    case "tool.params":
      return { needs: ["params"], read: (scope) => walk(scope.params(), rest) };
    case "tool.result":
      return { needs: ["end", "result"], read: (scope) => walk(scope.end?.result, rest) };
    case "session.tool_calls":
      return rest.at(-1) === "count" ? toolCounter("tool_calls", rest.slice(0, -1)) : undefined;
    case "session.consecutive_failures":
      return toolCounter("consecutive_failures", rest.length > 1 && rest.at(-1) === "count" ? rest.slice(0, -1) : rest);
    default:
      return undefined;
  }
}

function counter(which: SessionCounter, fromAmount = (amount: number): number => amount): Variable {
  return { needs: [], counters: [which], fromAmount, read: (scope) => fromAmount(scope.counter(which, undefined)) };
}

function toolCounter(kind: "tool_calls" | "consecutive_failures", steps: readonly string[]): Variable | undefined {
  const name = steps.join(".");
  return name === "" || /[*?]/.test(name) ? undefined : counter({ kind, tool: toolKey(name) });
}

/** Only a value's own members are found. As in JSONata, a name steps into every item of a list. */
function walk(root: unknown, steps: readonly string[]): unknown {
  let value = root;
  for (const step of steps) value = member(value, step);
  return value;
}

function member(value: unknown, step: string): unknown {
  if (step === "length" && (typeof value === "string" || Array.isArray(value))) return value.length;
  if (!Array.isArray(value)) return isObject(value) && Object.hasOwn(value, step) ? value[step] : undefined;
  if (/^-?\d+$/.test(step)) return value.at(Number(step));
  const found = value.flatMap((item) => member(item, step) ?? []);
  return found.length > 1 ? found : found[0];
}

export function toolNameAgainst(
  looksInside: boolean,
  constants: readonly unknown[],
): (scope: Pick<Scope, "toolName">) => unknown {
  const keys = constants.map((constant) => toolKey(String(constant)));
  return (scope) => {
    const key = toolKey(scope.toolName);
    const index = looksInside ? keys.findIndex((part) => key.includes(part)) : keys.indexOf(key);
    return constants[index] ?? scope.toolName;
  };
}

const SUCCESS_WORDS = ["success", "ok", "completed", "succeeded"];
const ERROR_WORDS = ["error", "errored", "failed", "failure"];

function statusOf(scope: Scope): string {
  return scope.end?.error === undefined ? "success" : "error";
}

function statusAgainst(_: boolean, constants: readonly unknown[], offset: number): Read {
  const meanings = constants.map((constant) => {
    if (typeof asNumber(constant) === "number") return asNumber(constant);
    const word = String(constant).toLowerCase();
    if (SUCCESS_WORDS.includes(word)) return "success";
    if (ERROR_WORDS.includes(word)) return "error";
    throw new ExpressionError(`tool.status is "success", "error" or an HTTP status, never "${constant}"`, offset);
  });
  return (scope) => constants[meanings.indexOf(statusOf(scope))] ?? scope.end?.httpStatus;
}

function unknown(path: Token, steps: readonly string[], context: Context): ExpressionError {
  const [root = "", second = "", ...rest] = steps;
  if (CONVERSATION.includes(root)) {
    return new ExpressionError(`"${path.text}" needs the conversation, which a gateway never sees`, path.offset, true);
  }
  const tail = rest.map((step) => `.${step}`).join("");
  const tool = (nearest(rest.at(-1) ?? "", ["count"]) ? rest.slice(0, -1) : rest).join(".").replace(/.*[*?].*/, "");
  const names = [
    ...Object.keys(FIXED),
    ...(context.event === "on_miss" ? NOTICE : []),
    `tool.params${tail}`,
    `tool.result${tail}`,
    `session.tool_calls.${tool || "<tool>"}.count`,
    `session.consecutive_failures.${tool || "<tool>"}`,
    "cache.get",
  ];
  const written = steps.join(".");
  const guess =
    names.find((name) => name.startsWith(`${root}.${second}.`) || name.endsWith(`.${written}`)) ??
    names.find((name) => name.startsWith(`${written}_`)) ??
    nearest(written, names);
  const advice = didYouMean(guess) || "; variables start with session., tenant. or tool., and text goes in quotes";
  return new ExpressionError(`unknown variable "${path.text}"${advice}`, path.offset);
}

/** What these variables read between them. `counters` defaults to all of theirs, each at its exact value. */
export function readsOf(variables: readonly Variable[], counters?: readonly CounterUse[]): Reads {
  const needs = (need: Need): boolean => variables.some((variable) => variable.needs.includes(need));
  const exact = new Map(variables.flatMap((one) => one.counters ?? []).map((which) => [counterId(which), which]));
  return {
    counters: counters ?? [...exact.values()].map((which) => ({ counter: which, cuts: undefined })),
    params: needs("params"),
    end: needs("end"),
    result: needs("result"),
    stored: needs("stored"),
    identity: needs("identity"),
  };
}

export function counterId(which: SessionCounter): string {
  return "tool" in which ? `${which.kind}:${which.tool}` : which.kind;
}

/** A variable computed from others. */
export function derived(from: readonly Variable[], read: Read, ...needs: Need[]): Variable {
  return {
    read,
    needs: [...needs, ...from.flatMap((variable) => variable.needs)],
    counters: from.flatMap((variable) => variable.counters ?? []),
  };
}
