import type { Duplex } from "node:stream";
import type { Caller, Message } from "../../policies/call.ts";
import type { Request, Sink } from "../protocols/protocol.ts";
import { headerName } from "./headers.ts";
import type { Mount, Site } from "./site.ts";
import type { Upload } from "./upload.ts";

const MAX_HEADER_MESSAGE_LENGTH = 1000;

/** A whole reply with its body decompressed. */
export interface WholeReply {
  readonly status: number;
  readonly headers: string[];
  readonly body: Buffer;
}

/** One request on its way through the gateway, and where its reply goes. */
export class Exchange {
  readonly site: Site;
  readonly mount: Mount;
  readonly caller: Caller;
  readonly sink: Sink;
  request: Request;
  /** What may go upstream of the request's headers. */
  headers: string[];
  /** The body as the caller is sending it. Undefined if there is none, or if `request.body` is all there is. */
  upload: Upload | undefined = undefined;
  /** What the caller's URL has before the path. */
  prefix = "";
  /** The caller's end of a WebSocket handshake. */
  socket: Duplex | undefined = undefined;
  /** Set on a call that stands in for a refused one. */
  standIn: { readonly tool: string; readonly forSeq: number } | undefined = undefined;
  /** Takes the reply in place of the sink. */
  capture: ((reply: WholeReply) => void) | undefined = undefined;
  /** The gateway's own headers for the reply. */
  notes: string[] | undefined = undefined;
  /** Go in a header, if they are known by the time that the head is written. */
  messages: readonly Message[] | undefined = undefined;
  messagesSent = 0;
  /** The reply is a refusal, whatever its status. */
  refused = false;
  /** A call is made again at most once. */
  retried = false;
  /** What the caller was sent; 0 until then. */
  status = 0;
  /** Called if the caller leaves. */
  onLeave: (() => void) | undefined = undefined;
  #watching = false;

  constructor(site: Site, mount: Mount, caller: Caller, sink: Sink, request: Request, headers: string[]) {
    this.site = site;
    this.mount = mount;
    this.caller = caller;
    this.sink = sink;
    this.request = request;
    this.headers = headers;
  }

  /**
   * An exchange for a request that the gateway made from this one. It has the headers of `request`, but of those
   * that the caller sent only the ones that could go upstream, and credentials only for the same upstream.
   */
  derive(mount: Mount, request: Request, sink: Sink): Exchange {
    const same = mount === this.mount;
    const allowed = new Set(this.headers.filter((_, i) => i % 2 === 0).map((name) => name.toLowerCase()));
    const headers: string[] = [];
    for (const [name, value = ""] of Object.entries(request.headers)) {
      const { credential, ofTheBytes } = headerName(name);
      if (credential || ofTheBytes || mount.upstream.headers.has(name)) continue;
      if (allowed.has(name) || value !== this.request.headers[name] || name === "content-type")
        headers.push(name, String(value));
    }
    for (let i = 0; same && i < this.headers.length; i += 2) {
      if (headerName(this.headers[i] as string).credential) headers.push(...this.headers.slice(i, i + 2));
    }
    const derived = new Exchange(
      this.site,
      mount,
      same ? this.caller : { ...this.caller, credential: "" },
      sink,
      request,
      headers,
    );
    derived.prefix = same ? this.prefix : `/${mount.upstream.name}`;
    return derived;
  }

  /** Replaces any earlier listener. */
  whenLeft(listener: () => void): void {
    this.onLeave = listener;
    if (this.sink.destroyed) listener();
    else if (!this.#watching) {
      this.#watching = true;
      this.sink.on("close", () => this.onLeave?.());
    }
  }

  note(name: string, value: string): void {
    this.notes ??= [];
    this.notes.push(name, value);
  }

  /** Header values are ASCII, and what callers or operators wrote may not be. */
  noteText(name: string, text: string): void {
    // The round trip replaces a lone surrogate, on which the encoder would throw.
    this.note(name, encodeURIComponent(Buffer.from(text.slice(0, MAX_HEADER_MESSAGE_LENGTH)).toString()));
  }

  writeHead(status: number, headers: string[]): void {
    this.status = status;
    this.sink.writeHead(status, this.#withNotes(headers));
  }

  /** Sends a whole reply. */
  send(status: number, headers: string[], body: Buffer): void {
    if (this.capture !== undefined) {
      this.status = status;
      this.capture({ status, headers: this.#withNotes(headers), body });
    } else if (!this.sink.destroyed) {
      this.writeHead(status, headers);
      this.sink.end(body);
    }
  }

  sendJson(status: number, body: Buffer): void {
    this.send(status, ["content-type", "application/json", "content-length", String(body.length)], body);
  }

  #withNotes(headers: string[]): string[] {
    if (this.messages?.length)
      this.noteText("x-spendgate-message", this.messages.map(({ content }) => content).join("\n"));
    this.messagesSent = this.messages?.length ?? 0;
    return this.notes === undefined ? headers : headers.concat(this.notes);
  }
}
