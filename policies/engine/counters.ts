/** Where the counters that hooks read are kept in a session's row. */

import { sessionFields } from "../rows.ts";
import type { SessionCounter } from "../scope.ts";

export interface CounterFields {
  readonly settled: readonly [string];
  /** With what calls in flight hold. Undefined for a counter that is never held. */
  readonly withHolds: readonly [string, string] | undefined;
  /** The operator's grant, which hooks don't see as spent. */
  readonly granted: string | undefined;
}

/** How many of a session's calls `repeats` looks back over. */
export const RECENT_CALLS = 32;

const known = new WeakMap<SessionCounter, CounterFields>();

export function fieldsOf(counter: SessionCounter): CounterFields {
  let fields = known.get(counter);
  if (fields === undefined) {
    const { kind } = counter;
    const field = counterField(counter);
    const unit = kind === "tool_calls" ? "calls" : kind;
    fields = {
      settled: [field],
      withHolds: kind === "tokens" || kind === "usd" ? [field, sessionFields.held(kind)] : undefined,
      granted: unit === "repeats" || unit === "consecutive_failures" ? undefined : sessionFields.granted[unit],
    };
    known.set(counter, fields);
  }
  return fields;
}

export function counterField(counter: SessionCounter): string {
  switch (counter.kind) {
    case "tool_calls":
      return sessionFields.tool("calls", counter.tool);
    case "consecutive_failures":
      return sessionFields.failures(counter.tool);
    case "repeats":
      return sessionFields.recent;
    default:
      return counter.kind;
  }
}

export function repeatsIn(recent: string | number, fingerprint: string): number {
  return typeof recent === "string" ? recent.split(fingerprint).length - 1 : 0;
}
