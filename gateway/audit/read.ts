import { createReadStream } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { type Head, MAX_LINE_BYTES, readHeader } from "./chain.ts";

export interface Lines {
  /** The number in its file of the first of them, from 1. */
  readonly first: number;
  /** Without line endings or a byte-order mark. */
  readonly lines: readonly string[];
  /** The one line here ends the file and has no line break. */
  readonly unterminated: boolean;
}

/** A line that can't be part of a sound log. */
export class BadLine extends Error {
  constructor(file: string, line: number, why: string) {
    super(`${file === "-" ? "stdin" : file}:${line}: ${why}`);
  }
}

export const NOT_A_LOG =
  "this is not a line of a spendgate audit log. Logs are read as UTF-8 text, or as gzip if named *.gz; " +
  "pipe anything else through its decoder and name `-`";

/** Streams a file, a `.gz` file or `-` for stdin, many lines at a time. */
export async function* readLines(file: string): AsyncGenerator<Lines> {
  let first = 1;
  let rest = "";
  for await (const text of readText(file)) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() as string;
    // Trimming also removes a carriage return and a byte-order mark.
    if (lines.length > 0) yield { first, lines: lines.map((line) => line.trim()), unterminated: false };
    first += lines.length;
    if (rest.length > MAX_LINE_BYTES) throw new BadLine(file, first, `longer than 1 MiB, so ${NOT_A_LOG}`);
  }
  if (rest !== "") yield { first, lines: [rest.trim()], unterminated: true };
}

async function* readText(file: string): AsyncGenerator<string> {
  let stream: Readable = file === "-" ? process.stdin : createReadStream(file);
  // An error destroys the last stream too, so it surfaces in the loop.
  if (file.endsWith(".gz")) stream = pipeline(stream, createGunzip({ chunkSize: 64 * 1024 }), () => {});
  try {
    yield* stream.setEncoding("utf8");
  } catch (error) {
    throw new Error(`cannot read ${file}: ${(error as Error).message}`, { cause: error });
  }
}

/** `readHeader`, with the place in its error. */
export function headerAt(file: string, at: number, line: string): Head | undefined {
  try {
    return readHeader(line);
  } catch (error) {
    throw new BadLine(file, at, (error as Error).message);
  }
}

/** Whether an unterminated line is one that was still being written, as opposed to a whole line that is wrong. */
export function isTorn(line: string): boolean {
  if (!/^(?:\{"n":|\0|\{(?:"n?"?)?$)/.test(line)) return false;
  try {
    JSON.parse(line);
    return false;
  } catch {
    return true;
  }
}
