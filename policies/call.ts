import type { LogLevel } from "./policy.ts";
import type { Estimate } from "./usage.ts";

export interface Caller {
  readonly tenant: string;
  /** Unique within the tenant. For calls that name none, one made of the day and the credential. */
  readonly session: string;
  readonly sessionNamed: boolean;
  readonly userId: string | undefined;
  readonly agentId: string | undefined;
  readonly runId: string | undefined;
  /** A digest of the upstream credentials that the caller sent; empty if it sent none. */
  readonly credential: string;
}

/** One thing that an agent asks of an upstream and that may cost money. */
export interface Call {
  readonly caller: Caller;
  readonly upstream: string;
  /** In any spelling. */
  readonly tool: string;
  /** Empty unless this is a model call. */
  readonly model: string;
  readonly estimate: Estimate;
  /** Empty where the body was streamed unread; it is read whenever the policy has a use for it. */
  params(): Readonly<Record<string, unknown>>;
  /** A digest that identical calls share. */
  fingerprint(): string;
  /** The estimate for the request as hooks have edited it. Absent where edits can't change the cost. */
  reestimate?(set: Readonly<Record<string, unknown>>, remove: readonly string[]): Estimate;
}

export interface Message {
  readonly role: string;
  readonly content: string;
}

/** Why a call was not forwarded. */
export interface Refusal {
  /** `rate_limited`, `service_unavailable`, `blocked`, or whatever a gate's `result` says. */
  readonly status: string;
  readonly message: string;
  /** The id of the hook or limit, or the name of the gateway's own reason. */
  readonly rule: string;
  /** Undefined when waiting will not help. */
  readonly retryAfterMs: number | undefined;
  /** Further members for the notice. */
  readonly extra: Readonly<Record<string, unknown>> | undefined;
}

/** A hook that ran, or a limit that refused or warned. */
export interface Firing {
  readonly rule: string;
  readonly effect: "refuse" | "warn" | "act";
  /** It was only recorded. */
  readonly shadow: boolean;
}

export interface LogLine {
  readonly rule: string;
  readonly level: LogLevel;
  readonly message: string;
}

/** How much of one limit is taken, this call included. */
export interface LimitUse {
  readonly id: string;
  readonly used: number;
  readonly max: number;
}
