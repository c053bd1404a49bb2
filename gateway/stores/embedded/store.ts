import type { Commit, Txn } from "../../../policies/txn.ts";
import type { Log } from "../../log.ts";
import { Books } from "../local/books.ts";
import { MemoryStore } from "../memory.ts";
import { type Store, type StoreHealth, type StoreOptions, StoreUnavailable } from "../store.ts";
import { Arrears, Batch } from "./batch.ts";
import { type Directory, openDirectory } from "./directory.ts";
import { Damage } from "./format.ts";
import { Journal } from "./journal.ts";
import { loadReplies, saveReplies } from "./saved-replies.ts";

/** How often the journal is synced, or tried again while it cannot be written. */
const UPKEEP_MS = 500;
/** A failed checkpoint is tried again after this many upkeeps. */
const CHECKPOINT_REST = 20;
/** Calls are admitted again only with this much room, so that a nearly full disk does not flap. */
const RECOVERY_BYTES = 256 * 1024;

export async function openEmbeddedStore(location: string, options: StoreOptions): Promise<Store> {
  let directory: Directory | undefined;
  try {
    directory = await openDirectory(location);
    const books = new Books(options.maxSessions);
    const store = new EmbeddedStore(options, books, directory, await Journal.open(directory, books, options.log));
    await store.resume();
    return store;
  } catch (error) {
    await directory?.unlock();
    throw explain(location, error as Error);
  }
}

function explain(location: string, cause: Error): Error {
  if (cause instanceof Damage) {
    const advice = "Restore the directory from a backup, or move it away to start again with every count at zero.";
    return new Error(`the store is damaged: ${cause.message}. ${advice}`, { cause });
  }
  if (!("syscall" in cause)) return cause;
  return new Error(`cannot use the directory ${location} as a store: ${cause.message}`, { cause });
}

/** The commits that wait for this turn's write. */
interface Waiting {
  readonly written: Promise<void>;
  readonly resolve: () => void;
  readonly reject: (error: Error) => void;
}

interface Outage {
  readonly error: StoreUnavailable;
  readonly arrears: Arrears;
}

/** The memory store, with each turn's commits in a journal before their promises succeed. */
class EmbeddedStore extends MemoryStore {
  private readonly log: Log;
  private readonly directory: Directory;
  private readonly journal: Journal;
  private readonly closing = new AbortController();
  private readonly upkeeper = setInterval(() => this.upkeep(), UPKEEP_MS).unref();
  private batch: Batch;
  private waiting: Waiting | undefined;
  private outage: Outage | undefined;
  private errors = 0;
  private syncing: Promise<void> | undefined;
  private checkpointing: Promise<void> | undefined;
  private checkpointRest = 0;
  /** After a failed sync the kernel may have dropped what was written, so only a checkpoint ends the outage. */
  private journalLost = false;
  private closed: Promise<void> | undefined;

  constructor(options: StoreOptions, books: Books, directory: Directory, journal: Journal) {
    super(options, books);
    this.log = options.log;
    this.directory = directory;
    this.journal = journal;
    this.batch = new Batch(journal.records);
  }

  /** Takes up where the last process left off. Its open leases are calls that it never settled. */
  async resume(): Promise<void> {
    const { leases } = this.books;
    if (leases.size > 0)
      this.log.warn(`settling ${leases.size} calls that were in flight when the gateway last stopped`);
    const lapses = [...leases].map(([lease, writes]) => {
      const rows = writes.map((row) => ({ ...row, guards: [], reads: [] }));
      return this.commit({ rows, expiresMs: Infinity, lease: undefined, settles: { lease } });
    });
    await Promise.allSettled(lapses);
    await loadReplies(this.replies, this.directory.replies).catch((error: Error) =>
      this.log.warn(`some cached replies were not restored: ${error.message}`),
    );
  }

