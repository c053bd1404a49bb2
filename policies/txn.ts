/**
 * The language in which the engine talks to a store. A store holds rows of named fields and knows no policy: the
 * engine decides on a snapshot, and guards say which ranges the fields must still lie in for that decision to stand.
 */

/**
 * Amounts that lapse, as pairs: `[untilMs, amount, untilMs, amount, ...]`, soonest first.
 * It reads as the sum of the amounts whose `untilMs` is later than now.
 */
export type Accruals = readonly number[];

export type Value = number | string | Accruals;

/** A field that is 0, empty or wholly lapsed is the same as an absent one, and a row with no fields does not exist. */
export type Fields = Readonly<Record<string, Value | undefined>>;

/** A field as a number. Absent fields and text read as 0. */
export function amountOf(value: Value | undefined, nowMs: number): number {
  if (typeof value === "number") return value;
  if (value === undefined || typeof value === "string") return 0;
  let sum = 0;
  for (let i = value.length - 2; i >= 0 && (value[i] as number) > nowMs; i -= 2) sum += value[i + 1] as number;
  return sum;
}

export type Guard =
  /** The sum of the fields lies within `min` and `max`, both included; either may be infinite. */
  | { readonly fields: readonly string[]; readonly min: number; readonly max: number }
  /** The field holds exactly this text; an absent field holds "". */
  | { readonly field: string; readonly text: string };

/** A sliding window is this many buckets and the current one, so a strict window is 97% usable. */
export const WINDOW_BUCKETS = 32;

/** When an amount that joins a sliding window now leaves it: no sooner than `windowMs` from now. */
export function lapseMs(windowMs: number, nowMs: number): number {
  const bucketMs = windowMs / WINDOW_BUCKETS;
  return Math.ceil((Math.floor(nowMs / bucketMs) + WINDOW_BUCKETS + 1) * bucketMs);
}

/** No write takes a number, or one accrual, below 0. */
export type Write =
  | { readonly op: "add"; readonly field: string; readonly amount: number }
  /** Raises the field to at least `floor`, then adds. The only write whose numbers may be fractions. */
  | { readonly op: "advance"; readonly field: string; readonly floor: number; readonly amount: number }
  /** Accrues until `lapseMs(windowMs, now)`, on the store's clock. */
  | { readonly op: "slide"; readonly field: string; readonly amount: number; readonly windowMs: number }
  /** Accrues until a given time; nothing happens if that has passed. `amount` may be negative. */
  | { readonly op: "accrue"; readonly field: string; readonly amount: number; readonly untilMs: number }
  | { readonly op: "set"; readonly field: string; readonly value: number | string }
  /** Adds a line, which has no line break in it, to text whose lines are joined by "\n". Keeps the last `keep`. */
  | { readonly op: "append"; readonly field: string; readonly line: string; readonly keep: number };

export interface RowWrites {
  /** Keys and field names are any text of at most a few hundred characters. */
  readonly key: string;
  /**
   * The row now expires this long from now, even if `writes` is empty. Infinity is never; 0 leaves the expiry
   * as it is (never, for a new row).
   */
  readonly ttlMs: number;
  readonly writes: readonly Write[];
}

export interface RowTxn extends RowWrites {
  readonly guards: readonly Guard[];
  /** Fields to report as they stood just before the writes. */
  readonly reads: readonly string[];
}

/** Applied whole or not at all. */
export interface Txn {
  /** Each key appears once. */
  readonly rows: readonly RowTxn[];
  /** A guard on the store's clock: the transaction conflicts at or after this time. Infinity for none. */
  readonly expiresMs: number;
  /** Opens a lease: writes that the store applies if this gateway dies before it settles. Only add, slide, accrue. */
  readonly lease: readonly RowWrites[] | undefined;
  /**
   * Marks a settlement: it has no guards, is never refused, and is applied exactly once even if the store is away
   * for a while. It closes the lease, if it names one; if that lease had lapsed, its writes are taken back first.
   */
  readonly settles: { readonly lease: LeaseId | undefined } | undefined;
}

export type LeaseId = number;

export type Commit =
  | {
      readonly ok: true;
      /** Every row's `reads`, in order, as text or as `amountOf` gives them. */
      readonly before: readonly (number | string)[];
      readonly lease: LeaseId | undefined;
    }
  /** A guard on `row` failed, and the snapshot now holds every guarded row's current fields. */
  | { readonly ok: false; readonly reason: "conflict"; readonly row: string }
  /** It would have made a session row when the store holds `maxSessions`. */
  | { readonly ok: false; readonly reason: "full" };

export interface Snapshot {
  /** The store's clock, or the best estimate of it. Whole milliseconds since the epoch. */
  nowMs(): number;
  /** The row as last seen, with no I/O; empty if unknown or expired. Read it at once: it may change in place. */
  peek(key: string): Fields;
}

/**
 * Rows whose key starts so are sessions. A store counts them, bounds their number, and ranks them by their
 * fields `calls`, `tokens` and `usd`.
 */
export const SESSION_PREFIX = "s:";

/** A row does not expire while this field is above 0: calls in flight still have to settle on it. */
export const PINS = "pins";
