/**
 * Cached replies as bytes. A put is `shelf, note, entry`, the last two after their lengths. A note is
 * `key, expiry, label`, and an entry is `expiry, stored at, status, headers, body`. lua/cache.ts reads the first two.
 */

import { hash } from "node:crypto";
import type { CachedReply } from "../../cache/reply-cache.ts";
import { DIGEST_BYTES, ENTRY_OVERHEAD_BYTES, FRAME_BYTES } from "./lua/cache.ts";

const NOTE_FIXED_BYTES = DIGEST_BYTES + 8 + 4;
const ENTRY_FIXED_BYTES = 8 + 8 + 2 + 4;
const PUT_FIXED_BYTES = FRAME_BYTES + NOTE_FIXED_BYTES + ENTRY_FIXED_BYTES;
const SLAB_BYTES = 256 * 1024;
const REMOVAL: CachedReply = { status: 0, headers: [], body: Buffer.alloc(0), storedAtMs: 0 };

/** As latin1 text. Shelves and keys hold callers' queries, which have no place in the names of things. */
export function digest(text: string): string {
  // UTF-8 would make all lone surrogates alike; JSON spells them out.
  return hash("sha256", JSON.stringify(text), "binary").slice(0, DIGEST_BYTES);
}

/** Collects puts back to back in one buffer, which is also the copy that `put` owes its caller. */
export class PutBuffer {
  /** What the collected puts will take up in Redis. */
  bytes = 0;
  private slab = Buffer.alloc(0);
  private start = 0;
  private end = 0;
  private expiresMs = 0;

  static sizeOf(label: string, reply: CachedReply): number {
    let bytes = ENTRY_OVERHEAD_BYTES + PUT_FIXED_BYTES + Buffer.byteLength(label) + reply.body.length;
    for (const text of reply.headers) bytes += text.length + 1;
    return bytes;
  }

  add(shelf: string, key: string, label: string, reply: CachedReply, expiresMs: number): void {
    const bytes = PutBuffer.sizeOf(label, reply);
    this.makeRoom(bytes);
    const { slab } = this;
    let at = this.end + slab.write(digest(shelf), this.end, "latin1");

    const labelBytes = label === "" ? 0 : slab.write(label, at + 4 + NOTE_FIXED_BYTES);
    at = slab.writeUInt32BE(NOTE_FIXED_BYTES + labelBytes, at);
    at += slab.write(digest(key), at, "latin1");
    at = slab.writeDoubleBE(expiresMs, at);
    at = slab.writeUInt32BE(labelBytes, at) + labelBytes;

    const headerBytes = slab.write(reply.headers.join("\n"), at + 4 + ENTRY_FIXED_BYTES, "latin1");
    at = slab.writeUInt32BE(ENTRY_FIXED_BYTES + headerBytes + reply.body.length, at);
    at = slab.writeDoubleBE(expiresMs, at);
    at = slab.writeDoubleBE(reply.storedAtMs, at);
    at = slab.writeUInt16BE(reply.status, at);
    at = slab.writeUInt32BE(headerBytes, at) + headerBytes;
    slab.set(reply.body, at);

    this.end = at + reply.body.length;
    this.bytes += bytes;
    this.expiresMs = Math.max(this.expiresMs, expiresMs);
  }

  /** An entry that has already expired hides any earlier one of its key. */
  addRemoval(shelf: string, key: string): void {
    this.add(shelf, key, "", REMOVAL, 0);
  }

  /** `expiresMs` is that of the entry that lives longest. */
  take(): { blob: Buffer; expiresMs: number } {
    const taken = { blob: this.slab.subarray(this.start, this.end), expiresMs: this.expiresMs };
    [this.start, this.bytes, this.expiresMs] = [this.end, 0, 0];
    return taken;
  }

  private makeRoom(bytes: number): void {
    if (this.end + bytes <= this.slab.length) return;
    const slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, this.end - this.start + bytes));
    [this.end, this.start, this.slab] = [this.slab.copy(slab, 0, this.start, this.end), 0, slab];
  }
}

export function decodeEntry(entry: Buffer, nowMs: number): CachedReply | undefined {
  if (entry.readDoubleBE(0) <= nowMs) return undefined;
  const bodyAt = ENTRY_FIXED_BYTES + entry.readUInt32BE(18);
  return {
    storedAtMs: entry.readDoubleBE(8),
    status: entry.readUInt16BE(16),
    headers: bodyAt === ENTRY_FIXED_BYTES ? [] : entry.toString("latin1", ENTRY_FIXED_BYTES, bodyAt).split("\n"),
    body: entry.subarray(bodyAt),
  };
}