  override commit(txn: Txn): Promise<Commit> {
    if (this.outage) {
      if (txn.settles) this.books.apply(txn, this.nowMs(), this.outage.arrears);
      this.errors++;
      return Promise.reject(this.outage.error);
    }
    const commit = this.books.apply(txn, this.nowMs(), this.batch);
    if (!commit.ok || this.journal.records.bytes === 0) return Promise.resolve(commit);
    if (txn.settles) this.batch.settlements.push(txn);
    this.waiting ??= this.flushSoon();
    return this.waiting.written.then(() => commit);
  }

  override health(): StoreHealth {
    return { ...super.health(), up: this.outage === undefined, errors: this.errors };
  }

  override close(): Promise<void> {
    this.closed ??= this.shutDown();
    return this.closed;
  }

  private flushSoon(): Waiting {
    setImmediate(this.flush);
    let settle: Omit<Waiting, "written"> | undefined;
    const written = new Promise<void>((resolve, reject) => {
      settle = { resolve, reject };
    });
    const { resolve, reject } = settle as Omit<Waiting, "written">;
    return { written, resolve, reject };
  }

  private readonly flush = (): void => {
    const { waiting, batch } = this;
    if (!waiting) return;
    this.waiting = undefined;
    this.batch = new Batch(this.journal.records);
    try {
      this.journal.append();
    } catch (cause) {
      const { arrears, error } = this.fail(cause as Error);
      batch.takeBack(this.books, this.nowMs(), arrears);
      waiting.reject(error);
      return;
    }
    waiting.resolve();
    if (this.journal.checkpointDue) this.checkpoint();
  };

  private fail(cause: Error): Outage {
    this.errors++;
    if (this.outage) return this.outage;
    const error = new StoreUnavailable(`the store cannot be written: ${cause.message}`, { cause });
    this.log.error(
      `cannot write to the store in ${this.directory.path}: ${cause.message}. ` +
        "No call can be counted until its disk is freed or mended; the counts so far are kept.",
    );
    this.outage = { error, arrears: new Arrears() };
    return this.outage;
  }

  private upkeep(): void {
    this.checkpointRest = Math.max(0, this.checkpointRest - 1);
    if (this.journalLost) this.checkpoint();
    else if (this.outage) this.recover(this.outage, RECOVERY_BYTES);
    this.syncing ??= this.journal
      .sync()
      .catch((cause: Error) => {
        this.flush();
        this.journalLost = true;
        this.fail(cause);
      })
      .finally(() => {
        this.syncing = undefined;
      });
  }

  private recover({ arrears }: Outage, roomBytes: number): boolean {
    try {
      this.journal.checkRoom(roomBytes);
      arrears.write(this.books, this.journal.records);
      this.journal.append();
    } catch {
      this.errors++;
      return false;
    }
    this.outage = undefined;
    this.log.info(`the store in ${this.directory.path} can be written again`);
    return true;
  }

  private checkpoint(): void {
    if (this.checkpointing || this.checkpointRest > 0 || this.closing.signal.aborted) return;
    this.checkpointing = this.journal
      .checkpoint(this.flush, this.closing.signal)
      .then(() => {
        this.journalLost = false;
      })
      .catch((cause: Error) => {
        if (this.closing.signal.aborted) return;
        this.errors++;
        this.checkpointRest = CHECKPOINT_REST;
        this.log.error(
          `cannot compact the store in ${this.directory.path}, which grows until it can: ${cause.message}`,
        );
      })
      .finally(() => {
        this.checkpointing = undefined;
      });
  }

  private async shutDown(): Promise<void> {
    clearInterval(this.upkeeper);
    this.closing.abort();
    await Promise.all([super.close(), this.checkpointing, this.syncing]);
    this.flush();
    if (this.outage?.arrears.empty === false && !this.recover(this.outage, 0)) {
      this.log.error("the latest settlements could not be saved: the next start will charge those calls their holds");
    }
    this.outage = { error: new StoreUnavailable("the store is closed"), arrears: new Arrears() };
    const { path, replies, unlock } = this.directory;
    await this.journal
      .close()
      .catch((error: Error) => this.log.error(`cannot sync the store in ${path}: ${error.message}`));
    await saveReplies(this.replies, replies).catch((error: Error) =>
      this.log.warn(`some cached replies were not saved: ${error.message}`),
    );
    await unlock();
  }
}
