import { createHash } from "node:crypto";
import { isIP } from "node:net";
import { Cluster, Redis, type RedisOptions } from "ioredis";
import type { Address, RedisTarget } from "./url.ts";

/** For one Sentinel or cluster node to answer, before the next is asked. */
const DISCOVERY_TIMEOUT_MS = 1000;

export class Script {
  readonly source: string;
  readonly sha: string;

  constructor(...parts: string[]) {
    this.source = parts.join("\n");
    this.sha = createHash("sha1").update(this.source).digest("hex");
  }
}

/**
 * One connection to the primary. It never resends, queues or reconnects: after a failure its owner must first
 * find out what Redis did.
 */
export class Connection {
  private readonly client: Redis | Cluster;
  private readonly target: RedisTarget;
  private readonly clock: (() => number) | undefined;
  /** Gives the connection up, and tells its owner why. */
  readonly fail: (cause: Error) => void;
  /** ioredis fails commands with "Connection is closed" and tells why only in an event. */
  private cause: Error | undefined;
  /** Scripts that have been sent in full. One that fails with NOSCRIPT runs late, after commands that followed it. */
  private readonly sent = new Set<Script>();

  constructor(target: RedisTarget, clock: (() => number) | undefined, onLost: (cause: Error) => void) {
    this.target = target;
    this.clock = clock;
    this.fail = onLost;
    this.client = createClient(target);
    this.client.on("error", (error: Error & { lastNodeError?: Error }) => {
      this.cause ??= error.lastNodeError ?? error;
    });
    this.client.on("end", () => onLost(this.cause ?? new Error("it closed the connection")));
  }

  async open(): Promise<void> {
    const { timeoutMs, addresses } = this.target;
    const opened = this.client.connect().catch((error: unknown) => Promise.reject(this.cause ?? error));
    await within(opened, timeoutMs + (addresses.length + 1) * DISCOVERY_TIMEOUT_MS);
    // ioredis stays in database 0 when SELECT fails.
    if (this.cause && this.target.topology !== "cluster") throw this.cause;
  }

  /**
   * The first key is the bare prefix, which never exists. Naming it beside one that does makes a cluster refuse
   * the script while its slot is half moved, so no script ever sees half the rows.
   */
  async run<Reply = Buffer>(script: Script, args: readonly (string | number | Buffer)[]): Promise<Reply> {
    const { keyPrefix } = this.target;
    const rest = [2, keyPrefix, `${keyPrefix}meta`, this.clock?.() ?? "", ...args];
    if (this.sent.has(script)) {
      try {
        return (await this.client.callBuffer("evalsha", script.sha, ...rest)) as Reply;
      } catch (error) {
        if (!(error as Error).message.startsWith("NOSCRIPT")) throw error;
      }
    }
    this.sent.add(script);
    return (await this.client.callBuffer("eval", script.source, ...rest)) as Reply;
  }

  set(key: string, value: Buffer, ttlMs: number): Promise<unknown> {
    return this.client.set(this.target.keyPrefix + key, value, "PX", ttlMs);
  }

  /** One page of a hash: the next cursor, then names and values in turn. */
  scan(key: string, cursor: string): Promise<[Buffer, Buffer[]]> {
    return this.client.hscanBuffer(this.target.keyPrefix + key, cursor, "COUNT", 500);
  }

  close(): void {
    if (this.client.status !== "end") this.client.disconnect();
  }
}

/** Rejects if `work` takes longer. A reply that arrived while this process was busy still counts as in time. */
export function within<T>(work: Promise<T>, timeoutMs: number): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new Error(`no answer within ${Math.round(timeoutMs)} ms`));
    // Sockets are read between timers and immediates. The second turn covers a reply that needs two reads.
    const timer = setTimeout(() => setImmediate(() => setImmediate(giveUp)), timeoutMs);
    work.finally(() => clearTimeout(timer)).then(resolve, reject);
  });
}

function createClient(target: RedisTarget): Redis | Cluster {
  const { addresses, tls } = target;
  const common = {
    username: target.username,
    password: target.password,
    protocol: 2,
    lazyConnect: true,
    enableReadyCheck: false,
    disableClientInfo: true,
    maintNotifications: "disabled",
    autoResendUnfulfilledCommands: false,
    disconnectTimeout: 0,
  } satisfies RedisOptions;
  if (target.topology === "cluster") {
    return new Cluster([...addresses], {
      redisOptions: { ...common, tls },
      lazyConnect: true,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      clusterRetryStrategy: null,
      // With a delay, ioredis would resend a command whose connection closed.
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      maxRedirections: 2,
      slotsRefreshTimeout: Math.max(DISCOVERY_TIMEOUT_MS, target.timeoutMs),
      // Certificates name hosts, so ioredis must not swap the names for addresses.
      dnsLookup: (host, done) => done(null, host),
    });
  }
  const single = { ...common, db: target.database, enableOfflineQueue: false, retryStrategy: null };
  if (target.topology === "single") {
    const { host, port } = addresses[0] as Address;
    return new Redis({ ...single, host, port, tls: tls && { ...tls, servername: isIP(host) ? undefined : host } });
  }
  return new Redis({
    ...single,
    sentinels: [...addresses],
    name: target.primaryName,
    sentinelUsername: target.sentinelUsername,
    sentinelPassword: target.sentinelPassword,
    sentinelRetryStrategy: () => null,
    sentinelCommandTimeout: DISCOVERY_TIMEOUT_MS,
    failoverDetector: true,
    enableTLSForSentinelMode: tls !== undefined,
    sentinelTLS: tls,
    tls,
  });
}
