import type { Charge } from "../../policies/usage.ts";
import { MAX_CACHED_REPLY_BYTES, MAX_PARSED_BYTES } from "../bounds.ts";
import type { Dialogue, ReplyReader } from "../protocols/protocol.ts";
import { Decoder, decodeWhole, isDecodable } from "./codings.ts";
import type { Exchange } from "./exchange.ts";
import { filterHeaders, headersFor } from "./headers.ts";
import { Mask } from "./mask.ts";
import { relinked } from "./redirects.ts";
import type { Head, UpstreamCall } from "./upstream-call.ts";

/** How long a stream may run on after the part that answers the call, before its connection is given up. */
const EPILOGUE_MS = 1000;

/** What the pipeline wants of a reply besides passing it on. */
export interface Wants {
  /** To cache it. */
  readonly keep: boolean;
  /** To show it to hooks. */
  readonly read: boolean;
  /** To write messages into it. */
  readonly edit: boolean;
}

/**
 * Streams a reply from the upstream to the caller, with backpressure, past whatever must see it. The last of it is
 * kept back until `finish`, so that the call is settled and cached before the caller can act on it.
 */
export class Relay {
  /** The whole reply arrived. */
  complete = false;
  /** The caller left first. */
  abandoned = false;
  readonly upstream: UpstreamCall;
  readonly #exchange: Exchange;
  readonly #dialogue: Dialogue;
  readonly #wants: Wants;
  #head: Head | undefined = undefined;
  #reader: ReplyReader | undefined = undefined;
  #decoder: Decoder | undefined = undefined;
  #mask: Mask | undefined = undefined;
  /** The caller gets what is left of the decoded body after the mask and the reader, not the upstream's own bytes. */
  #rewrites = false;
  /** Nothing goes to the caller until `finish`. */
  #holding = false;
  /** Bytes for the caller that have not been written. */
  #pending: Buffer[] = [];
  /** All bytes for the caller, while they are wanted and there is room. */
  #copy: Buffer[] | undefined = undefined;
  #room = 0;
  #drained: (() => void) | undefined = undefined;

  constructor(upstream: UpstreamCall, exchange: Exchange, dialogue: Dialogue, wants: Wants) {
    this.upstream = upstream;
    this.#exchange = exchange;
    this.#dialogue = dialogue;
    this.#wants = wants;
  }

