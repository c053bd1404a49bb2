import type { Policy } from "../../policies/policy.ts";
import type { Outcome } from "../outcome.ts";
import type { RuntimeState } from "../runtime.ts";
import { counter, entryOf, type Family, gauge, type Sample } from "./family.ts";
import type { LabelCap } from "./labels.ts";

interface Waits {
  readonly labels: { readonly upstream: string; readonly tenant: string };
  admitted: number;
  turnedAway: number;
  waitedMs: number;
}

/** Waiting, by upstream and tenant label. */
export class Queues {
  readonly #waits = new Map<string, Waits>();

  configure({ limits, tenants }: Policy): void {
    for (const { quota, upstream } of limits) {
      if (quota && upstream !== undefined) for (const tenant of tenants.keys()) this.#of(upstream, tenant);
    }
  }

  /** Takes a call that waited. */
  record(outcome: Outcome, tenant: string): void {
    const waits = this.#of(outcome.call.upstream, tenant);
    waits.waitedMs += outcome.waitedMs;
    if (outcome.refusal === undefined) waits.admitted++;
    else waits.turnedAway++;
  }

  families(waiting: RuntimeState["waiting"], tenants: LabelCap): Family[] {
    const now = new Map<Waits, { calls: number; oldestMs: number }>();
    for (const { upstream, tenant, calls, oldestMs } of waiting) {
      const queue = entryOf(now, this.#of(upstream, tenants.label(tenant)), () => ({ calls: 0, oldestMs: 0 }));
      queue.calls += calls;
      queue.oldestMs = Math.max(queue.oldestMs, oldestMs);
    }
    const all = [...this.#waits.values()];
    const each = (read: (waits: Waits) => number): Sample[] =>
      all.map((waits) => ({ labels: waits.labels, value: read(waits) }));
    return [
      gauge(
        "spendgate_queue_depth",
        "Calls waiting now.",
        each((waits) => now.get(waits)?.calls ?? 0),
      ),
      gauge(
        "spendgate_queue_oldest_seconds",
        "How long the oldest waiting call has waited.",
        each((waits) => (now.get(waits)?.oldestMs ?? 0) / 1000),
      ),
      counter(
        "spendgate_queued_calls_total",
        "Calls that waited, by whether their turn came.",
        all.flatMap(({ labels, admitted, turnedAway }) => [
          { labels: { ...labels, result: "admitted" }, value: admitted },
          { labels: { ...labels, result: "turned_away" }, value: turnedAway },
        ]),
      ),
      counter(
        "spendgate_queue_wait_seconds_total",
        "Time that calls spent waiting.",
        each((waits) => waits.waitedMs / 1000),
      ),
    ];
  }

  #of(upstream: string, tenant: string): Waits {
    return entryOf(this.#waits, `${upstream}\t${tenant}`, () => ({
      labels: { upstream, tenant },
      admitted: 0,
      turnedAway: 0,
      waitedMs: 0,
    }));
  }
}
