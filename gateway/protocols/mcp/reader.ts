import { readJson } from "../json/parse.ts";
import { EventSplitter, parseEvent } from "../json/sse.ts";
import type { ReplyReader } from "../protocol.ts";
import { asEvent, isResponse } from "./rpc.ts";

/** The message in an event that clients would act on, if it is a response. */
export function responseIn(raw: Buffer): { readonly message: Buffer; readonly id: string | undefined } | undefined {
  const event = parseEvent(raw);
  if (event === undefined || (event.event ?? "message") !== "message") return undefined;
  const message = Buffer.from(event.data);
  return isResponse(readJson(message)) ? { message, id: event.id } : undefined;
}

/**
 * Follows the event stream that answers one call. Progress, logs and the server's own requests pass at once, since the
 * server may be waiting for the client's answer. The stream holds one response, and that is kept back.
 */
export class ResultReader implements ReplyReader {
  readonly filters = true;
  readonly error = undefined;
  result: Buffer | undefined;
  readonly #splitter = new EventSplitter();
  #eventId: string | undefined;
  /** The result's event, and those that came with it. */
  #kept: Buffer[] = [];

  push(chunk: Buffer): Buffer | undefined {
    const events = this.#splitter.push(chunk);
    if (this.result === undefined && !this.#splitter.overflowed) {
      for (const [index, event] of events.entries()) {
        const found = responseIn(event);
        if (found === undefined) continue;
        this.result = found.message;
        this.#eventId = found.id;
        this.#kept = events.splice(index);
        break;
      }
    }
    return events.length > 1 ? Buffer.concat(events) : events[0];
  }

  flush(edited: Buffer | undefined): Buffer | undefined {
    const kept = this.#kept;
    this.#kept = [];
    // The event's id is where a client would resume from.
    const id = this.#eventId === undefined ? "" : `id: ${this.#eventId}\n`;
    if (edited) kept[0] = asEvent(edited, `event: message\n${id}`);
    const bytes = Buffer.concat([...kept, this.#splitter.rest()]);
    return bytes.length > 0 ? bytes : undefined;
  }

  charge(): undefined {
    return undefined;
  }
}
