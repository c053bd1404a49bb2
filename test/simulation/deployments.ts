/**
 * The stores, and what can go wrong with each. `start(i)` opens gateway i's store. `faults` strike at once, and
 * resolve when the damage is dealt with; after a `kill` the gateway is started again. `read` disturbs no gateway.
 */

import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { silentLog } from "../../gateway/log.ts";
import { openStore } from "../../gateway/stores/open.ts";
import { crashCopy, storeDir } from "../stores/embedded/directories.ts";
import { fieldsWhenUp } from "../stores/redis/stores.ts";
import { lossyNetwork, PATIENT, redis } from "../support/redis.ts";
import { until } from "../support/until.ts";

const open = (location, clock) => openStore(location, { log: silentLog, maxSessions: 1000, cacheBytes: 1024, clock });

function local(locate, clock) {
  const deployment = {
    size: 1,
    faults: {},
    async start() {
      deployment.store = await open(locate(), clock);
      return deployment.store;
    },
    read: (key) => deployment.store.read(key),
    close: () => deployment.store.close(),
  };
  return deployment;
}

export const inMemory = () => (clock) => local(() => "memory", clock);

export const onDisk = () => (clock) => {
  let dir = storeDir();
  const deployment = local(() => dir, clock);
  const remove = (path) => deployment.store.close().then(() => rmSync(path, { recursive: true }));
  function kill() {
    const old = dir;
    dir = crashCopy(old);
    return remove(old);
  }
  return { ...deployment, faults: { kill }, close: () => remove(dir) };
};

/** Ends a gateway's lease now. A lease short enough to wait out would lapse under live gateways on a busy machine. */
const END_LEASE = `
local record = redis.call('HGET', KEYS[1], ARGV[1])
if not record then return 1 end
local epoch, _, sequence, receipt = cmsgpack.unpack(record)
redis.call('HSET', KEYS[1], ARGV[1], cmsgpack.pack(epoch, 0, sequence, receipt))
return 0`;
const META = "{spendgate}:meta";

export async function onRedis(t) {
  const server = await redis(t);
  const networks = [await lossyNetwork(t, server), await lossyNetwork(t, server)];
  const members = () => server.call("hkeys", META).then((fields) => fields.filter((one) => one.startsWith("gateway:")));
  let users = 0;

  return async (clock) => {
    await server.call("flushall");
    // It takes no calls, and its quick heartbeat soon finds a dead gateway.
    const onlooker = await open(`${server.url}&lease=500ms`, clock);
    const gateways = [];
    const known = new Set(await members());

    async function start(i) {
      const user = `gateway${++users}`;
      await server.call("acl", "setuser", user, "on", ">password", "~*", "+@all");
      const store = await open(
        `${networks[i].address.replace("//", `//${user}:password@`)}?${PATIENT}&lease=1h`,
        clock,
      );
      const member = (await members()).find((one) => !known.has(one));
      known.add(member);
      gateways[i] = { store, user, member };
      return store;
    }

    async function kill(i) {
      const { store, user, member } = gateways[i];
      networks[i].lose("requests");
      await server.call("acl", "deluser", user);
      networks[i].heal();
      await store.close();
      await until(() => server.call("eval", END_LEASE, 1, META, member));
    }

    const lose = (direction) => async (i) => {
      const { store } = gateways[i];
      const { errors } = store.health();
      networks[i].lose(direction);
      await sleep(3);
      networks[i].heal();
      await until(() => store.health().errors > errors);
      // A read goes behind the repairs and the settlements that are owed.
      await fieldsWhenUp(store, "unused");
    };

    return {
      size: 2,
      start,
      faults: { kill, "lose requests": lose("requests"), "lose replies": lose("replies") },
      read: (key) => onlooker.read(key),
      close: () => Promise.all([onlooker, ...gateways.map(({ store }) => store)].map((store) => store.close())),
    };
  };
}
