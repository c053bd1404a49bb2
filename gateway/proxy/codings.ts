/** Content codings: the gateway passes compressed bytes on as they are, and decodes only what it must read. */

import type { Transform } from "node:stream";
import zlib from "node:zlib";
import { MAX_PARSED_BYTES } from "../bounds.ts";

/** Node has zstd from 22.15. */
const { createZstdDecompress } = zlib as { createZstdDecompress?: () => Transform };

const decoders = new Map<string, () => Transform>([
  ["gzip", zlib.createGunzip],
  ["x-gzip", zlib.createGunzip],
  ["deflate", zlib.createInflate],
  ["br", zlib.createBrotliDecompress],
]);
if (createZstdDecompress) decoders.set("zstd", createZstdDecompress);

export const DECODABLE = [...decoders.keys()].filter((name) => name !== "x-gzip");

/** Undefined for `identity` and for no header. */
export function codingOf(contentEncoding: string | undefined): string | undefined {
  const coding = contentEncoding?.trim().toLowerCase();
  return coding === "" || coding === "identity" ? undefined : coding;
}

export function isDecodable(coding: string | undefined): boolean {
  return coding === undefined || decoders.has(coding);
}

let lastAccepted = { asked: "", readable: "" };

/** An `Accept-Encoding` that allows only what the caller takes and the gateway can read. */
export function readableCodings(asked: string): string {
  if (asked !== lastAccepted.asked) {
    const items = asked.split(",");
    const kept = items.filter((item) => isDecodable(codingOf(item.split(";", 1)[0])));
    lastAccepted = { asked, readable: kept.length === items.length ? asked : kept.join(",").trim() || "identity" };
  }
  return lastAccepted.readable;
}

/** Decodes a body piece by piece, handing the output on as it comes, so that a bomb is never held whole. */
export class Decoder {
  readonly #stream: Transform;
  /** Resolves at the end of the data: true, or false if it was damaged or `onData` asked to stop. */
  readonly #done: Promise<boolean>;
  #begun = false;

  constructor(coding: string, onData: (chunk: Buffer) => boolean) {
    const stream = (decoders.get(coding) as () => Transform)();
    this.#stream = stream;
    this.#done = new Promise((resolve) => {
      stream.on("data", (chunk: Buffer) => onData(chunk) || stream.destroy());
      stream.on("end", () => resolve(true));
      stream.on("error", () => resolve(false));
      stream.on("close", () => resolve(false));
    });
  }

  /** Resolves once the chunk's output has been handed on: false if no more will be. */
  push(chunk: Buffer): Promise<boolean> {
    const stream = this.#stream;
    this.#begun = true;
    return new Promise((resolve) => {
      const stop = (): void => resolve(false);
      stream.once("close", stop).write(chunk, (error) => {
        stream.off("close", stop);
        resolve(!error);
      });
    });
  }

  /** Servers name a coding on replies with no body too, and those are whole. */
  async end(): Promise<boolean> {
    this.#stream.end();
    return (await this.#done) || !this.#begun;
  }

  destroy(): void {
    this.#stream.destroy();
  }
}

/** `hold` is told of each piece of output, and stops the work by throwing. */
export async function decodeWhole(
  body: Buffer,
  coding: string | undefined,
  hold?: (bytes: number) => void,
): Promise<Buffer | "unknown" | "damaged" | "too_large"> {
  if (coding === undefined) return body;
  if (!isDecodable(coding)) return "unknown";
  const chunks: Buffer[] = [];
  let bytes = 0;
  let stopped: unknown;
  const decoder = new Decoder(coding, (chunk) => {
    try {
      hold?.(chunk.length);
    } catch (error) {
      stopped = error;
      return false;
    }
    chunks.push(chunk);
    bytes += chunk.length;
    return bytes <= MAX_PARSED_BYTES;
  });
  await decoder.push(body);
  const whole = await decoder.end();
  if (stopped !== undefined) throw stopped;
  if (bytes > MAX_PARSED_BYTES) return "too_large";
  return whole ? Buffer.concat(chunks, bytes) : "damaged";
}
