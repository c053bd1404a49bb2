/**
 * Finds where things lie in JSON text without building values. Given a body decoded as latin1, its offsets are byte
 * offsets. On malformed text it ends, in linear time, with offsets that mean nothing.
 */

export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const COLON = 0x3a;
export const OPEN_ARRAY = 0x5b;
export const CLOSE_ARRAY = 0x5d;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
const BACKSLASH = 0x5c;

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

export function isEscaped(text: string, at: number): boolean {
  let before = at - 1;
  while (text.charCodeAt(before) === BACKSLASH) before--;
  return (at - before) % 2 === 0;
}

/** The offset of a body's first byte after any byte-order mark and white space. */
export function rootStart(body: Buffer): number {
  let at = body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf ? 3 : 0;
  while (isSpace(body[at])) at++;
  return at;
}

function skipSpace(text: string, from: number): number {
  let at = from;
  while (isSpace(text.charCodeAt(at))) at++;
  return at;
}

/** Just past the string that opens at `start`. */
export function stringEnd(text: string, start: number): number {
  let at = text.indexOf('"', start + 1);
  while (at !== -1 && isEscaped(text, at)) at = text.indexOf('"', at + 1);
  return at === -1 ? text.length : at + 1;
}

/** Just past the value that starts at `start`; beyond the text if it is never closed. */
export function valueEnd(text: string, start: number): number {
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = stringEnd(text, at) - 1;
    else if (code === OPEN_OBJECT || code === OPEN_ARRAY) depth++;
    else if (code === CLOSE_OBJECT || code === CLOSE_ARRAY) {
      if (depth === 0) return at;
      if (--depth === 0) return at + 1;
    } else if (depth === 0 && (code === COMMA || isSpace(code))) return at;
  }
  return depth === 0 ? text.length : text.length + 1;
}

function nextItem(text: string, previousEnd: number): number {
  const at = skipSpace(text, previousEnd);
  return text.charCodeAt(at) === COMMA ? skipSpace(text, at + 1) : text.length;
}

/** The members of the object that opens at `start` of valid JSON, decoded as latin1. */
export function membersAt(text: string, start: number): MemberSpan[] {
  const members: MemberSpan[] = [];
  for (let at = skipSpace(text, start + 1); text.charCodeAt(at) === QUOTE; ) {
    const keyEnd = stringEnd(text, at);
    const valueStart = skipSpace(text, skipSpace(text, keyEnd) + 1);
    const end = valueEnd(text, valueStart);
    members.push({ key: decodeKey(text.slice(at + 1, keyEnd - 1)), start: at, valueStart, end });
    at = nextItem(text, end);
  }
  return members;
}

/** The elements of the array that opens at `start` of valid JSON. */
export function elementsAt(text: string, start: number): Span[] {
  const elements: Span[] = [];
  for (let at = skipSpace(text, start + 1); at < text.length && text.charCodeAt(at) !== CLOSE_ARRAY; ) {
    const end = valueEnd(text, at);
    elements.push({ start: at, end });
    at = nextItem(text, end);
  }
  return elements;
}

const ENCODED = /[\\\x80-\xff]/;

function decodeKey(written: string): string {
  return ENCODED.test(written) ? JSON.parse(`"${Buffer.from(written, "latin1").toString()}"`) : written;
}
