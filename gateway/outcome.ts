import type { Call, Firing, LimitUse, Refusal } from "../policies/call.ts";
import type { ToolEnd } from "../policies/scope.ts";
import type { Charge } from "../policies/usage.ts";

/**
 * `forwarded`: the upstream answered, with any status. `cached`: a fresh repeat, answered for free. `fallback`:
 * turned away, and answered from the cache or by another tool. `refused`: turned away with no answer. `failed`:
 * admitted, but no whole reply came, or turned away because the store was.
 */
export const outcomeKinds = ["forwarded", "cached", "fallback", "refused", "failed"] as const;
export type OutcomeKind = (typeof outcomeKinds)[number];

/** The one record of a finished call. It feeds the metrics and the audit log, and replay reads it back. */
export interface Outcome {
  readonly kind: OutcomeKind;
  readonly call: Call;
  /** The tool's one spelling in labels and reports. */
  readonly tool: string;
  /** Which credential the gateway injected. */
  readonly credentialName: string | undefined;
  /** The HTTP status sent to the caller; 0 if it had left. */
  readonly status: number;
  /** The store's clock at the last decision, after any wait, and at settlement. */
  readonly decidedAtMs: number;
  readonly settledAtMs: number;
  /**
   * The order in which this process's decisions and settlements took effect. Both draw on one sequence that
   * starts at 1 and has no gaps. A call that was not admitted has only a decision, and its `settledSeq` is 0.
   */
  readonly decidedSeq: number;
  readonly settledSeq: number;
  /** Time in a queue. */
  readonly waitedMs: number;
  /** Set unless the call was admitted or `cached`. */
  readonly refusal: Refusal | undefined;
  /** Set when the call was admitted. */
  readonly end: ToolEnd | undefined;
  /** Admitted, but it never reached the upstream. */
  readonly unsent: boolean;
  readonly charge: Charge;
  /** The charge was more than the hold. */
  readonly outgrewHold: boolean;
  readonly fired: readonly Firing[];
  /** The tenant and global limits and quotas that the call counted in or was refused by. */
  readonly limits: readonly LimitUse[];
  /** What hooks added for the audit log. */
  readonly auditFields: Readonly<Record<string, unknown>> | undefined;
  /** The rest is for replay. These two are the `Ending`'s. */
  readonly abandoned?: boolean | undefined;
  readonly pauseMs?: number | undefined;
  /** Where in the sequence the `tool_end` hooks wrote to the store, if they did: other calls may come before that. */
  readonly hookedSeq?: number | undefined;
  /** The tool's replies are kept, but this request or its 2xx reply could not be. */
  readonly uncacheable?: boolean | undefined;
  /** The `decidedSeq` of the call that was turned away, when this one was made as its `fallback_tool`. */
  readonly fallbackFor?: number | undefined;
}
