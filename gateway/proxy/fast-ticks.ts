import { executionAsyncResource } from "node:async_hooks";

const kept: object[] = [];

/**
 * Node's streams queue about ten ticks for each call. If a full garbage collection finds none alive, V8 forgets their
 * shape, and from then on `process.nextTick` builds each one the slow way. One that is kept for good prevents that.
 */
export function keepTicksFast(): void {
  if (kept.length === 0) process.nextTick(() => kept.push(executionAsyncResource()));
}
