import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { spawnChild } from "./children.ts";
import { needsPrograms } from "./needs.ts";
import { reservePort } from "./ports.ts";
import { until } from "./until.ts";

export const needsRedis = needsPrograms("redis-server");

/**
 * For a store URL. A busy test machine can keep Redis off the processor for longer than the default timeout,
 * and only the tests about outages should see one.
 */
export const PATIENT = "timeout=30s";

/** Resolves once the server listens. */
async function launch(program, args) {
  const child = spawnChild(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  let log = "";
  const listening = new Promise((resolve) => {
    child.stdout.setEncoding("utf8").on("data", (text) => {
      log += text;
      if (/ready to accept connections|Sentinel ID is/i.test(log)) resolve(true);
    });
  });
  if (await Promise.race([listening, once(child, "close").then(() => false)])) return { child, exited };
  throw new Error(`${program} did not start: ${log}`);
}

function certificate(dir) {
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", [...request.split(" "), ...names, "-out", cert, "-keyout", key], { stdio: "ignore" });
  return { cert, key };
}

/**
 * A Redis on a free loopback port until the test ends. `config` holds lines of redis.conf, as
 * `{ appendonly: "yes" }`; without that one it restarts empty. `tls` requires a client certificate too.
 * `url` is a patient store URL, and `address` is the same with no options.
 */
export async function redis(t, { program = "redis-server", config = {}, password, tls = false, args = [] } = {}) {
  const dir = mkdtempSync(join(tmpdir(), "spendgate-redis-"));
  const file = join(dir, "redis.conf");
  const files = tls ? certificate(dir) : undefined;
  const port = await reservePort();
  const lines = {
    bind: "127.0.0.1",
    port: tls ? 0 : port,
    dir,
    // While a sync is under way, `everysec` answers before it writes, and `kill -9` would lose that write.
    ...(args.includes("--sentinel") ? {} : { save: '""', appendfsync: "no", "repl-diskless-sync-delay": 0 }),
    ...(config["cluster-enabled"] && { "cluster-port": await reservePort() }),
    ...(password && { requirepass: JSON.stringify(password) }),
    ...(files && {
      "tls-port": port,
      "tls-cert-file": files.cert,
      "tls-key-file": files.key,
      "tls-ca-cert-file": files.cert,
    }),
    ...config,
  };
  writeFileSync(
    file,
    Object.entries(lines).reduce((text, [name, value]) => `${text}${name} ${value}\n`, ""),
  );
  let running = await launch(program, [file, ...args]);
  const kill = async (signal = "SIGKILL") => {
    running.child.kill(signal);
    await running.exited;
  };
  // Added from within a hook, this runs after those of the stores and gateways that use the server.
  t.after(() => t.after(() => kill().then(() => rmSync(dir, { recursive: true, force: true }))));
  const address = `${tls ? "rediss" : "redis"}://${password ? `:${encodeURIComponent(password)}@` : ""}127.0.0.1:${port}`;
  const pem = files && { ca: readFileSync(files.cert), cert: readFileSync(files.cert), key: readFileSync(files.key) };
  return {
    url: `${address}?${PATIENT}${files ? `&ca=${files.cert}&cert=${files.cert}&key=${files.key}` : ""}`,
    address,
    port,
    kill,
    /** Stops answering, with its sockets open. */
    freeze: () => running.child.kill("SIGSTOP"),
    thaw: () => running.child.kill("SIGCONT"),
    /** `kill -9` unless it is dead already, then a new process on the same port and directory. */
    async restart() {
      await kill();
      running = await launch(program, [file, ...args]);
    },
    /** Runs one command on a connection of its own. */
    async call(...command) {
      const client = new Redis({ host: "127.0.0.1", port, password, tls: pem, protocol: 2, enableReadyCheck: false });
      try {
        return await client.call(...command);
      } finally {
        client.disconnect();
      }
    },
  };
}

/** Resolves once `replica` holds everything that `primary` holds now. */
export async function replicated(primary, replica) {
  const offset = async (server, name) =>
    Number(new RegExp(`${name}:(\\d+)`).exec(await server.call("info", "replication"))?.[1]);
  await until(async () => /master_link_status:up/.test(await replica.call("info", "replication")));
  const target = await offset(primary, "master_repl_offset");
  await until(async () => (await offset(replica, "slave_repl_offset")) >= target);
}

/** A primary, a replica and one Sentinel that fails over only when `failOver` tells it to. */
export async function sentinel(t, { password } = {}) {
  const primary = await redis(t, { password });
  const config = { replicaof: `127.0.0.1 ${primary.port}`, ...(password && { masterauth: password }) };
  const replica = await redis(t, { password, config });
  await replicated(primary, replica);
  const watcher = await redis(t, {
    args: ["--sentinel"],
    password: password && `sentinel-${password}`,
    config: {
      "sentinel monitor": `main 127.0.0.1 ${primary.port} 1`,
      "sentinel down-after-milliseconds": "main 600000",
      ...(password && { "sentinel auth-pass": `main ${password}` }),
    },
  });
  const address = `redis+sentinel://${password ? `:${password}@` : ""}127.0.0.1:${watcher.port}/main`;
  const failOver = async () => {
    await until(() => watcher.call("sentinel", "failover", "main").catch(() => false));
    await until(
      async () => Number((await watcher.call("sentinel", "get-master-addr-by-name", "main"))[1]) === replica.port,
    );
  };
  const url = `${address}?${PATIENT}${password ? `&sentinel_password=sentinel-${password}` : ""}`;
  return { url, address, primary, replica, failOver };
}

/** Three primaries that share the slots. `addReplica(key)` gives one to the primary that holds a key. */
export async function cluster(t) {
  const nodes = await Promise.all([0, 1, 2].map(() => redis(t, { config: { "cluster-enabled": "yes" } })));
  const [, bus] = await nodes[0].call("config", "get", "cluster-port");
  for (const [i, node] of nodes.entries()) {
    await node.call("cluster", "set-config-epoch", i + 1);
    await node.call("cluster", "addslotsrange", i * 5462, Math.min(16383, i * 5462 + 5461));
    if (i > 0) await node.call("cluster", "meet", "127.0.0.1", nodes[0].port, bus);
  }
  for (const node of nodes) await until(async () => /cluster_state:ok/.test(await node.call("cluster", "info")));
  const address = `redis+cluster://${nodes.map((node) => `127.0.0.1:${node.port}`).join(",")}`;
  const addReplica = async (key) => {
    const primary = nodes[Math.floor((await nodes[0].call("cluster", "keyslot", key)) / 5462)];
    const replica = await redis(t, { config: { "cluster-enabled": "yes" } });
    await replica.call("cluster", "meet", "127.0.0.1", nodes[0].port, bus);
    const id = await primary.call("cluster", "myid");
    await until(() => replica.call("cluster", "replicate", id).catch(() => false));
    await until(async () => /cluster_state:ok/.test(await replica.call("cluster", "info")));
    return { primary, replica };
  };
  return { url: `${address}?${PATIENT}`, address, addReplica };
}

/**
 * A network between a store and its Redis. `lose("replies")` or `lose("requests")` holds back that direction, at
 * once or from the first request with a given text in it. `heal()` cuts every connection and lets new ones through,
 * and `deliverLate()` then hands Redis the requests that were held back.
 */
export async function lossyNetwork(t, server) {
  const sockets = new Set();
  const held = [];
  let [losing, trigger] = [];
  const relay = createServer((near) => {
    const far = connect(server.port, "127.0.0.1");
    const late = [];
    held.push(late);
    near.on("data", (bytes) => {
      if (trigger && bytes.includes(trigger)) trigger = undefined;
      if (losing === "requests" && !trigger) late.push(bytes);
      else far.write(bytes);
    });
    far.on("data", (bytes) => (losing === "replies" && !trigger) || near.write(bytes));
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => {}).on("close", () => [near, far].map((end) => sockets.delete(end.destroy())));
    }
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const heal = () => {
    losing = undefined;
    for (const socket of sockets) socket.destroy();
  };
  t.after(() => t.after(() => heal(relay.close())));
  return {
    address: `redis://127.0.0.1:${relay.address().port}`,
    lose(direction, fromText) {
      [losing, trigger] = [direction, fromText];
    },
    heal,
    async deliverLate() {
      for (const late of held.splice(0).filter((chunks) => chunks.length > 0)) {
        const socket = connect(server.port, "127.0.0.1").resume();
        await once(socket.end(Buffer.concat([...late, Buffer.from("QUIT\r\n")])), "close");
      }
    },
  };
}
