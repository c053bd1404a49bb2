import { performance } from "node:perf_hooks";
import { failures } from "../failures.ts";
import type { RuntimeState } from "../runtime.ts";
import type { StoreHealth } from "../stores/store.ts";
import { counter, type Family, gauge } from "./family.ts";

export function storeFamilies(health: StoreHealth): Family[] {
  return [
    gauge("spendgate_store_up", "1 while this gateway can use its store.", Number(health.up)),
    counter("spendgate_store_errors_total", "Store operations that failed.", health.errors),
    counter("spendgate_store_resets_total", "Times the store was found to have lost its counts.", health.resets),
    gauge("spendgate_cache_bytes", "The size of the cached replies.", health.cacheBytes),
  ];
}

export function gatewayFamilies({ inFlight, reloads, rejected, audit }: RuntimeState): Family[] {
  const codes = new Set([...Object.keys(failures), ...rejected.keys()]);
  return [
    gauge("spendgate_requests_in_flight", "Requests that this gateway is serving now.", inFlight),
    counter(
      "spendgate_rejected_requests_total",
      "Requests turned down before they became calls.",
      [...codes].map((code) => ({ labels: { code }, value: rejected.get(code) ?? 0 })),
    ),
    counter("spendgate_reloads_total", "Reloads of the policy.", [
      { labels: { result: "ok" }, value: reloads.ok },
      { labels: { result: "failed" }, value: reloads.failed },
    ]),
    gauge(
      "spendgate_last_reload_ok",
      "0 while a bad edit keeps an older policy in force.",
      Number(!reloads.lastFailed),
    ),
    ...(audit === undefined
      ? []
      : [
          gauge("spendgate_audit_up", "1 while the audit log can be written.", Number(audit.up)),
          counter("spendgate_audit_dropped_lines_total", "Audit lines that were lost.", audit.droppedLines),
        ]),
  ];
}

/** Read at a scrape. prom-client's default set would watch the event loop and every collection between scrapes. */
export function processFamilies(): Family[] {
  const { user, system } = process.cpuUsage();
  const { rss, heapUsed } = process.memoryUsage();
  return [
    counter("process_cpu_seconds_total", "User and system CPU time.", (user + system) / 1e6),
    gauge("process_resident_memory_bytes", "Resident memory.", rss),
    gauge("process_start_time_seconds", "When the process started, since the epoch.", performance.timeOrigin / 1000),
    gauge("nodejs_heap_size_used_bytes", "JavaScript heap in use.", heapUsed),
    counter(
      "nodejs_eventloop_active_seconds_total",
      "Time the event loop was busy.",
      performance.eventLoopUtilization().active / 1000,
    ),
  ];
}
