/**
 * Parses a request without building its long strings, which are nearly all of a long prompt. Each is cut out, and a
 * short stand-in is parsed in its place. So every rule of `parseJson` holds but one: what lies between the quotes of
 * such a string is checked only as UTF-8, and a bad escape there is left for the upstream to reject.
 */

import { isUtf8 } from "node:buffer";
import { type JsonObject, parseJson } from "./parse.ts";
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  LETTER_U,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  type Span,
  skipSpace,
  stringEnd,
} from "./scan.ts";

/** A smaller body, or a shorter string, is parsed sooner than it is cut. */
const LARGE_BODY_BYTES = 16 * 1024;
const LONG_STRING_BYTES = 256;
/** Cutting less does not repay copying the rest. */
const LEAST_SHARE_CUT = 1 / 4;
/** A stand-in is this character, DEL, and then its number in decimal digits. */
const MARK = 0x7f;
const ESCAPED_MARK = "\\u007f";
/** More than any number needs. JSON.parse looks each string of up to ten characters up in a table, which is slow. */
const DIGITS = 10;
const ZERO = 0x30;
const NO_CUTS: readonly Span[] = [];

export class Outline {
  readonly body: Buffer;
  /** Any string value within one of the `bulky` members may be a stand-in. All else is as `parseJson` gives it. */
  readonly value: unknown;
  readonly #cuts: readonly Span[];

  /** `bulky` names members of the outermost object. Throws a `Failure` like `parseJson`. */
  constructor(body: Buffer, bulky: ReadonlySet<string>) {
    this.body = body;
    const found = body.length >= LARGE_BODY_BYTES && isUtf8(body) ? findCuts(body, bulky) : undefined;
    this.#cuts = found !== undefined && found.cutBytes >= body.length * LEAST_SHARE_CUT ? found.cuts : NO_CUTS;
    this.value = this.abridged ? this.#parse(abridge(body, this.#cuts), found?.keys) : parseJson(body, found?.keys);
  }

  #parse(extract: Buffer, keys: number | undefined): unknown {
    try {
      return parseJson(extract, keys);
    } catch (error) {
      // The error must give a position in the caller's own text.
      parseJson(this.body);
      throw error;
    }
  }

  /** Whether `value` holds any stand-in. */
  get abridged(): boolean {
    return this.#cuts.length > 0;
  }

  /** Where in `body` the string that `text` stands in for lies, between its quotes. Undefined if it is no stand-in. */
  cutOf(text: string): Span | undefined {
    if (!this.abridged || text.charCodeAt(0) !== MARK) return undefined;
    let index = 0;
    for (let place = 1; place <= DIGITS; place++) index = index * 10 + text.charCodeAt(place) - ZERO;
    return this.#cuts[index];
  }

  /** `value`, or any part of it, with no stand-in left. Throws a `Failure` if a string that was cut is malformed. */
  whole(part: unknown): unknown {
    if (typeof part === "string") {
      const cut = this.cutOf(part);
      return cut === undefined ? part : this.#parse(this.body.subarray(cut.start - 1, cut.end + 1), 0);
    }
    if (!this.abridged || typeof part !== "object" || part === null) return part;
    if (Array.isArray(part)) return part.map((element) => this.whole(element));
    const copy: JsonObject = { ...part };
    for (const key in copy) copy[key] = this.whole(copy[key]);
    return copy;
  }
}

/** Undefined if a string is never closed, or if one of the caller's own could pass for a stand-in. */
function findCuts(
  body: Buffer,
  bulky: ReadonlySet<string>,
): { cuts: Span[]; cutBytes: number; keys: number } | undefined {
  const cuts: Span[] = [];
  let cutBytes = 0;
  let keys = 0;
  let depth = 0;
  let inBulk = false;
  for (let at = 0; at < body.length; at++) {
    const byte = body[at];
    if (byte === QUOTE) {
      const start = at + 1;
      at = stringEnd(body, at) - 1;
      if (at >= body.length || startsWithMark(body, start)) return undefined;
      const cuttable = inBulk && at - start >= LONG_STRING_BYTES;
      if (!cuttable && depth !== 1) continue;
      const isKey = body[skipSpace(body, at + 1)] === COLON;
      // A name that is spelt with escapes is not recognised, and its member is parsed in full.
      if (isKey && depth === 1) inBulk = bulky.has(body.toString("latin1", start, at));
      else if (!isKey && cuttable) {
        cuts.push({ start, end: at });
        cutBytes += at - start;
      }
    } else if (byte === COLON) keys++;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
  }
  return { cuts, cutBytes, keys };
}

function startsWithMark(body: Buffer, start: number): boolean {
  if (body[start] !== BACKSLASH || body[start + 1] !== LETTER_U) return body[start] === MARK;
  return body.toString("latin1", start, start + ESCAPED_MARK.length).toLowerCase() === ESCAPED_MARK;
}

function abridge(body: Buffer, cuts: readonly Span[]): Buffer {
  let bytes = body.length;
  for (const { start, end } of cuts) bytes += 1 + DIGITS - (end - start);
  const abridged = Buffer.allocUnsafe(bytes);
  let written = 0;
  let read = 0;
  for (let index = 0; index < cuts.length; index++) {
    const { start, end } = cuts[index] as Span;
    written += body.copy(abridged, written, read, start);
    abridged[written] = MARK;
    for (let place = DIGITS, rest = index; place > 0; place--, rest = Math.floor(rest / 10)) {
      abridged[written + place] = ZERO + (rest % 10);
    }
    written += 1 + DIGITS;
    read = end;
  }
  body.copy(abridged, written, read);
  return abridged;
}
