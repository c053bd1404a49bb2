import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { parse, stringify } from "yaml";
import { dashboardJson } from "../../deploy/grafana/dashboard.ts";
import { spawnChild } from "../support/children.ts";
import { tempDir } from "../support/gateway.ts";
import { needsPrograms } from "../support/needs.ts";
import { chat, fleet, policyFor, provider, scrape, search, searches, send, stores } from "../support/observe.ts";
import { reservePort } from "../support/ports.ts";
import { until } from "../support/until.ts";

const deployed = (path) => fileURLToPath(new URL(`../../deploy/${path}`, import.meta.url));
const read = (path) => readFileSync(deployed(path), "utf8");
const panels = JSON.parse(read("grafana/spendgate.json")).panels.filter(({ type }) => type !== "row");
const rules = parse(read("prometheus/alerts.yml")).groups.flatMap((group) => group.rules);

test("the dashboard is what its generator writes", () => {
  assert.equal(read("grafana/spendgate.json"), dashboardJson(), "run: node --import tsx deploy/grafana/dashboard.ts");
});

test("each alert fires when it should, and none on healthy traffic", needsPrograms("promtool"), () => {
  for (const args of [
    ["test", "rules", deployed("prometheus/alerts.test.yml")],
    ["check", "config", deployed("prometheus/prometheus.yml")],
  ]) {
    const { status, stdout, stderr } = spawnSync("promtool", args, { encoding: "utf8" });
    assert.equal(status, 0, stdout + stderr);
  }
  const cases = parse(read("prometheus/alerts.test.yml")).tests.flatMap((each) => each.alert_rule_test ?? []);
  const fired = new Set(cases.filter((each) => each.exp_alerts.length > 0).map(({ alertname }) => alertname));
  assert.deepEqual([...fired].sort(), rules.map(({ alert }) => alert).sort());
});

/** A Prometheus that scrapes these gateways, as a function from PromQL, and a time in seconds, to its result. */
async function prometheus(t, gateways) {
  const dir = tempDir(t);
  const config = parse(read("prometheus/prometheus.yml"));
  config.global = { scrape_interval: "500ms" };
  config.rule_files = [];
  config.scrape_configs[0].static_configs[0].targets = gateways.map(({ adminUrl }) => new URL(adminUrl).host);
  writeFileSync(join(dir, "prometheus.yml"), stringify(config));
  const address = `127.0.0.1:${await reservePort()}`;
  const flags = [
    `--config.file=${dir}/prometheus.yml`,
    `--storage.tsdb.path=${dir}/data`,
    `--web.listen-address=${address}`,
  ];
  const child = spawnChild("prometheus", flags, { stdio: "ignore" });
  const exited = once(child, "exit");
  t.after(() => child.kill("SIGKILL") && exited);
  await until(() =>
    send(`http://${address}/-/ready`).then(
      ({ status }) => status === 200,
      () => false,
    ),
  );
  return async (query, time) => {
    const { json } = await send(`http://${address}/api/v1/query?${new URLSearchParams({ query, time })}`);
    assert.equal(json.status, "success", `${query}: ${json.error}`);
    return json.data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  };
}

/** As Grafana fills them in. */
function withVariables(expr, chosen = {}) {
  const values = { job: "spendgate", tenant: ".*", unit: "calls", __range: "10m", __rate_interval: "10m", ...chosen };
  return expr.replace(/\$(\w+)/g, (_, name) => values[name] ?? assert.fail(`no variable ${name}`));
}

