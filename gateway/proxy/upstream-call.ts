import type { Duplex, Readable } from "node:stream";
import type { Dispatcher } from "undici";
import type { ReplyHead } from "../protocols/protocol.ts";
import { codingOf } from "./codings.ts";
import type { Line, Origin } from "./connections.ts";
import { atEndOfTurn } from "./end-of-turn.ts";
import { headerName, mediaTypeOf, withoutNominated } from "./headers.ts";

/** Reading from the upstream pauses while this much waits to be taken. */
const HIGH_WATER_BYTES = 256 * 1024;
/** A socket that lay idle this long may have been closing as we wrote to it, and says so this soon after. */
const STALE_IDLE_MS = 100;
const STALE_NOTICE_MS = 1000;
const SMALL_CHUNK_BYTES = 4096;
const NO_CHUNKS: readonly Buffer[] = [];

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: string[];
  readonly body: Buffer | Readable | undefined;
  readonly upgrade: boolean;
  readonly timeoutMs: number;
  /** One idle socket was closing, so the others may be too. */
  readonly newSocket: boolean;
}

export interface Head extends ReplyHead {
  /** Less hop-by-hop headers. */
  headers: string[];
  readonly coding: string | undefined;
  /** NaN if the upstream did not say. */
  readonly bytes: number;
  /** Some header may ask for a pause. */
  readonly pacing: boolean;
  readonly redirects: boolean;
}

/**
 * One request to an upstream, and what has arrived of its reply. undici pushes into it and the relay pulls, so a
 * reply that arrives in one packet costs one wake-up.
 */
export class UpstreamCall {
  head: Head | undefined = undefined;
  /** The upstream's end of an accepted WebSocket. */
  tunnel: Duplex | undefined = undefined;
  /** Nothing more will arrive. */
  ended = false;
  error: Error | undefined = undefined;
  /** It was handed to a connected socket, so the upstream may have acted on it. */
  sent = false;
  /** It failed at once on a socket that had lain idle, as happens when the upstream closes one just as we write. */
  stale = false;
  readonly startedMs = performance.now();
  readonly #origin: Origin;
  readonly #line: Line;
  #idleMs = Number.NaN;
  #chunks: Buffer[] | undefined = undefined;
  #bytes = 0;
  #resume: (() => void) | undefined = undefined;
  #wake: (() => void) | undefined = undefined;
  #news = false;

  constructor(origin: Origin, { method, path, headers, body, upgrade, timeoutMs, newSocket }: Outgoing) {
    this.#origin = origin;
    this.#line = origin.acquire(newSocket);
    const options: Dispatcher.DispatchOptions = {
      origin: origin.url,
      method,
      path,
      headers,
      body,
      upgrade: upgrade ? "websocket" : null,
      // A line has one call at a time, so there is nothing for undici to hold back.
      blocking: false,
      headersTimeout: timeoutMs,
      bodyTimeout: timeoutMs,
    };
    this.#line.dispatcher.dispatch(options, this as Dispatcher.DispatchHandler);
  }

  /** Resolves when something has arrived since the last time. */
  next(): Promise<void> | undefined {
    if (this.#news || this.ended) {
      this.#news = false;
      return undefined;
    }
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  /** The body's bytes since the last time. Look at `ended` after this, not before. */
  take(): readonly Buffer[] {
    if (this.#bytes >= HIGH_WATER_BYTES) {
      this.#bytes = 0;
      this.#resume?.();
    }
    const chunks = this.#chunks === undefined ? NO_CHUNKS : joinedIfSmall(this.#chunks);
    this.#chunks = undefined;
    if (this.#bytes < HIGH_WATER_BYTES) this.#bytes = 0;
    else this.#news = true;
    return chunks;
  }

  /** Stops the call, wherever it is. */
  abort(): void {
    this.#end(new Error("aborted"), false);
  }

  onConnect(): void {
    this.sent = true;
    this.#idleMs = Date.now() - this.#line.idleSinceMs;
  }

  onHeaders(status: number, raw: Buffer[], resume: () => void): boolean {
    if (status >= 200) {
      this.#resume = resume;
      this.head = parseHead(status, raw);
      this.#notify();
    }
    return true;
  }

  onUpgrade(status: number, raw: Buffer[], socket: Duplex): void {
    this.head = parseHead(status, raw);
    this.tunnel = socket;
    this.#end(undefined, false);
  }

  onData(chunk: Buffer): boolean {
    if (this.#chunks === undefined) this.#chunks = [chunk];
    else this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    this.#notify();
    return this.#bytes < HIGH_WATER_BYTES;
  }

  onComplete(): void {
    this.#end(undefined, true);
  }

  onError(error: Error & { code?: string }): void {
    if (this.ended) return;
    const closed = error.code === "UND_ERR_SOCKET" || error.code === "ECONNRESET" || error.code === "EPIPE";
    const soon = performance.now() - this.startedMs < STALE_NOTICE_MS;
    this.stale = closed && soon && this.head === undefined && this.#idleMs >= STALE_IDLE_MS;
    this.#end(error, false);
  }

  #end(error: Error | undefined, reusable: boolean): void {
    if (this.ended) return;
    this.ended = true;
    this.error = error;
    this.#resume = undefined;
    this.#origin.release(this.#line, reusable);
    this.#notify();
  }

  #notify(): void {
    const wake = this.#wake;
    this.#wake = undefined;
    if (wake === undefined) this.#news = true;
    else atEndOfTurn(wake);
  }
}

/** A stream's events come as a chunk each, and reading and writing each apart costs far more than a copy. */
function joinedIfSmall(chunks: Buffer[]): Buffer[] {
  if (chunks.length === 1) return chunks;
  let bytes = 0;
  for (const chunk of chunks) bytes += chunk.length;
  return bytes < chunks.length * SMALL_CHUNK_BYTES ? [Buffer.concat(chunks, bytes)] : chunks;
}

function parseHead(status: number, raw: readonly Buffer[]): Head {
  const headers: string[] = [];
  let contentType: string | undefined;
  let encoding: string | undefined;
  let connection: string | undefined;
  let bytes = Number.NaN;
  let pacing = false;
  let redirects = false;
  for (let i = 0; i < raw.length; i += 2) {
    const name = headerName((raw[i] as Buffer).toString("latin1"));
    const { lower } = name;
    if (!name.relayed && lower !== "connection") continue;
    const value = (raw[i + 1] as Buffer).toString("latin1");
    if (lower === "connection") {
      connection = connection === undefined ? value : `${connection},${value}`;
      continue;
    }
    if (lower === "content-type") contentType = value;
    else if (lower === "content-encoding") encoding = encoding === undefined ? value : `${encoding},${value}`;
    else if (lower === "content-length") bytes = Number(value);
    else if (lower === "location") redirects = true;
    else if (name.pacing) pacing = true;
    else if (lower === "content-disposition") {
      // Node garbles or rejects a file name that is not ASCII, if it has met Content-Length first.
      const lengthAt = headers.findIndex((text, at) => at % 2 === 0 && headerName(text).lower === "content-length");
      headers.splice(lengthAt < 0 ? headers.length : lengthAt, 0, name.written, value);
      continue;
    }
    headers.push(name.written, value);
  }
  return {
    status,
    mediaType: mediaTypeOf(contentType),
    headers: withoutNominated(headers, connection),
    coding: codingOf(encoding),
    bytes,
    pacing,
    redirects,
  };
}
