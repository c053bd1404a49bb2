import { normalisePath } from "../paths.ts";
import type { Position, Route, Tool } from "../policy.ts";
import { starGlob } from "./glob.ts";
import type { Reader } from "./reader.ts";
import { advice } from "./spelling.ts";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY"];

export interface RouteContext {
  readonly basePath: string;
  /** The upstream's tools so far. The first route that matches names a call. */
  readonly earlier: readonly Tool[];
  readonly subject: string;
  readonly at: Position;
}

/** A route that can never match would leave its tool's caps with nothing to count, so it is a mistake. */
export function compileRoute(reader: Reader, match: string, context: RouteContext): Route | undefined {
  const fail = (problem: string): undefined => reader.report(context.at, `match in ${context.subject} ${problem}`);
  const [, written, path = ""] = /^(?:([a-z]+)\s+)?([/*]\S*)$/i.exec(match) ?? [];
  const method = written?.toUpperCase();
  const normalised = normalisePath(path);
  if (!path || normalised === undefined) {
    return fail("must be a path below the upstream's url, with or without a method, such as GET /v1/search.");
  }
  if (method && !METHODS.includes(method))
    return fail(`has the unknown method "${method}". ${advice(method, METHODS)}`);
  if (/[?#]/.test(path)) return fail("has a query. Routes match paths only: test a parameter in a hook's condition.");
  if (/[{}<>]|\/:/.test(path)) return fail("has a placeholder. Write * for a part of the path that varies.");
  const base = normalisePath(context.basePath);
  if (base !== "/" && `${normalised}/`.startsWith(`${base}/`)) {
    return fail(
      `repeats the path of the upstream's url. Routes are below that path: write ${normalised.slice(base?.length) || "/"}.`,
    );
  }
  const rival = context.earlier.find(
    ({ route }) => route && (route.method ?? method) === method && route.matches(normalised),
  );
  if (rival)
    return fail(`can never apply, as ${rival.name} above it takes the same calls. Put the narrower route first.`);
  return { method, path, matches: starGlob(normalised) };
}
