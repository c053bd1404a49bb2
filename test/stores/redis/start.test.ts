import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { needsPrograms } from "../../support/needs.ts";
import { needsRedis, PATIENT, redis, sentinel } from "../../support/redis.ts";
import { until } from "../../support/until.ts";
import { add, fieldsOf, row, txn } from "../transactions.ts";
import { admission, open, reply, settling, up } from "./stores.ts";

describe("opening a Redis store", needsRedis, () => {
  test("a wrong or missing password is named, and never shown", async (t) => {
    const { port } = await redis(t, { password: "right" });
    await assert.rejects(open(t, `redis://:hunter2@127.0.0.1:${port}`), {
      message: `Redis at 127.0.0.1:${port} refused the user name or password in the URL`,
    });
    await assert.rejects(open(t, `redis://127.0.0.1:${port}`), /needs a password/);
  });

  test("so is a wrong password behind Sentinel or on a Cluster", async (t) => {
    const { url } = await sentinel(t, { password: "right" });
    for (const wrong of [url.replace(":right@", ":hunter2@"), url.replace("=sentinel-right", "=hunter2")]) {
      await assert.rejects(open(t, wrong), /^Error: Redis at [\d.:]+ refused the user name or password in the URL$/);
    }
    const { port } = await redis(t, { password: "right", config: { "cluster-enabled": "yes" } });
    await assert.rejects(open(t, `redis+cluster://:hunter2@127.0.0.1:${port}`), /refused the user name or password/);
  });

  test("a Cluster works over TLS", needsPrograms("openssl"), async (t) => {
    const config = { "cluster-enabled": "yes", "tls-cluster": "yes", "cluster-announce-ip": "127.0.0.1" };
    const node = await redis(t, { tls: true, password: "right", config });
    await node.call("cluster", "addslotsrange", 0, 16383);
    const store = await open(t, `${node.url.replace("rediss", "rediss+cluster")}&start_wait=1m`);
    assert.equal((await store.commit(admission())).ok, true);
  });

  test("a server that quotes the password back is not repeated", async (t) => {
    const { port } = await redis(t, { config: { "rename-command": 'AUTH ""' } });
    const error = await open(t, `redis://:hunter2@127.0.0.1:${port}?start_wait=0`).catch((error) => error);
    assert.match(error.message, /unknown command/);
    assert.doesNotMatch(error.stack, /hunter2/);
  });

  test("a Redis that may evict is refused, even with CONFIG disabled", async (t) => {
    const { url } = await redis(t, { config: { "maxmemory-policy": "volatile-lru", "rename-command": 'CONFIG ""' } });
    await assert.rejects(open(t, url), /maxmemory-policy is volatile-lru\. Set it to noeviction$/);
  });

  test("a Redis that starts to evict is out of use until it stops", async (t) => {
    const server = await redis(t);
    const store = await open(t, `${server.url}&lease=500ms`);
    await server.call("config", "set", "maxmemory-policy", "allkeys-lru");
    await until(() => store.logged.some((line) => line.includes("allkeys-lru")));
    await assert.rejects(store.commit(admission()), /may evict/);
    await server.call("config", "set", "maxmemory-policy", "noeviction");
    await up(store);
  });

  test("the format is recorded, and an unknown one is refused untouched", async (t) => {
    const server = await redis(t);
    await (await open(t, server.url)).close();
    assert.equal(await server.call("hget", "{spendgate}:meta", "format"), "1");
    await server.call("hset", "{spendgate}:meta", "format", "2");
    const before = await server.call("hgetall", "{spendgate}:meta");
    await assert.rejects(open(t, server.url), /holds data in format 2, and this version of spendgate reads format 1/);
    assert.deepEqual(await server.call("hgetall", "{spendgate}:meta"), before);
  });

  test("the wrong scheme or database says which", async (t) => {
    const { port } = await redis(t);
    await assert.rejects(open(t, `redis+cluster://127.0.0.1:${port}?${PATIENT}`), /is not a cluster: use redis:/);
    await assert.rejects(open(t, `redis://127.0.0.1:${port}/99`), /has no database of that number/);
  });

  test("an untrusted certificate is refused", needsPrograms("openssl"), async (t) => {
    const { address } = await redis(t, { tls: true });
    await assert.rejects(open(t, address), /failed the TLS handshake: self.signed certificate/);
  });

  test("a Redis that is late is waited for, and one that never comes is an error", async (t) => {
    const server = await redis(t);
    await server.kill();
    await assert.rejects(open(t, `${server.url}&start_wait=100ms`), /is unavailable: connect ECONNREFUSED/);
    const opening = open(t, `${server.url}&start_wait=1m`);
    await server.restart();
    assert.equal((await opening).health().up, true);
  });

  test("the documented ACL is enough, and a narrower one is named", async (t) => {
    const server = await redis(t);
    const rules = "on >pw ~{spendgate}:* +@read +@write +@scripting +@connection -@dangerous +info +time".split(" ");
    await server.call("acl", "setuser", "gate", ...rules);
    const url = `redis://gate:pw@127.0.0.1:${server.port}/1?${PATIENT}`;
    const store = await open(t, url);
    await store.commit(settling((await store.commit(admission("s:a"))).lease, "s:a"));
    store.replies.put("shelf", "key", "label", reply("body"), 60_000);
    assert.equal((await store.replies.get("shelf", "key")).body.toString(), "body");
    assert.equal((await store.concentration()).sessions, 1);
    await store.close();
    assert.deepEqual(await server.call("acl", "log"), []);
    await server.call("acl", "setuser", "gate", "-info");
    await assert.rejects(open(t, url), /does not allow this user/);
  });

  test("deployments with different prefixes share nothing", async (t) => {
    const { url } = await redis(t);
    const [eu, us] = [await open(t, `${url}&prefix=eu`), await open(t, `${url}&prefix=us`)];
    await eu.commit(txn([row("s:a", [add("calls")])]));
    eu.replies.put("shelf", "key", "", reply("eu"), 60_000);
    assert.ok(await eu.replies.get("shelf", "key"));
    assert.deepEqual([await fieldsOf(us, "s:a"), await us.replies.get("shelf", "key")], [{}, undefined]);
  });
});
