import { setImmediate as nextTurn } from "node:timers/promises";
import type { Commit, Fields, Txn } from "../../policies/txn.ts";
import type { Unit } from "../../policies/usage.ts";
import { LocalCache } from "../cache/local-cache.ts";
import { Books } from "./local/books.ts";
import type { Concentration, RankedSession, Store, StoreHealth, StoreOptions, StoreSizes } from "./store.ts";
import { newFields } from "./writes.ts";

const SWEEP_INTERVAL_MS = 500;
/** Rows looked at in one turn of the event loop. */
const SWEEP_SLICE = 64;
/** A report waits for this many slices at most, so a mass expiry cannot hold up a scrape. */
const SLICES_BEFORE_REPORT = 128;

export function openMemoryStore(options: StoreOptions): Store {
  return new MemoryStore(options, new Books(options.maxSessions));
}

/** Counts that last as long as the process. The embedded store adds a journal to it. */
export class MemoryStore implements Store {
  readonly shared = false;
  readonly replies: LocalCache;
  readonly nowMs: () => number;
  protected readonly books: Books;
  private sweeper: NodeJS.Timeout;

  constructor({ clock, cacheBytes }: StoreOptions, books: Books) {
    this.nowMs = clock ? (): number => Math.floor(clock()) : Date.now;
    this.books = books;
    this.replies = new LocalCache(cacheBytes, this.nowMs);
    this.sweeper = this.sweepIn(SWEEP_INTERVAL_MS);
  }

  peek(key: string): Fields {
    const { table } = this.books;
    return table.fieldsAt(table.live(key, this.nowMs()));
  }

  commit(txn: Txn): Promise<Commit> {
    return Promise.resolve(this.books.apply(txn, this.nowMs(), undefined));
  }

  async read(key: string): Promise<Fields> {
    const fields = this.peek(key);
    const copy = newFields();
    for (const name in fields) if (fields[name] !== undefined) copy[name] = fields[name];
    return copy;
  }

  async concentration(): Promise<Concentration> {
    await this.catchUp();
    const { sessions, rankings } = this.books.table;
    const { calls, tokens, usd } = rankings;
    return {
      sessions,
      units: { calls: calls.spread(sessions), tokens: tokens.spread(sessions), usd: usd.spread(sessions) },
    };
  }

  async topSessions(unit: Unit, count: number): Promise<RankedSession[]> {
    await this.catchUp();
    const { rankings, index } = this.books.table;
    return rankings[unit].amounts
      .greatest(count)
      .map(({ slot, value }) => ({ key: index.keyAt(slot) as string, amount: value }));
  }

  health(): StoreHealth {
    return { up: true, errors: 0, resets: 0, cacheBytes: this.replies.bytes };
  }

  resize({ maxSessions, cacheBytes }: StoreSizes): void {
    this.books.maxSessions = maxSessions;
    this.replies.resize(cacheBytes);
  }

  async close(): Promise<void> {
    clearTimeout(this.sweeper);
  }

  private sweepSlice(): boolean {
    return this.books.table.sweep(this.nowMs(), SWEEP_SLICE);
  }

  private sweepIn(delayMs: number): NodeJS.Timeout {
    return setTimeout(() => {
      this.sweeper = this.sweepIn(this.sweepSlice() ? 1 : SWEEP_INTERVAL_MS);
    }, delayMs).unref();
  }

  private async catchUp(): Promise<void> {
    for (let slices = 0; slices < SLICES_BEFORE_REPORT && this.sweepSlice(); slices++) await nextTurn();
  }
}
