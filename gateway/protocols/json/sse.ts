/** Server-sent events as bytes, so that a stream can be followed and filtered and still arrive as it was written. */

import { createParser, type EventSourceMessage } from "eventsource-parser";
import { MAX_EVENT_BYTES } from "../../bounds.ts";

const LF = 0x0a;
const CR = 0x0d;
/** Memory that is never written to costs nothing, while each outgrown buffer waits for the garbage collector. */
const GROWTH = 8;
const NOTHING = Buffer.alloc(0);

/** Everything that `push` returns, followed by `rest()`, is exactly the bytes that were pushed. Nothing throws. */
export class EventSplitter {
  /** An event outgrew MAX_EVENT_BYTES, and was returned in pieces. */
  overflowed = false;
  #held = NOTHING;
  #heldBytes = 0;
  /** The event under way has outgrown the limit, so there is no use in holding the rest of it. */
  #spilling = false;
  #lineEmpty = true;
  /** The last chunk ended with a CR, which may be half of a CRLF: that of a line, or that of a whole event. */
  #danglingCr: "line" | "event" | undefined;
  #usesCrlf = false;

  /** The events that this chunk completes, each with its closing blank line. They may share the chunk's memory. */
  push(chunk: Buffer): Buffer[] {
    const events: Buffer[] = [];
    if (chunk.length === 0) return events;
    let at = 0;
    let eventStart = 0;
    if (this.#danglingCr) {
      this.#usesCrlf = chunk[0] === LF;
      if (this.#usesCrlf) at = 1;
      if (this.#danglingCr === "event") {
        events.push(this.#take(chunk.subarray(0, at)));
        eventStart = at;
      }
      this.#danglingCr = undefined;
    }
    let lf = chunk.indexOf(LF, at);
    let cr = chunk.indexOf(CR, at);
    while (lf !== -1 || cr !== -1) {
      const lineEnd = cr === -1 || (lf !== -1 && lf < cr) ? lf : cr;
      const blank = this.#lineEmpty && lineEnd === at;
      const crlf = lineEnd === cr && lf === cr + 1;
      at = lineEnd + (crlf ? 2 : 1);
      this.#lineEmpty = true;
      // In a stream of CRLFs the LF is on its way, and belongs to this event.
      if (cr === chunk.length - 1 && lineEnd === cr && (!blank || this.#usesCrlf)) {
        this.#danglingCr = blank ? "event" : "line";
        break;
      }
      this.#usesCrlf = crlf;
      if (blank) {
        // Most chunks end exactly one event, and need neither a slice nor a list with room to grow.
        if (at === chunk.length && events.length === 0) return [this.#take(chunk)];
        events.push(this.#take(chunk.subarray(eventStart, at)));
        eventStart = at;
      }
      if (lf !== -1 && lf < at) lf = at < chunk.length ? chunk.indexOf(LF, at) : -1;
      if (cr !== -1 && cr < at) cr = chunk.indexOf(CR, at);
    }
    if (at < chunk.length) this.#lineEmpty = false;
    if (this.#spilling || this.#heldBytes + chunk.length - eventStart > MAX_EVENT_BYTES) {
      if (this.#heldBytes > 0) events.push(this.rest());
      events.push(chunk.subarray(eventStart));
      this.overflowed = true;
      this.#spilling = true;
    } else if (eventStart < chunk.length) this.#hold(chunk.subarray(eventStart));
    return events;
  }

  /** Hands over the bytes of an unfinished event; empty if there are none. */
  rest(): Buffer {
    return this.#take(NOTHING);
  }

  /** Copies into one growing buffer: a list of tiny chunks would cost a hundred times their size. */
  #hold(bytes: Buffer): void {
    const needed = this.#heldBytes + bytes.length;
    if (needed > this.#held.length) {
      const grown = Buffer.allocUnsafe(Math.max(needed, Math.min(needed * GROWTH, MAX_EVENT_BYTES)));
      this.#held.copy(grown, 0, 0, this.#heldBytes);
      this.#held = grown;
    }
    this.#heldBytes += bytes.copy(this.#held, this.#heldBytes);
  }

  #take(tail: Buffer): Buffer {
    this.#spilling = false;
    if (this.#heldBytes === 0) return tail;
    this.#hold(tail);
    const event = this.#held.subarray(0, this.#heldBytes);
    this.#held = NOTHING;
    this.#heldBytes = 0;
    return event;
  }
}

let parsed: EventSourceMessage | undefined;
const parser = createParser({
  onEvent(event) {
    parsed = event;
  },
});

/** One raw event's fields, even if its closing blank line is missing. Undefined if it has no data. */
export function parseEvent(raw: Buffer): EventSourceMessage | undefined {
  const text = raw.toString();
  parser.reset();
  parser.feed(text.charCodeAt(0) === 0xfeff ? text.slice(1) : text);
  if (parsed === undefined) parser.feed("\n\n");
  const event = parsed;
  parsed = undefined;
  return event;
}

export function eventData(raw: Buffer): string | undefined {
  return parseEvent(raw)?.data;
}
