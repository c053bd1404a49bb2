import type { Commit, Fields, Snapshot, Txn } from "../../policies/txn.ts";
import type { Unit } from "../../policies/usage.ts";
import type { ReplyCache } from "../cache/reply-cache.ts";
import type { Log } from "../log.ts";

export interface Store extends Snapshot {
  /** Other gateways write to it too, so `peek` may be stale and nothing here announces their changes. */
  readonly shared: boolean;
  readonly replies: ReplyCache;
  /**
   * Transactions take effect in the order of these calls, and their promises succeed in that order, once the
   * writes would outlive `kill -9`. Rejects with `StoreUnavailable` within a second; the store then takes back
   * whatever the transaction counted or leased, unless it is a settlement, which it still applies once.
   */
  commit(txn: Txn): Promise<Commit>;
  /** The row as it stands now. Afterwards `peek` knows it too. Rejects like `commit`. */
  read(key: string): Promise<Fields>;
  /** Over all live sessions in the store, without a walk over them. */
  concentration(): Promise<Concentration>;
  /** The live sessions that spent most, most first. `count` is at most 100. */
  topSessions(unit: Unit, count: number): Promise<RankedSession[]>;
  health(): StoreHealth;
  /** Applies reloaded settings. */
  resize(sizes: StoreSizes): void;
  close(): Promise<void>;
}

export interface StoreSizes {
  readonly maxSessions: number;
  readonly cacheBytes: number;
}

export interface StoreOptions extends StoreSizes {
  readonly log: Log;
  /** Stands in for the wall clock, in tests and in replay. */
  readonly clock?: () => number;
}

export interface StoreHealth {
  readonly up: boolean;
  /** Failed operations since start. */
  readonly errors: number;
  /** Times that the store was found to have lost what it held. */
  readonly resets: number;
  readonly cacheBytes: number;
}

export interface RankedSession {
  /** The session's row. */
  readonly key: string;
  readonly amount: number;
}

export interface Concentration {
  readonly sessions: number;
  readonly units: Readonly<Record<Unit, Spread>>;
}

/** How one unit is spread over live sessions, those that spent none of it included. All 0 when none spent any. */
export interface Spread {
  readonly total: number;
  /** The share of the top 1% and the top 10% of sessions, each rounded up to whole sessions. */
  readonly top1Share: number;
  readonly top10Share: number;
  readonly gini: number;
  /** Sessions that spent something, and at least 10 times the mean of the others. A lone session is not one. */
  readonly runaways: number;
  /** Points `[share of sessions, share of spend]`, biggest spenders first, from [0, 0] to [1, 1]. */
  readonly curve: readonly (readonly [number, number])[];
}

export class StoreUnavailable extends Error {}
