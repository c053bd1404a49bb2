/**
 * A store file is a header and then checksummed frames. Numbers are little-endian.
 *
 *   header   "spendgate\n\0\0"   u32 version   f64 offset of the last frame known to be on disk   u32 CRC-32
 *   frame    u32 length   u32 CRC-32 of the payload   u32 check of those two and the frame's offset   payload
 */

import { crc32 } from "node:zlib";
import { mix } from "../hash.ts";

export const FORMAT_VERSION = 1;
export const FILE_HEADER_BYTES = 28;
export const FRAME_HEADER_BYTES = 12;

const MAGIC = Buffer.from("spendgate\n\0\0");

/** What is on disk cannot be trusted. */
export class Damage extends Error {}

export function checkVersion(path: string, version: number): void {
  if (version === FORMAT_VERSION) return;
  throw new Error(
    `${path} is in format ${version}, and this spendgate reads only format ${FORMAT_VERSION}. ` +
      "Run the version that wrote it, or name another store.",
  );
}

export function fileHeader(syncedFrame: number): Buffer {
  const header = Buffer.concat([MAGIC], FILE_HEADER_BYTES);
  header.writeUInt32LE(FORMAT_VERSION, 12);
  header.writeDoubleLE(syncedFrame, 16);
  header.writeUInt32LE(crc32(header.subarray(0, 24)), 24);
  return header;
}

/** Returns the offset of the last frame known to be on disk. */
export function parseFileHeader(path: string, header: Buffer): number {
  const whole = header.length === FILE_HEADER_BYTES && header.subarray(0, MAGIC.length).equals(MAGIC);
  if (!whole || header.readUInt32LE(24) !== crc32(header.subarray(0, 24))) {
    throw new Damage(`${path} has no valid header`);
  }
  checkVersion(path, header.readUInt32LE(12));
  return header.readDoubleLE(16);
}

export function frameOf(payload: Uint8Array): Buffer {
  return Buffer.concat([Buffer.alloc(FRAME_HEADER_BYTES), payload]);
}

/** Fills in the first bytes of a frame that will be written at `offset`. */
export function sealFrame(frame: Buffer, offset: number): void {
  const length = frame.length - FRAME_HEADER_BYTES;
  const crc = crc32(frame.subarray(FRAME_HEADER_BYTES));
  frame.writeUInt32LE(length, 0);
  frame.writeUInt32LE(crc, 4);
  frame.writeInt32LE(frameCheck(length, crc, offset), 8);
}

/** The payload's length, if the frame header at `at` in `bytes` is one that was written at `offset`. */
export function payloadLength(bytes: Buffer, at: number, offset: number): number | undefined {
  const length = bytes.readUInt32LE(at);
  return bytes.readInt32LE(at + 8) === frameCheck(length, bytes.readUInt32LE(at + 4), offset) ? length : undefined;
}

export function intactPayload(frame: Buffer): Buffer | undefined {
  const payload = frame.subarray(FRAME_HEADER_BYTES);
  return crc32(payload) === frame.readUInt32LE(4) ? payload : undefined;
}

/** Tells a wrong length from a frame that was cut short, and notices a frame that has moved. */
function frameCheck(length: number, crc: number, offset: number): number {
  return mix(mix(mix(FORMAT_VERSION, offset), length), crc);
}
