import type { Family, Sample } from "./family.ts";

/** From a search API on the same network to a long model reply. */
const BOUNDS_MS = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000, 300_000, Infinity];

const NAME = "spendgate_upstream_duration_seconds";

export class Latency {
  readonly #counts = new Float64Array(BOUNDS_MS.length);
  #sumMs = 0;

  observe(ms: number): void {
    let bucket = 0;
    while (ms > (BOUNDS_MS[bucket] as number)) bucket++;
    (this.#counts[bucket] as number)++;
    this.#sumMs += ms;
  }

  samples(tool: string): Sample[] {
    let count = 0;
    const buckets = BOUNDS_MS.map((boundMs, bucket) => {
      count += this.#counts[bucket] as number;
      const le = boundMs === Infinity ? "+Inf" : String(boundMs / 1000);
      return { metricName: `${NAME}_bucket`, labels: { tool, le }, value: count };
    });
    return [
      ...buckets,
      { metricName: `${NAME}_sum`, labels: { tool }, value: this.#sumMs / 1000 },
      { metricName: `${NAME}_count`, labels: { tool }, value: count },
    ];
  }
}

export function latencyFamily(byTool: ReadonlyMap<string, Latency>): Family {
  return {
    name: NAME,
    help: "Time from sending a call to the end of its reply.",
    type: "histogram",
    values: [...byTool].flatMap(([tool, latency]) => latency.samples(tool)),
  };
}
