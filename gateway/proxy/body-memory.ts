/** What the request bodies of this process hold in memory: their bytes, and the values parsed from them. */

import { getHeapStatistics } from "node:v8";
import { MAX_BUFFERED_BYTES, MAX_JSON_ITEMS } from "../bounds.ts";
import { Failure } from "../failures.ts";

/** A body this small arrives with its headers. It always passes, so that a few huge ones can't shut everyone out. */
export const SMALL_BODY_BYTES = 16 * 1024;
/** The rest of the heap is for sessions, and for the one parse that runs at a time. */
const MAX_HEAP_BYTES = getHeapStatistics().heap_size_limit / 4;
/** About what V8 takes for an empty object, or for a key with its slot in a large one. */
const ITEM_HEAP_BYTES = 64;
const SAMPLED_BYTES = 1024;
const STARTS_ITEM = Uint8Array.from({ length: 256 }, (_, code) => Number(",:{[&".includes(String.fromCharCode(code))));

const all = { bytes: 0, heapBytes: 0 };

/** One request's share. Its methods throw a `Failure` when there is no room. */
export class BodyMemory {
  #bytes = 0;
  #heapBytes = 0;

  hold(bytes: number): void {
    this.#bytes += bytes;
    all.bytes += bytes;
    if (all.bytes > MAX_BUFFERED_BYTES && this.#bytes > SMALL_BODY_BYTES) throw overloaded();
  }

  /** Parsed values live as long as the call, and can take twenty times the room of their text. */
  holdParsed(body: Buffer): void {
    if (body.length <= SMALL_BODY_BYTES) return;
    const heapBytes = heapBytesOf(body, countItems(body));
    if (all.heapBytes + heapBytes > MAX_HEAP_BYTES && all.heapBytes > MAX_HEAP_BYTES / 4) throw overloaded();
    this.#heapBytes += heapBytes;
    all.heapBytes += heapBytes;
  }

  release(): void {
    all.bytes -= this.#bytes;
    all.heapBytes -= this.#heapBytes;
    this.#bytes = 0;
    this.#heapBytes = 0;
  }
}

/** One character past Latin-1 makes a whole string take two bytes a character. */
function heapBytesOf(body: Buffer, items: number): number {
  return 2 * body.length + ITEM_HEAP_BYTES * Math.min(items, MAX_JSON_ITEMS);
}

/** About the number of keys and values in JSON, or of fields in a form. No layout can dodge a random sample. */
function countItems(body: Buffer): number {
  let items = 0;
  for (let i = 0; i < SAMPLED_BYTES; i++) {
    items += STARTS_ITEM[body[Math.floor(((i + Math.random()) * body.length) / SAMPLED_BYTES)] ?? 0] as number;
  }
  return Math.ceil((items * body.length) / SAMPLED_BYTES);
}

function overloaded(): Failure {
  return new Failure("overloaded", "The gateway is holding too many large request bodies. Try again shortly.");
}
