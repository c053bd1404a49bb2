/**
 * Guesses, from above, how many tokens a text is, with no vocabulary. A tokenizer merges what it has often seen, so
 * each character costs by how ordinary it is after the one before: little inside an English word, and a whole token
 * in base64. That keeps the guess close on prose without letting dense text pass for cheap.
 */

import { BACKSLASH, LETTER_U, type Span } from "../json/scan.ts";

/** Costs are in sixteenths of a token. */
const TOKEN = 16;
const ASCII = 128;
/** Text is read in full up to this many windows. Of more, this many are read, evenly spread. */
const WINDOWS = 256;
/** In characters, or in bytes of JSON. */
const WINDOW = 32;
/** Covers the error of sampling. */
const SAMPLING_MARGIN = 1.05;

/** For each of a to z, the letters that commonly follow it in English and in code. */
const FOLLOWERS = (
  "bcdgilmnprstuvy aeloruy acehiklortu deiosu acdeflmnpqrstvwx aefioru ehir aeiot acdefglmnorstv e e adeilosuy " +
  "abemop cdegost cdflmnoprstuvw aelopru u aeimnorsty ehiopstu aehiorstuy aelmnprst aei aehio pt os e"
).split(" ");

/** The first UTF-16 code unit of each range above ASCII, and the tokens that one costs. */
const SCRIPTS: readonly (readonly [number, number])[] = [
  [0x80, 2],
  [0x410, 1], // Russian letters
  [0x450, 2],
  [0x800, 3],
  [0x2010, 2], // Dashes and quotation marks
  [0x2030, 3],
  [0x3000, 1.75], // Kana and CJK punctuation
  [0x3100, 3],
  [0x4e00, 2.5], // Han
  [0xa000, 3],
  [0xac00, 2.75], // Hangul
  [0xd800, 2], // Each half of an emoji
  [0xe000, 3],
];

function pairCost(before: string, character: string): number {
  if (/[a-z]/.test(character)) {
    if (!/[a-z]/i.test(before)) return TOKEN;
    const followers = FOLLOWERS[before.toLowerCase().charCodeAt(0) - "a".charCodeAt(0)];
    if (followers?.includes(character)) return 3;
    return character === before ? 9 : 15;
  }
  if (/[A-Z]/.test(character)) return /[A-Z]/.test(before) ? 12 : TOKEN;
  // Some tokenizers take digits one at a time, and none joins a space to them.
  if (/\d/.test(character)) return before === " " ? 2 * TOKEN : TOKEN;
  // One space joins the word after it. A run of them is a token more.
  if (character === " ") return before === " " ? 3 : before === "\n" ? 12 : 0;
  if (character === before && /[-=*#_./\n\t]/.test(character)) return 8;
  return TOKEN;
}

const pairCosts = new Uint8Array(ASCII * ASCII).map((_, pair) =>
  pairCost(String.fromCharCode(pair / ASCII), String.fromCharCode(pair % ASCII)),
);
/** By code unit, in blocks of 16. */
const scriptCosts = new Uint8Array(0x1000);
for (const [start, tokens] of SCRIPTS) scriptCosts.fill(tokens * TOKEN, start >> 4);

/** Of one UTF-16 code unit. */
function unitCost(before: number, code: number): number {
  if (code >= ASCII) return (scriptCosts[code >> 4] as number) + (before === 0x20 ? TOKEN / 2 : 0);
  return pairCosts[before < ASCII ? before * ASCII + code : code] as number;
}

function textCost(text: string, start: number, end: number): number {
  let sum = 0;
  let before = start === 0 ? 0 : text.charCodeAt(start - 1);
  for (let at = start; at < end; at++) {
    const code = text.charCodeAt(at);
    sum += unitCost(before, code);
    before = code;
  }
  return sum;
}

/** `\uXXXX`, the longest that a code unit is written. */
const ESCAPE_BYTES = 6;
const HALF_EMOJI = 0xd800;
/** By the letter after a backslash. */
const ESCAPED = Uint8Array.from({ length: 256 }, (_, code) =>
  ("\b\f\n\r\t"["bfnrt".indexOf(String.fromCharCode(code))] ?? String.fromCharCode(code)).charCodeAt(0),
);

/** Of the characters that begin `from` up `to` so many bytes into a JSON string, whose first byte is at `first`. */
function writtenCost(body: Buffer, first: number, from: number, to: number): number {
  const start = first + from;
  const end = first + to;
  let sum = 0;
  let before = 0;
  // A window may open inside a character, so reading begins early enough to have fallen into step by then.
  for (let at = Math.max(first, start - ESCAPE_BYTES); at < end; ) {
    const counts = at >= start;
    let code = body[at++] as number;
    if (code === BACKSLASH) {
      const letter = body[at++] as number;
      code = letter === LETTER_U ? hexUnit(body, at) : (ESCAPED[letter] as number);
      if (letter === LETTER_U) at += 4;
    } else if (code >= 0xf0) {
      // Four bytes make two code units.
      code = HALF_EMOJI;
      if (counts) sum += unitCost(code, code);
      at += 3;
    } else if (code >= 0xe0) code = ((code & 0xf) << 12) | (tail(body, at++) << 6) | tail(body, at++);
    else if (code >= 0xc0) code = ((code & 0x1f) << 6) | tail(body, at++);
    if (counts) sum += unitCost(before, code);
    before = code;
  }
  return sum;
}

function tail(body: Buffer, at: number): number {
  return (body[at] as number) & 0x3f;
}

function hexUnit(body: Buffer, start: number): number {
  let unit = 0;
  for (let at = start; at < start + 4; at++) {
    const digit = body[at] as number;
    unit = (unit << 4) | ((digit + (digit > 0x39 ? 9 : 0)) & 0xf);
  }
  return unit;
}

/** All the text of one request, which is sampled as a whole so that the work does not grow with it. */
export class Texts {
  readonly #body: Buffer;
  readonly #texts: (string | Span)[] = [];
  #length = 0;

  constructor(body: Buffer) {
    this.#body = body;
  }

  /** A span is the inside of a JSON string in the body. */
  add(text: string | Span): void {
    this.#texts.push(text);
    this.#length += lengthOf(text);
  }

  /** Not rounded. */
  tokens(): number {
    const stretch = this.#length / WINDOWS;
    if (stretch <= WINDOW) return this.#cost([0], this.#length) / TOKEN;
    const starts: number[] = [];
    for (let window = 0; window < WINDOWS; window++) {
      // Each window sits at another place in its stretch, so that text with a period is still sampled fairly.
      const turns = (window + this.#length) * 0.618034;
      starts.push((window * stretch + (turns - Math.floor(turns)) * (stretch - WINDOW)) | 0);
    }
    return (this.#cost(starts, WINDOW) / TOKEN) * (stretch / WINDOW) * SAMPLING_MARGIN;
  }

  /** Of the windows at `starts`, which rise, and count through the texts laid end to end. */
  #cost(starts: readonly number[], width: number): number {
    let sum = 0;
    let window = 0;
    let passed = 0;
    for (const text of this.#texts) {
      const length = lengthOf(text);
      for (; window < starts.length; window++) {
        const start = (starts[window] as number) - passed;
        if (start >= length) break;
        const from = Math.max(start, 0);
        const to = Math.min(start + width, length);
        sum += typeof text === "string" ? textCost(text, from, to) : writtenCost(this.#body, text.start, from, to);
        if (start + width > length) break;
      }
      passed += length;
    }
    return sum;
  }
}

export function lengthOf(text: string | Span): number {
  return typeof text === "string" ? text.length : text.end - text.start;
}
