import type { PrometheusContentType } from "prom-client";

export type Labels = Readonly<Record<string, string>>;

export const NO_LABELS: Labels = {};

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
  /** Read once, over several turns of the event loop. */
  readonly values: Iterable<Sample>;
}

export function counter(name: string, help: string, values: number | Iterable<Sample>): Family {
  return { ...gauge(name, help, values), type: "counter" };
}

export function gauge(name: string, help: string, values: number | Iterable<Sample>): Family {
  return {
    name,
    help,
    type: "gauge",
    values: typeof values === "number" ? [{ labels: NO_LABELS, value: values }] : values,
  };
}

export const CONTENT_TYPE: PrometheusContentType = "text/plain; version=0.0.4; charset=utf-8";

/** The map's value for a key, made on first use. */
export function entryOf<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) {
    value = make();
    map.set(key, value);
  }
  return value;
}
