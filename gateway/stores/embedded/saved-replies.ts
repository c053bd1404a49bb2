/** The reply cache across a clean restart: its hash seed in one frame, then each of its segments in another. */

import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { LocalCache } from "../../cache/local-cache.ts";
import { Damage, frameOf } from "./format.ts";
import { FrameFile } from "./frame-file.ts";
import { readFrames } from "./read-frames.ts";

export async function saveReplies(cache: LocalCache, path: string): Promise<void> {
  if (cache.bytes === 0) return;
  const file = await FrameFile.create(path);
  try {
    file.append(frameOf(Buffer.from(String(cache.seed))));
    for (const { bytes, used } of cache.ring.segments) file.append(frameOf(bytes.subarray(0, used)));
  } finally {
    await file.close();
  }
}

/** Removes the file, or a later crash would bring back replies that had been replaced. */
export async function loadReplies(cache: LocalCache, path: string): Promise<void> {
  if (!existsSync(path)) return;
  let frames = 0;
  try {
    const { tornBytes } = readFrames(path, (payload) => {
      if (frames++ === 0) {
        cache.seed = Number(payload.toString());
      } else if (payload.length <= cache.ring.maxBytes) {
        const segment = cache.ring.extend(payload.length);
        segment.used = payload.copy(segment.bytes);
      }
    });
    if (tornBytes > 0) throw new Damage(`the last ${tornBytes} bytes of ${path} fail their checksum`);
  } finally {
    cache.reindex();
    await rm(path);
  }
}
