import type { Policy } from "../policies/policy.ts";
import type { Log } from "./log.ts";
import type { Store } from "./stores/store.ts";

/** A running gateway, as its metrics and its admin API see it. */
export interface Runtime {
  readonly store: Store;
  readonly log: Log;
  /** Changes on reload. */
  policy(): Policy;
  state(): RuntimeState;
  /** Writes a line about something other than a call to the audit log, if there is one. */
  audit(event: string, details: Readonly<Record<string, unknown>>): void;
}

export interface RuntimeState {
  /** False once the gateway is draining. */
  readonly ready: boolean;
  readonly inFlight: number;
  /** Waiting calls, by upstream and tenant. */
  readonly waiting: readonly {
    readonly upstream: string;
    readonly tenant: string;
    readonly calls: number;
    readonly oldestMs: number;
  }[];
  readonly reloads: { readonly ok: number; readonly failed: number; readonly lastFailed: boolean };
  /** Requests turned down before they became calls, by failure code. */
  readonly rejected: ReadonlyMap<string, number>;
  /** Undefined with no audit log. */
  readonly audit: { readonly up: boolean; readonly droppedLines: number } | undefined;
}
