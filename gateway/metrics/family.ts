import type { Metric, PrometheusContentType } from "prom-client";

export type Labels = Readonly<Record<string, string>>;

const NO_LABELS: Labels = {};

export interface Sample {
  readonly labels: Labels;
  readonly value: number;
  /** For a histogram's `_bucket`, `_sum` and `_count`. */
  readonly metricName?: string;
}

/** One metric as it stands at a scrape. */
export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: "counter" | "gauge" | "histogram";
  readonly values: readonly Sample[];
}

export function counter(name: string, help: string, values: number | readonly Sample[]): Family {
  return { ...gauge(name, help, values), type: "counter" };
}

export function gauge(name: string, help: string, values: number | readonly Sample[]): Family {
  return {
    name,
    help,
    type: "gauge",
    values: typeof values === "number" ? [{ labels: NO_LABELS, value: values }] : values,
  };
}

export const CONTENT_TYPE: PrometheusContentType = "text/plain; version=0.0.4; charset=utf-8";

/**
 * The registry takes the families whole. prom-client's own counters would hash every label set again, and their
 * hash confuses label values that hold commas and colons, as callers' names may.
 */
export async function expose(families: readonly Family[]): Promise<string> {
  // Loaded at the first scrape, so that start-up doesn't wait for it.
  const { Registry } = await import("prom-client");
  const registry = new Registry();
  for (const family of families) {
    // It remembers how it wrote a `sharedLabels` object, so a series that keeps its labels is escaped only once.
    const values = family.values.map(({ labels, value, metricName }) => ({
      labels: NO_LABELS,
      sharedLabels: labels,
      value,
      metricName,
    }));
    registry.registerMetric({ name: family.name, get: () => ({ ...family, values }) } as unknown as Metric);
  }
  return registry.metrics();
}

/** The map's value for a key, made on first use. */
export function entryOf<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) {
    value = make();
    map.set(key, value);
  }
  return value;
}
