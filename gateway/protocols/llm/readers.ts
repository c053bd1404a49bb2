/** Follows a model's reply to learn what it cost. */

import { type Charge, NO_CHARGE } from "../../../policies/usage.ts";
import { MAX_PARSED_BYTES } from "../../bounds.ts";
import { isObject, type JsonObject } from "../json/parse.ts";
import { stringEnd } from "../json/scan.ts";
import { EventSplitter, eventData } from "../json/sse.ts";
import type { ReplyHead, ReplyReader } from "../protocol.ts";
import type { Replies } from "./api.ts";
import type { Bill } from "./bill.ts";
import { ObjectSplitter } from "./objects.ts";
import { countOf, Tally, Usage } from "./usage.ts";

/** For output that no report covers. English runs to about four, and Chinese to about three. */
const BYTES_PER_TOKEN = 3;
/** Usage follows the vectors, and is well within this. */
const TAIL_BYTES = 2048;

/**
 * `hidesUsage` is set when the gateway asked for a usage chunk that the caller did not. `unanswered` is the charge
 * for a reply that is of no use unless it is whole.
 */
export function readerFor(head: ReplyHead, bill: Bill, hidesUsage: boolean, unanswered: () => Charge): ReplyReader {
  const { replies } = bill.api;
  if (head.status >= 300) return PROVIDER_ERROR;
  if (replies === undefined) return new TailReader(bill);
  if (head.mediaType === "text/event-stream") return new StreamReader(bill, replies, true, hidesUsage);
  if (!bill.ask.streams) return new WholeReader(bill, replies, unanswered);
  const isEvents = !head.mediaType.endsWith("json");
  return new StreamReader(bill, replies, isEvents, isEvents && hidesUsage);
}

const PROVIDER_ERROR: ReplyReader = {
  filters: false,
  result: undefined,
  error: undefined,
  push: () => undefined,
  flush: () => undefined,
  charge: () => NO_CHARGE,
};

function parseObject(text: string | undefined): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text ?? "");
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

abstract class Reader implements ReplyReader {
  filters = false;
  readonly result = undefined;
  protected readonly bill: Bill;
  protected readonly tally = new Tally();
  #ended = false;
  #rest: Buffer | undefined;

  constructor(bill: Bill) {
    this.bill = bill;
  }

  get error(): string | undefined {
    this.#end();
    return this.tally.error;
  }

  flush(): Buffer | undefined {
    this.#end();
    return this.#rest;
  }

  charge(complete: boolean): Charge {
    this.#end();
    return this.settle(complete);
  }

  /** The three questions above come after the last `push`, in any order. */
  #end(): void {
    if (!this.#ended) this.#rest = this.readRest();
    this.#ended = true;
  }

  abstract push(chunk: Buffer): Buffer | undefined;
  /** Returns what the caller is still owed. */
  protected abstract readRest(): Buffer | undefined;
  protected abstract settle(complete: boolean): Charge;
}

/** One JSON object. */
class WholeReader extends Reader {
  readonly #replies: Replies;
  readonly #unanswered: () => Charge;
  #chunks: Buffer[] = [];
  #bytes = 0;
  #parsed = false;

  constructor(bill: Bill, replies: Replies, unanswered: () => Charge) {
    super(bill);
    this.#replies = replies;
    this.#unanswered = unanswered;
  }

  push(chunk: Buffer): undefined {
    this.#bytes += chunk.length;
    if (this.#bytes <= MAX_PARSED_BYTES) this.#chunks.push(chunk);
    else this.#chunks = [];
  }

  protected readRest(): undefined {
    const body = this.#chunks.length === 1 ? (this.#chunks[0] as Buffer) : Buffer.concat(this.#chunks);
    const reply = parseObject(body.toString());
    if (reply) this.#replies.absorb(reply, this.tally);
    this.#parsed = reply !== undefined;
  }

  protected settle(complete: boolean): Charge {
    if (!this.#parsed && !complete) return this.#unanswered();
    const guesses = this.tally.stage === "none" && this.tally.error === undefined;
    return this.bill.settle(this.tally, guesses ? Math.ceil(this.#bytes / BYTES_PER_TOKEN) : 0, true);
  }
}

/** Embeddings, which can run to hundreds of megabytes. */
class TailReader extends Reader {
  #tail = "";

  push(chunk: Buffer): undefined {
    this.#tail = (this.#tail + chunk.toString("latin1", Math.max(0, chunk.length - TAIL_BYTES))).slice(-TAIL_BYTES);
  }

  protected readRest(): undefined {
    const usage = new Usage();
    for (const [, tokens] of this.#tail.matchAll(/"(?:prompt_tokens|total_tokens|promptTokenCount)": ?(\d+)\D/g)) {
      usage.input = Math.max(usage.input, countOf(tokens));
    }
    this.tally.model = /"model": ?"([^"]+)"/.exec(this.#tail)?.[1];
    this.tally.report(usage, "final");
  }

  protected settle(complete: boolean): Charge {
    return this.bill.settle(this.tally, 0, complete);
  }
}

/** Server-sent events, or a series of JSON objects. */
class StreamReader extends Reader {
  readonly #replies: Replies;
  readonly #splitter: EventSplitter | ObjectSplitter;
  #seenTokens = 0;
  /** The last event that only repeated the totals, unparsed, as latin1. */
  #repeat: string | undefined;

  constructor(bill: Bill, replies: Replies, isEvents: boolean, hidesUsage: boolean) {
    super(bill);
    this.filters = hidesUsage;
    this.#replies = replies;
    this.#splitter = isEvents ? new EventSplitter() : new ObjectSplitter();
  }

  push(chunk: Buffer): Buffer | undefined {
    const events = this.#splitter.push(chunk);
    let kept = 0;
    for (const event of events) if (!this.#read(event)) events[kept++] = event;
    if (!this.filters || kept === 0) return undefined;
    return kept === 1 ? events[0] : Buffer.concat(events.slice(0, kept));
  }

  protected readRest(): Buffer | undefined {
    const rest = this.#splitter.rest();
    const carriesOnlyUsage = this.#read(rest);
    this.#absorbRepeat();
    return this.filters && rest.length > 0 && !carriesOnlyUsage ? rest : undefined;
  }

  protected settle(complete: boolean): Charge {
    return this.bill.settle(this.tally, this.#seenTokens, complete);
  }

  /** True if the event is there only to carry usage. */
  #read(event: Buffer): boolean {
    const { generated, reports, repeats } = this.#replies;
    const text = event.toString("latin1");
    while (generated.test(text)) {
      const start = generated.lastIndex;
      generated.lastIndex = stringEnd(event, start - 1);
      this.#seenTokens += Math.max(0, Math.ceil((generated.lastIndex - 1 - start) / BYTES_PER_TOKEN));
    }
    if (reports.test(text)) {
      this.#absorbRepeat();
      return this.#absorb(event);
    }
    if (repeats?.test(text)) this.#repeat = text;
    return false;
  }

  #absorbRepeat(): void {
    if (this.#repeat !== undefined) this.#absorb(Buffer.from(this.#repeat, "latin1"));
    this.#repeat = undefined;
  }

  #absorb(event: Buffer): boolean {
    const document = parseObject(this.#splitter instanceof EventSplitter ? eventData(event) : event.toString());
    return document !== undefined && this.#replies.absorb(document, this.tally);
  }
}
