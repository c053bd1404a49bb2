/** What expressions and templates may read, and what they compile to. */

/** A session counter. All are whole numbers; `usd` is in nanodollars. `tool` is a tool key. */
export type SessionCounter =
  | { readonly kind: "calls" | "tokens" | "usd" | "repeats" }
  | { readonly kind: "tool_calls" | "consecutive_failures"; readonly tool: string };

export interface CounterUse {
  readonly counter: SessionCounter;
  /**
   * Ascending whole numbers, each the first value of a range, such that the answer is the same for any two
   * values with no cut between them: `count >= 10` gives [10], and `count == 5` gives [5, 6].
   * Undefined when the answer may depend on the exact value.
   */
  readonly cuts: readonly number[] | undefined;
}

export const errorTypes = ["RateLimit", "ServiceUnavailable", "Timeout", "Auth", "Network", "Internal"] as const;
export type ErrorType = (typeof errorTypes)[number];

/** How a forwarded call ended, as `tool_end` hooks see it. */
export interface ToolEnd {
  /** The upstream's HTTP status; 0 when there was no reply. */
  readonly httpStatus: number;
  /** Undefined when the call succeeded. `type` is undefined for a failure of none of the named kinds. */
  readonly error: { readonly type: ErrorType | undefined; readonly message: string } | undefined;
  readonly durationMs: number;
  readonly tokens: number;
  readonly nanodollars: number;
  /** The reply as JSON or text. Undefined unless a hook declared `reads.result`. */
  readonly result: unknown;
}

/** The lists in params that a repeated key made. The upstream may heed any one of their values. */
export const repeatedValues = new WeakSet<readonly unknown[]>();

export interface Scope {
  readonly tenantId: string;
  readonly sessionId: string;
  readonly userId: string | undefined;
  readonly toolName: string;
  /** Values from a query string or a form are strings, or lists of strings when the key repeats. */
  params(): Readonly<Record<string, unknown>>;
  /** Undefined before `tool_end`. */
  readonly end: ToolEnd | undefined;
  /** Reading a counter with its cuts is what guards a decision, so read it on every evaluation, memoised or not. */
  counter(counter: SessionCounter, cuts: readonly number[] | undefined): number;
  /** What a hook stored for this tenant, for `cache.get(key)`. */
  stored(key: string): unknown;
}

export interface Reads {
  readonly counters: readonly CounterUse[];
  readonly params: boolean;
  /** Any member of `Scope.end`. */
  readonly end: boolean;
  readonly result: boolean;
  readonly stored: boolean;
  /** The tenant, session, user or tool name. */
  readonly identity: boolean;
}

export interface Expression {
  readonly source: string;
  readonly reads: Reads;
  /** Answers at once when it remembers the answer for these counter ranges. Rejects with the cause if it fails. */
  test(scope: Scope): boolean | Promise<boolean>;
  /** The answer for every call that fits what is known, unless `test` fails; undefined if it may go either way. */
  foresee(known: Known): boolean | undefined;
}

/** What is known of a call before it is made. */
export interface Known {
  readonly toolName: string | undefined;
  /** The least and the most that the counter may be. */
  range(counter: SessionCounter): readonly [number, number];
}

export interface Template {
  readonly source: string;
  readonly reads: Reads;
  /** A missing variable is empty; objects and lists are JSON. */
  render(scope: Scope): string;
  /** The value of each variable, in order; undefined for a missing one. */
  values(scope: Scope): unknown[];
}

/** A JSON value whose strings are templates. A string that is exactly one variable keeps that variable's type. */
export interface ValueTemplate {
  readonly reads: Reads;
  render(scope: Scope): unknown;
}
