/** How upstreams say that they want no more calls for a while. */

import { headerName } from "./headers.ts";

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
/** A reset this large is a time since the epoch, not a delay. */
const EPOCH_SECONDS = 1e9;
const EPOCH_MS = 1e12;

/** 0 unless the reply is a 429 with a wait, or its headers say that nothing is left until some time. */
export function askedPauseMs(status: number, headers: readonly string[], nowMs: number): number {
  const values = new Map<string, string>();
  for (let i = 0; i < headers.length; i += 2) {
    const { lower, pacing } = headerName(headers[i] as string);
    if (pacing) values.set(lower, headers[i + 1] as string);
  }
  if (status === 429) {
    const asked = Number(values.get("retry-after-ms")) || waitMs(values.get("retry-after"), nowMs);
    if (asked > 0) return asked;
  }
  let pauseMs = 0;
  for (const [name, value] of values) {
    if (name === "ratelimit") pauseMs = Math.max(pauseMs, draftPauseMs(value));
    else if (name.includes("remaining")) pauseMs = Math.max(pauseMs, spentPauseMs(name, values, nowMs));
  }
  return pauseMs;
}

/** OpenAI, Anthropic and Brave each have `limit`, `remaining` and `reset` headers. Brave's are lists, one item a window. */
function spentPauseMs(name: string, values: ReadonlyMap<string, string>, nowMs: number): number {
  const list = (word: string): string[] => values.get(name.replace("remaining", word))?.split(",") ?? [];
  const pauses = list("remaining").map((left, i) => {
    // To Brave a limit of 0 is no limit.
    if (left.trim() !== "0" || list("limit")[i]?.trim() === "0") return 0;
    const resetMs = waitMs(list("reset")[i]?.trim(), nowMs);
    // OpenAI and Anthropic refill without a break, and say when the bucket will be full, not when the next call fits.
    const refills = /-(?:requests|tokens)/.test(name);
    return refills ? Math.min(resetMs, Math.max(1000, resetMs / (Number(list("limit")[i]) || 1))) : resetMs;
  });
  return Math.max(0, ...pauses);
}

/** The IETF draft: `"name";r=0;t=41`, or `a` and `w` since draft 12. */
function draftPauseMs(value: string): number {
  const spent = value.split(",").filter((item) => /;\s*[ra]=0\s*(?:;|$)/.test(item));
  return Math.max(0, ...spent.map((item) => Number(/;\s*[tw]=(\d+)/.exec(item)?.[1] ?? 0) * 1000));
}

/** Seconds, a time since the epoch, a duration such as `4m30s`, or a date. 0 for anything else. */
function waitMs(text: string | undefined, nowMs: number): number {
  if (!text) return 0;
  const number = Number(text);
  if (number >= EPOCH_MS) return number - nowMs;
  if (!Number.isNaN(number)) return number * 1000 - (number >= EPOCH_SECONDS ? nowMs : 0);
  if (!/^(?:\d+(?:\.\d+)?(?:ms|[smhd]))+$/.test(text)) return Date.parse(text) - nowMs || 0;
  let sum = 0;
  for (const [, amount, unit = ""] of text.matchAll(/([\d.]+)(ms|[smhd])/g))
    sum += Number(amount) * (UNIT_MS[unit] ?? 0);
  return sum;
}
