/**
 * Writes spendgate.json: `node --import tsx deploy/grafana/dashboard.ts`.
 * Counters are each gateway's own, so they are summed. Gauges read from the store are the whole fleet's, so they take `max`.
 */

import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import * as grafana from "@grafana/grafana-foundation-sdk/dashboard";
import { bars, datasource, figure, lines, stacked } from "./panels.ts";

const JOB = 'job="$job"';
const UNIT = `${JOB},unit="$unit"`;
const TENANT = `${JOB},tenant=~"$tenant"`;
const SENT = `${TENANT},outcome=~"forwarded|failed"`;
const NO_PRICES = "Nothing priced was spent";
const NO_MODELS = "No model calls";

const rate = (metric: string, filter: string, by = ""): string =>
  `sum${by && ` by (${by}) `}(rate(spendgate_${metric}{${filter}}[$__rate_interval]))`;
const total = (metric: string, filter: string): string => `sum(increase(spendgate_${metric}{${filter}}[$__range]))`;
const perHour = (metric: string, by: string): string => `3600 * ${rate(metric, TENANT, by)} > 0`;
const topShare = (top: string): string => `max(spendgate_spend_top_share{${UNIT},top="${top}"})`;
const gini = `max(spendgate_spend_gini{${UNIT}})`;
const latency = (quantile: number): string =>
  `histogram_quantile(${quantile}, ${rate("upstream_duration_seconds_bucket", JOB, "le, tool")})`;

const concentration = [
  figure({
    title: "Runaway sessions",
    description: "Live sessions that spent at least 10 times the mean of the others.",
    unit: "none",
    span: 5,
    alarmAt: 1,
    queries: { runaways: `max(spendgate_runaway_sessions{${UNIT}})` },
  }),
  figure({
    title: "Top 1% share",
    description: "Of all live sessions' spend.",
    unit: "percentunit",
    span: 5,
    queries: { share: topShare("1%") },
  }),
  figure({
    title: "Top 10% share",
    description: "Of all live sessions' spend.",
    unit: "percentunit",
    span: 5,
    queries: { share: topShare("10%") },
  }),
  figure({
    title: "Gini",
    description: "0 when sessions spend alike, near 1 when one spends it all.",
    unit: "none",
    span: 4,
    queries: { gini },
  }).decimals(2),
  figure({
    title: "Live sessions",
    description: "Sessions that called within session_ttl.",
    unit: "short",
    span: 5,
    queries: { sessions: `max(spendgate_sessions_active{${JOB}})` },
  }),
  bars({
    title: "Top sessions by $unit",
    description: "Stop one with: spendgate block SESSION --tenant TENANT",
    unit: "short",
    span: 12,
    empty: "No session has spent any of this unit",
    queries: {
      "{{tenant}} / {{session}}": `sort_desc(topk(10, max by (tenant, session) (spendgate_top_session_spend{${UNIT},tenant=~"$tenant"})))`,
    },
  }),
  lines({
    title: "Concentration of $unit",
    description: "A climb means that a few sessions are pulling away.",
    unit: "percentunit",
    span: 12,
    queries: { "top 1%": topShare("1%"), "top 10%": topShare("10%"), Gini: gini },
  }).max(1),
];

