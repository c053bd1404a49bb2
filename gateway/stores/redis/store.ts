import { decode } from "@msgpack/msgpack";
import type { Commit, Fields, Txn, Value } from "../../../policies/txn.ts";
import type { Unit } from "../../../policies/usage.ts";
import {
  type Concentration,
  type RankedSession,
  type Store,
  type StoreHealth,
  type StoreOptions,
  type StoreSizes,
  StoreUnavailable,
} from "../store.ts";
import { StoreClock } from "./clock.ts";
import { type Connection, type Script, within } from "./connection.ts";
import { concentration, topSessions } from "./figures.ts";
import { Lane } from "./lane.ts";
import { type Connections, Link } from "./link.ts";
import { Mirror } from "./mirror.ts";
import { RedisReplies } from "./replies.ts";
import { parseRedisUrl, type RedisTarget } from "./url.ts";

const HEARTBEATS_PER_LEASE = 8;
const MAX_HEARTBEAT_MS = 1000;

/** The cache's connection may have megabytes to carry first, but silence for this long means that it is dead. */
const BULK_TIMEOUT_MS = 30_000;
const CLOSE_GRACE_MS = 2000;

/** The store that a fleet shares, on Redis or Valkey. docs/scaling.md describes the URL and every failure. */
export async function openRedisStore(url: string, options: StoreOptions): Promise<Store> {
  const store = new RedisStore(parseRedisUrl(url), options);
  await store.start();
  return store;
}

class RedisStore implements Store {
  readonly shared = true;
  readonly replies: RedisReplies;
  private readonly target: RedisTarget;
  private readonly log: StoreOptions["log"];
  private readonly clock: StoreClock;
  private readonly mirror = new Mirror();
  private readonly lane: Lane;
  private readonly link: Link;
  private heartbeat: NodeJS.Timeout | undefined;
  private trimming = false;
  private closed: Promise<void> | undefined;

  constructor(target: RedisTarget, options: StoreOptions) {
    this.target = target;
    this.log = options.log;
    this.clock = new StoreClock(options.clock);
    this.lane = new Lane(target, options, this.clock, this.mirror);
    this.link = new Link(target, options.clock, options.log, {
      prepare: (connections) => this.prepare(connections),
      serve: (connections) => this.lane.serve(connections),
      interrupt: (reason) => this.lane.interrupt(reason),
    });
    const bulk = (): Connection | undefined => this.link.connections?.bulk;
    this.replies = new RedisReplies(bulk, this.clock, options.cacheBytes, target.timeoutMs / 2);
  }

  async start(): Promise<void> {
    await this.link.start();
    const everyMs = Math.min(MAX_HEARTBEAT_MS, this.target.leaseMs / HEARTBEATS_PER_LEASE);
    this.heartbeat = setInterval(() => {
      this.lane.requestTending();
      void this.trimCache();
    }, everyMs);
  }

  nowMs(): number {
    return this.clock.nowMs();
  }

  peek(key: string): Fields {
    return this.mirror.peek(key, this.clock);
  }

  commit(txn: Txn): Promise<Commit> {
    return this.lane.commit(txn);
  }

  async read(key: string): Promise<Fields> {
    return (await this.lane.read(key)) ?? this.readByPages(key);
  }

  concentration(): Promise<Concentration> {
    return concentration(this.run);
  }

  topSessions(unit: Unit, count: number): Promise<RankedSession[]> {
    return topSessions(this.run, unit, count);
  }

  health(): StoreHealth {
    const { lane, replies } = this;
    return {
      up: !lane.outage,
      errors: lane.errors + replies.errors,
      resets: lane.member.resets,
      cacheBytes: replies.bytes,
    };
  }

  resize({ maxSessions, cacheBytes }: StoreSizes): void {
    this.lane.maxSessions = maxSessions;
    this.replies.resize(cacheBytes);
  }

  close(): Promise<void> {
    this.closed ??= this.shutDown();
    return this.closed;
  }

  private async shutDown(): Promise<void> {
    const { timeoutMs } = this.target;
    clearInterval(this.heartbeat);
    await this.replies.flush();
    this.lane.close();
    await this.link.stop(Math.max(CLOSE_GRACE_MS, timeoutMs));
    const { owed } = this.lane.outbox;
    if (owed > 0)
      this.log.error({ owed }, "Redis is away, so the last settlements are lost and their holds get charged");
  }

  private async prepare({ main, bulk }: Connections): Promise<void> {
    const { timeoutMs } = this.target;
    try {
      await this.lane.resume(main);
    } catch (error) {
      if (/\bOOM\b/.test((error as Error).message) && (await within(this.replies.drop(bulk), timeoutMs))) {
        this.log.warn("Redis is full, so the reply cache was emptied to make room for counts");
      }
      throw error;
    }
    await within(this.replies.trim(bulk), timeoutMs);
  }

  private async trimCache(): Promise<void> {
    const bulk = this.link.connections?.bulk;
    if (!bulk || this.trimming) return;
    this.trimming = true;
    await within(this.replies.trim(bulk), BULK_TIMEOUT_MS).catch((error: Error) => bulk.fail(error));
    this.trimming = false;
  }

  private readonly run = (script: Script, args: readonly (string | number)[]): Promise<Buffer> =>
    this.ask((connection) => connection.run(script, args));

  private async readByPages(key: string): Promise<Fields> {
    const pairs: Value[] = [];
    let cursor = "0";
    do {
      const [next, page] = await this.ask((connection) => connection.scan(`wide:${key}`, cursor));
      for (const [i, bytes] of page.entries()) pairs.push(i % 2 === 0 ? bytes.toString() : (decode(bytes) as Value));
      cursor = next.toString();
    } while (cursor !== "0");
    return this.mirror.replace(key, Number.POSITIVE_INFINITY, pairs);
  }

  /** For what may go beside the lane, as it changes no count. */
  private async ask<T>(send: (connection: Connection) => Promise<T>): Promise<T> {
    try {
      const connection = this.link.connections?.main;
      if (!connection) throw this.lane.outage;
      return await within(send(connection), this.target.timeoutMs);
    } catch (error) {
      this.lane.errors++;
      throw (
        this.lane.outage ?? new StoreUnavailable(`Redis at ${this.target.name} failed: ${(error as Error).message}`)
      );
    }
  }
}
