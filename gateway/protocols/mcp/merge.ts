/**
 * Joins the replies to a batch's messages into one. It is a JSON array unless one of them is an event stream. From
 * then on it is a stream too, because the server may be waiting for the client to answer something in it.
 */

import { EventEmitter } from "node:events";
import { MAX_PARSED_BYTES } from "../../bounds.ts";
import { isObject, readJson } from "../json/parse.ts";
import { rootStart } from "../json/scan.ts";
import { EventSplitter } from "../json/sse.ts";
import type { Sink } from "../protocol.ts";
import { responseIn } from "./reader.ts";
import { asEvent, isResponse, response, rpcError } from "./rpc.ts";

/** `ids` has each message's id, or undefined where it expects no response. */
export function mergeReplies(ids: readonly (Buffer | undefined)[], sink: Sink): Sink[] {
  return new Merger(ids, sink).parts;
}

/** These describe one part, and would be untrue of the whole. */
const PART_HEADER = /^(?:content-.*|transfer-encoding|etag|age|cache-status|proxy-status|retry-after|x-should-retry)$/;

class Merger {
  readonly parts: Part[];
  readonly sink: Sink;
  /** Of whole replies that wait for the others. */
  heldBytes = 0;
  #streaming = false;

  constructor(ids: readonly (Buffer | undefined)[], sink: Sink) {
    this.sink = sink;
    this.parts = ids.map((id) => new Part(id, this));
    for (const event of ["drain", "close"] as const) {
      sink.on(event, () => {
        for (const part of this.parts) if (!part.ended) part.emit(event);
      });
    }
  }

  stream(): void {
    if (this.#streaming || this.sink.destroyed) return;
    this.#streaming = true;
    this.sink.writeHead(200, [...this.#headers(), "content-type", "text/event-stream"]);
    this.sink.flushHeaders();
    for (const part of this.parts) if (part.ended) this.#send(part);
  }

  partEnded(part: Part): void {
    if (this.sink.destroyed) return;
    if (this.#streaming) this.#send(part);
    if (!this.parts.every(({ ended }) => ended)) return;
    if (this.#streaming) this.sink.end();
    else this.#sendWhole();
  }

  #send(part: Part): void {
    const answer = part.takeAnswer();
    if (answer) this.sink.write(asEvent(answer));
  }

  #sendWhole(): void {
    // A 401 or a 404 makes the client sign in or start a session, so it keeps its status unless an answer would be lost.
    const failed = this.parts.find((part) => part.status >= 300 && !part.broken);
    if (failed && !this.parts.some((part) => part.id && part.status === 200)) {
      this.sink.writeHead(failed.status, failed.headers);
      this.sink.end(failed.takeBody());
      return;
    }
    const answers = this.parts.flatMap((part) => part.takeAnswer() ?? []);
    const pieces = answers.flatMap((answer, index) => [Buffer.from(index === 0 ? "[" : ","), answer]);
    const body = Buffer.concat(answers.length > 0 ? [...pieces, Buffer.from("]")] : []);
    const type = answers.length > 0 ? ["content-type", "application/json"] : [];
    this.sink.writeHead(answers.length > 0 ? 200 : 202, [
      ...this.#headers(),
      ...type,
      "content-length",
      `${body.length}`,
    ]);
    this.sink.end(body);
  }

  /** Each header comes from the first part that has it. */
  #headers(): string[] {
    const owners = new Map<string, Part>();
    const merged: string[] = [];
    for (const part of this.parts) {
      for (const [name, value] of pairs(part.headers)) {
        if (PART_HEADER.test(name) || (owners.get(name) ?? part) !== part) continue;
        owners.set(name, part);
        merged.push(name, value);
      }
    }
    return merged;
  }
}

function pairs(headers: readonly string[]): [string, string][] {
  return headers.flatMap((name, at): [string, string][] =>
    at % 2 ? [] : [[name.toLowerCase(), headers[at + 1] ?? ""]],
  );
}

class Part extends EventEmitter implements Sink {
  readonly id: Buffer | undefined;
  status = 0;
  headers: string[] = [];
  ended = false;
  /** Why the reply is not whole. */
  broken: string | undefined;
  readonly #merger: Merger;
  #events: EventSplitter | undefined;
  #chunks: Buffer[] = [];
  #answered = false;

  constructor(id: Buffer | undefined, merger: Merger) {
    super();
    this.id = id;
    this.#merger = merger;
  }

  get headersSent(): boolean {
    return this.status !== 0;
  }

  get destroyed(): boolean {
    return this.broken !== undefined || this.#merger.sink.destroyed;
  }

  writeHead(status: number, headers: string[]): void {
    this.status = status;
    this.headers = headers;
    const type = pairs(headers).find(([name]) => name === "content-type")?.[1];
    if (status !== 200 || !type?.toLowerCase().startsWith("text/event-stream")) return;
    this.#events = new EventSplitter();
    this.#merger.stream();
  }

  /** `writeHead` has already flushed the head of a stream. */
  flushHeaders(): void {}

  write(chunk: Buffer): boolean {
    if (this.ended || this.destroyed) return true;
    if (this.#events) return this.#pass(this.#events, chunk);
    this.#chunks.push(Buffer.from(chunk));
    this.#merger.heldBytes += chunk.length;
    if (this.#merger.heldBytes > MAX_PARSED_BYTES) this.#finish(TOO_LARGE);
    return true;
  }

  /** Only whole events pass, or those of two parts would run into each other. */
  #pass(splitter: EventSplitter, chunk: Buffer): boolean {
    const events = splitter.push(chunk);
    if (splitter.overflowed) this.#finish(TOO_LARGE);
    if (splitter.overflowed || events.length === 0) return true;
    this.#answered ||= events.some(responseIn);
    return this.#merger.sink.write(Buffer.concat(events));
  }

  end(chunk?: Buffer): void {
    if (chunk) this.write(chunk);
    this.#finish(undefined);
  }

  destroy(): void {
    this.#finish("The reply to this message broke off.");
  }

  #finish(broken: string | undefined): void {
    if (this.ended) return;
    this.ended = true;
    this.broken = broken;
    if (broken) this.takeBody();
    this.#merger.partEnded(this);
    process.nextTick(() => this.emit("close"));
  }

  takeBody(): Buffer {
    const body = Buffer.concat(this.#chunks.splice(0));
    this.#merger.heldBytes -= body.length;
    return body;
  }

  /** The response still owed to this message. An HTTP error becomes one, so that the client is not left waiting. */
  takeAnswer(): Buffer | undefined {
    const body = this.takeBody();
    if (this.id === undefined || this.#answered) return undefined;
    const message = readJson(body);
    if (this.status === 200 && isResponse(message)) return body.subarray(rootStart(body));
    if (isResponse(message) && isObject(message.error)) return response(this.id, { error: message.error });
    const cause = this.broken ?? `The server answered this message with HTTP ${this.status} and no result.`;
    return response(this.id, { error: rpcError(this.status >= 400 ? this.status : 502, cause) });
  }
}

const TOO_LARGE = `The replies to this batch exceed ${MAX_PARSED_BYTES} bytes. Send its calls one at a time.`;
