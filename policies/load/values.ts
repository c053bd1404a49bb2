/**
 * The kinds of single value. Each is parsed from its text, so `10`, `"10"` and `"{{env.CAP}}"` mean the same, and
 * each carries the JSON Schema that editors get for it.
 */

import * as z from "zod";
import { toNanodollars } from "../usage.ts";
import { matchAddress } from "./address.ts";
import { anyOf } from "./spelling.ts";

/** What the reader needs, besides the expectation, to word a bad value's message. */
export interface Wording {
  readonly options?: readonly string[];
  /** The value may be a credential, so it is not repeated. */
  readonly secret?: boolean;
}

type JsonSchema = Record<string, unknown>;
export type Value<T> = z.ZodType<T, unknown>;

/** A function for `expected` is called only for a mistake. */
export function value<T>(
  expected: string | (() => string),
  jsonSchema: JsonSchema,
  parse: (text: string) => T | undefined,
  wording: Wording = {},
): Value<T> {
  return z
    .unknown()
    .transform((input, context) => {
      const parsed = typeof input === "string" ? parse(input.trim()) : undefined;
      if (parsed !== undefined) return parsed;
      const message = typeof expected === "string" ? expected : expected();
      context.issues.push({ code: "custom", input, message, params: wording });
      return z.NEVER;
    })
    .meta(jsonSchema);
}

/** Unknown keys are mistakes. Their issue's message is the valid keys, for the reader to choose a suggestion from. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape).join(" ");
  return z.strictObject(shape, { error: (issue) => (issue.code === "unrecognized_keys" ? keys : undefined) });
}

/** Marks a member that is read on its own: its mistakes don't hide its siblings', and its variables wait. */
export const later = z.unknown().optional();

export function listOrOne<T>(item: Value<T>): Value<T[]> {
  return z.union([z.array(item), item.transform((one) => [one])]);
}

export function matching(expected: string, pattern: RegExp, wording?: Wording): Value<string> {
  return value(expected, { type: ["string", "number"] }, (text) => (pattern.test(text) ? text : undefined), wording);
}

export function choice<const T extends string>(options: readonly T[]): Value<T> {
  const jsonSchema = { anyOf: [{ enum: options }, { type: "string", pattern: "\\{\\{" }] };
  return value(
    () => anyOf(options),
    jsonSchema,
    (text) => options.find((option) => option === text),
    { options },
  );
}

export const text = matching("some text", /^[^\p{Cc}]+$/u);
export const name = matching("a name of up to 256 characters", /^[^\p{Cc}]{1,256}$/u);
export const toolName = matching("a tool's name, with no wildcard", /^(?=.*[\p{L}\p{N}])[^\p{Cc}*?|]{1,256}$/u);

/** Whole-name globs: a list, or alternatives split by `|`. */
export const toolGlobs = listOrOne(
  value("a tool's name, or a glob with * and ? (not a regular expression)", { type: "string" }, (written) => {
    const globs = written.split("|").map((glob) => glob.trim());
    return globs.every((glob) => /^(?=.*[\p{L}\p{N}*?])[^\p{Cc}\s,^$+!\\()[\]{}]{1,256}$/u.test(glob)) &&
      !globs.some((glob) => glob.startsWith(".*"))
      ? globs
      : undefined;
  }),
).refine((lists) => lists.length > 0, "at least one tool");

export const flag = value("true or false", { type: ["boolean", "string"] }, (written) => {
  if (/^(true|yes|on|1)$/i.test(written)) return true;
  return /^(false|no|off|0)$/i.test(written) ? false : undefined;
});

export const address = value("HOST:PORT, such as 127.0.0.1:8080", { type: "string" }, (written) =>
  matchAddress(written) ? written : undefined,
);

function decimal(written: string): number {
  return /^[+-]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(written)
    ? Number(written.replaceAll("_", ""))
    : Number.NaN;
}

function numeric(expected: string, parse: (text: string) => number, accepts: (n: number) => boolean): Value<number> {
  return value(expected, { type: ["number", "string"] }, (written) => {
    const parsed = parse(written);
    return Math.abs(parsed) <= Number.MAX_SAFE_INTEGER && accepts(parsed) ? parsed : undefined;
  });
}

export const anyNumber = numeric("a number", decimal, () => true);
export const count = numeric("a whole number, 0 or more", decimal, (n) => Number.isInteger(n) && n >= 0);
export const positiveCount = numeric("a whole number above 0", decimal, (n) => Number.isInteger(n) && n > 0);
export const weight = numeric("a number from 0.001 to 1000000", decimal, (n) => n >= 0.001 && n <= 1e6);
export const httpStatus = numeric(
  "an HTTP status from 200 to 599 that allows a body",
  decimal,
  (n) => Number.isInteger(n) && n >= 200 && n <= 599 && ![204, 205, 304].includes(n),
);

export const share = numeric(
  "a share above 0 and at most 1, such as 0.8 or 80%",
  (written) => (written.endsWith("%") ? decimal(written.slice(0, -1).trim()) / 100 : decimal(written)),
  (n) => n > 0 && n <= 1,
);

/** Above this, nanodollars are no longer exact in a double. */
const MAX_USD = 9_000_000;

export const dollars = numeric(
  `dollars, such as 0.005 or 20, up to ${MAX_USD}`,
  (written) => decimal(written.replace(/^\$/, "")),
  (usd) => usd === 0 || (usd >= 1e-9 && usd <= MAX_USD),
);
export const nanodollars = dollars.transform(toNanodollars);

function scaled(written: string, scales: readonly (readonly [unit: RegExp, scale: number])[]): number {
  const [, amount = "", unit = ""] = /^([\d._]+) ?([a-z]*)$/i.exec(written) ?? [];
  return Math.ceil(
    Number((decimal(amount) * (scales.find(([name]) => name.test(unit))?.[1] ?? Number.NaN)).toFixed(3)),
  );
}

const DAY_MS = 86_400_000;

/** NaN unless it is a duration. `1M` is not one: it could be a minute or a month. */
export function parseDurationMs(written: string): number {
  return scaled(written, [
    [/^ms$/, 1],
    [/^(s|secs?|seconds?|)$/i, 1000],
    [/^(m|mins?|minutes?)$/, 60_000],
    [/^(h|hrs?|hours?)$/i, 3_600_000],
    [/^(d|days?)$/i, DAY_MS],
  ]);
}

export const DURATION = "a duration such as 500ms, 30s, 1m, 24h or 30d";
export const MAX_DURATION_MS = 3660 * DAY_MS;
/** Node fires a longer timer at once. */
const MAX_TIMER_MS = 24 * DAY_MS;

export const durationMs = numeric(DURATION, parseDurationMs, (ms) => ms <= MAX_DURATION_MS);
export const lifetimeMs = numeric(`${DURATION}, above 0`, parseDurationMs, (ms) => ms > 0 && ms <= MAX_DURATION_MS);
export const waitMs = numeric(
  "a duration such as 500ms, 30s or 1m, up to 24d",
  parseDurationMs,
  (ms) => ms <= MAX_TIMER_MS,
);
export const timeoutMs = waitMs.refine((ms) => ms > 0, "a duration above 0");

export const bytes = numeric(
  "a size such as 512KiB, 128MiB or 1GB",
  (written) =>
    scaled(written, [
      [/^b?$/i, 1],
      [/^kb$/i, 1e3],
      [/^mb$/i, 1e6],
      [/^gb$/i, 1e9],
      [/^kib?$/i, 2 ** 10],
      [/^mib?$/i, 2 ** 20],
      [/^gib?$/i, 2 ** 30],
    ]),
  (size) => size >= 1000,
);
