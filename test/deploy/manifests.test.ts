import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { parse, parseAllDocuments } from "yaml";
import { readPolicy } from "../../gateway/config.ts";
import { parseRedisUrl } from "../../gateway/stores/redis/url.ts";

const path = (name) => fileURLToPath(new URL(`../../deploy/${name}`, import.meta.url));
const read = (name) => readFileSync(path(name), "utf8");
const compose = parse(read("compose.yaml").replace(/\$\{(\w+):\?[^}]*\}/g, "a-long-value-for-$1"), { merge: true });
const resources = ["gateway", "redis", "service-monitor"].flatMap((name) =>
  parseAllDocuments(read(`kubernetes/${name}.yaml`)).map((document) => document.toJS()),
);
const ofKind = (kind) => resources.filter((resource) => resource.kind === kind);
const selects = (selector, labels = {}) => Object.entries(selector).every(([name, value]) => labels[name] === value);

test("the deployed policy loads with the variables that Compose sets, and names its Redis", async () => {
  const env = compose.services["gateway-1"].environment;
  const { settings } = await readPolicy([path("kubernetes/policy/app.yaml")], { env, flags: {} });
  assert.equal(parseRedisUrl(settings.store).name, "redis:6379");
});

test("Compose publishes ports on loopback only, and runs the gateways that Prometheus scrapes", () => {
  for (const port of Object.values(compose.services).flatMap(({ ports = [] }) => ports)) {
    assert.match(port, /^127\.0\.0\.1:/);
  }
  const gateways = Object.keys(compose.services).filter((name) => compose.services[name].build);
  assert.deepEqual(
    parse(read("prometheus/prometheus.yml")).scrape_configs[0].static_configs[0].targets,
    gateways.map((name) => `${name}:9464`),
  );
});

test("each Kubernetes service reaches a port of one workload, and the monitor finds the admin service", () => {
  const pods = [...ofKind("Deployment"), ...ofKind("StatefulSet")].map(({ spec }) => spec.template);
  for (const { spec } of ofKind("Service")) {
    const selected = pods.filter(({ metadata }) => selects(spec.selector, metadata.labels));
    assert.equal(selected.length, 1);
    assert.ok(selected[0].spec.containers[0].ports.some(({ name }) => name === spec.ports[0].targetPort));
  }
  const [{ spec }] = ofKind("ServiceMonitor");
  const monitored = ofKind("Service").filter(({ metadata }) => selects(spec.selector.matchLabels, metadata.labels));
  assert.deepEqual(
    monitored.map((service) => service.spec.ports[0].name),
    [spec.endpoints[0].port],
  );
});
