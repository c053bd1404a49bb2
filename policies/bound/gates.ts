import { conditionReads, countersOf, forTool } from "../engine/conditions.ts";
import { joinAnswers } from "../expressions/foresee.ts";
import type { Condition, Hook, Policy } from "../policy.ts";
import type { Known, SessionCounter } from "../scope.ts";
import { byTool, type Cap, noCaps, type Reading, UNPRICED } from "./caps.ts";
import { type Kind, patternsIn, picks } from "./kinds.ts";

const CALLS: SessionCounter = { kind: "calls" };
const ANY = [0, Infinity] as const;

/** What a session has done so far: at least these calls and dollars, and exactly these calls of the tool at hand. */
interface Reached {
  readonly calls?: number;
  readonly usd?: number;
  readonly own?: number;
}

/** A gate as it stands for one tool. */
interface Facing {
  readonly kinds: readonly Kind[];
  readonly condition: Condition;
  blocks(reached: Reached): boolean;
}

export function readGate(hook: Hook, all: readonly Kind[], policy: Policy): Reading {
  const { id } = hook;
  if (hook.shadow) return noCaps(id, "it is in shadow");
  const facings = byTool(all).flatMap((kinds) => facing(hook, kinds, policy) ?? []);
  const unpriced = facings
    .filter(({ condition }) => countersOf(conditionReads(condition)).some(({ kind }) => kind === "usd"))
    .flatMap(({ kinds }) => kinds.filter(({ price }) => price === "unpriced"))
    .map((kind) => ({ kind, reason: UNPRICED }));
  const doubt = escapeFrom(hook);
  if (doubt !== undefined) return { id, caps: [], refuses: unpriced, doubt };
  const blocked = facings.filter(({ blocks }) => blocks({})).flatMap(({ kinds }) => kinds);
  return {
    id,
    caps: capsOf(hook, facings).filter(({ kinds }) => kinds.length > 0),
    refuses: [...blocked.map((kind) => ({ kind, reason: "it is always gated" })), ...unpriced],
    doubt: "no count of calls or dollars is sure to close it",
  };
}

function escapeFrom({ agentId, cooldownMs, maxFires, event }: Hook): string | undefined {
  if (agentId !== undefined) return "it applies to one agent, and callers choose x-agent-id";
  if (cooldownMs > 0 || maxFires > 0) return "its cooldown or max_fires lets calls through";
  return event === "session_start" ? "it sees only the start of a session" : undefined;
}

function facing(hook: Hook, kinds: readonly Kind[], { toolNames }: Policy): Facing | undefined {
  const [kind] = kinds;
  if (!kind || patternsIn(hook.condition).some((pattern) => picks(pattern, kind) === undefined)) return undefined;
  const condition = forTool(hook.condition, kind.key);
  if (condition.type === "never") return undefined;
  // Only a tool that the policy names is sure to have its calls counted, and to be spelt one way.
  const toolName = toolNames.get(kind.key);
  const blocks = ({ calls = 0, usd = 0, own }: Reached): boolean => {
    const range: Known["range"] = (counter) => {
      if (counter.kind === "calls") return [own ?? calls, Infinity];
      if (counter.kind === "usd") return [usd, Infinity];
      const isOwn = counter.kind === "tool_calls" && counter.tool === kind.key && toolName !== undefined;
      return isOwn && own !== undefined ? [own, own] : ANY;
    };
    return foresee(condition, { toolName, range }) === true;
  };
  return { kinds, condition, blocks };
}

function capsOf({ id, condition }: Hook, facings: readonly Facing[]): Cap[] {
  const cap = (unit: Cap["unit"], max: number, from: readonly Facing[]): Cap => {
    const kinds = from.flatMap((one) => one.kinds);
    return { id, per: "session", unit, max, overrides: new Map(), window: undefined, kinds, crossed: unit === "usd" };
  };
  const blockedAt = (reached: Reached): Facing[] => facings.filter(({ blocks }) => blocks(reached));
  const counts = [0, ...cutsIn(condition, ["calls", "tool_calls"])];
  return [
    // A tool's own count rises by one and stops where the gate first closes, so even `== 10` caps it.
    ...counts.flatMap((own) => blockedAt({ own }).map((one) => cap("calls", own, [one]))),
    ...counts.map((calls) => cap("calls", calls, blockedAt({ calls }))),
    ...cutsIn(condition, ["usd"]).map((usd) => cap("usd", usd - 1, blockedAt({ usd }))),
  ];
}

function cutsIn(condition: Condition, kinds: readonly SessionCounter["kind"][]): number[] {
  switch (condition.type) {
    case "expression":
      return condition.expression.reads.counters
        .filter(({ counter }) => kinds.includes(counter.kind))
        .flatMap(({ cuts = [] }) => cuts.filter((cut) => cut > 0));
    case "tool_calls":
      return kinds.includes("calls") && condition.threshold > 1 ? [condition.threshold - 1] : [];
    case "not":
      return cutsIn(condition.condition, kinds);
    default:
      return "conditions" in condition ? condition.conditions.flatMap((part) => cutsIn(part, kinds)) : [];
  }
}

/** Takes a condition that `forTool` gave. One that fails at run time blocks too, so failures need no thought. */
function foresee(condition: Condition, known: Known): boolean | undefined {
  switch (condition.type) {
    case "always":
      return true;
    case "expression":
      return condition.expression.foresee(known);
    case "tool_calls":
      return known.range(CALLS)[0] + 1 >= condition.threshold || undefined;
    case "not": {
      const inner = foresee(condition.condition, known);
      return inner === undefined ? undefined : !inner;
    }
    case "all_of":
    case "any_of":
      return joinAnswers(
        condition.conditions.map((part) => foresee(part, known)),
        condition.type === "any_of",
      );
    default:
      return undefined;
  }
}