const spend = [
  figure({
    title: "Calls sent",
    description: "In the chosen time range.",
    unit: "short",
    span: 5,
    queries: { calls: total("calls_total", SENT) },
  }).decimals(0),
  figure({
    title: "Calls avoided",
    description: "Cached, given a fallback or refused, in the chosen time range.",
    unit: "short",
    span: 5,
    queries: { calls: total("calls_total", `${TENANT},outcome=~"cached|fallback|refused"`) },
  }).decimals(0),
  figure({
    title: "Tokens",
    description: "In the chosen time range.",
    unit: "short",
    span: 4,
    empty: NO_MODELS,
    queries: { tokens: total("tokens_total", TENANT) },
  }),
  figure({
    title: "Spend",
    description: "In the chosen time range. For exact totals use spendgate report.",
    unit: "currencyUSD",
    span: 5,
    empty: NO_PRICES,
    queries: { spend: `${total("spend_usd_total", TENANT)} > 0` },
  }),
  figure({
    title: "Spend avoided",
    description: "The estimated cost of the avoided calls.",
    unit: "currencyUSD",
    span: 5,
    empty: "Nothing priced was avoided",
    queries: { avoided: `${total("spend_avoided_usd_total", TENANT)} > 0` },
  }),
  ...["tenant", "tool"].map((label) =>
    stacked({
      title: `Calls sent by ${label}`,
      description: "Calls that were admitted. Needs no prices.",
      unit: "reqps",
      span: 8,
      queries: { [`{{${label}}}`]: rate("calls_total", SENT, label) },
    }),
  ),
  stacked({
    title: "Tokens a second by model",
    description: "Input and output together.",
    unit: "short",
    span: 8,
    empty: NO_MODELS,
    queries: { "{{model}}": rate("tokens_total", TENANT, "model") },
  }),
  ...["tenant", "tool", "model"].map((label) =>
    stacked({
      title: `Dollars an hour by ${label}`,
      description: "The current pace of spend.",
      unit: "currencyUSD",
      span: 8,
      empty: NO_PRICES,
      queries: { [`{{${label}}}`]: perHour(label === "model" ? "model_spend_usd_total" : "spend_usd_total", label) },
    }),
  ),
];

const decisions = [
  stacked({
    title: "Outcomes",
    description: "How calls ended.",
    unit: "reqps",
    span: 8,
    queries: { "{{outcome}}": rate("calls_total", TENANT, "outcome") },
  }),
  lines({
    title: "Fallback hit rate",
    description: "Of the calls that were turned away, those that still got an answer.",
    unit: "percentunit",
    span: 8,
    empty: "No call was turned away",
    queries: {
      "{{tool}}": `${rate("calls_total", `${TENANT},outcome="fallback"`, "tool")} / (${rate("calls_total", `${TENANT},outcome=~"fallback|refused"`, "tool")} > 0)`,
    },
  }).max(1),
  lines({
    title: "Rules firing",
    description: "A shadow rule shows what it would have done.",
    unit: "ops",
    span: 8,
    empty: "No rule fired",
    queries: {
      "{{rule}}: {{effect}}": `${rate("rule_fires_total", `${JOB},shadow="false"`, "rule, effect")} > 0`,
      "{{rule}}: would {{effect}}": `${rate("rule_fires_total", `${JOB},shadow="true"`, "rule, effect")} > 0`,
    },
  }),
  bars({
    title: "Budgets used",
    description: "The fullest tenant and global budgets.",
    unit: "percentunit",
    span: 12,
    alarmAt: 0.9,
    empty: "No tenant or global budgets",
    queries: {
      "{{limit}} {{tenant}}": `sort_desc(topk(10, max by (limit, tenant) (spendgate_budget_used_ratio{${JOB},kind="budget",tenant=~"$tenant|"})))`,
    },
  }).max(1),
  lines({
    title: "Quotas used",
    description: "The share of each upstream's quota in its current window.",
    unit: "percentunit",
    span: 12,
    empty: "No quotas",
    queries: { "{{limit}}": `max by (limit) (spendgate_budget_used_ratio{${JOB},kind="quota"})` },
  }),
];

const waiting = [
  stacked({
    title: "Calls waiting",
    description: "In every gateway's queue.",
    unit: "short",
    span: 8,
    empty: "No call has waited",
    queries: { "{{tenant}} for {{upstream}}": `sum by (tenant, upstream) (spendgate_queue_depth{${TENANT}})` },
  }),
  lines({
    title: "Mean wait",
    description: "Of the calls that had to wait.",
    unit: "s",
    span: 8,
    empty: "No call has waited",
    queries: {
      "{{tenant}}": `${rate("queue_wait_seconds_total", TENANT, "tenant")} / (${rate("queued_calls_total", TENANT, "tenant")} > 0)`,
    },
  }),
  lines({
    title: "Upstream latency",
    description: "From sending a call to the end of its reply.",
    unit: "s",
    span: 8,
    queries: { "{{tool}} p50": latency(0.5), "{{tool}} p99": latency(0.99) },
  }),
];

