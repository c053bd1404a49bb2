import { rename, rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Log } from "../../log.ts";
import type { Books } from "../local/books.ts";
import { copyBooks } from "./checkpoint.ts";
import { type Directory, syncName } from "./directory.ts";
import { FrameFile } from "./frame-file.ts";
import { readFrames } from "./read-frames.ts";
import { CHECKPOINT, COMMITS, RecordWriter, Replay } from "./records.ts";

const MiB = 1024 * 1024;
/** A checkpoint is due when the journal is this much more than twice the last one. */
const SLACK_BYTES = 8 * MiB;
const SLICE_BYTES = 12 * 1024;
/** A checkpoint syncs as it goes, since one big sync would hold up the commits' own writes. */
const SYNC_BYTES = 4 * MiB;

/** A checkpoint on its way to replacing the journal. */
interface Successor {
  readonly file: FrameFile;
  /** Its rename has begun, so a commit must be in both files or in neither. */
  required: boolean;
  failure: unknown;
}

/**
 * One file that always holds everything: a checkpoint, and the commits during and after it. The next checkpoint is
 * built beside it, gets a copy of each commit meanwhile, and takes its name when complete.
 */
export class Journal {
  /** Takes the records of the next frame. */
  readonly records = new RecordWriter(COMMITS);
  private readonly directory: Directory;
  private readonly books: Books;
  private file: FrameFile;
  private checkpointBytes: number;
  private successor: Successor | undefined;

  private constructor(directory: Directory, books: Books, file: FrameFile, checkpointBytes: number) {
    this.directory = directory;
    this.books = books;
    this.file = file;
    this.checkpointBytes = checkpointBytes;
  }

  /** Fills `books`, which are empty. */
  static async open(directory: Directory, books: Books, log: Log): Promise<Journal> {
    const replay = new Replay(books);
    const { end, tornBytes } = readFrames(directory.journal, (payload) => replay.frame(payload));
    if (tornBytes > 0) {
      log.warn(`dropped an unfinished write of ${tornBytes} bytes from the end of ${directory.journal}`);
    }
    return new Journal(directory, books, await FrameFile.resume(directory.journal, end), replay.checkpointBytes);
  }

  get checkpointDue(): boolean {
    return this.file.size > 2 * this.checkpointBytes + SLACK_BYTES;
  }

  /** Writes `records` as one frame, or throws and leaves none of it. */
  append(): void {
    const frame = this.records.takeFrame();
    const { size } = this.file;
    try {
      this.file.append(frame);
      if (this.successor) copyTo(this.successor, frame);
    } catch (error) {
      this.records.forgetNames();
      // Taking the commits back may move rows behind the checkpoint's cursor.
      if (this.successor) this.successor.failure ??= error;
      this.file.cutBack(size);
      throw error;
    }
  }

  /** Throws unless the file could grow by this much. */
  checkRoom(bytes: number): void {
    this.file.checkRoom(bytes);
  }

  async sync(): Promise<void> {
    const { file } = this;
    try {
      await file.sync();
    } catch (error) {
      // A checkpoint may have replaced and closed it meanwhile.
      if (file === this.file) throw error;
    }
  }

  /** `flush` must leave nothing in the books that may yet be taken back. */
  async checkpoint(flush: () => void, signal: AbortSignal): Promise<void> {
    const { journal, nextJournal } = this.directory;
    let spare: FrameFile | undefined;
    try {
      spare = await FrameFile.create(nextJournal);
      const successor: Successor = { file: spare, required: false, failure: undefined };
      flush();
      this.records.forgetNames();
      this.successor = successor;
      const bytes = await this.fill(successor, flush, signal);
      successor.required = true;
      await rename(nextJournal, journal);
      [this.file, spare, this.checkpointBytes] = [spare, this.file, bytes];
    } finally {
      this.successor = undefined;
      await spare?.close();
      await rm(nextJournal, { force: true });
    }
    await syncName(journal);
  }

  close(): Promise<void> {
    return this.file.sealAndClose();
  }

  /** Copies a slice each millisecond, or more if that is needed to outpace the commits. */
  private async fill(successor: Successor, flush: () => void, signal: AbortSignal): Promise<number> {
    const { file } = successor;
    const out = new RecordWriter(CHECKPOINT);
    let sliceBytes = SLICE_BYTES;
    const slices = copyBooks(this.books, out, () => out.bytes >= sliceBytes);
    let copied = 0;
    for (let done = false, synced = 0; !done; ) {
      done = slices.next().done === true;
      copied += out.bytes;
      file.append(out.takeFrame());
      if (done || file.size - synced > SYNC_BYTES) {
        synced = file.size;
        await file.seal();
      }
      const { size } = file;
      await sleep(1);
      flush();
      sliceBytes = Math.max(SLICE_BYTES, 2 * (file.size - size));
      signal.throwIfAborted();
      if (successor.failure) throw successor.failure;
    }
    return copied;
  }
}

function copyTo(successor: Successor, frame: Buffer): void {
  if (successor.failure && !successor.required) return;
  try {
    successor.file.append(frame);
  } catch (error) {
    successor.failure = error;
    if (successor.required) throw error;
  }
}
