import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { decode } from "@msgpack/msgpack";
import type { CachedReply, NewReply, ReplyCache } from "../../cache/reply-cache.ts";
import type { StoreClock } from "./clock.ts";
import { type Connection, within } from "./connection.ts";
import { decodeEntry, digest, nameOf, type Segment, SegmentWriter } from "./entries.ts";
import {
  GENERATIONS,
  getScript,
  indexScript,
  labelsScript,
  SEGMENT_ID_BYTES,
  SEGMENT_PREFIX,
  trimScript,
} from "./lua/cache.ts";
import { Standby } from "./standby.ts";

const MiB = 1024 * 1024;
const MAX_SEGMENT_BYTES = MiB / 8;

/** How long a segment lives if the script that files it never runs. */
const UNFILED_SEGMENT_MS = 60_000;

/** Replies are not cached while this much has yet to reach Redis. */
const MAX_UNSENT_BYTES = 32 * MiB;

/** A busy gateway sends puts this often rather than every turn, as most of a segment's cost is fixed. */
const PUT_INTERVAL_MS = 10;

/** A caller can see a reply just before the gateway that served it has stored it, so a miss looks once more. */
const SECOND_LOOK_MS = PUT_INTERVAL_MS + 12;

const MAX_STANDBY_BYTES = 8 * MiB;

/** The reply cache that a fleet shares. Puts travel together, and so do a turn's gets. */
export class RedisReplies implements ReplyCache {
  errors = 0;
  /** Of the whole fleet's cache, as last heard. */
  bytes = 0;
  private wantedBytes: number;
  /** Counters matter more than bodies, so the cache gets at most half of a Redis with a `maxmemory`. */
  private allowedBytes = Number.POSITIVE_INFINITY;
  private readonly puts = new SegmentWriter();
  private readonly standby: Standby;
  private unsentBytes = 0;
  /** Counts on from a random start, so that no two gateways name a segment alike. */
  private readonly segmentId = randomBytes((SEGMENT_ID_BYTES * 3) / 4);
  private lastPut: Promise<void> = Promise.resolve();
  private gets = new Map<string, ((entry: Buffer | undefined) => void)[]>();
  private putsScheduled = false;
  private putsSentAtMs = 0;
  private readonly connection: () => Connection | undefined;
  private readonly clock: StoreClock;
  private readonly timeoutMs: number;

  constructor(connection: () => Connection | undefined, clock: StoreClock, budgetBytes: number, timeoutMs: number) {
    this.connection = connection;
    this.clock = clock;
    this.wantedBytes = budgetBytes;
    this.timeoutMs = timeoutMs;
    this.standby = new Standby(Math.min(budgetBytes, MAX_STANDBY_BYTES));
  }

  private get budgetBytes(): number {
    return Math.min(this.wantedBytes, this.allowedBytes);
  }

  put(shelf: string, key: string, label: string, reply: NewReply, ttlMs: number): void {
    const { budgetBytes, puts } = this;
    const bytes = SegmentWriter.costOf(label, reply);
    if (puts.bytes + bytes > Math.min(MAX_SEGMENT_BYTES, budgetBytes / GENERATIONS)) this.sendPuts();
    if (bytes <= budgetBytes) puts.add(shelf, key, label, reply, this.clock.nowMs() + ttlMs);
    else puts.addRemoval(shelf, key);
    if (this.putsScheduled) return;
    this.putsScheduled = true;
    const send = (): void => {
      this.putsScheduled = false;
      this.sendPuts();
    };
    if (performance.now() - this.putsSentAtMs < PUT_INTERVAL_MS) setTimeout(send, PUT_INTERVAL_MS);
    else setImmediate(send);
  }

