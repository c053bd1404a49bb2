/**
 * The stored form of a line: `{"n":7,<members>,"hash":"<hex>"}`. The hash is the SHA-256 of the previous line's
 * hash, in hex, followed by this line's bytes up to `,"hash"`.
 */

import { hash, randomUUID } from "node:crypto";

export const FORMAT = 1;
/** Far above any line that the gateway writes. */
export const MAX_LINE_BYTES = 1024 * 1024;
export const NEWLINE = 0x0a;

/** The latest line of a chain. */
export interface Head {
  readonly chain: string;
  readonly n: number;
  readonly hash: string;
}

export function newChain(): Head {
  return { chain: randomUUID(), n: 0, hash: "0".repeat(64) };
}

/** Turns each line's members, which have no braces around them, into the lines that follow `head`. */
export function extend(head: Head, lines: readonly string[]): { bytes: Buffer; head: Head } {
  let { n, hash: latest } = head;
  let text = "";
  for (const members of lines) {
    const hashed = `${latest}{"n":${++n},${members}`;
    const start = latest.length;
    latest = hash("sha256", hashed);
    text += `${hashed.slice(start)},"hash":"${latest}"}\n`;
  }
  return { bytes: Buffer.from(text), head: { chain: head.chain, n, hash: latest } };
}

/** Only a file's first line is a header, so a file that lacks one has lost its beginning. */
export function headerMembers(head: Head, nowMs: number): string {
  const time = new Date(nowMs).toISOString();
  return `"time":"${time}","event":"file","format":${FORMAT},"chain":"${head.chain}","prev":"${head.hash}"`;
}

const HEADER = /^\{"n":(\d+),"time":"[^"]*","event":"file","format":(\d+),(?:"chain":"([\w-]+)","prev":"(\w{64})")?/;

/** The head that a header follows on from. Undefined for any other line. Throws if the format is unknown. */
export function readHeader(line: string): Head | undefined {
  const [, n, format, chain, prev] = HEADER.exec(line) ?? [];
  if (format !== undefined && Number(format) !== FORMAT)
    throw new Error(`the audit log has format ${format}, and this spendgate knows only format ${FORMAT}`);
  return chain === undefined || prev === undefined ? undefined : { chain, n: Number(n) - 1, hash: prev };
}

const NUMBER = /^\{"n":(\d+),/;
const SEAL = /^,"hash":"([0-9a-f]{64})"\}$/;
const SEAL_LENGTH = ',"hash":""}'.length + 64;

/** What a line says of its own place in the chain. Undefined if it is not a whole line. */
export function readLink(line: string): { n: number; hash: string } | undefined {
  const n = NUMBER.exec(line)?.[1];
  const sealed = SEAL.exec(line.slice(-SEAL_LENGTH))?.[1];
  return n === undefined || sealed === undefined ? undefined : { n: Number(n), hash: sealed };
}

/** The hash that a whole line must have if it follows the line whose hash is `prev`. */
export function hashAfter(prev: string, line: string): string {
  return hash("sha256", prev + line.slice(0, -SEAL_LENGTH));
}
