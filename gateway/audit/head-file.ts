import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { tryLock } from "fs-native-extensions";
import { FORMAT, type Head } from "./chain.ts";

/** Every record is padded to this, so that one write replaces it whole and needs no new disk space. */
const RECORD_BYTES = 160;
const RECORD = /^(\d+) ([\w-]+) (\d+) ([0-9a-f]{64})\s*$/;

/** Opens a file for its owner alone, and keeps other gateways off it until it is closed. */
export async function openLocked(path: string, flags: string | number): Promise<FileHandle> {
  const handle = await open(path, flags, 0o600);
  try {
    if (!tryLock(handle.fd)) throw new Error("another gateway is writing to it; give each gateway its own audit log");
    return handle;
  } catch (error) {
    await handle.close();
    throw error;
  }
}

/**
 * Keeps the chain's head beside the log, for a start that finds the log rotated away. Its name is hidden, so that
 * the patterns people give to logrotate and `audit verify` pass over it.
 */
export class HeadFile {
  readonly #handle: FileHandle;

  private constructor(handle: FileHandle) {
    this.#handle = handle;
  }

  static async open(logPath: string): Promise<HeadFile> {
    const path = join(dirname(logPath), `.${basename(logPath)}.head`);
    return new HeadFile(await openLocked(path, constants.O_RDWR | constants.O_CREAT));
  }

  async read(): Promise<Head | undefined> {
    const [, format, chain, n, hash] = RECORD.exec(await this.#handle.readFile("utf8")) ?? [];
    return Number(format) === FORMAT && chain && hash ? { chain, n: Number(n), hash } : undefined;
  }

  async write({ chain, n, hash }: Head): Promise<void> {
    await this.#handle.write(`${`${FORMAT} ${chain} ${n} ${hash}`.padEnd(RECORD_BYTES - 1)}\n`, 0);
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}
