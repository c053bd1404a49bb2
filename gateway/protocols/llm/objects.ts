import { MAX_EVENT_BYTES } from "../../bounds.ts";
import { BACKSLASH, CLOSE_OBJECT, OPEN_OBJECT, QUOTE } from "../json/scan.ts";

/** Cuts the outermost objects out of JSON as it arrives, which is how Gemini streams without `alt=sse`. */
export class ObjectSplitter {
  #held: Buffer[] = [];
  #heldBytes = 0;
  #depth = 0;
  #inString = false;
  #escaped = false;

  /** The objects that this chunk completes. One larger than MAX_EVENT_BYTES comes back empty. */
  push(chunk: Buffer): Buffer[] {
    const objects: Buffer[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if (byte === OPEN_OBJECT) {
        if (this.#depth++ === 0) start = at;
      } else if (byte === CLOSE_OBJECT && this.#depth > 0 && --this.#depth === 0) {
        this.#hold(chunk.subarray(start, at + 1));
        objects.push(this.rest());
      }
    }
    if (this.#depth > 0) this.#hold(chunk.subarray(start));
    return objects;
  }

  /** Hands over the bytes of an unfinished object. */
  rest(): Buffer {
    const object = Buffer.concat(this.#held);
    this.#held = [];
    this.#heldBytes = 0;
    return object;
  }

  #hold(bytes: Buffer): void {
    this.#heldBytes += bytes.length;
    if (this.#heldBytes <= MAX_EVENT_BYTES) this.#held.push(bytes);
    else this.#held = [];
  }
}
