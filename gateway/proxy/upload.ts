import type { IncomingMessage } from "node:http";
import { PassThrough, type Readable } from "node:stream";
import { MAX_PARSED_BYTES } from "../bounds.ts";
import { Failure } from "../failures.ts";
import { BodyMemory, SMALL_BODY_BYTES } from "./body-memory.ts";
import { codingOf, DECODABLE, decodeWhole } from "./codings.ts";

/** A request's body: streamed through unread, or read whole when the policy or the protocol needs it. */
export class Upload {
  /** As it was sent, once it has been read. */
  raw: Buffer | undefined = undefined;
  readonly #req: IncomingMessage;
  readonly #declaredBytes: number;
  readonly #memory = new BodyMemory();

  /** Undefined for a request with no body. */
  static of(req: IncomingMessage): Upload | undefined {
    const { "content-length": length, "transfer-encoding": framing } = req.headers;
    if (framing !== undefined && framing.toLowerCase() !== "chunked") {
      throw new Failure("unsupported", "The only Transfer-Encoding that the gateway takes is chunked.");
    }
    if (framing === undefined && (length === undefined || length === "0")) return undefined;
    return new Upload(req, Number(length));
  }

  constructor(req: IncomingMessage, declaredBytes: number) {
    this.#req = req;
    this.#declaredBytes = declaredBytes;
  }

  /** It is cheaper to pass on whole than as a stream. */
  get small(): boolean {
    return this.#declaredBytes <= SMALL_BODY_BYTES;
  }

  /** The body, if it is small and plain and came with the headers, as most do. */
  arrived(): Buffer | undefined {
    const req = this.#req;
    if (this.small && req.readableLength === this.#declaredBytes && req.headers["content-encoding"] === undefined) {
      this.raw = req.read() as Buffer;
    }
    return this.raw;
  }

  /** The whole body, decompressed. */
  async read(): Promise<Buffer> {
    const raw = this.raw ?? (await this.receive());
    const coding = codingOf(this.#req.headers["content-encoding"]);
    const body = coding === undefined ? raw : await decodeWhole(raw, coding, (bytes) => this.#memory.hold(bytes));
    if (body === "too_large") throw tooLarge();
    if (body === "damaged")
      throw new Failure("bad_request", `The body is not valid ${coding}, as Content-Encoding says it is.`);
    if (body === "unknown")
      throw new Failure(
        "unsupported_encoding",
        `The gateway must read this body, and can decode only one of ${DECODABLE.join(", ")}.`,
      );
    this.#memory.holdParsed(body);
    return body;
  }

  /** The whole body, as it was sent. */
  receive(): Promise<Buffer> {
    const req = this.#req;
    return new Promise((resolve, reject) => {
      if (this.#declaredBytes > MAX_PARSED_BYTES) throw tooLarge();
      const chunks: Buffer[] = [];
      let bytes = 0;
      const done = (): void => {
        this.raw ??= chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks.splice(0), bytes);
        resolve(this.raw);
      };
      const onData = (chunk: Buffer): void => {
        try {
          bytes += chunk.length;
          if (bytes > MAX_PARSED_BYTES) throw tooLarge();
          this.#memory.hold(chunk.length);
          chunks.push(chunk);
          if (bytes === this.#declaredBytes) done();
        } catch (error) {
          // The rest flows on and is dropped, so that the caller gets as far as reading the answer.
          req.off("data", onData).off("end", done);
          chunks.length = 0;
          reject(error);
        }
      };
      req.on("data", onData).on("end", done);
      req.on("error", () => reject(new Failure("bad_request", "The caller left before sending the whole body.")));
    });
  }

  /** The body for the upstream. If that call ends early, the rest is dropped and the caller's connection lives on. */
  stream(): Readable {
    const req = this.#req;
    const out = new PassThrough();
    out.on("close", () => req.unpipe(out).resume());
    return req.pipe(out);
  }

  release(): void {
    this.#memory.release();
  }
}

function tooLarge(): Failure {
  const limit = `${MAX_PARSED_BYTES / 2 ** 20} MiB`;
  return new Failure(
    "body_too_large",
    `The gateway must read this body, and it is over ${limit} as sent or decompressed.`,
  );
}
