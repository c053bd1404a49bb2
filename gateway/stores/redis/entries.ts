/** Cached replies as bytes. An entry is `stored at, status, headers, body`; lua/cache.ts defines a note. */

import { hash } from "node:crypto";
import { bytesIn, type CachedReply, copyBody, type NewReply } from "../../cache/reply-cache.ts";
import { DIGEST_BYTES, SEGMENT_ID_BYTES } from "./lua/cache.ts";

const ENTRY_FIXED_BYTES = 8 + 2 + 4;
/** Without its label, and without the segment's id, which the script adds. */
const NOTE_FIXED_BYTES = DIGEST_BYTES + 8 + 4 + 4 + 4;
const PUT_FIXED_BYTES = DIGEST_BYTES + 4 + NOTE_FIXED_BYTES;

/** Roughly what Redis spends on keeping a note and a segment, besides their bytes. */
const NOTE_OVERHEAD_BYTES = SEGMENT_ID_BYTES + 64;
const SEGMENT_OVERHEAD_BYTES = 192;

const SLAB_BYTES = 256 * 1024;

const REMOVAL: CachedReply = { status: 0, headers: [], body: Buffer.alloc(0), storedAtMs: 0 };

/** As latin1 text. Shelves and keys hold callers' queries, which have no place in the names of things. */
export function digest(text: string): string {
  // UTF-8 would make all lone surrogates alike; JSON spells them out.
  return hash("sha256", JSON.stringify(text), "binary").slice(0, DIGEST_BYTES);
}

/** Names an entry, as latin1 text. */
export function nameOf(shelf: string, key: string): string {
  return digest(shelf) + digest(key);
}

/** Where an entry lies in its segment, and when it expires. */
interface Note {
  readonly expiresMs: number;
  readonly offset: number;
  readonly length: number;
}

interface Put extends Note {
  readonly shelf: string;
  readonly key: string;
  readonly label: string;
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
  /** The most that the puts so far can cost; 0 with none. */
  bytes = 0;
  private puts: Put[] = [];
  /** Entries are written back to back from `start` to `end`, and handed out without a copy. */
  private slab = Buffer.alloc(0);
  private start = 0;
  private end = 0;

  /** The most that a segment with only this put would cost. */
  static costOf(label: string, reply: NewReply): number {
    return SEGMENT_OVERHEAD_BYTES + putCost(label, entryBytes(reply));
  }

  add(shelf: string, key: string, label: string, reply: NewReply, expiresMs: number): void {
    const offset = this.end - this.start;
    const length = this.writeEntry(reply);
    this.puts.push({ shelf, key, label, expiresMs, offset, length });
    this.bytes += putCost(label, length);
  }

  /** An entry that has already expired hides any earlier one of its key. */
  addRemoval(shelf: string, key: string): void {
    this.add(shelf, key, "", REMOVAL, 0);
  }

  take(): Segment {
    const entries = this.slab.subarray(this.start, this.end);
    const puts = encodePuts(this.puts);
    const bytes = entries.length + puts.length + this.puts.length * NOTE_OVERHEAD_BYTES + SEGMENT_OVERHEAD_BYTES;
    const expiresMs = this.puts.reduce((latestMs, put) => Math.max(latestMs, put.expiresMs), 0);
    [this.bytes, this.puts, this.start] = [0, [], this.end];
    return { entries, puts, bytes, expiresMs };
  }

  private writeEntry(reply: NewReply): number {
    this.reserve(entryBytes(reply));
    const { slab, end: from } = this;
    const headerBytes = slab.write(reply.headers.join("\n"), from + ENTRY_FIXED_BYTES, "latin1");
    let at = slab.writeDoubleBE(reply.storedAtMs, from);
    at = slab.writeUInt16BE(reply.status, at);
    at = slab.writeUInt32BE(headerBytes, at) + headerBytes;
    this.end = copyBody(reply.body, slab, at);
    return this.end - from;
  }

  private reserve(bytes: number): void {
    if (this.end + bytes <= this.slab.length) return;
    const slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, this.end - this.start + bytes));
    [this.end, this.start, this.slab] = [this.slab.copy(slab, 0, this.start, this.end), 0, slab];
  }
}

function putCost(label: string, entryLength: number): number {
  return NOTE_OVERHEAD_BYTES + PUT_FIXED_BYTES + 3 * label.length + entryLength;
}

/** Digests made one after another cost far less than each on its own, amid the rest of its call. */
function encodePuts(puts: readonly Put[]): Buffer {
  const bytes = Buffer.allocUnsafe(puts.reduce((sum, { label }) => sum + PUT_FIXED_BYTES + 3 * label.length, 0));
  let at = 0;
  for (const { shelf, key, label, expiresMs, offset, length } of puts) {
    const labelBytes = label === "" ? 0 : bytes.write(label, at + PUT_FIXED_BYTES);
    at = writeDigest(bytes, at, shelf);
    at = bytes.writeUInt32BE(NOTE_FIXED_BYTES + labelBytes, at);
    at = writeDigest(bytes, at, key);
    at = bytes.writeDoubleBE(expiresMs, at);
    at = bytes.writeUInt32BE(offset, at);
    at = bytes.writeUInt32BE(length, at);
    at = bytes.writeUInt32BE(labelBytes, at) + labelBytes;
  }
  return bytes.subarray(0, at);
}

/** Each put's note, with its entry's name. */
export function* decodePuts(puts: Buffer): Generator<[string, Note]> {
  for (let at = 0; at < puts.length; ) {
    const noteAt = at + DIGEST_BYTES + 4;
    const numbersAt = noteAt + DIGEST_BYTES;
    const name = puts.toString("latin1", at, at + DIGEST_BYTES) + puts.toString("latin1", noteAt, numbersAt);
    const [offset, length] = [puts.readUInt32BE(numbersAt + 8), puts.readUInt32BE(numbersAt + 12)];
    yield [name, { expiresMs: puts.readDoubleBE(numbersAt), offset, length }];
    at = noteAt + puts.readUInt32BE(noteAt - 4);
  }
}

function entryBytes({ headers, body }: NewReply): number {
  let bytes = ENTRY_FIXED_BYTES + bytesIn(body);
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
