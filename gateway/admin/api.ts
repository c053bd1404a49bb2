/** The admin API's routes, and the checking of what is sent to them. */

import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { units } from "../../policies/usage.ts";
import { MAX_ID_LENGTH } from "../bounds.ts";
import type { Metrics } from "../metrics/metrics.ts";
import type { Runtime } from "../runtime.ts";
import { act } from "./actions.ts";
import { ApiError } from "./api-error.ts";
import { overview } from "./overview.ts";
import { monthReport } from "./report.ts";
import { sessionDetail, topSessions } from "./sessions.ts";

const MAX_BODY_BYTES = 16 * 1024;
/** Keeps a session's grants, in nanodollars too, far below where whole numbers stop being exact. */
const MAX_GRANT = { whole: 1e12, usd: 1e6 };

const id = z
  .string("must be given, as text")
  .min(1, "is empty")
  .max(MAX_ID_LENGTH, `is longer than ${MAX_ID_LENGTH} characters`)
  .regex(/^\P{Cc}*$/u, "has a control character in it");
const unit = z.enum(units, "must be calls, tokens or usd").optional();
const whole = z.int(`must be a whole number from 1 to ${MAX_GRANT.whole}`).min(1).max(MAX_GRANT.whole).optional();
const force = z.boolean().default(false);

const target = z.strictObject({ tenant: id, session: id.optional(), force });
const grant = z
  .strictObject({
    tenant: id,
    session: id,
    calls: whole,
    tokens: whole,
    usd: z.number(`must be dollars above 0 and at most ${MAX_GRANT.usd}`).min(1e-9).max(MAX_GRANT.usd).optional(),
    force,
  })
  .refine(({ calls, tokens, usd }) => calls ?? tokens ?? usd, "a grant needs calls, tokens or usd");

interface Services {
  readonly runtime: Runtime;
  readonly metrics: Metrics;
}

interface Route {
  readonly method: "GET" | "POST";
  run(services: Services, input: unknown): Promise<unknown>;
}

function route<T>(
  method: Route["method"],
  schema: z.ZodType<T>,
  run: (services: Services, input: T) => Promise<unknown>,
): Route {
  return { method, run: (services, input) => run(services, parse(schema, input)) };
}

const routes: Readonly<Record<string, Route>> = {
  "/api/sessions": route(
    "GET",
    z.strictObject({
      unit,
      count: z.coerce.number("must be a whole number from 1 to 100").int().min(1).max(100).default(10),
    }),
    async ({ runtime: { store } }, query) => topSessions(store, await store.concentration(), query.unit, query.count),
  ),
  "/api/session": route("GET", z.strictObject({ tenant: id, session: id }), ({ runtime }, { tenant, session }) =>
    sessionDetail(runtime, tenant, session),
  ),
  "/api/report": route(
    "GET",
    z.strictObject({
      month: z
        .string("must be a year and month, such as 2026-12")
        .regex(/^[2-9]\d{3}-(?:0[1-9]|1[0-2])$/)
        .optional(),
    }),
    ({ runtime }, { month }) => monthReport(runtime.store, month),
  ),
  "/api/overview": route(
    "GET",
    z.strictObject({ unit, minutes: z.coerce.number("must be from 1 to 1440").min(1).max(1440).default(60) }),
    ({ runtime, metrics }, query) => overview(runtime, metrics, query.unit, query.minutes * 60_000),
  ),
  "/api/block": route("POST", target, ({ runtime }, { force, ...who }) =>
    act(runtime, { event: "block", ...who }, force),
  ),
  "/api/unblock": route("POST", target, ({ runtime }, { force, ...who }) =>
    act(runtime, { event: "unblock", ...who }, force),
  ),
  "/api/grant": route("POST", grant, ({ runtime }, { force, ...what }) =>
    act(runtime, { event: "grant", ...what }, force),
  ),
};

/** `path` starts with `/api/`. Throws `ApiError` for a request that is at fault. */
export async function answer(
  services: Services,
  request: IncomingMessage,
  path: string,
  query: URLSearchParams,
): Promise<unknown> {
  const found = routes[path];
  if (found === undefined) throw new ApiError(404, `the admin API has ${Object.keys(routes).join(", ")}`);
  if (request.method !== found.method) throw new ApiError(405, `${path} takes ${found.method}`);
  return found.run(services, found.method === "GET" ? Object.fromEntries(query) : await readJson(request));
}

async function readJson(request: IncomingMessage): Promise<unknown> {
  const { "content-type": type = "", "content-length": length } = request.headers;
  // No form can send this type, and no script on another site can without the browser asking first.
  if (!/^application\/json\s*(?:;|$)/i.test(type)) throw new ApiError(415, "send content-type: application/json");
  if (length === undefined) throw new ApiError(411, "send a content-length");
  if (Number(length) > MAX_BODY_BYTES) throw new ApiError(413, `the body is over ${MAX_BODY_BYTES} bytes`);
  try {
    return JSON.parse(await text(request));
  } catch {
    throw new ApiError(400, "the body is not JSON");
  }
}

function parse<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => [...path, message].join(" "));
  throw new ApiError(400, [...new Set(problems)].join("; "));
}
