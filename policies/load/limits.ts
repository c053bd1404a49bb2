/** `limits` and `quota`. */

import type * as z from "zod";
import type { Limit, Position } from "../policy.ts";
import { toolKey, toolPattern } from "../tools.ts";
import { isGlob, type Names } from "./names.ts";
import type { Reader } from "./reader.ts";
import { advice, anyOf } from "./spelling.ts";
import { countsTokens, declares, takesNames } from "./tools.ts";
import { find, keyPosition, type Node, oneOrMany, positionOf, writtenText } from "./tree.ts";
import type { Declared } from "./upstreams.ts";
import * as v from "./values.ts";
import { compileWindow, timezone, windowLength } from "./windows.ts";

const DEFAULT_QUOTA_WAIT_MS = 10_000;

/** It is sent in `RateLimit` headers. */
const id = v.matching("a name of up to 128 letters, digits, spaces and _ . : / -", /^[\w .:/-]{1,128}$/);

const shared = {
  id: id.optional().describe("Names the limit in refusals, metrics and tenants' overrides."),
  window: windowLength.optional().describe("A duration slides; day, week and month follow the calendar."),
  timezone: timezone.optional().describe("Where a calendar window's days begin. Default: UTC."),
  max_wait: v.waitMs.optional().describe("How long a call may wait for room before it is refused."),
  shadow: v.flag.optional().describe("Refuse nothing, and record what would have been refused."),
};

export const limitSchema = v.mapping({
  ...shared,
  per: v.choice(["session", "run", "tenant", "global"]).describe("Who has a count of their own."),
  calls: v.count.optional(),
  tokens: v.count.optional(),
  usd: v.nanodollars.optional(),
  concurrent: v.count.optional(),
  tool: v.toolGlobs.optional().describe("Count only these tools, together."),
  upstream: v.name.optional().describe("Count only this upstream's calls."),
  warn_at: v.share.optional().describe("The share of the limit at which the agent is warned."),
});

export const quotaSchema = v.mapping({
  ...shared,
  calls: v.positiveCount.optional(),
  tokens: v.positiveCount.optional(),
  concurrent: v.positiveCount.optional(),
});

type Given = Partial<z.output<typeof limitSchema>>;

/** What a limit is unless it says otherwise. */
export const plainLimit = {
  quota: false,
  overrides: new Map<string, number>(),
  tools: undefined,
  except: undefined,
  eachTool: false,
  upstream: undefined,
  window: undefined,
  warnAt: undefined,
  maxWaitMs: 0,
  shadow: false,
} as const satisfies Partial<Limit>;

export async function readLimits(
  reader: Reader,
  names: Names,
  block: Node | undefined,
  upstreams: ReadonlyMap<string, Declared>,
): Promise<Limit[]> {
  const limits: Limit[] = [];
  for (const [index, node] of reader.items(block, "limits").entries()) {
    const fallbackId = `limit_${index + 1}`;
    const subject = `limit ${writtenText(find(node, "id")) || fallbackId}`;
    const given = reader.read(limitSchema, node, subject);
    const amount = given && (await readAmount(reader, given, node, subject, ["calls", "tokens", "usd", "concurrent"]));
    if (!given || !amount) continue;
    const { upstream, per, max_wait: maxWaitMs = 0 } = given;
    const at = positionOf(node, "upstream");
    if (upstream !== undefined && !upstreams.has(upstream)) {
      reader.report(at, `unknown upstream "${upstream}" in ${subject}. ${advice(upstream, [...upstreams.keys()])}`);
    } else if (upstream !== undefined && amount.unit === "tokens")
      checkMetered(reader, upstreams.get(upstream), at, subject);
    if (maxWaitMs > 0 && !amount.window && amount.unit !== "concurrent") {
      reader.report(
        keyPosition(node, "max_wait"),
        `max_wait in ${subject} needs a window: without one, no wait makes room.`,
      );
    }
    const globs = given.tool?.flat();
    if (globs) names.pickedBy(globs, subject, positionOf(node, "tool"), whyUnreachable(globs, upstream, upstreams));
    const tools = globs && toolPattern(globs);
    limits.push({
      ...plainLimit,
      ...amount,
      id: given.id ?? fallbackId,
      per,
      tools,
      upstream,
      warnAt: given.warn_at,
      maxWaitMs,
    });
  }
  return limits;
}

