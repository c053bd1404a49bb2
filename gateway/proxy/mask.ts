const ASTERISK = 0x2a;
const NOTHING: Buffer = Buffer.alloc(0);

/** Overwrites secrets in a body as it streams. The body keeps its length, and only what may begin a secret is delayed. */
export class Mask {
  readonly #secrets: readonly Buffer[];
  #held = NOTHING;

  constructor(secrets: readonly Buffer[]) {
    this.#secrets = secrets;
  }

  /** May write over `chunk`. */
  push(chunk: Buffer): Buffer {
    const bytes = this.#held.length === 0 ? chunk : Buffer.concat([this.#held, chunk]);
    for (const secret of this.#secrets) {
      for (let at = bytes.indexOf(secret); at >= 0; at = bytes.indexOf(secret, at + secret.length)) {
        bytes.fill(ASTERISK, at, at + secret.length);
      }
    }
    const clear = Math.min(...this.#secrets.map((secret) => startOfPart(bytes, secret)));
    this.#held = bytes.subarray(clear);
    return bytes.subarray(0, clear);
  }

  /** What was delayed, once the body has ended. */
  end(): Buffer {
    return this.#held;
  }
}

/** Where the longest end of `bytes` that begins the secret starts, or their length if none does. */
function startOfPart(bytes: Buffer, secret: Buffer): number {
  const first = secret[0] as number;
  let at = bytes.indexOf(first, Math.max(0, bytes.length - secret.length + 1));
  while (at >= 0 && secret.compare(bytes, at, bytes.length, 0, bytes.length - at) !== 0)
    at = bytes.indexOf(first, at + 1);
  return at < 0 ? bytes.length : at;
}
