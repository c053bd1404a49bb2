import type { Commit, LeaseId, Txn, Value } from "../../../policies/txn.ts";
import type { Entry, Waiter } from "./batch.ts";
import { APPLIED } from "./lua/commit.ts";
import { reopen, takeBack } from "./repairs.ts";

/** Keeps a script call to a few milliseconds, during which Redis serves nobody else. */
export const MAX_BATCH_TXNS = 256;

/** While Redis is away. Those that close a lease are kept beyond it: there are only as many as calls in flight. */
export const MAX_WAITING_SETTLEMENTS = 50_000;

/** `[time, outcomes, what each set replaced]` of a gateway's last batch. */
export type Receipt = [number, number[], Value[]];

/** What this gateway still owes Redis: transactions to send, the batch whose fate is unknown, and open leases. */
export class Outbox {
  /** Numbers the latest batch. */
  sequence = 0;
  private queue: Entry[] = [];
  private inDoubt: Entry[] = [];
  private readonly leases = new Map<LeaseId, Txn>();
  private lastLease = 0;

  get waiting(): number {
    return this.queue.length;
  }

  get owed(): number {
    return this.queue.length + this.inDoubt.length;
  }

  add(txn: Txn, waiter: Waiter<Commit> | undefined): void {
    const { rows, lease, settles } = txn;
    const opens = lease ? ++this.lastLease : 0;
    this.queue.push({ txn, rows, sure: settles !== undefined, opens, closes: settles?.lease ?? 0, waiter });
  }

  /** The entries of the next batch. They are in doubt until `confirm` or `recover`. */
  take(): readonly Entry[] {
    this.sequence++;
    this.inDoubt = this.queue.splice(0, MAX_BATCH_TXNS);
    return this.inDoubt;
  }

  confirm(outcomes: readonly number[]): void {
    this.inDoubt.forEach(({ opens, closes, txn }, i) => {
      if (outcomes[i] !== APPLIED) return;
      if (opens) this.leases.set(opens, txn);
      if (closes) this.leases.delete(closes);
    });
    this.inDoubt = [];
  }

  /** Redis refused the batch whole, so it can go again. */
  putBack(): void {
    this.queue = this.inDoubt.concat(this.queue);
    this.inDoubt = [];
  }

  /** Fails everyone who waits, and keeps only what must still be sent or resolved. Returns how many failed. */
  fail(error: Error): number {
    const waited = this.inDoubt.concat(this.queue).filter((entry) => entry.waiter);
    for (const entry of waited) {
      entry.waiter?.reject(error);
      entry.waiter = undefined;
    }
    this.queue = this.queue.filter((entry) => entry.sure);
    return waited.length;
  }

  /** Every lease that Redis may hold in this gateway's name. */
  possibleLeases(): LeaseId[] {
    return [...this.leases.keys(), ...this.inDoubt.map((entry) => entry.opens).filter((id) => id > 0)];
  }

  /**
   * Resolves the batch in doubt, given its receipt if it applied, and reopens the leases that Redis no longer holds,
   * given as `[id, when it lapsed or 0]`. The repairs go ahead of everything that waits.
   */
  recover(receipt: Receipt | undefined, missing: readonly [LeaseId, number][]): void {
    const [atMs, outcomes, replaced] = receipt ?? [0, [], []];
    const resolved = this.inDoubt.flatMap((entry, i) => {
      if (outcomes[i] === APPLIED) return entry.sure ? [] : takeBack(entry, atMs, replaced);
      return entry.sure ? entry : [];
    });
    this.confirm(outcomes);
    const reopened = missing.flatMap(([id, lapsedAtMs]) => {
      const txn = this.leases.get(id);
      this.leases.delete(id);
      return txn ? reopen(id, txn, lapsedAtMs) : [];
    });
    this.queue = reopened.concat(resolved, this.queue);
  }
}
