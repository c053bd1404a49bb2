import { hashText, newSeed } from "../stores/hash.ts";
import * as entry from "./entry.ts";
import type { CachedReply, NewReply, ReplyCache } from "./reply-cache.ts";
import { offsetOf, Ring } from "./ring.ts";

const BYTES_PER_CHAIN = 512;
const MIN_CHAINS = 1024;
const MAX_CHAINS = 2 ** 24;
/** A replaced entry this near the front of its shelf is unlinked, so repeats never bury the other labels. */
const UNLINK_STEPS = 64;
const LABEL_STEPS = 2048;

/**
 * Replies in a ring of big buffers. As objects, each would live just long enough to cost the garbage collector more
 * than the rest of its call. Entries are chained newest first, by the hash of their key and by that of their shelf.
 */
export class LocalCache implements ReplyCache {
  readonly ring: Ring;
  /** The stored hashes were made with it. */
  seed = newSeed();
  private readonly nowMs: () => number;
  private byKey = new Float64Array(0);
  private byShelf = new Float64Array(0);
  /** For each chain by key, one bit of each hash on it. A fresh key then seldom has to read an old, cold entry. */
  private keyBits = new Int32Array(0);

  constructor(maxBytes: number, nowMs: () => number) {
    this.ring = new Ring(maxBytes);
    this.nowMs = nowMs;
    this.reindex();
  }

  get bytes(): number {
    return this.ring.segments.reduce((sum, { used }) => sum + used, 0);
  }

  put(shelf: string, key: string, label: string, reply: NewReply, ttlMs: number): void {
    const shelfHash = hashText(shelf, this.seed);
    const keyHash = hashText(key, shelfHash);
    const replaced = this.find(shelf, key, keyHash);
    if (replaced !== 0) this.drop(replaced, keyHash, shelfHash);
    const size = entry.sizeOf(shelf, key, label, reply);
    if (size > this.ring.maxBytes) return;
    const address = this.ring.allocate(size);
    const segment = this.ring.segmentOf(address);
    const at = offsetOf(address);
    entry.setFloat(segment, at, entry.EXPIRES_MS, this.nowMs() + ttlMs);
    entry.setInt(segment, at, entry.KEY_HASH, keyHash);
    entry.setInt(segment, at, entry.SHELF_HASH, shelfHash);
    entry.setInt(segment, at, entry.SIZE, size);
    entry.writeEntry(segment, at, shelf, key, label, reply);
    this.link(address);
  }

  get(shelf: string, key: string): CachedReply | undefined {
    const address = this.find(shelf, key, hashText(key, hashText(shelf, this.seed)));
    if (address === 0 || this.float(address, entry.EXPIRES_MS) <= this.nowMs()) return undefined;
    return entry.readReply(this.ring.segmentOf(address), offsetOf(address));
  }

  labels(shelf: string, count: number): string[] {
    const nowMs = this.nowMs();
    const labels = new Set<string>();
    let address = this.byShelf[chainOf(this.byShelf, hashText(shelf, this.seed))] as number;
    for (let steps = 0; steps < LABEL_STEPS && labels.size < count && address >= this.ring.start; steps++) {
      const segment = this.ring.segmentOf(address);
      const at = offsetOf(address);
      if (entry.getFloat(segment, at, entry.EXPIRES_MS) > nowMs && entry.hasShelf(segment, at, shelf)) {
        labels.add(entry.readLabel(segment, at));
      }
      address = entry.getFloat(segment, at, entry.NEXT_BY_SHELF);
    }
    return [...labels];
  }

  resize(maxBytes: number): void {
    if (maxBytes === this.ring.maxBytes) return;
    this.ring.maxBytes = maxBytes;
    this.ring.trim(0);
    this.reindex();
  }

  /** Builds the chains from what the ring holds. */
  reindex(): void {
    const wanted = 2 ** Math.ceil(Math.log2(this.ring.maxBytes / BYTES_PER_CHAIN));
    const chains = Math.min(MAX_CHAINS, Math.max(MIN_CHAINS, wanted));
    this.byKey = new Float64Array(chains);
    this.byShelf = new Float64Array(chains);
    this.keyBits = new Int32Array(chains);
    this.ring.segments.forEach((segment, index) => {
      for (let at = 0; at < segment.used; at += entry.getInt(segment, at, entry.SIZE)) {
        if (entry.getFloat(segment, at, entry.EXPIRES_MS) !== 0) this.link(this.ring.addressOf(index, at));
      }
    });
  }

  /** The entry's address, or 0. */
  private find(shelf: string, key: string, keyHash: number): number {
    const chain = chainOf(this.byKey, keyHash);
    if (((this.keyBits[chain] as number) & bitOf(keyHash)) === 0) return 0;
    let address = this.byKey[chain] as number;
    while (address >= this.ring.start) {
      const segment = this.ring.segmentOf(address);
      const at = offsetOf(address);
      if (entry.getInt(segment, at, entry.KEY_HASH) === keyHash && entry.hasKey(segment, at, shelf, key))
        return address;
      address = entry.getFloat(segment, at, entry.NEXT_BY_KEY);
    }
    return 0;
  }

  private link(address: number): void {
    const segment = this.ring.segmentOf(address);
    const at = offsetOf(address);
    const keyHash = entry.getInt(segment, at, entry.KEY_HASH);
    const keyChain = chainOf(this.byKey, keyHash);
    const older = this.byKey[keyChain] as number;
    entry.setFloat(segment, at, entry.NEXT_BY_KEY, older);
    this.keyBits[keyChain] = (older >= this.ring.start ? (this.keyBits[keyChain] as number) : 0) | bitOf(keyHash);
    this.byKey[keyChain] = address;
    if (entry.getInt(segment, at, entry.LABEL_LENGTH) === 0) return;
    const shelfChain = chainOf(this.byShelf, entry.getInt(segment, at, entry.SHELF_HASH));
    entry.setFloat(segment, at, entry.NEXT_BY_SHELF, this.byShelf[shelfChain] as number);
    this.byShelf[shelfChain] = address;
  }

  private drop(address: number, keyHash: number, shelfHash: number): void {
    entry.setFloat(this.ring.segmentOf(address), offsetOf(address), entry.EXPIRES_MS, 0);
    this.unlink(this.byKey, keyHash, entry.NEXT_BY_KEY, address, Infinity);
    this.unlink(this.byShelf, shelfHash, entry.NEXT_BY_SHELF, address, UNLINK_STEPS);
  }

  private unlink(heads: Float64Array, hash: number, link: number, address: number, maxSteps: number): void {
    const chain = chainOf(heads, hash);
    let newer = heads[chain] as number;
    if (newer === address) heads[chain] = this.float(address, link);
    for (let steps = 0; steps < maxSteps && newer > address; steps++) {
      const next = this.float(newer, link);
      if (next === address)
        entry.setFloat(this.ring.segmentOf(newer), offsetOf(newer), link, this.float(address, link));
      newer = next;
    }
  }

  private float(address: number, index: number): number {
    return entry.getFloat(this.ring.segmentOf(address), offsetOf(address), index);
  }
}

function chainOf(heads: Float64Array, hash: number): number {
  return hash & (heads.length - 1);
}

function bitOf(hash: number): number {
  return 1 << (hash >>> 27);
}
