import { type FileHandle, mkdir, stat } from "node:fs/promises";
import { dirname } from "node:path";
import type { Log } from "../log.ts";
import { extend, type Head, headerMembers, NEWLINE, newChain } from "./chain.ts";
import type { Destination } from "./destination.ts";
import { HeadFile, openLocked } from "./head-file.ts";
import { type Resumed, resume } from "./resume.ts";

const SYNC_INTERVAL_MS = 1000;

interface OpenFile extends Resumed {
  readonly handle: FileHandle;
  readonly inode: number;
}

/** A log file that may be renamed, deleted or emptied at any moment. All its I/O is off the event loop. */
export class AuditFile implements Destination {
  readonly found: Record<string, unknown> = {};
  head: Head;
  readonly #path: string;
  readonly #headFile: HeadFile;
  readonly #log: Log;
  readonly #nowMs: () => number;
  #file: OpenFile;
  /** Where the last whole line ends. */
  #size: number;
  #pendingSync: NodeJS.Timeout | undefined;

  static async open(path: string, log: Log, nowMs: () => number): Promise<AuditFile> {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    const headFile = await HeadFile.open(path);
    try {
      const remembered = await headFile.read();
      return new AuditFile(path, await openFile(path), headFile, remembered, log, nowMs);
    } catch (error) {
      await headFile.close();
      throw error;
    }
  }

  private constructor(
    path: string,
    file: OpenFile,
    headFile: HeadFile,
    remembered: Head | undefined,
    log: Log,
    nowMs: () => number,
  ) {
    this.#path = path;
    this.#file = file;
    this.#size = file.size;
    this.#headFile = headFile;
    this.#log = log;
    this.#nowMs = nowMs;
    this.head = file.head ?? remembered ?? newChain();
    if (file.head && !file.stopped) this.found.after_crash = true;
    if (file.torn !== "") this.found.torn_line = file.torn;
    if (remembered?.chain === this.head.chain && remembered.n > this.head.n)
      this.found.missing_lines = remembered.n - this.head.n;
  }

  async append(lines: readonly string[]): Promise<number> {
    await this.#follow();
    const { handle } = this.#file;
    const headers = this.#size === 0 ? [headerMembers(this.head, this.#nowMs())] : [];
    const all = headers.concat(lines);
    const next = extend(this.head, all);
    // The head goes first: a crash between the two writes then shows as missing lines, which is the truth.
    await this.#headFile.write(next.head);
    const bytesWritten = await handle.write(next.bytes).then(
      (result) => result.bytesWritten,
      async (error: unknown) => {
        await this.#headFile.write(this.head);
        throw error;
      },
    );
    this.#syncSoon();
    if (bytesWritten < next.bytes.length) {
      const kept = (await this.#keepWholeLines(all, next.bytes.subarray(0, bytesWritten))) - headers.length;
      if (kept <= 0) throw new Error("no room for a whole line");
      return kept;
    }
    if (this.#size > 0 && (await handle.stat()).size === bytesWritten) {
      // It was emptied just before the write, so these lines open the file and need a header before them.
      await handle.truncate(0);
      return this.append(lines);
    }
    this.#size += bytesWritten;
    this.head = next.head;
    return lines.length;
  }

  async close(): Promise<void> {
    clearTimeout(this.#pendingSync);
    await this.#sync();
    await this.#file.handle.close();
    await this.#headFile.close();
  }

  /** Makes sure that the open file is the one at the path, and that its size is known. */
  async #follow(): Promise<void> {
    const now = await stat(this.#path).catch(() => undefined);
    if (now?.ino !== this.#file.inode) {
      const file = await openFile(this.#path);
      await this.#sync();
      await this.#file.handle.close();
      this.#file = file;
      this.#size = file.size;
    } else if (now.size !== this.#size) {
      if (now.size > 0) this.#log.error({ path: this.#path }, "the audit log was changed by another program");
      this.#size = now.size;
    }
  }

  /** After a short write, which means a full disk. Resolves to the number of lines kept. */
  async #keepWholeLines(lines: readonly string[], written: Buffer): Promise<number> {
    const count = written.reduce((sum, byte) => sum + Number(byte === NEWLINE), 0);
    const kept = extend(this.head, lines.slice(0, count));
    this.#size += kept.bytes.length;
    this.head = kept.head;
    await this.#file.handle.truncate(this.#size);
    await this.#headFile.write(this.head);
    return count;
  }

  #syncSoon(): void {
    this.#pendingSync ??= setTimeout(() => {
      void this.#sync().then(() => {
        this.#pendingSync = undefined;
      });
    }, SYNC_INTERVAL_MS).unref();
  }

  async #sync(): Promise<void> {
    await this.#file.handle.datasync().catch((error: Error) => {
      this.#log.error({ path: this.#path }, `cannot sync the audit log: ${error.message}`);
    });
  }
}

async function openFile(path: string): Promise<OpenFile> {
  const handle = await openLocked(path, "a+");
  try {
    const { ino, size, mode } = await handle.stat();
    const resumed = await resume(handle, size);
    // Access for a group alone is somebody's choice, for a log shipper; access for everyone is only a umask.
    if (mode & 0o007) await handle.chmod(0o600);
    return { ...resumed, handle, inode: ino };
  } catch (error) {
    await handle.close();
    throw error;
  }
}
