import type { Limit } from "../policy.ts";
import { byTool, greatest, noCaps, type Reading, UNPRICED } from "./caps.ts";
import { type Kind, picks } from "./kinds.ts";

export function readLimit(limit: Limit, all: readonly Kind[]): Reading {
  const { id, unit } = limit;
  if (limit.shadow) return noCaps(id, "it is in shadow");
  const kinds = all.filter((kind) => covers(limit, kind));
  const refuses = kinds.flatMap((kind) => {
    const reason = neverFits(limit, kind);
    return reason === undefined ? [] : [{ kind, reason }];
  });
  const without = (doubt: string): Reading => ({ id, caps: [], refuses, doubt });
  if (unit === "concurrent") return without("it limits calls in flight, not how many are made");
  if (unit === "tokens") return without("it limits tokens, and the caller chooses the model that prices them");
  if (limit.per === "run") return without("callers choose run ids");
  if (limit.per === "session" && limit.window) return without("a session can outlast any number of windows");
  // Each new name would have a count of its own.
  const groups = limit.eachTool ? byTool(kinds.filter(({ anyAfter }) => anyAfter === undefined)) : [kinds];
  const caps = groups
    .filter((group) => group.length > 0)
    .map((group) => ({ ...limit, unit, kinds: group, crossed: false }));
  return { id, caps, refuses, doubt: "no call is sure to come under it" };
}

function covers({ upstream, tools, except }: Limit, kind: Kind): boolean {
  if (upstream !== undefined && upstream !== kind.upstream) return false;
  if (except && (kind.anyAfter !== undefined || picks(except, kind))) return false;
  return tools === undefined || picks(tools, kind) === true;
}

function neverFits({ unit, max, overrides }: Limit, { price }: Kind): string | undefined {
  if (unit === "tokens") return undefined;
  if (unit === "usd" && typeof price !== "number") return price === "unpriced" ? UNPRICED : undefined;
  const amount = unit === "usd" ? Number(price) : 1;
  return amount > greatest([max, ...overrides.values()]) ? "one call is more than the limit" : undefined;
}
