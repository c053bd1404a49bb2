/** Cached replies as bytes. An entry is `stored at, status, headers, body`; lua/cache.ts defines a note. */

import { hash } from "node:crypto";
import type { CachedReply } from "../../cache/reply-cache.ts";
import { DIGEST_BYTES, SEGMENT_ID_BYTES } from "./lua/cache.ts";

const ENTRY_FIXED_BYTES = 8 + 2 + 4;
/** Without its label, and without the segment's id, which the script adds. */
const NOTE_FIXED_BYTES = DIGEST_BYTES + 8 + 4 + 4 + 4;
const PUT_FIXED_BYTES = DIGEST_BYTES + 4 + NOTE_FIXED_BYTES;

/** Roughly what Redis spends on keeping a note and a segment, besides their bytes. */
const NOTE_OVERHEAD_BYTES = SEGMENT_ID_BYTES + 64;
const SEGMENT_OVERHEAD_BYTES = 192;

const REMOVAL: CachedReply = { status: 0, headers: [], body: Buffer.alloc(0), storedAtMs: 0 };

/** As latin1 text. Shelves and keys hold callers' queries, which have no place in the names of things. */
export function digest(text: string): string {
  // UTF-8 would make all lone surrogates alike; JSON spells them out.
  return hash("sha256", JSON.stringify(text), "binary").slice(0, DIGEST_BYTES);
}

/** Bytes written back to back, and handed out without a copy. */
class Tape {
  slab = Buffer.alloc(0);
  start = 0;
  end = 0;
  private readonly slabBytes: number;

  constructor(slabBytes: number) {
    this.slabBytes = slabBytes;
  }

  /** Returns the slab, with room for `bytes` from `end`. */
  reserve(bytes: number): Buffer {
    if (this.end + bytes > this.slab.length) {
      const slab = Buffer.allocUnsafeSlow(Math.max(this.slabBytes, this.end - this.start + bytes));
      [this.end, this.start, this.slab] = [this.slab.copy(slab, 0, this.start, this.end), 0, slab];
    }
    return this.slab;
  }

  take(): Buffer {
    const bytes = this.slab.subarray(this.start, this.end);
    this.start = this.end;
    return bytes;
  }
}

export interface Segment {
  readonly entries: Buffer;
  readonly puts: Buffer;
  /** What it takes up in Redis, notes included. */
  readonly bytes: number;
  /** Of the entry that lives longest. */
  readonly expiresMs: number;
}

/** Collects puts into a segment, which is also the copy that `put` owes its caller. */
export class SegmentWriter {
  /** The cost of the puts so far; 0 with none. */
  bytes = 0;
  private expiresMs = 0;
  private readonly entries = new Tape(256 * 1024);
  private readonly puts = new Tape(32 * 1024);

  /** The most that a segment with only this put would cost. */
  static costOf(label: string, reply: CachedReply): number {
    return SEGMENT_OVERHEAD_BYTES + NOTE_OVERHEAD_BYTES + PUT_FIXED_BYTES + 3 * label.length + entryBytes(reply);
  }

  add(shelf: string, key: string, label: string, reply: CachedReply, expiresMs: number): void {
    const offset = this.entries.end - this.entries.start;
    const length = this.writeEntry(reply);
    const slab = this.puts.reserve(PUT_FIXED_BYTES + 3 * label.length);
    const from = this.puts.end;
    const labelBytes = label === "" ? 0 : slab.write(label, from + PUT_FIXED_BYTES);
    let at = writeDigest(slab, from, shelf);
    at = slab.writeUInt32BE(NOTE_FIXED_BYTES + labelBytes, at);
    at = writeDigest(slab, at, key);
    at = slab.writeDoubleBE(expiresMs, at);
    at = slab.writeUInt32BE(offset, at);
    at = slab.writeUInt32BE(length, at);
    this.puts.end = slab.writeUInt32BE(labelBytes, at) + labelBytes;
    this.bytes += length + this.puts.end - from + NOTE_OVERHEAD_BYTES;
    this.expiresMs = Math.max(this.expiresMs, expiresMs);
  }

  /** An entry that has already expired hides any earlier one of its key. */
  addRemoval(shelf: string, key: string): void {
    this.add(shelf, key, "", REMOVAL, 0);
  }

  take(): Segment {
    const { bytes, expiresMs } = this;
    [this.bytes, this.expiresMs] = [0, 0];
    return { entries: this.entries.take(), puts: this.puts.take(), bytes: bytes + SEGMENT_OVERHEAD_BYTES, expiresMs };
  }

  private writeEntry(reply: CachedReply): number {
    const slab = this.entries.reserve(entryBytes(reply));
    const from = this.entries.end;
    const headerBytes = slab.write(reply.headers.join("\n"), from + ENTRY_FIXED_BYTES, "latin1");
    let at = slab.writeDoubleBE(reply.storedAtMs, from);
    at = slab.writeUInt16BE(reply.status, at);
    at = slab.writeUInt32BE(headerBytes, at) + headerBytes;
    slab.set(reply.body, at);
    this.entries.end = at + reply.body.length;
    return this.entries.end - from;
  }
}

function entryBytes({ headers, body }: CachedReply): number {
  let bytes = ENTRY_FIXED_BYTES + body.length;
  for (const text of headers) bytes += text.length + 1;
  return bytes;
}

/** For so few bytes, a loop is quicker than the call into `Buffer.write`. */
function writeDigest(slab: Buffer, at: number, text: string): number {
  const bytes = digest(text);
  for (let i = 0; i < DIGEST_BYTES; i++) slab[at + i] = bytes.charCodeAt(i);
  return at + DIGEST_BYTES;
}

export function decodeEntry(entry: Buffer): CachedReply {
  const bodyAt = ENTRY_FIXED_BYTES + entry.readUInt32BE(10);
  return {
    storedAtMs: entry.readDoubleBE(0),
    status: entry.readUInt16BE(8),
    headers: bodyAt === ENTRY_FIXED_BYTES ? [] : entry.toString("latin1", ENTRY_FIXED_BYTES, bodyAt).split("\n"),
    body: entry.subarray(bodyAt),
  };
}
