import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import {
  Damage,
  FILE_HEADER_BYTES,
  FRAME_HEADER_BYTES,
  intactPayload,
  parseFileHeader,
  payloadLength,
} from "./format.ts";

const READ_BYTES = 4 * 1024 * 1024;
/** What a sector that a power cut kept from the disk reads as. */
const UNWRITTEN_SECTOR = Buffer.alloc(512);

/**
 * Calls `onPayload` for each frame, with bytes that are valid only during the call. Returns where the frames end, and
 * how many bytes of an unfinished write follow them. Any other flaw throws `Damage`.
 */
export function readFrames(path: string, onPayload: (payload: Buffer) => void): { end: number; tornBytes: number } {
  const file = new Window(openSync(path, "r"));
  try {
    const syncedFrame = parseFileHeader(path, file.read(0, FILE_HEADER_BYTES));
    for (let end = FILE_HEADER_BYTES; ; ) {
      const frame = frameAt(file, end);
      if (typeof frame === "string") {
        if (frame === "short" && end < syncedFrame) {
          throw new Damage(`${path} ends at byte ${file.size}, but more than ${syncedFrame} bytes had been written`);
        }
        if (frame === "bad" && (end <= syncedFrame || !tornAt(file, end))) {
          throw new Damage(`${path} fails its checksum at byte ${end}`);
        }
        return { end, tornBytes: file.size - end };
      }
      onPayload(frame);
      end += FRAME_HEADER_BYTES + frame.length;
    }
  } finally {
    closeSync(file.fd);
  }
}

function frameAt(file: Window, offset: number): Buffer | "short" | "bad" {
  if (offset + FRAME_HEADER_BYTES > file.size) return "short";
  const length = payloadLength(file.read(offset, FRAME_HEADER_BYTES), 0, offset);
  if (length === undefined) return "bad";
  if (offset + FRAME_HEADER_BYTES + length > file.size) return "short";
  return intactPayload(file.read(offset, FRAME_HEADER_BYTES + length)) ?? "bad";
}

/** A bad frame that was never synced is a torn write if no frame follows it, or if the disk left a hole before one. */
function tornAt(file: Window, offset: number): boolean {
  const tail = file.read(offset, file.size - offset);
  for (let at = 1; at + FRAME_HEADER_BYTES <= tail.length; at++) {
    if (payloadLength(tail, at, offset + at) !== undefined) return tail.subarray(0, at).includes(UNWRITTEN_SECTOR);
  }
  return true;
}

/** Reads forwards through a file of any size in one reused buffer. */
class Window {
  readonly fd: number;
  readonly size: number;
  private bytes = Buffer.alloc(0);
  private start = 0;
  private end = 0;

  constructor(fd: number) {
    this.fd = fd;
    this.size = fstatSync(fd).size;
  }

  /** Shorter than `length` at the end of the file. */
  read(offset: number, length: number): Buffer {
    const end = Math.min(offset + length, this.size);
    if (end > this.end) {
      const wanted = Math.min(Math.max(length, READ_BYTES), this.size - offset);
      if (wanted > this.bytes.length) this.bytes = Buffer.allocUnsafeSlow(wanted);
      this.start = offset;
      for (this.end = offset; this.end < end; ) {
        const got = readSync(this.fd, this.bytes, this.end - offset, wanted - (this.end - offset), this.end);
        if (got === 0) throw new Error("the file shrank while it was being read");
        this.end += got;
      }
    }
    return this.bytes.subarray(offset - this.start, end - this.start);
  }
}
