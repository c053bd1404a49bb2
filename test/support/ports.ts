import { once } from "node:events";
import { createServer } from "node:net";

/** Below the range that systems give to `listen(0)` and to outgoing connections. */
const [FIRST_PORT, LAST_PORT] = [20_000, 30_000];

let next = FIRST_PORT;

function bind(port) {
  const server = createServer().listen(port, "127.0.0.1").unref();
  return once(server, "listening").then(
    () => server,
    (error) => (error.code === "EADDRINUSE" ? undefined : Promise.reject(error)),
  );
}

/**
 * A loopback port on which nothing listens, and which no other test takes, even while its server is down. Test files
 * run side by side, so a process claims an odd port by listening on the even one below it until it exits.
 */
export async function reservePort() {
  while (next < LAST_PORT) {
    const port = next + 1;
    next += 2;
    const trial = (await bind(port - 1)) && (await bind(port));
    if (!trial) continue;
    await once(trial.close(), "close");
    return port;
  }
  throw new Error(`no port is free from ${FIRST_PORT} to ${LAST_PORT}`);
}

/** An address that refuses every connection. */
export async function deadUrl() {
  return `http://127.0.0.1:${await reservePort()}`;
}
