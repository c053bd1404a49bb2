import type { FileHandle } from "node:fs/promises";
import { type Head, MAX_LINE_BYTES, NEWLINE, readHeader, readLink } from "./chain.ts";

export interface Resumed {
  /** Undefined if the file holds no whole line. */
  readonly head: Head | undefined;
  readonly size: number;
  /** Whether the last whole line is a `stop`. */
  readonly stopped: boolean;
  /** The unfinished line that was taken off the end; empty if there was none. */
  readonly torn: string;
}

const HEADER_BYTES = 512;
const LINE_START = '{"n":';
const STOP = /^\{"n":\d+,"time":"[^"]*","event":"stop"/;

/** Finds where an existing log's chain ends, and mends a last line that a crash cut short. */
export async function resume(handle: FileHandle, size: number): Promise<Resumed> {
  if (size === 0) return { head: undefined, size, stopped: false, torn: "" };
  const first = (await read(handle, 0, HEADER_BYTES)).toString().replace(/^\ufeff/, "");
  const header = readHeader(first);
  const tornHeader = size < HEADER_BYTES && !first.includes("\n") && LINE_START.startsWith(first.slice(0, 5));
  if (!header && !tornHeader) throw damaged("it does not begin like a spendgate audit log");

  const tail = await read(handle, Math.max(0, size - 2 * MAX_LINE_BYTES), 2 * MAX_LINE_BYTES);
  const unfinished = tail.subarray(tail.lastIndexOf(NEWLINE) + 1);
  if (header && readLink(unfinished.toString())) {
    await handle.write("\n");
    return resume(handle, size + 1);
  }
  const whole = tail.toString("utf8", 0, tail.length - unfinished.length).trimEnd();
  const last = whole.slice(whole.lastIndexOf("\n") + 1);
  const link = readLink(last);
  if (!link && !tornHeader) throw damaged("its last line is not an audit line");
  if (unfinished.length > 0) await handle.truncate(size - unfinished.length);
  return {
    head: header && link && { chain: header.chain, ...link },
    size: size - unfinished.length,
    stopped: STOP.test(last),
    torn: unfinished.toString(),
  };
}

function damaged(why: string): Error {
  return new Error(`${why}; move the file aside, or name another`);
}

async function read(handle: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}
