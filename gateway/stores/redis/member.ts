import { randomUUID } from "node:crypto";
import { decode, encode } from "@msgpack/msgpack";
import type { LeaseId } from "../../../policies/txn.ts";
import type { Log } from "../../log.ts";
import type { Batch, BatchReply } from "./batch.ts";
import type { StoreClock } from "./clock.ts";
import { type Connection, type Script, within } from "./connection.ts";
import { commitScript } from "./lua/commit.ts";
import { leaveScript, resumeScript, tendScript } from "./lua/upkeep.ts";
import type { Outbox, Receipt } from "./outbox.ts";
import type { RedisTarget } from "./url.ts";

type ResumeReply = [now: number, storeId: string, sequence: number, Receipt | false, missing: [LeaseId, number][]];
type TendReply = [now: number, sequence: number | false, behind: boolean, dismissedLeases: number];

/** This gateway as one of a fleet: it joins, sends batches, proves that it lives, and leaves. One call at a time. */
export class Member {
  /** Times that Redis was found to have lost what it held. */
  resets = 0;
  private readonly id = randomUUID();
  private epoch = 0;
  private storeId: string | undefined;
  private confirmedSequence = 0;
  private resumedAtMs = Number.POSITIVE_INFINITY;
  private readonly target: RedisTarget;
  private readonly clock: StoreClock;
  private readonly outbox: Outbox;
  private readonly log: Log;

  constructor(target: RedisTarget, clock: StoreClock, outbox: Outbox, log: Log) {
    this.target = target;
    this.clock = clock;
    this.outbox = outbox;
    this.log = log;
  }

  /** Fences off whatever was sent before, and queues the repairs that its fate calls for. */
  async resume(connection: Connection): Promise<void> {
    this.epoch++;
    // A full Redis refuses to resume but still tends, which keeps our leases and lets sessions expire.
    await this.tend(connection);
    const leases = Buffer.from(encode(this.outbox.possibleLeases()));
    const reply = await this.ask<ResumeReply>(connection, resumeScript, [...this.identity(), randomUUID(), leases]);
    const [, storeId, sequence, receipt, missing] = reply;
    this.noticeLoss(storeId, sequence);
    this.outbox.recover(sequence === this.outbox.sequence && receipt ? receipt : undefined, missing);
    this.resumedAtMs = performance.now();
  }

  async send(connection: Connection, batch: Batch, maxSessions: number, timeoutMs: number): Promise<BatchReply> {
    const { sequence } = this.outbox;
    const bytes = batch.encode([
      this.id,
      this.epoch,
      this.confirmedSequence,
      sequence,
      this.target.leaseMs,
      maxSessions,
    ]);
    const reply = await this.ask<BatchReply>(connection, commitScript, [bytes], timeoutMs);
    if (reply) this.confirmedSequence = sequence;
    return reply;
  }

  /** `current` is false if Redis no longer knows this epoch or its last batch, and `behind` is true if more sessions are due. */
  async tend(connection: Connection): Promise<{ current: boolean; behind: boolean }> {
    // After an outage every heartbeat is overdue, so the others get time to come back before they count as dead.
    const mayDismiss = performance.now() - this.resumedAtMs > this.target.leaseMs / 4;
    const reply = await this.ask<TendReply>(connection, tendScript, [...this.identity(), Number(mayDismiss)]);
    const [, sequence, behind, leases] = reply;
    if (leases > 0) this.log.warn({ leases }, "a gateway stopped answering: its slots are free and its holds charged");
    return { current: sequence === this.confirmedSequence, behind };
  }

  interrupt(): void {
    this.resumedAtMs = Number.POSITIVE_INFINITY;
  }

  /** Leases that are still open are applied, as if this gateway had died. */
  async leave(connection: Connection): Promise<void> {
    await within(connection.run(leaveScript, this.identity()), this.target.timeoutMs);
  }

  private identity(): (string | number)[] {
    return [this.id, this.epoch, this.target.leaseMs];
  }

  private async ask<Reply extends [number, ...unknown[]] | false>(
    connection: Connection,
    script: Script,
    args: readonly (string | number | Buffer)[],
    timeoutMs = this.target.timeoutMs,
  ): Promise<Reply> {
    const sentMs = Date.now();
    const reply = decode(await within(connection.run(script, args), timeoutMs)) as Reply;
    if (reply) this.clock.observe(reply[0], sentMs);
    return reply;
  }

  private noticeLoss(storeId: string, sequence: number): void {
    const emptied = this.storeId !== undefined && storeId !== this.storeId;
    // 0 says only that Redis has no record of us, as after being dismissed while idle.
    const rolledBack = sequence > 0 && sequence < this.confirmedSequence;
    [this.storeId, this.confirmedSequence] = [storeId, sequence];
    if (!emptied && !rolledBack) return;
    this.resets++;
    const loss = emptied ? "came back empty, so every count starts again" : "lost its latest writes, so counts are low";
    this.log.error(`Redis at ${this.target.name} ${loss}`);
  }
}
