import { setTimeout as sleep, setImmediate as turnEnd } from "node:timers/promises";
import type { Log } from "../log.ts";
import type { Destination } from "./destination.ts";

/** Lines that may wait for the disk. Calls stop joining at this size, and the rarer events at twice it. */
export const MAX_QUEUED_BYTES = 16 * 1024 * 1024;
/** Hashing this many takes a few milliseconds, which is as long as calls should be held up. */
const MAX_BATCH_LINES = 2000;
/** A lone line is written at once. Under load this pause makes one write serve hundreds. */
const BATCH_PAUSE_MS = 40;
const RETRY_MS = 250;
const SLOW_WRITE_MS = 5000;
const COMPLAINT_INTERVAL_MS = 10_000;

/** Stands between calls and the disk: it never makes a call wait, and drops lines rather than grow. */
export class LineQueue {
  droppedLines = 0;
  readonly #destination: Destination;
  readonly #log: Log;
  readonly #nowMs: () => number;
  readonly #droppedMembers: (lines: number) => string;
  readonly #lines: string[] = [];
  #bytes = 0;
  /** Dropped lines that no `dropped` line tells of yet. */
  #untold = 0;
  #draining: Promise<void> | undefined;
  #writingSinceMs = Number.POSITIVE_INFINITY;
  #failing = false;
  #complainedAtMs = Number.NEGATIVE_INFINITY;
  #closing = false;

  constructor(destination: Destination, log: Log, nowMs: () => number, droppedMembers: (lines: number) => string) {
    this.#destination = destination;
    this.#log = log;
    this.#nowMs = nowMs;
    this.#droppedMembers = droppedMembers;
  }

  get waitingLines(): number {
    return this.#lines.length;
  }

  get up(): boolean {
    return !this.#failing && this.#untold === 0 && this.#nowMs() - this.#writingSinceMs < SLOW_WRITE_MS;
  }

  /** Whether a line may be pushed. If not, it is counted as dropped. */
  admits(kind: "call" | "event"): boolean {
    if (this.#bytes < (kind === "call" ? MAX_QUEUED_BYTES : 2 * MAX_QUEUED_BYTES)) return true;
    this.drop("the audit log's disk is full or too slow, so lines are being dropped");
    return false;
  }

  drop(why: string): void {
    this.droppedLines++;
    this.#untold++;
    this.#complain(why);
  }

  push(members: string): void {
    if (this.#untold > 0) this.#tellOfDropped();
    this.#lines.push(members);
    // Measuring also flattens the text, which lets go of the requests that its pieces were sliced from.
    this.#bytes += Buffer.byteLength(members);
    this.#draining ??= this.#drain();
  }

  /** Resolves when all is written, a write has failed, or the time is up. Says how many lines are lost. */
  async close(timeoutMs: number): Promise<void> {
    this.#closing = true;
    const timer = new AbortController();
    const closed = Promise.resolve(this.#draining).then(() => this.#destination.close());
    await Promise.race([closed, sleep(timeoutMs, undefined, { signal: timer.signal })]).finally(() => timer.abort());
    const lost = this.#lines.length + this.#untold;
    if (lost > 0) this.#log.error({ lines: lost }, "the audit log was closed with lines unwritten");
  }

  #tellOfDropped(): void {
    const lines = this.#untold;
    this.#untold = 0;
    this.push(this.#droppedMembers(lines));
  }

  async #drain(): Promise<void> {
    await turnEnd();
    while (this.#lines.length > 0) {
      const lastTry = this.#closing;
      if (!(await this.#write())) {
        if (lastTry) break;
        await sleep(RETRY_MS);
      } else if (this.#untold > 0) this.#tellOfDropped();
      else if (this.#lines.length < MAX_BATCH_LINES && !this.#closing) await sleep(BATCH_PAUSE_MS);
    }
    this.#draining = undefined;
  }

  async #write(): Promise<boolean> {
    this.#writingSinceMs = this.#nowMs();
    try {
      const count = await this.#destination.append(this.#lines.slice(0, MAX_BATCH_LINES));
      for (const members of this.#lines.splice(0, count)) this.#bytes -= Buffer.byteLength(members);
      if (this.#failing) this.#log.info("the audit log is being written again");
      this.#failing = false;
    } catch (error) {
      this.#failing = true;
      this.#complain(`cannot write the audit log: ${(error as Error).message}`);
    }
    this.#writingSinceMs = Number.POSITIVE_INFINITY;
    return !this.#failing;
  }

  #complain(message: string): void {
    const nowMs = this.#nowMs();
    if (nowMs - this.#complainedAtMs < COMPLAINT_INTERVAL_MS && this.#untold !== 1) return;
    this.#complainedAtMs = nowMs;
    this.#log.error({ waitingLines: this.#lines.length, droppedLines: this.droppedLines }, message);
  }
}
