/** Habits of V8's garbage collector that suit a proxy badly. Only `serve` owns its process, and so corrects them. */

import { executionAsyncResource } from "node:async_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** Twice what V8 lets young buffers reach before a minor collection frees them. */
const HEADROOM_BYTES = 64 * 1024 * 1024;
const REVIEW_MS = 1000;

const keptTicks: object[] = [];

/**
 * Node's streams queue about ten ticks for each call. If a full collection finds none alive, V8 forgets their shape,
 * and from then on `process.nextTick` builds each one the slow way. One that is kept for good prevents that.
 */
export function keepTicksFast(): void {
  process.nextTick(() => keptTicks.push(executionAsyncResource()));
}

/** Call it once the code is loaded: after a flag changes, Node compiles its own modules afresh. */
export function tuneCollector(): void {
  // After a spell in which calls wait, V8 would make every later call's objects in the old generation.
  setFlagsFromString("--no-allocation-site-pretenuring");
  keepHeadroom();
}

/**
 * V8 lets the heap grow by a share of its size between full collections, and counts socket buffers as growth. A small
 * heap would be collected whole for every few megabytes that pass through, so its share is raised. 0 is V8's own rule.
 */
function keepHeadroom(): void {
  let current = 0;
  setInterval(() => {
    const old = getHeapSpaceStatistics().find(({ space_name }) => space_name === "old_space");
    const percent = 100 * Math.floor(HEADROOM_BYTES / (old?.space_used_size ?? Infinity));
    if (percent !== current) setFlagsFromString(`--heap-growing-percent=${percent}`);
    current = percent;
  }, REVIEW_MS).unref();
}
