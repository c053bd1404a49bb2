/** Concentration figures from a log-scale histogram of what each live session spent. */

import type { Spread } from "./store.ts";

/** A bucket is at most 1/128 of its amounts wide, and each whole amount below 256 has one to itself. */
export const BUCKETS_PER_DOUBLING = 128;

const RUNAWAY_FACTOR = 10;
const CURVE_STEPS = 100;

const bits = new DataView(new ArrayBuffer(8));

/**
 * The bucket of an amount of 1 or more, from its exponent and the top 7 bits of its mantissa.
 * In Lua: `local m, e = math.frexp(amount); return (e - 1) * 128 + math.floor((m * 2 - 1) * 128)`.
 */
export function bucketOf(amount: number): number {
  bits.setFloat64(0, amount);
  return (bits.getUint32(0) >>> 13) - 1023 * BUCKETS_PER_DOUBLING;
}

/** Sessions that spent nearly the same, and what they spent together. */
export interface Bucket {
  readonly count: number;
  readonly sum: number;
}

/** The least that a runaway has spent: `x >= 10 * (total - x) / (sessions - 1)`, solved for a whole `x`. */
export function runawayFloor(total: number, sessions: number): number {
  return Math.ceil((RUNAWAY_FACTOR * total) / (sessions - 1 + RUNAWAY_FACTOR));
}

/**
 * `buckets` come in any order and leave out sessions that spent nothing, which `sessions` includes.
 * One bucket may hold sessions on both sides of `runawayFloor`. `countFrom` is then asked how many sessions spent at
 * least that amount; with no answer, the bucket's mean decides for all of them.
 */
export function spreadOf(
  buckets: readonly Bucket[],
  sessions: number,
  countFrom?: (amount: number) => number | undefined,
): Spread {
  const ranked = buckets.filter(({ count, sum }) => count > 0 && sum > 0).sort((a, b) => meanOf(b) - meanOf(a));
  const total = ranked.reduce((sum, bucket) => sum + bucket.sum, 0);
  if (total === 0 || sessions === 0)
    return { total: 0, top1Share: 0, top10Share: 0, gini: 0, runaways: 0, curve: DIAGONAL };
  const topShare = (count: number): number => spentByTop(ranked, count) / total;
  return {
    total,
    top1Share: topShare(Math.ceil(sessions / 100)),
    top10Share: topShare(Math.ceil(sessions / 10)),
    gini: giniOf(ranked, sessions, total),
    runaways: sessions > 1 ? countRunaways(ranked, runawayFloor(total, sessions), countFrom) : 0,
    curve: curveRanks(sessions).map((rank) => [rank / sessions, topShare(rank)]),
  };
}

const DIAGONAL: Spread["curve"] = [
  [0, 0],
  [1, 1],
];

function meanOf({ count, sum }: Bucket): number {
  return sum / count;
}

function spentByTop(ranked: readonly Bucket[], sessions: number): number {
  let spent = 0;
  let left = sessions;
  for (const bucket of ranked) {
    if (left < bucket.count) return spent + left * meanOf(bucket);
    spent += bucket.sum;
    left -= bucket.count;
  }
  return spent;
}

/** Each amount counts for the sessions below it and against those above it. */
function giniOf(ranked: readonly Bucket[], sessions: number, total: number): number {
  let above = 0;
  let differences = 0;
  for (const { count, sum } of ranked) {
    differences += sum * (sessions - above - count - above);
    above += count;
  }
  return Math.max(0, differences / (sessions * total));
}

function countRunaways(
  ranked: readonly Bucket[],
  floor: number,
  countFrom: ((amount: number) => number | undefined) | undefined,
): number {
  const border = bucketOf(floor);
  const straddled =
    bucketOf(floor - 1) === border && ranked.some((bucket) => bucket.count > 1 && bucketOf(meanOf(bucket)) === border);
  const exact = straddled ? countFrom?.(floor) : undefined;
  return exact ?? ranked.reduce((count, bucket) => count + (meanOf(bucket) >= floor ? bucket.count : 0), 0);
}

/** Every hundredth of the sessions, and doubling steps within the first, where the curve is steepest. */
function curveRanks(sessions: number): number[] {
  const ranks = new Set([0]);
  for (let rank = 1; rank < sessions / CURVE_STEPS; rank *= 2) ranks.add(rank);
  for (let step = 1; step <= CURVE_STEPS; step++) ranks.add(Math.ceil((sessions * step) / CURVE_STEPS));
  return [...ranks];
}