const health = [
  figure({
    title: "Gateways",
    description: "Those that answered the last scrape.",
    unit: "none",
    span: 6,
    queries: { up: `sum(up{${JOB}})` },
  }),
  figure({
    title: "Gateways without their store",
    description: "They answer from the cache or with 503, unless on_store_failure is allow.",
    unit: "none",
    span: 6,
    alarmAt: 1,
    queries: { down: `sum(1 - spendgate_store_up{${JOB}})` },
  }),
  figure({
    title: "Gateways on an older policy",
    description: "Their last reload failed.",
    unit: "none",
    span: 6,
    alarmAt: 1,
    queries: { stale: `sum(1 - spendgate_last_reload_ok{${JOB}})` },
  }),
  figure({
    title: "Reply cache",
    description: "The size of the cached replies.",
    unit: "bytes",
    span: 6,
    queries: { bytes: `max(spendgate_cache_bytes{${JOB}})` },
  }),
  lines({
    title: "Errors",
    description: "From the store, from upstreams, and requests that never became calls.",
    unit: "ops",
    span: 8,
    queries: {
      store: rate("store_errors_total", JOB),
      upstreams: rate("upstream_errors_total", TENANT),
      "rejected requests": rate("rejected_requests_total", JOB),
    },
  }),
  lines({
    title: "Inexact model charges",
    description: "Calls charged an estimate, and calls that cost more than was held for them.",
    unit: "ops",
    span: 8,
    empty: NO_MODELS,
    queries: {
      estimated: rate("estimated_charges_total", TENANT),
      "outgrew the hold": rate("outgrown_holds_total", TENANT),
    },
  }),
  lines({
    title: "Gateway load",
    description: "The share of time that each gateway is busy. Near 100%, add one.",
    unit: "percentunit",
    span: 8,
    queries: { "{{instance}}": `rate(nodejs_eventloop_active_seconds_total{${JOB}}[$__rate_interval])` },
  }).max(1),
];

const rows = {
  Concentration: concentration,
  Spend: spend,
  Decisions: decisions,
  "Queues and latency": waiting,
  Health: health,
};

function labelVariable(name: string, label: string, series: string): grafana.QueryVariableBuilder {
  return new grafana.QueryVariableBuilder(name)
    .label(label)
    .datasource(datasource)
    .query(`label_values(${series}, ${name})`)
    .refresh(grafana.VariableRefresh.OnTimeRangeChanged)
    .sort(grafana.VariableSort.AlphabeticalAsc);
}

export function dashboardJson(): string {
  const builder = new grafana.DashboardBuilder("spendgate")
    .uid("spendgate")
    .tags(["spendgate"])
    .refresh("30s")
    .time({ from: "now-3h", to: "now" })
    .tooltip(grafana.DashboardCursorSync.Crosshair)
    .withVariable(new grafana.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"))
    .withVariable(labelVariable("job", "Job", "spendgate_store_up"))
    .withVariable(
      labelVariable("tenant", "Tenant", `spendgate_calls_total{${JOB}}`)
        .multi(true)
        .includeAll(true)
        .allValue(".*")
        .current({ text: "All", value: "$__all" }),
    )
    .withVariable(
      new grafana.CustomVariableBuilder("unit")
        .label("Concentration of")
        .values("calls,tokens,usd")
        .current({ text: "calls", value: "calls" }),
    );
  let id = 0;
  for (const [title, panels] of Object.entries(rows)) {
    builder.withRow(new grafana.RowBuilder(title).id(++id));
    for (const panel of panels) builder.withPanel(panel.id(++id));
  }
  return `${JSON.stringify(builder.build(), null, 2)}\n`;
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  writeFileSync(new URL("spendgate.json", import.meta.url), dashboardJson());
