/** What the pipeline needs to know about a wire format. It has no branch of its own on which one it is serving. */

import type { Message } from "../../policies/call.ts";
import type { Hook, Tool, Upstream } from "../../policies/policy.ts";
import type { Charge, Estimate } from "../../policies/usage.ts";

/** One instance serves one upstream of one policy. */
export interface Protocol {
  /**
   * Whether the protocol names or passes every request itself. If not, a request that no route names takes the
   * upstream's `tool:` or `x-tool-name`.
   */
  readonly namesCalls: boolean;
  /** Whether `open` needs the body even when the policy reads no params. */
  needsBody(request: RequestHead): boolean;
  /** Throws a `Failure` for a request that is malformed, or that an upstream could read another way. */
  open(request: Request): Dialogue | Batch;
  /** The body for an error that has no dialogue, such as a missing key, in the shape that clients print. JSON. */
  errorBody(status: number, code: string, message: string): unknown;
  /** A request for one of the upstream's tools, for a gate whose fallback it is. Undefined if it can't be made. */
  compose(name: string, tool: Tool | undefined, params: Params, original: Request): Request | undefined;
}

export type Params = Readonly<Record<string, unknown>>;

export interface RequestHead {
  readonly method: string;
  /** The original bytes below the upstream's mount: empty, or from a `/`. */
  readonly path: string;
  /** `path` as `normalisePath` gives it. The upstream's base path is not part of it. */
  readonly normalisedPath: string;
  /** The original bytes after the `?`; empty if there were none. */
  readonly query: string;
  /** By lower-case name, as node:http gives them. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** A WebSocket handshake: its frames will pass unread. */
  readonly upgrade: boolean;
}

export interface Request extends RequestHead {
  /** Whole and decompressed. Undefined if there is none, or if it is streamed unread. */
  readonly body: Buffer | undefined;
}

/** A request that carries several calls. Each part goes through the pipeline as a request of its own. */
export interface Batch {
  readonly parts: readonly Request[];
  /** One sink for each part, which together write one reply to `sink`. */
  merge(sink: Sink): Sink[];
}

/** Where a reply goes: the subset of node:http's ServerResponse that the pipeline uses. */
export interface Sink {
  readonly headersSent: boolean;
  /** The caller has left. */
  readonly destroyed: boolean;
  /** `headers` is names and values in turn. */
  writeHead(status: number, headers: string[]): unknown;
  flushHeaders(): void;
  /** False asks the writer to wait for `drain`. */
  write(chunk: Buffer): boolean;
  end(chunk?: Buffer): unknown;
  /** Breaks the reply off, so that the caller cannot take it for whole. */
  destroy(): unknown;
  on(event: "close" | "drain", listener: () => void): unknown;
}

/** One request and its reply. */
export interface Dialogue {
  /** False for what costs nothing and is passed uncounted, such as an MCP handshake or a list of models. */
  readonly counts: boolean;
  /** The protocol's name for the call, with the upstream's name in front. */
  readonly tool: string | undefined;
  /** Empty unless this is a model call. */
  readonly model: string;
  /** Undefined when only `cost_usd` can price the call. */
  readonly estimate: Estimate | undefined;
  /** By the request's own names. The same object each time. Throws a `Failure` like `open`. */
  params(): Params;
  /**
   * True when `params` lost something that tells requests apart, such as bytes that are not UTF-8, or a query
   * param that the body overlaid. The cache key must then be the whole request. Throws like `params`.
   */
  paramsLossy?(): boolean;
  /** Text that two requests share only if they ask the same thing, so without ids that differ on each try. */
  identity(): string;
  /** False when neither this request's reply may be cached nor the request be answered from the cache. */
  readonly cacheable: boolean;
  /** Whether any reply to this request could carry messages in its body. */
  readonly carriesMessages: boolean;
  /** What to send upstream, after any edits. Undefined sends the caller's own bytes. */
  outgoing(edits: Edits | undefined): { readonly query: string; readonly body: Buffer | undefined } | undefined;
  /** A reader for this reply, if the protocol must follow it as it streams. */
  reader(head: ReplyHead): ReplyReader | undefined;
  /** What a metered call costs if it was sent and no reply came. */
  unanswered(): Charge;
  /** Whether a reply with this head is worth holding back whole, for `annotate`. Not asked if it has a reader. */
  annotatable(head: ReplyHead): boolean;
  /**
   * Set when a 2xx status doesn't show that the call succeeded. It is given the whole decompressed body, or the
   * reader's `result`, and says what went wrong, and whether the reply may be cached.
   */
  readonly inspect: ((body: Buffer) => { readonly error: string | undefined; readonly cacheable: boolean }) | undefined;
  /** The whole body, or the reader's `result`, as `tool.result`. */
  resultValue(body: Buffer): unknown;
  /**
   * Writes the notice into a live or cached body. Undefined when this body can't carry it, or `style` forbids it.
   */
  annotate(body: Buffer, notice: Notice, style: Tool["notice"]): Buffer | undefined;
  /** Makes a cached body, or another tool's, the answer to this request. */
  adopt(body: Buffer): Buffer;
  /**
   * The answer to a call that was turned away and has no fallback. `status` is what plain HTTP would say. The
   * pipeline adds the headers that all protocols share. The body is JSON.
   */
  refusal(status: number, notice: Notice): { readonly status: number; readonly body: Buffer };
  /** The answer to a call that the gateway itself serves, such as `cache.get`. The body is JSON, under status 200. */
  answer(value: unknown): Buffer;
}

export interface Edits {
  /** By the request's own names. */
  readonly set: Params;
  readonly remove: readonly string[];
  /** An output limit to write into a request that has none. */
  readonly outputLimit: number | undefined;
}

export interface ReplyHead {
  readonly status: number;
  /** Lower case, with no parameters; empty if absent. */
  readonly mediaType: string;
}

/** Follows one reply's decompressed bytes, in bounded memory. No method throws. */
export interface ReplyReader {
  /** If true the caller gets what `push` and `flush` return. If false it gets the upstream's bytes as they come. */
  readonly filters: boolean;
  push(chunk: Buffer): Buffer | undefined;
  /**
   * Set once a filtering reader has met, and kept back, the part of the stream that answers the call. The reply is
   * then complete. It is cached as JSON.
   */
  readonly result: Buffer | undefined;
  /** What was kept back, with `result` replaced by `edited` if that is given. */
  flush(edited: Buffer | undefined): Buffer | undefined;
  /** Asked once, at the end. `complete` is false if the reply broke off or the caller left. */
  charge(complete: boolean): Charge | undefined;
  /** An error that the stream reported after a 2xx head. */
  readonly error: string | undefined;
}

/** The `spendgate` member of a reply. A live reply's has only `messages` and `appended`. */
export interface Notice {
  readonly status?: string;
  readonly message?: string;
  readonly hook?: string;
  readonly cached?: boolean;
  readonly age_s?: number;
  readonly retry_after?: number;
  /** Queries that the session can still get from the cache. */
  readonly available?: readonly string[];
  readonly messages?: readonly Message[];
  /** Text from `append_to_result`. */
  readonly appended?: string;
  readonly [extra: string]: unknown;
}

/** `hooks` say which params decide a call's fate, and so may be sent only one way. Without them, any may. */
export type ProtocolFactory = (upstream: Upstream, hooks?: readonly Hook[]) => Protocol;
