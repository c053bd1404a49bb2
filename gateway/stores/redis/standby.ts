import type { CachedReply } from "../../cache/reply-cache.ts";
import { offsetOf, Ring } from "../../cache/ring.ts";
import { decodeEntry, decodePuts, type Segment } from "./entries.ts";

interface HeldSegment {
  readonly address: number;
  readonly putsLength: number;
  readonly entriesLength: number;
}

interface HeldEntry {
  /** Of its segment. */
  readonly address: number;
  readonly expiresMs: number;
  /** The ring's own, and so good only while the ring holds `address`. */
  readonly bytes: Buffer;
}

/**
 * This gateway's latest replies, which answer for Redis while it is away. That is seldom, so segments are copied
 * whole, and their entries are indexed only when one is asked for.
 */
export class Standby {
  private readonly ring: Ring;
  /** Both oldest first. */
  private readonly unindexed: HeldSegment[] = [];
  private readonly entries = new Map<string, HeldEntry>();

  constructor(maxBytes: number) {
    this.ring = new Ring(maxBytes);
  }

  keep({ puts, entries }: Segment): void {
    const { ring, unindexed } = this;
    // The notes of entries that are too large still hide the ones that they replace.
    const entriesLength = aligned(puts.length + entries.length) <= ring.maxBytes ? entries.length : 0;
    const size = aligned(puts.length + entriesLength);
    if (size > ring.maxBytes) return;
    const address = ring.allocate(size);
    const memory = this.memoryAt(address);
    entries.copy(memory, puts.copy(memory), 0, entriesLength);
    this.forgetDropped();
    unindexed.push({ address, putsLength: puts.length, entriesLength });
  }

  get(name: string, nowMs: number): CachedReply | undefined {
    for (const segment of this.unindexed.splice(0)) this.index(segment);
    const entry = this.entries.get(name);
    if (entry === undefined || entry.expiresMs <= nowMs || entry.bytes.length === 0) return undefined;
    // The ring may be refilled while a slow client is still being sent the body.
    return decodeEntry(Buffer.from(entry.bytes));
  }

  resize(maxBytes: number): void {
    this.ring.maxBytes = maxBytes;
    this.ring.trim(0);
    this.forgetDropped();
  }

  private index({ address, putsLength, entriesLength }: HeldSegment): void {
    const memory = this.memoryAt(address);
    const entries = memory.subarray(putsLength, putsLength + entriesLength);
    for (const [name, { expiresMs, offset, length }] of decodePuts(memory.subarray(0, putsLength))) {
      this.entries.delete(name);
      this.entries.set(name, { address, expiresMs, bytes: entries.subarray(offset, offset + length) });
    }
  }

  private forgetDropped(): void {
    const { ring, unindexed, entries } = this;
    while (unindexed[0] !== undefined && unindexed[0].address < ring.start) unindexed.shift();
    for (const [name, { address }] of entries) {
      if (address >= ring.start) break;
      entries.delete(name);
    }
  }

  private memoryAt(address: number): Buffer {
    return this.ring.segmentOf(address).bytes.subarray(offsetOf(address));
  }
}

function aligned(bytes: number): number {
  return Math.ceil(bytes / 8) * 8;
}