  async get(shelf: string, key: string): Promise<CachedReply | undefined> {
    const name = nameOf(shelf, key);
    if (!this.connection()) return this.fromStandby(name);
    const entry = await new Promise<Buffer | undefined>((resolve) => {
      if (this.gets.size === 0) setImmediate(() => void this.sendGets());
      const waiting = this.gets.get(name);
      if (waiting) waiting.push(resolve);
      else this.gets.set(name, [resolve]);
    });
    if (entry) return decodeEntry(entry);
    return this.connection() ? undefined : this.fromStandby(name);
  }

  async labels(shelf: string, count: number): Promise<string[]> {
    this.sendPuts();
    const reply = this.connection()?.run(labelsScript, [Buffer.from(digest(shelf), "latin1"), count]);
    const labels = reply && (await this.orMiss(reply));
    return labels ? (decode(labels) as string[]) : [];
  }

  resize(budgetBytes: number): void {
    this.wantedBytes = budgetBytes;
    this.standby.resize(Math.min(budgetBytes, MAX_STANDBY_BYTES));
  }

  /** Drops what has expired or exceeds the budget, and learns how much is in use and how much Redis can hold. */
  async trim(connection: Connection): Promise<void> {
    const [bytes, maxMemoryBytes] = decode(await connection.run(trimScript, [this.budgetBytes])) as [number, number];
    this.bytes = bytes;
    this.allowedBytes = maxMemoryBytes > 0 ? maxMemoryBytes / 2 : Number.POSITIVE_INFINITY;
  }

  /** Empties the cache, and says whether it held anything. */
  async drop(connection: Connection): Promise<boolean> {
    const [, , hadEntries] = decode(await connection.run(trimScript, [0])) as [number, number, boolean];
    return hadEntries;
  }

  /** Resolves when Redis has every put so far, or cannot be reached. */
  async flush(): Promise<void> {
    this.sendPuts();
    await this.orMiss(this.lastPut);
  }

  private fromStandby(name: string): CachedReply | undefined {
    this.sendPuts();
    return this.standby.get(name, this.clock.nowMs());
  }

  private sendPuts(): void {
    if (this.puts.bytes === 0) return;
    const segment = this.puts.take();
    this.putsSentAtMs = performance.now();
    this.standby.keep(segment);
    const connection = this.connection();
    if (this.unsentBytes > MAX_UNSENT_BYTES) this.errors++;
    else if (connection) this.lastPut = this.store(connection, segment);
  }

  private async store(connection: Connection, { entries, puts, bytes, expiresMs }: Segment): Promise<void> {
    this.segmentId.writeUInt32BE((this.segmentId.readUInt32BE() + 1) >>> 0);
    const id = this.segmentId.toString("base64url");
    this.unsentBytes += bytes;
    try {
      const [, used] = await Promise.all([
        connection.set(SEGMENT_PREFIX + id, entries, UNFILED_SEGMENT_MS),
        connection.run(indexScript, [this.budgetBytes, id, bytes, expiresMs, puts]),
      ]);
      this.bytes = decode(used) as number;
    } catch {
      this.errors++;
    }
    this.unsentBytes -= bytes;
  }

  private async sendGets(): Promise<void> {
    this.sendPuts();
    const { gets } = this;
    this.gets = new Map();
    const answer = (name: string, entry: Buffer | undefined): void => {
      for (const resolve of gets.get(name) ?? []) resolve(entry);
      gets.delete(name);
    };
    const look = async (): Promise<void> => {
      const names = [...gets.keys()];
      if (names.length === 0) return;
      const entries = await this.connection()?.run<(Buffer | null)[]>(getScript, [
        Buffer.from(names.join(""), "latin1"),
      ]);
      names.forEach((name, i) => {
        if (entries?.[i]?.length) answer(name, entries[i]);
      });
    };
    await this.orMiss(look().then(() => (gets.size > 0 ? sleep(SECOND_LOOK_MS).then(look) : undefined)));
    for (const name of [...gets.keys()]) answer(name, undefined);
  }

  private orMiss<T>(work: Promise<T>): Promise<T | undefined> {
    return within(work, this.timeoutMs).catch(() => {
      this.errors++;
      return undefined;
    });
  }
}
