import { setImmediate as endOfTurn } from "node:timers/promises";
import type { Commit, Fields, Txn } from "../../../policies/txn.ts";
import { type StoreOptions, StoreUnavailable } from "../store.ts";
import { Batch, type BatchReply, type Entry, type Waiter } from "./batch.ts";
import type { StoreClock } from "./clock.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./link.ts";
import { APPLIED, FULL } from "./lua/commit.ts";
import { Member } from "./member.ts";
import type { Mirror } from "./mirror.ts";
import { MAX_BATCH_TXNS, MAX_WAITING_SETTLEMENTS, Outbox } from "./outbox.ts";
import type { RedisTarget } from "./url.ts";

const MAX_BATCH_READS = 64;
const NOTHING_READ: readonly never[] = [];

interface Read extends Waiter<Fields | undefined> {
  readonly key: string;
}

/**
 * Sends commits and reads in order, one batch at a time: what arrives while a batch is out forms the next. So the
 * busier the gateway, the less each call costs, and at most one batch is ever in doubt.
 */
export class Lane {
  errors = 0;
  maxSessions: number;
  /** Why commits are being rejected, if they are. */
  outage: StoreUnavailable | undefined = new StoreUnavailable("Redis is not connected yet");
  readonly outbox = new Outbox();
  readonly member: Member;
  private reads: Read[] = [];
  private waitingSinceMs = 0;
  private tendDue = false;
  private closing = false;
  private droppedSettlements = 0;
  private wake: (() => void) | undefined;
  private readonly target: RedisTarget;
  private readonly mirror: Mirror;
  private readonly log: StoreOptions["log"];

  constructor(target: RedisTarget, options: StoreOptions, clock: StoreClock, mirror: Mirror) {
    this.target = target;
    this.mirror = mirror;
    this.log = options.log;
    this.maxSessions = options.maxSessions;
    this.member = new Member(target, clock, this.outbox, options.log);
  }

  commit(txn: Txn): Promise<Commit> {
    if (this.outage) {
      if (txn.settles) this.keepSettlement(txn);
      return this.refuse(this.outage);
    }
    this.expectWork();
    return new Promise((resolve, reject) => this.outbox.add(txn, { resolve, reject }));
  }

  /** Undefined if the row is too large to read in one go. */
  read(key: string): Promise<Fields | undefined> {
    if (this.outage) return this.refuse(this.outage);
    this.expectWork();
    return new Promise((resolve, reject) => this.reads.push({ key, resolve, reject }));
  }

  requestTending(): void {
    this.tendDue = true;
    this.wake?.();
  }

  /** Makes `serve` send what is owed, leave the fleet and return. */
  close(): void {
    this.closing = true;
    this.outage = new StoreUnavailable("the store has closed");
    this.wake?.();
  }

  async resume(connection: Connection): Promise<void> {
    await this.member.resume(connection);
    this.mirror.clear();
    this.reopen();
  }

  async serve({ main, lost }: Connections): Promise<void> {
    lost.addEventListener("abort", () => this.wake?.());
    for (;;) {
      lost.throwIfAborted();
      if (this.hasWork()) await this.sendBatch(main);
      else if (this.closing) return this.member.leave(main);
      if (this.tendDue) await this.tend(main);
      if (!this.hasWork() && !this.tendDue && !this.closing && !lost.aborted) await this.idle();
      await endOfTurn();
    }
  }

  interrupt(reason: string): void {
    this.outage = new StoreUnavailable(reason);
    this.member.interrupt();
    this.errors += Math.max(1, this.outbox.fail(this.outage) + this.reads.length);
    for (const read of this.reads.splice(0)) read.reject(this.outage);
  }

  private refuse(outage: StoreUnavailable): Promise<never> {
    this.errors++;
    return Promise.reject(outage);
  }

  private keepSettlement(txn: Txn): void {
    if (txn.settles?.lease !== undefined || this.outbox.waiting < MAX_WAITING_SETTLEMENTS) {
      this.outbox.add(txn, undefined);
    } else if (this.droppedSettlements++ === 0) {
      this.log.error(`${MAX_WAITING_SETTLEMENTS} settlements wait for Redis; later calls will go uncounted`);
    }
  }

  /** Commits are taken again once an outage's backlog is too short to make them late. */
  private reopen(): void {
    if (!this.outage || this.closing || this.outbox.waiting > MAX_BATCH_TXNS) return;
    if (this.droppedSettlements > 0) this.log.error(`${this.droppedSettlements} settlements were lost in the outage`);
    [this.outage, this.droppedSettlements, this.waitingSinceMs] = [undefined, 0, performance.now()];
  }

  private hasWork(): boolean {
    return this.outbox.waiting > 0 || this.reads.length > 0;
  }

  private expectWork(): void {
    if (this.outbox.waiting > 0) return;
    this.waitingSinceMs = performance.now();
    this.wake?.();
  }

  private async idle(): Promise<void> {
    await new Promise<void>((resolve) => {
      this.wake = resolve;
    });
    this.wake = undefined;
  }

  private async tend(connection: Connection): Promise<void> {
    this.tendDue = false;
    const { current, behind } = await this.member.tend(connection);
    this.tendDue ||= behind;
    if (!current) await this.resume(connection);
  }

  private async sendBatch(connection: Connection): Promise<void> {
    const { timeoutMs } = this.target;
    // Time spent queueing counts, but Redis always gets a fair part: the delay may have been this process's own.
    const leftMs = this.outage ? timeoutMs : this.waitingSinceMs + timeoutMs - performance.now();
    const readKeys = this.reads.slice(0, MAX_BATCH_READS).map((read) => read.key);
    const batch = new Batch(this.outbox.take(), readKeys);
    const reply = await this.member.send(connection, batch, this.maxSessions, Math.max(leftMs, timeoutMs / 4));
    if (!reply) {
      // Redis lost what it held, or this process was paused for so long that it was dismissed.
      this.outbox.putBack();
      return this.resume(connection);
    }
    this.outbox.confirm(reply[1]);
    this.deliver(batch, reply, this.reads.splice(0, readKeys.length));
    this.reopen();
  }

  private deliver({ entries, keys }: Batch, reply: Exclude<BatchReply, false>, reads: readonly Read[]): void {
    const [nowMs, outcomes, values, listed] = reply;
    let valuesAt = 0;
    for (let i = 0; i < entries.length; i++) {
      const { txn, rows, opens, waiter } = entries[i] as Entry;
      const outcome = outcomes[i] as number;
      if (outcome === APPLIED) {
        const from = valuesAt;
        for (const row of rows) valuesAt += row.reads.length;
        if (rows === txn.rows) this.mirror.apply(txn.rows, nowMs);
        else this.mirror.forget(rows);
        const before = from === valuesAt ? NOTHING_READ : values.slice(from, valuesAt);
        waiter?.resolve({ ok: true, before, lease: opens || undefined });
      } else if (outcome === FULL) waiter?.resolve({ ok: false, reason: "full" });
      else waiter?.resolve({ ok: false, reason: "conflict", row: keys[outcome - 1] ?? "" });
    }
    if (listed.length === 0 && reads.length === 0) return;
    // These are the rows as the whole batch left them, so they replace what was just applied.
    const fresh = new Map<string, Fields>();
    for (const [number, [expiresMs, ...pairs]] of listed) {
      const key = keys[number - 1] as string;
      fresh.set(key, this.mirror.replace(key, expiresMs as number, pairs));
    }
    for (const read of reads) read.resolve(fresh.get(read.key));
  }
}
