/** Writes families in Prometheus's text format, a little at a time, so that a large scrape holds up no call. */

import { setImmediate as nextTurn } from "node:timers/promises";
import type { Metric } from "prom-client";
import { type Family, type Labels, NO_LABELS, type Sample } from "./family.ts";

const SLICE_SAMPLES = 200;
const SHORTEST_TURN_MS = 0.5;
/** A scrape's turn is at least this part of the calls' last one, so that a saturated gateway still answers in time. */
const TURN_SHARE = 1 / 4;

/** A sample as the registry takes it. It remembers how it wrote `sharedLabels`, so labels that are kept are escaped once. */
interface Value extends Sample {
  readonly sharedLabels: Labels;
}

/**
 * The registry is given finished samples. prom-client's own counters would hash every label set again, and their
 * hash confuses label values that hold commas and colons, as callers' names may.
 */
export async function expose(families: readonly Family[]): Promise<Buffer> {
  // Loaded at the first scrape, so that start-up doesn't wait for it.
  const { Registry } = await import("prom-client");
  const registry = new Registry();
  const pieces: Buffer[] = [];
  let turnEndsMs = performance.now() + SHORTEST_TURN_MS;
  for (const family of families) {
    const { name } = family;
    let values: readonly Value[] = [];
    registry.registerMetric({ name, get: () => ({ ...family, values }) } as unknown as Metric);
    // The registry puts HELP and TYPE before every slice, and a family may have them only once.
    const heading = await registry.getSingleMetricAsString(name);
    pieces.push(Buffer.from(pieces.length === 0 ? heading : `\n\n${heading}`));
    for (values of slices(family.values)) {
      pieces.push(Buffer.from((await registry.getSingleMetricAsString(name)).slice(heading.length)));
      if (performance.now() >= turnEndsMs) turnEndsMs = await giveWay();
    }
  }
  return Buffer.concat([...pieces, Buffer.from("\n")]);
}

function* slices(samples: Iterable<Sample>): Generator<Value[]> {
  let slice: Value[] = [];
  for (const { labels, value, metricName } of samples) {
    if (slice.push({ labels: NO_LABELS, sharedLabels: labels, value, metricName }) < SLICE_SAMPLES) continue;
    yield slice;
    slice = [];
  }
  yield slice;
}

/** Lets calls run, and returns the time at which to do so again. */
async function giveWay(): Promise<number> {
  const pausedMs = performance.now();
  await nextTurn();
  const nowMs = performance.now();
  return nowMs + Math.max(SHORTEST_TURN_MS, (nowMs - pausedMs) * TURN_SHARE);
}