test(
  "two gateways on one Redis fill every panel, and nothing counts twice",
  needsPrograms("prometheus", "redis-server"),
  async (t) => {
    const config = policyFor(await provider(t), {
      web: { quota: { calls: 20, window: "1s" } },
      tenants: { acme: {}, zeta: {} },
      limits: [
        { id: "bill", per: "tenant", usd: 1, window: "30d" },
        { id: "trial", per: "session", calls: 3, shadow: true },
      ],
    });
    const { a, b } = await fleet(t, stores[1], config);
    const queryAt = await prometheus(t, [a, b]);
    let time;
    const query = (expr) => queryAt(expr, time);
    const one = async (expr) => (await query(expr))[0]?.value;
    // A scrape that times out blanks its series until the next. So queries ask about one instant, at which `holds`
    // is true and which both gateways' scrapes have left behind.
    const reach = (holds) =>
      until(async () => {
        time = Date.now() / 1000;
        await until(async () => (await queryAt(`timestamp(up) > ${time}`, Date.now() / 1000)).length === 2);
        return holds();
      });
    const panel = (title, chosen) =>
      query(withVariables(panels.find((each) => each.title === title).targets[0].expr, chosen));
    const figure = async (title, chosen) => (await panel(title, chosen))[0].value;

    // A model's and a session's series begin with their first call, and a rate needs to see them grow.
    for (const g of [a, b]) await search(g, "acme", "loop");
    for (const g of [a, b]) await chat(g, "zeta", "writer");
    await reach(
      async () =>
        (await one("sum(spendgate_tokens_total)")) === 240 &&
        (await one("count(spendgate_top_session_spend{unit='calls'})")) === 4,
    );
    for (const g of [a, b]) await chat(g, "zeta", "writer");
    await Promise.all([a, b].map((g) => searches(6, g, "acme", "loop")));
    await search(a, "acme", "loop", "never-asked");
    await Promise.all(Array.from({ length: 16 }, (_, i) => search(i % 2 ? a : b, "zeta", `calm-${i}`)));
    await reach(
      async () =>
        (await one("sum(spendgate_calls_total)")) === 35 &&
        (await one("min(spendgate_live_spend{unit='calls'})")) === 30,
    );

    for (const { title, targets } of panels) {
      for (const { expr } of targets) {
        for (const unit of expr.includes("$unit") ? ["calls", "tokens", "usd"] : ["calls"]) {
          const result = await query(withVariables(expr, { unit }));
          assert.ok(
            result.some(({ value }) => Number.isFinite(value)),
            `${title} has no data for ${unit}: ${expr}`,
          );
        }
      }
    }

    // What the store knows is not doubled by there being two gateways.
    assert.equal(await figure("Gateways"), 2);
    assert.equal(await figure("Live sessions"), 18);
    assert.equal(await figure("Runaway sessions", { unit: "tokens" }), 1);
    assert.ok(Math.abs((await figure("Top 1% share")) - 10 / 30) < 0.004);
    assert.deepEqual((await panel("Top sessions by $unit"))[0], {
      labels: { tenant: "acme", session: "loop" },
      value: 10,
    });
    assert.deepEqual(await panel("Budgets used", { tenant: "acme" }), [
      { labels: { limit: "bill", tenant: "acme" }, value: 0.05 },
    ]);
    for (const { title, targets } of panels) {
      for (const { expr } of targets) {
        assert.doesNotMatch(
          expr,
          /sum[^(]*(\([^)]*\) )?\(spendgate_(sessions|live|spend_top|spend_gini|runaway|top_session|budget|cache)/,
          title,
        );
      }
    }

    // What each gateway counted is added up once. `increase` extrapolates, so the totals are taken without it.
    const exactly = (title) => {
      const { expr } = panels.find((each) => each.title === title).targets[0];
      return one(withVariables(expr.replace("increase(", "last_over_time(")));
    };
    assert.deepEqual(
      [await exactly("Calls sent"), await exactly("Calls avoided"), await exactly("Tokens")],
      [30, 5, 480],
    );
    assert.equal((await exactly("Spend")).toFixed(6), "0.130560");

    const exposed = new Set((await scrape(a)).samples.map(({ name }) => name));
    for (const { alert, expr } of rules.filter(({ alert }) => !alert.includes("Audit"))) {
      for (const [name] of expr.matchAll(/spendgate_\w+/g)) assert.ok(exposed.has(name), `${alert} reads ${name}`);
    }
    const runaways = await query(rules.find(({ alert }) => alert === "SpendgateRunawaySession").expr);
    assert.deepEqual(runaways.map(({ labels }) => labels.session).sort(), ["loop", "writer"]);
  },
);
