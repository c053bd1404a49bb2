import { randomBytes } from "node:crypto";
import { ftruncateSync, writeSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { FILE_HEADER_BYTES, fileHeader, frameOf, sealFrame } from "./format.ts";

export const OWNER_ONLY = 0o600;

/** A store file, open for adding frames. */
export class FrameFile {
  size: number;
  private readonly handle: FileHandle;
  /** Where the last frame starts, unless it is already known to be on disk. */
  private unsyncedFrame: number | undefined;

  private constructor(handle: FileHandle, size: number) {
    this.handle = handle;
    this.size = size;
  }

  static async create(path: string): Promise<FrameFile> {
    const handle = await open(path, "w", OWNER_ONLY);
    return FrameFile.prepare(handle, FILE_HEADER_BYTES, handle.writeFile(fileHeader(0)));
  }

  /** Drops whatever follows `size`. */
  static async resume(path: string, size: number): Promise<FrameFile> {
    const handle = await open(path, "r+");
    return FrameFile.prepare(handle, size, handle.truncate(size));
  }

  private static async prepare(handle: FileHandle, size: number, ready: Promise<void>): Promise<FrameFile> {
    try {
      await ready;
      return new FrameFile(handle, size);
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  /** Once it returns, the frame would outlive the process. If it throws, `cutBack` removes what it wrote. */
  append(frame: Buffer): void {
    sealFrame(frame, this.size);
    this.writeAtEnd(frame);
    this.unsyncedFrame = this.size;
    this.size += frame.length;
  }

  /** Throws unless the file could grow by this much. */
  checkRoom(bytes: number): void {
    try {
      // Random, or a compressing file system would find room for it anywhere.
      this.writeAtEnd(randomBytes(bytes));
    } finally {
      this.cutBack(this.size);
    }
  }

  cutBack(size: number): void {
    if (this.size > size) this.unsyncedFrame = 0;
    this.size = size;
    ftruncateSync(this.handle.fd, size);
  }

  /** Makes the frames so far outlive a power cut, then notes that in the header: a flaw in them is now damage. */
  async sync(): Promise<void> {
    const frame = this.unsyncedFrame;
    if (frame === undefined) return;
    this.unsyncedFrame = undefined;
    await this.handle.datasync();
    if (frame > 0) await this.handle.write(fileHeader(frame), 0, FILE_HEADER_BYTES, 0);
  }

  /** Syncs behind an empty frame, so that no frame that holds anything can be taken for a torn write. */
  async seal(): Promise<void> {
    try {
      this.append(frameOf(Buffer.alloc(0)));
    } catch {
      // On a full disk the frames already written still need their sync.
      this.cutBack(this.size);
    }
    await this.sync();
  }

  async sealAndClose(): Promise<void> {
    try {
      await this.seal();
    } finally {
      await this.close();
    }
  }

  close(): Promise<void> {
    return this.handle.close();
  }

  private writeAtEnd(bytes: Buffer): void {
    for (let done = 0; done < bytes.length; ) {
      done += writeSync(this.handle.fd, bytes, done, bytes.length - done, this.size + done);
    }
  }
}
