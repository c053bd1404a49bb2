/** The journal's numbers and text. They are written by hand because a call into Buffer costs more than a short key. */

const USUAL_BYTES = 64 * 1024;

export class ByteWriter {
  length: number;
  private readonly start: number;
  private bytes = Buffer.alloc(USUAL_BYTES);
  private view = viewOf(this.bytes);

  /** The first `start` bytes are left for the caller to fill. */
  constructor(start: number) {
    this.start = start;
    this.length = start;
  }

  /** Returns what was written, which stays valid until the next write, and starts again. */
  take(): Buffer {
    const written = this.bytes.subarray(0, this.length);
    this.length = this.start;
    if (this.bytes.length > USUAL_BYTES) this.use(Buffer.alloc(USUAL_BYTES));
    return written;
  }

  /** A whole number below 2^31, seven bits a byte. */
  uint(value: number): void {
    this.reserve(5);
    let rest = value;
    for (; rest > 0x7f; rest >>>= 7) this.bytes[this.length++] = (rest & 0x7f) | 0x80;
    this.bytes[this.length++] = rest;
  }

  float(value: number): void {
    this.reserve(8);
    this.view.setFloat64(this.length, value, true);
    this.length += 8;
  }

  /** Latin1 where that will do, else UTF-16: UTF-8 would merge texts that differ in a lone surrogate. */
  text(value: string): void {
    const start = this.length;
    this.uint(value.length * 2);
    this.reserve(value.length * 2);
    const { bytes, length: at } = this;
    let seen = 0;
    for (let i = 0; i < value.length; i++) {
      const unit = value.charCodeAt(i);
      seen |= unit;
      bytes[at + i] = unit;
    }
    if (seen <= 0xff) {
      this.length += value.length;
    } else {
      bytes[start] = (bytes[start] as number) | 1;
      this.length += bytes.write(value, at, "utf16le");
    }
  }

  private reserve(more: number): void {
    if (this.length + more > this.bytes.length) this.use(Buffer.concat([this.bytes], 2 * (this.length + more)));
  }

  private use(bytes: Buffer<ArrayBuffer>): void {
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }
}

export class ByteReader {
  private at = 0;
  private readonly bytes: Buffer;
  private readonly view: DataView;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }

  get done(): boolean {
    return this.at >= this.bytes.length;
  }

  uint(): number {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      const byte = this.view.getUint8(this.at++);
      value |= (byte & 0x7f) << shift;
      if (byte <= 0x7f) return value;
    }
  }

  float(): number {
    this.at += 8;
    return this.view.getFloat64(this.at - 8, true);
  }

  text(): string {
    const head = this.uint();
    const wide = head & 1;
    const start = this.at;
    this.at += (head >>> 1) << wide;
    return this.bytes.toString(wide ? "utf16le" : "latin1", start, this.at);
  }
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
