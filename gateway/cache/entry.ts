/**
 * How one cached reply lies in a segment: the numbers below, then its shelf, key and label as UTF-16 (which keeps
 * any two strings apart), its headers as latin1 lines, and its body. `at` is always the entry's offset in bytes.
 */

import { bytesIn, type CachedReply, copyBody, type NewReply } from "./reply-cache.ts";
import type { Segment } from "./ring.ts";

/** Indexes of 64-bit numbers. The first two are addresses of older entries. */
export const NEXT_BY_KEY = 0;
export const NEXT_BY_SHELF = 1;
/** 0 once the entry is replaced. */
export const EXPIRES_MS = 2;
const STORED_AT_MS = 3;

/** Indexes of 32-bit numbers. */
export const KEY_HASH = 8;
export const SHELF_HASH = 9;
export const SIZE = 10;
export const LABEL_LENGTH = 11;
const SHELF_LENGTH = 12;
const KEY_LENGTH = 13;
const HEADERS_LENGTH = 14;
const BODY_LENGTH = 15;
const STATUS = 16;

const TEXT_OFFSET = 68;
const NEWLINE = 10;

export function getFloat(segment: Segment, at: number, index: number): number {
  return segment.f64[(at >> 3) + index] as number;
}

export function setFloat(segment: Segment, at: number, index: number, value: number): void {
  segment.f64[(at >> 3) + index] = value;
}

export function getInt(segment: Segment, at: number, index: number): number {
  return segment.i32[(at >> 2) + index] as number;
}

export function setInt(segment: Segment, at: number, index: number, value: number): void {
  segment.i32[(at >> 2) + index] = value;
}

export function sizeOf(shelf: string, key: string, label: string, { headers, body }: NewReply): number {
  let size = TEXT_OFFSET + 2 * (shelf.length + key.length + label.length) + headers.length + bytesIn(body);
  for (const text of headers) size += text.length;
  return Math.ceil(size / 8) * 8;
}

export function writeEntry(
  segment: Segment,
  at: number,
  shelf: string,
  key: string,
  label: string,
  reply: NewReply,
): void {
  const { bytes, u16 } = segment;
  const headersAt = 2 * writeText(u16, writeText(u16, writeText(u16, (at + TEXT_OFFSET) >> 1, shelf), key), label);
  let end = headersAt;
  for (const text of reply.headers) {
    for (let i = 0; i < text.length; i++) bytes[end++] = text.charCodeAt(i);
    bytes[end++] = NEWLINE;
  }
  setFloat(segment, at, STORED_AT_MS, reply.storedAtMs);
  setInt(segment, at, SHELF_LENGTH, shelf.length);
  setInt(segment, at, KEY_LENGTH, key.length);
  setInt(segment, at, LABEL_LENGTH, label.length);
  setInt(segment, at, HEADERS_LENGTH, end - headersAt);
  setInt(segment, at, BODY_LENGTH, copyBody(reply.body, bytes, end) - end);
  setInt(segment, at, STATUS, reply.status);
}

export function hasShelf(segment: Segment, at: number, shelf: string): boolean {
  return getInt(segment, at, SHELF_LENGTH) === shelf.length && sameText(segment.u16, (at + TEXT_OFFSET) >> 1, shelf);
}

export function hasKey(segment: Segment, at: number, shelf: string, key: string): boolean {
  return (
    getInt(segment, at, KEY_LENGTH) === key.length &&
    hasShelf(segment, at, shelf) &&
    sameText(segment.u16, ((at + TEXT_OFFSET) >> 1) + shelf.length, key)
  );
}

export function readLabel(segment: Segment, at: number): string {
  const start = labelOffset(segment, at);
  return segment.bytes.toString("utf16le", start, start + 2 * getInt(segment, at, LABEL_LENGTH));
}

/** The body is a copy, since the segment may be refilled while a slow client is still being sent it. */
export function readReply(segment: Segment, at: number): CachedReply {
  const headersAt = labelOffset(segment, at) + 2 * getInt(segment, at, LABEL_LENGTH);
  const bodyAt = headersAt + getInt(segment, at, HEADERS_LENGTH);
  return {
    status: getInt(segment, at, STATUS),
    headers: bodyAt === headersAt ? [] : segment.bytes.toString("latin1", headersAt, bodyAt - 1).split("\n"),
    body: Buffer.from(segment.bytes.subarray(bodyAt, bodyAt + getInt(segment, at, BODY_LENGTH))),
    storedAtMs: getFloat(segment, at, STORED_AT_MS),
  };
}

function labelOffset(segment: Segment, at: number): number {
  return at + TEXT_OFFSET + 2 * (getInt(segment, at, SHELF_LENGTH) + getInt(segment, at, KEY_LENGTH));
}

function writeText(units: Uint16Array, start: number, text: string): number {
  for (let i = 0; i < text.length; i++) units[start + i] = text.charCodeAt(i);
  return start + text.length;
}

function sameText(units: Uint16Array, start: number, text: string): boolean {
  for (let i = 0; i < text.length; i++) if (units[start + i] !== text.charCodeAt(i)) return false;
  return true;
}
