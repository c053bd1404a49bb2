export interface CachedReply {
  readonly status: number;
  /** Names and values in turn, as latin1 text with no line breaks. */
  readonly headers: readonly string[];
  /** As the upstream sent it, so possibly compressed. */
  readonly body: Buffer;
  readonly storedAtMs: number;
}

/** A body may be given in the pieces that it came in, since the cache copies it anyway. */
export interface NewReply extends Omit<CachedReply, "body"> {
  readonly body: Buffer | readonly Buffer[];
}

export function bytesIn(body: NewReply["body"]): number {
  return Buffer.isBuffer(body) ? body.length : body.reduce((sum, { length }) => sum + length, 0);
}

/** Returns where in `target` the copy ends. */
export function copyBody(body: NewReply["body"], target: Buffer, at: number): number {
  if (!Buffer.isBuffer(body)) return body.reduce((end, piece) => copyBody(piece, target, end), at);
  target.set(body, at);
  return at + body.length;
}

/**
 * Bounded in bytes; the oldest entries go first. A `shelf` is everything that makes an entry private (tenant,
 * session, credential, tool), and a `key` tells its entries apart. Both are any text of at most a few KB.
 * A cache that cannot be reached misses: nothing here rejects or takes more than half a second.
 */
export interface ReplyCache {
  /**
   * Copies the reply before it returns, and replaces any entry of that key. A `get` that follows, on this gateway,
   * finds it. `label` is what `labels` lists for it; an empty one is not listed.
   */
  put(shelf: string, key: string, label: string, reply: NewReply, ttlMs: number): void;
  get(shelf: string, key: string): CachedReply | undefined | Promise<CachedReply | undefined>;
  /** The distinct labels of up to `count` live entries on the shelf, newest first. */
  labels(shelf: string, count: number): string[] | Promise<string[]>;
}
