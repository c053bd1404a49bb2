import assert from "node:assert/strict";
import { test } from "node:test";
import { parseRedisUrl } from "../../../gateway/stores/redis/url.ts";

function assertParses(url, expected) {
  const target = parseRedisUrl(url);
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, target[name]])), expected, url);
}

test("a bare host gets the defaults", () => {
  assertParses(" redis://cache\n", {
    topology: "single",
    addresses: [{ host: "cache", port: 6379 }],
    database: 0,
    password: undefined,
    tls: undefined,
    keyPrefix: "{spendgate}:",
    timeoutMs: 750,
    leaseMs: 8000,
  });
});

test("every part of a URL is read", () => {
  assertParses("redis://gate:pw@[::1]:7000/3?prefix=eu-1&timeout=2s&lease=30&start_wait=0", {
    name: "[::1]:7000",
    addresses: [{ host: "::1", port: 7000 }],
    username: "gate",
    password: "pw",
    database: 3,
    keyPrefix: "{eu-1}:",
    timeoutMs: 2000,
    leaseMs: 30_000,
    startWaitMs: 0,
  });
  assertParses("redis+sentinel://:pw@a,b:5000/main/2?sentinel_password=x+y%40z==", {
    topology: "sentinel",
    name: "a:26379,b:5000",
    primaryName: "main",
    database: 2,
    sentinelPassword: "x+y@z==",
  });
  assertParses("redis+cluster://a:1,b:2/", { topology: "cluster", name: "a:1,b:2" });
  assert.ok(parseRedisUrl("rediss+cluster://a").tls);
});

test("a password works escaped or as a provider prints it", () => {
  for (const password of ["a/b+c=", "p@ss:w#rd?", "日本語"]) {
    for (const written of [password, encodeURIComponent(password)]) {
      assertParses(`redis://:${written}@host:1/1?prefix=p`, { password, name: "host:1", database: 1 });
    }
  }
});

test("a mistake is named, and the URL is not quoted", () => {
  const mistakes = {
    "redis+ring://:hunter2@host": /must start with/,
    "redis://:hunter2": /needs HOST/,
    "redis://user:hunter2/0": /needs HOST/,
    "redis://:hunter2@host:70000": /needs HOST/,
    "redis://:hunter2@a,b": /several hosts/,
    "redis://:hunter2@host/hunter2": /database number/,
    "redis://:hunter2%@host": /%25/,
    "redis://host?hunter2=1": /unknown option.*prefix, timeout/,
    "redis://host?password=a@hunter2": /%40/,
    "redis://:hunter2@host?ca=x.pem": /unknown option/,
    "rediss://:hunter2@host?ca=no-such.pem": /ca file that cannot be read/,
    "redis://:hunter2@host?prefix=a}b": /prefix of 1 to 64/,
    "redis://:hunter2@host?prefix=a&prefix=b": /prefix twice/,
    "redis://:hunter2@host?timeout=soon": /duration from 50ms/,
    "redis+cluster://:hunter2@host/1": /only \/0/,
    "redis+sentinel://:hunter2@host": /primary's name/,
    "redis+sentinel://host:1/main?sentinel_password=a@hunter2": /%40/,
  };
  for (const [url, expected] of Object.entries(mistakes)) {
    assert.throws(
      () => parseRedisUrl(url),
      ({ message }) => expected.test(message) && !message.includes("hunter2"),
      url,
    );
  }
});
