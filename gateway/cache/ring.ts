/** Memory for cached replies, outside the garbage collector's heap: segments that are filled, and dropped, in order. */

/** Addresses are this far apart from one segment to the next. An entry that is larger has a segment to itself. */
const STRIDE = 2 ** 20;
const MIN_SEGMENTS = 16;
const MAX_SPARES = 256;

/** One stretch of memory, seen as each size of number. Entries start at multiples of 8. */
export class Segment {
  readonly bytes: Buffer;
  readonly u16: Uint16Array;
  readonly i32: Int32Array;
  readonly f64: Float64Array;
  used = 0;

  constructor(size: number) {
    const memory = new ArrayBuffer(size);
    this.bytes = Buffer.from(memory);
    this.u16 = new Uint16Array(memory);
    this.i32 = new Int32Array(memory);
    this.f64 = new Float64Array(memory);
  }
}

export function offsetOf(address: number): number {
  return address - Math.floor(address / STRIDE) * STRIDE;
}

/** Addresses only grow, so whatever links to a dropped entry needs no repair: the link is below `start`. */
export class Ring {
  readonly segments: Segment[] = [];
  /** The lowest address still held. Never 0, which links use for "none". */
  start = STRIDE;
  maxBytes: number;
  private heldBytes = 0;
  private spares: Segment[] = [];

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  segmentOf(address: number): Segment {
    return this.segments[Math.floor((address - this.start) / STRIDE)] as Segment;
  }

  addressOf(segmentIndex: number, offset: number): number {
    return this.start + segmentIndex * STRIDE + offset;
  }

  /** `size` is a multiple of 8, and at most `maxBytes`. */
  allocate(size: number): number {
    let segment = this.segments[this.segments.length - 1];
    if (segment === undefined || segment.used + size > Math.min(segment.bytes.length, STRIDE)) {
      const usual = Math.min(STRIDE, Math.floor(this.maxBytes / MIN_SEGMENTS / 8) * 8);
      segment = this.extend(Math.max(size, usual));
    }
    segment.used += size;
    return this.addressOf(this.segments.length - 1, segment.used - size);
  }

  /** Drops the oldest segments until `room` more bytes fit, and returns the last one dropped. */
  trim(room: number): Segment | undefined {
    let dropped: Segment | undefined;
    while (this.segments.length > 0 && this.heldBytes + room > this.maxBytes) {
      dropped = this.segments.shift() as Segment;
      this.heldBytes -= dropped.bytes.length;
      this.start += STRIDE;
    }
    return dropped;
  }

  /** Adds an empty segment. */
  extend(size: number): Segment {
    const dropped = this.trim(size);
    const segment = dropped?.bytes.length === size ? dropped : this.fresh(size);
    segment.used = 0;
    this.segments.push(segment);
    this.heldBytes += size;
    return segment;
  }

  /**
   * V8 collects its whole heap for every few megabytes that buffers grow by, so a filling cache asks for its memory
   * in one go. The system backs none of it until it is written to.
   */
  private fresh(size: number): Segment {
    if (size !== STRIDE) return new Segment(size);
    if (this.spares.length === 0) {
      const count = Math.min(MAX_SPARES, Math.floor((this.maxBytes - this.heldBytes) / STRIDE));
      this.spares = Array.from({ length: count }, () => new Segment(STRIDE));
    }
    return this.spares.pop() ?? new Segment(size);
  }
}