  /** Resolves when the reply has all arrived or broken off, or the caller has left. */
  async run(): Promise<void> {
    const { upstream } = this;
    this.#exchange.whenLeft(() => {
      this.abandoned = !upstream.ended;
      upstream.abort();
      this.#drained?.();
    });
    for (let ended = false; !ended; ) {
      await upstream.next();
      if (this.#head === undefined && upstream.head !== undefined) this.#begin(upstream.head);
      const chunks = upstream.take();
      ended = upstream.ended;
      for (const chunk of chunks) {
        if (!this.#rewrites) this.#pass(chunk);
        if (this.#decoder !== undefined) await this.#decoder.push(chunk);
        else this.#read(chunk);
      }
      if (this.#reader?.result !== undefined) break;
      if (!ended && this.#head !== undefined && !this.#holding && !this.#flush()) await this.#drain();
    }
    // undici takes the Content-Length of a 304 for a promise of a body.
    this.complete = this.#reader?.result !== undefined || upstream.error === undefined || this.#head?.status === 304;
    if (!upstream.ended) void this.#dropEpilogue();
    else if (this.#decoder !== undefined && this.complete && !(await this.#decoder.end()))
      this.complete = !this.#rewrites;
    if (this.#mask !== undefined && this.complete && this.#reader?.result === undefined) this.#show(this.#mask.end());
    this.#decoder?.destroy();
    if (upstream.tunnel !== undefined) await this.#tunnel(upstream.tunnel);
    this.#exchange.onLeave = undefined;
  }

  /** The complete reply as it may be cached. Undefined if no copy was kept. */
  copy(): { readonly headers: readonly string[]; readonly body: Buffer[] } | undefined {
    const head = this.#head;
    if (head === undefined || !this.complete) return undefined;
    const result = this.#reader?.result;
    if (result !== undefined) return { headers: asJson(head.headers), body: [result] };
    return this.#copy && { headers: head.headers, body: this.#copy };
  }

  /** The body of `copy`, decompressed. */
  async plain(): Promise<Buffer | undefined> {
    const pieces = this.copy()?.body;
    const body = pieces?.length === 1 ? pieces[0] : pieces && Buffer.concat(pieces);
    const plain = body && (await decodeWhole(body, this.#rewrites ? undefined : this.#head?.coding));
    return typeof plain === "string" ? undefined : plain;
  }

  /** Whether `finish` can still put an edited `plain` in the place of the original. */
  get editable(): boolean {
    return this.complete && (this.#holding || this.#reader?.result !== undefined);
  }

  get streamError(): string | undefined {
    return this.#reader?.error;
  }

  /** What the protocol metered, if it did. Ask once. */
  charge(): Charge | undefined {
    return this.#reader?.charge(this.complete);
  }

  /** Sends the rest of a complete reply. A captured one must be given as `edited`, changed or not. */
  finish(edited: Buffer | undefined): void {
    const exchange = this.#exchange;
    const head = this.#head as Head;
    if (this.upstream.tunnel !== undefined || exchange.sink.destroyed) return;
    if (edited !== undefined && this.#holding) {
      exchange.send(
        head.status,
        headersFor(edited, this.#reader?.result ? asJson(head.headers) : head.headers),
        edited,
      );
      return;
    }
    const rest = this.#reader?.flush(edited);
    if (rest !== undefined) this.#pending.push(rest);
    if (exchange.status === 0) exchange.writeHead(head.status, head.headers);
    const last = this.#pending.pop();
    for (const chunk of this.#pending) exchange.sink.write(chunk);
    exchange.sink.end(last);
  }

  #begin(head: Head): void {
    const exchange = this.#exchange;
    const wants = this.#wants;
    const { status, coding } = head;
    this.#head = head;
    if (head.redirects || exchange.mount.echoes.length > 0) head.headers = relinked(head.headers, exchange);
    this.#holding = exchange.capture !== undefined;
    const partial = status === 206 || status === 304 || status === 101 || exchange.request.method === "HEAD";
    const readable = !partial && isDecodable(coding);
    if (readable) {
      this.#reader = this.#dialogue.reader(head);
      this.#holding ||= wants.edit && this.#reader === undefined && status !== 204 && this.#dialogue.annotatable(head);
      if (wants.read || (status < 300 && this.#dialogue.inspect !== undefined)) this.#room = MAX_PARSED_BYTES;
      else if (wants.keep && status < 300) this.#room = MAX_CACHED_REPLY_BYTES;
    }
    if (this.#holding) this.#room = MAX_PARSED_BYTES;
    if (head.bytes > this.#room && exchange.capture === undefined) this.#holding = false;
    else if (this.#room > 0) this.#copy = [];
    const keys =
      status >= 300 || exchange.request.method === "TRACE" ? exchange.mount.allKeys : exchange.mount.queryKeys;
    if (keys.length > 0 && (readable || coding === undefined)) this.#mask = new Mask(keys);
    if (this.#reader === undefined && this.#mask === undefined) return;
    const filters = this.#reader?.filters === true;
    this.#rewrites = filters || this.#mask !== undefined;
    if (filters || (this.#rewrites && coding !== undefined))
      head.headers = filterHeaders(head.headers, ({ ofTheBytes }) => !ofTheBytes);
    if (coding !== undefined) this.#decoder = new Decoder(coding, (chunk) => this.#read(chunk));
  }

  #read(chunk: Buffer): true {
    this.#show(this.#mask?.push(chunk) ?? chunk);
    return true;
  }

  #show(chunk: Buffer): void {
    const reader = this.#reader;
    const filtered = reader?.push(chunk);
    const passed = reader?.filters ? filtered : chunk;
    if (passed !== undefined && this.#rewrites) this.#pass(passed);
  }

  #pass(chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.#pending.push(chunk);
    if (this.#copy === undefined) return;
    this.#room -= chunk.length;
    if (this.#room >= 0) this.#copy.push(chunk);
    else {
      this.#copy = undefined;
      // Too large to edit, so it streams after all; but a captured reply has nowhere to stream to.
      if (this.#exchange.capture === undefined) this.#holding = false;
      else this.upstream.abort();
    }
  }

  /** False if the caller is not keeping up. */
  #flush(): boolean {
    const exchange = this.#exchange;
    const { sink } = exchange;
    const head = this.#head as Head;
    if (exchange.status === 0) {
      exchange.writeHead(head.status, head.headers);
      if (this.#pending.length === 0) sink.flushHeaders();
    }
    let keepsUp = true;
    for (const chunk of this.#pending) keepsUp = sink.write(chunk);
    this.#pending = [];
    return keepsUp || sink.destroyed;
  }

  #drain(): Promise<void> {
    if (this.#drained === undefined) this.#exchange.sink.on("drain", () => this.#drained?.());
    return new Promise((resolve) => {
      this.#drained = resolve;
    });
  }

  /** Lets the stream end by itself, so that its connection can be used again. */
  async #dropEpilogue(): Promise<void> {
    const { upstream } = this;
    const timer = setTimeout(() => upstream.abort(), EPILOGUE_MS);
    while (!upstream.ended) {
      await upstream.next();
      upstream.take();
    }
    clearTimeout(timer);
  }

  /** The call lasts, and holds its slots, until either end closes. */
  async #tunnel(tunnel: NonNullable<UpstreamCall["tunnel"]>): Promise<void> {
    const exchange = this.#exchange;
    const { socket } = exchange;
    if (socket === undefined || socket.destroyed) {
      tunnel.destroy();
      return;
    }
    exchange.writeHead(101, [...(this.#head as Head).headers, "connection", "upgrade", "upgrade", "websocket"]);
    exchange.sink.flushHeaders();
    await new Promise((resolve) => {
      socket.on("close", resolve);
      tunnel.on("close", resolve).on("error", resolve);
      if (tunnel.destroyed) resolve(undefined);
      socket.pipe(tunnel).pipe(socket);
    });
    tunnel.destroy();
    socket.end(() => socket.destroy());
  }
}

function asJson(headers: readonly string[]): string[] {
  return [...filterHeaders(headers, ({ lower }) => lower !== "content-type"), "content-type", "application/json"];
}
