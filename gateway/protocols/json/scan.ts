/**
 * Finds where things lie in the bytes of JSON, without building values. On malformed text it ends, in linear time, with
 * offsets that mean nothing.
 */

export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const COLON = 0x3a;
export const OPEN_ARRAY = 0x5b;
export const BACKSLASH = 0x5c;
export const CLOSE_ARRAY = 0x5d;
export const LETTER_U = 0x75;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;

/** A native search costs about as much to start as reading this many bytes does. */
const NEAR_BYTES = 24;

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** From the key's opening quote to the end of the value. */
interface MemberSpan extends Span {
  readonly key: string;
  readonly valueStart: number;
}

export function isSpace(code: number | undefined): boolean {
  return code === 0x20 || code === 0x0a || code === 0x0d || code === 0x09;
}

/** The offset of a body's first byte after any byte-order mark and white space. */
export function rootStart(body: Buffer): number {
  return skipSpace(body, body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf ? 3 : 0);
}

export function skipSpace(body: Buffer, from: number): number {
  let at = from;
  while (at < body.length && isSpace(body[at])) at++;
  return at;
}

/** Just past the string that opens at `start`; beyond the body if it is never closed. */
export function stringEnd(body: Buffer, start: number): number {
  const { length } = body;
  let at = start + 1;
  while (at < length) {
    for (let near = Math.min(at + NEAR_BYTES, length); at < near; at++) {
      const byte = body[at];
      if (byte === QUOTE) return at + 1;
      // Quotes come in crowds, as in JSON that is itself inside a string.
      if (byte === BACKSLASH && body[++at] === QUOTE) near = Math.min(at + NEAR_BYTES, length);
    }
    const quote = body.indexOf(QUOTE, at);
    if (quote === -1) break;
    at = quote + 1;
    if (!isEscaped(body, quote)) return at;
  }
  return length + 1;
}

export function isEscaped(body: Buffer, at: number): boolean {
  let before = at - 1;
  while (body[before] === BACKSLASH) before--;
  return (at - before) % 2 === 0;
}

/** Just past the value that starts at `start`; beyond the body if it is never closed. */
export function valueEnd(body: Buffer, start: number): number {
  let depth = 0;
  for (let at = start; at < body.length; at++) {
    const byte = body[at];
    if (byte === QUOTE) at = stringEnd(body, at) - 1;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
      if (depth === 0) return at;
      if (--depth === 0) return at + 1;
    } else if (depth === 0 && (byte === COMMA || isSpace(byte))) return at;
  }
  return depth === 0 ? body.length : body.length + 1;
}

function nextItem(body: Buffer, previousEnd: number): number {
  const at = skipSpace(body, previousEnd);
  return body[at] === COMMA ? skipSpace(body, at + 1) : body.length;
}

/** The members of the object that opens at `start` of valid JSON. */
export function membersAt(body: Buffer, start: number): MemberSpan[] {
  const members: MemberSpan[] = [];
  for (let at = skipSpace(body, start + 1); at < body.length && body[at] === QUOTE; ) {
    const keyEnd = stringEnd(body, at);
    const valueStart = skipSpace(body, skipSpace(body, keyEnd) + 1);
    const end = valueEnd(body, valueStart);
    members.push({ key: stringAt(body, at, keyEnd), start: at, valueStart, end });
    at = nextItem(body, end);
  }
  return members;
}

/** The elements of the array that opens at `start` of valid JSON. */
export function elementsAt(body: Buffer, start: number): Span[] {
  const elements: Span[] = [];
  for (let at = skipSpace(body, start + 1); at < body.length && body[at] !== CLOSE_ARRAY; ) {
    const end = valueEnd(body, at);
    elements.push({ start: at, end });
    at = nextItem(body, end);
  }
  return elements;
}

/** The value of a valid string, given with its quotes. */
export function stringAt(body: Buffer, start: number, end: number): string {
  const written = body.toString("utf8", start + 1, end - 1);
  return written.includes("\\") ? JSON.parse(`"${written}"`) : written;
}
