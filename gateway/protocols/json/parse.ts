/** Reads JSON so that no upstream can take it to mean something else, and no body can exhaust the gateway. */

import { isAscii, isUtf8, transcode } from "node:buffer";
import { MAX_JSON_DEPTH, MAX_JSON_ITEMS } from "../../bounds.ts";
import { Failure } from "../../failures.ts";
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  isEscaped,
  isSpace,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  rootStart,
  stringAt,
  stringEnd,
} from "./scan.ts";

export type JsonObject = Record<string, unknown>;

/** Text this short can't hold JSON.parse up for long, whatever its shape, so its bounds are checked afterwards. */
const HARMLESS_BYTES = 1024 * 1024;
/** Decoding as Latin-1, or by `transcode`, is several times faster than as UTF-8, but costs more to start. */
const TRANSCODED_BYTES = 1536;
const CASE_BIT = 0x20;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Parses a request. Throws a `Failure` for malformed text, a repeated key or a body past the bounds. An integer that
 * a double can't hold comes back as a string of its digits, so that two of them never read as one. A caller that
 * has already counted the colons outside strings may give that as `writtenKeys`.
 */
export function parseJson(body: Buffer, writtenKeys?: number): unknown {
  const text = decode(body);
  if (text.includes("\ufffd") && !isUtf8(body)) throw malformed("it is not UTF-8");
  const value = parseBounded(body, text);
  const census = { keys: 0, misread: false };
  survey(value, 0, census);
  if (census.misread || census.keys !== (writtenKeys ?? countKeyEnds(body))) rejectRepeatedKey(body);
  return census.misread ? JSON.parse(respell(body)) : value;
}

/** Parses a reply, as its client would. Undefined if it is malformed or past the bounds. */
export function readJson(body: Buffer): unknown {
  try {
    const value = parseBounded(body, decode(body));
    survey(value, 0, { keys: 0, misread: false });
    return value;
  } catch {
    return undefined;
  }
}

/**
 * An object's own member; undefined for anything else. Go's decoder matches keys in any case, so one that differs
 * from `name` only in case is a `Failure`.
 */
export function member(object: unknown, name: string): unknown {
  if (!isObject(object)) return undefined;
  let value: unknown;
  for (const key in object) {
    if (key === name) value = object[key];
    else if (key.length === name.length && mayFoldAlike(key, name) && foldCase(key) === foldCase(name)) {
      throw new Failure("bad_request", `The JSON key "${key}" could be read as "${name}". Spell it "${name}".`);
    }
  }
  return value;
}

/** Rules out most keys by their first letter, since folding makes new strings. */
function mayFoldAlike(key: string, name: string): boolean {
  const difference = key.charCodeAt(0) ^ name.charCodeAt(0);
  return difference === 0 || difference === CASE_BIT || difference > 0x7f;
}

/** By way of upper case, so that the long s and the Kelvin sign fold to ASCII, as they do in Go. */
export function foldCase(key: string): string {
  return key.toUpperCase().toLowerCase();
}

function decode(body: Buffer): string {
  const long = body.length > TRANSCODED_BYTES;
  if (long && isAscii(body)) return body.toString("latin1");
  const transcodes = long && isUtf8(body);
  const text = transcodes ? transcode(body, "utf8", "utf16le").toString("utf16le") : body.toString();
  return text.charCodeAt(0) === 0xfeff ? text.slice(1) : text;
}

function parseBounded(body: Buffer, text: string): unknown {
  if (body.length > HARMLESS_BYTES) checkBounds(body);
  try {
    return JSON.parse(text);
  } catch (error) {
    checkBounds(body);
    // V8 quotes the text around the fault, which may be a credential.
    throw malformed((error as Error).message.replace(/, (?:\.\.\.)?".*/s, ""));
  }
}

function malformed(cause: string): Failure {
  return new Failure("bad_request", `The body is not valid JSON: ${cause}.`);
}

function tooDeep(): Failure {
  return new Failure("bad_request", `The JSON body is nested more than ${MAX_JSON_DEPTH} levels deep.`);
}

function checkBounds(body: Buffer): void {
  let depth = 0;
  let items = 0;
  for (let at = 0; at < body.length; at++) {
    const byte = body[at];
    if (byte === QUOTE) at = stringEnd(body, at) - 1;
    else if (byte === COMMA || byte === COLON) items++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      items++;
      if (++depth > MAX_JSON_DEPTH) throw tooDeep();
    }
    if (items > MAX_JSON_ITEMS) {
      throw new Failure("body_too_large", `The JSON body has more than ${MAX_JSON_ITEMS} keys and values.`);
    }
  }
}

/**
 * JSON.parse may have misread a long integer, or a key that came out with a backslash: in Node 26 it can take an
 * escaped key for the start of its own spelling, if it has met that as a key before. A caller could so hide any key.
 */
function survey(value: unknown, depth: number, census: { keys: number; misread: boolean }): void {
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) census.misread = true;
  if (typeof value !== "object" || value === null) return;
  if (depth === MAX_JSON_DEPTH) throw tooDeep();
  if (Array.isArray(value)) {
    for (const element of value) survey(element, depth + 1, census);
    return;
  }
  for (const key in value) {
    census.keys++;
    if (key.includes("\\")) census.misread = true;
    survey((value as JsonObject)[key], depth + 1, census);
  }
}

/**
 * Counts colons that follow an unescaped quote: one for each key written, and one for each string that starts with a
 * colon. If as many keys were parsed, none was repeated. This spares a walk through every string of a long prompt.
 */
function countKeyEnds(body: Buffer): number {
  let count = 0;
  for (let colon = body.indexOf(COLON); colon !== -1; colon = body.indexOf(COLON, colon + 1)) {
    let at = colon - 1;
    while (isSpace(body[at])) at--;
    if (body[at] === QUOTE && !isEscaped(body, at)) count++;
  }
  return count;
}

function rejectRepeatedKey(body: Buffer): void {
  const open: Set<string>[] = [];
  let start = 0;
  let end = 0;
  for (let at = 0; at < body.length; at++) {
    const byte = body[at];
    if (byte === QUOTE) {
      start = at;
      end = stringEnd(body, at);
      at = end - 1;
    } else if (byte === OPEN_OBJECT) open.push(new Set());
    else if (byte === CLOSE_OBJECT) open.pop();
    else if (byte === COLON) {
      const key = stringAt(body, start, end);
      if (open.at(-1)?.has(key)) {
        const name = JSON.stringify(key.slice(0, 64));
        throw new Failure("bad_request", `The JSON body repeats the key ${name}. Send it once.`);
      }
      open.at(-1)?.add(key);
    }
  }
}

/** The same JSON with long integers in quotes, and with no escape that a string doesn't need. */
function respell(body: Buffer): string {
  const text = body.toString("latin1");
  const token = /"|-?\d[\d.eE+-]*/g;
  const pieces: string[] = [];
  let copied = rootStart(body);
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '"') token.lastIndex = stringEnd(body, match.index);
    const written = text.slice(match.index, token.lastIndex);
    if (!written.includes("\\") && !isLongInteger(written)) continue;
    const value = match[0] === '"' ? stringAt(body, match.index, token.lastIndex) : written;
    pieces.push(body.toString("utf8", copied, match.index), JSON.stringify(value));
    copied = token.lastIndex;
  }
  return pieces.join("") + body.toString("utf8", copied);
}

function isLongInteger(token: string): boolean {
  return /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));
}