/** A limit on tools that no call can be would count nothing, and look like a cap. */
function whyUnreachable(
  globs: readonly string[],
  only: string | undefined,
  declared: ReadonlyMap<string, Declared>,
): string | undefined {
  const all = [...declared.values()].flatMap(({ upstream }) => upstream ?? []);
  const upstreams = all.filter(({ name }) => (only ?? name) === name);
  const keys = globs.map(toolKey);
  if (upstreams.length === 0 || all.length < declared.size || globs.some(isGlob)) return undefined;
  if (keys.some((key) => upstreams.some((upstream) => declares(upstream, key)))) return undefined;
  const meant = upstreams.find(({ name }) => keys.includes(toolKey(name)));
  if (meant && (!takesNames(meant) || meant.tools.length > 0))
    return `To count all of an upstream's calls, write upstream: ${meant.name}.`;
  if (upstreams.some(takesNames)) return undefined;
  const known = upstreams.flatMap(({ name, protocol, tool, tools }) => [
    ...(protocol === "http" ? [] : [`${name}.*`]),
    ...tools.filter(({ route }) => route !== undefined).map((one) => one.name),
    ...(tool === undefined ? [] : [tool]),
  ]);
  const where = only === undefined ? "here" : `through ${only}`;
  return `No call can have that name. Calls ${where} are named ${anyOf([...new Set(known)])}.`;
}

export async function readQuotas(reader: Reader, upstreams: ReadonlyMap<string, Declared>): Promise<Limit[]> {
  const quotas: Limit[] = [];
  for (const [upstream, declared] of upstreams) {
    for (const [index, node] of oneOrMany(find(declared.node, "quota")).entries()) {
      const subject = `the quota of upstream ${upstream}`;
      const given = reader.read(quotaSchema, node, subject);
      const amount = given && (await readAmount(reader, given, node, subject, ["calls", "tokens", "concurrent"]));
      if (!given || !amount) continue;
      if (!amount.window && amount.unit !== "concurrent") {
        reader.report(
          node.at,
          `${subject} needs "window": the time in which it allows those ${amount.unit}, such as 1s.`,
        );
      }
      if (amount.unit === "tokens") checkMetered(reader, declared, keyPosition(node, "tokens"), subject);
      const id = given.id ?? `${upstream}.quota${index === 0 ? "" : `_${index + 1}`}`;
      const maxWaitMs = given.max_wait ?? DEFAULT_QUOTA_WAIT_MS;
      quotas.push({ ...plainLimit, ...amount, id, quota: true, per: "global", upstream, maxWaitMs });
    }
  }
  return quotas;
}

async function readAmount(
  reader: Reader,
  given: Given,
  node: Node,
  subject: string,
  units: readonly Limit["unit"][],
): Promise<Pick<Limit, "unit" | "max" | "window" | "shadow" | "at"> | undefined> {
  const [first, second] = units.flatMap((unit) => (given[unit] === undefined ? [] : [{ unit, max: given[unit] }]));
  if (!first) return reader.report(node.at, `${subject} needs one of ${anyOf(units)}.`);
  if (second) {
    const message = `${subject} has both ${first.unit} and ${second.unit}. Give each an item of its own in a list.`;
    return reader.report(keyPosition(node, second.unit), message);
  }
  if (first.unit === "concurrent" && given.window !== undefined) {
    return reader.report(
      keyPosition(node, "window"),
      `${subject} can't have a window: concurrent counts calls in flight.`,
    );
  }
  if (given.timezone !== undefined && typeof given.window !== "string") {
    return reader.report(keyPosition(node, "timezone"), `timezone in ${subject} needs window: day, week or month.`);
  }
  const window = given.window === undefined ? undefined : await compileWindow(given.window, given.timezone);
  return { ...first, window, shadow: given.shadow ?? false, at: node.at };
}

function checkMetered(reader: Reader, declared: Declared | undefined, at: Position, subject: string): void {
  const upstream = declared?.upstream;
  if (!upstream || countsTokens(upstream.protocol)) return;
  const way = "Give the upstream protocol: openai, anthropic or gemini.";
  reader.report(at, `${subject} counts tokens, which protocol ${upstream.protocol} doesn't report. ${way}`);
}
