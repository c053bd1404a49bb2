import { amountOf, type Fields, PINS, SESSION_PREFIX, type Value } from "../../../policies/txn.ts";
import type { Unit } from "../../../policies/usage.ts";
import { type MutableFields, NO_FIELDS, newFields } from "../writes.ts";
import { Column, NumberColumn } from "./columns.ts";
import { KeyIndex, NO_SLOT } from "./key-index.ts";
import { MaxTree } from "./max-tree.ts";
import { Ranking } from "./ranking.ts";

/** Counting back from here makes the soonest time the greatest number. */
const END_OF_TIME_MS = 2 ** 52;

/** What is known of each row besides its fields. They sit side by side, so one cache line serves a commit. */
const EXPIRES_MS = 0;
const FIELD_COUNT = 1;
const IS_SESSION = 2;
const FACTS = 3;

/**
 * V8 turns an object into a hash table, five times the size, once assignment has added a dozen or so properties to it.
 * Defining them is slower, but keeps it compact up to 128.
 */
const FEW_FIELDS = 6;

/** Rows by key, with their expiry and the sessions' rankings. A row is two heap objects: its key and its fields. */
export class Table {
  sessions = 0;
  readonly rankings: Readonly<Record<Unit, Ranking>> = {
    calls: new Ranking(),
    tokens: new Ranking(),
    usd: new Ranking(),
  };
  readonly index = new KeyIndex();
  private readonly fields = new Column<MutableFields>();
  private readonly facts = new NumberColumn();
  /** When to look at each row next. Putting off an expiry, as every call does, leaves this alone. */
  private readonly reviews = new MaxTree();

  /** The slot of a row that has not expired. */
  live(key: string, nowMs: number): number {
    const slot = this.index.find(key);
    if (slot === NO_SLOT || !this.expired(slot, nowMs)) return slot;
    this.remove(slot);
    return NO_SLOT;
  }

  fieldsAt(slot: number): Fields {
    return slot === NO_SLOT ? NO_FIELDS : (this.fields.get(slot) as Fields);
  }

  expiryAt(slot: number): number {
    return this.facts.get(slot * FACTS + EXPIRES_MS);
  }

  sizeAt(slot: number): number {
    return this.facts.get(slot * FACTS + FIELD_COUNT);
  }

  /** The row has no fields yet; `finish` must follow. */
  create(key: string): number {
    const slot = this.index.add(key);
    const session = key.startsWith(SESSION_PREFIX) ? 1 : 0;
    this.sessions += session;
    this.fields.set(slot, newFields());
    this.facts.set(slot * FACTS + EXPIRES_MS, Infinity);
    this.facts.set(slot * FACTS + FIELD_COUNT, 0);
    this.facts.set(slot * FACTS + IS_SESSION, session);
    return slot;
  }

  /** The row's slot, expired or not, made if need be; `finish` must follow. */
  ensure(key: string, empty: boolean): number {
    const slot = this.index.find(key);
    if (slot !== NO_SLOT && !empty) return slot;
    if (slot !== NO_SLOT) this.remove(slot);
    return this.create(key);
  }

  /** `before` is what the field holds now. */
  change(slot: number, field: string, before: Value | undefined, after: Value | undefined): void {
    if (after === before) return;
    const fields = this.fields.get(slot) as MutableFields;
    const session = this.facts.get(slot * FACTS + IS_SESSION) === 1;
    // A session's few fields come and go with every call, and deleting one would turn its object into a hash table.
    if (after === undefined && !session) delete fields[field];
    else if (session && before === undefined && this.sizeAt(slot) >= FEW_FIELDS && !(field in fields)) {
      Object.defineProperty(fields, field, { value: after, writable: true, enumerable: true, configurable: true });
    } else fields[field] = after;
    if (before === undefined || after === undefined) {
      this.facts.set(slot * FACTS + FIELD_COUNT, this.sizeAt(slot) + (before === undefined ? 1 : -1));
    }
    if (session) this.rankingOf(field)?.set(slot, typeof after === "number" ? after : 0);
  }

  /** Ends a run of changes to a row: sets its expiry, or removes it if no field is left. */
  finish(slot: number, expiresMs: number, nowMs: number): void {
    if (this.sizeAt(slot) === 0) {
      this.remove(slot);
      return;
    }
    const beforeMs = this.expiryAt(slot);
    this.facts.set(slot * FACTS + EXPIRES_MS, expiresMs);
    // A row that outlived its expiry was pinned, and may have no review ahead of it.
    if (expiresMs < beforeMs || beforeMs <= nowMs) this.reviewAt(slot, expiresMs);
  }

  private remove(slot: number): void {
    if (this.facts.get(slot * FACTS + IS_SESSION) === 1) {
      this.sessions--;
      this.rankings.calls.set(slot, 0);
      this.rankings.tokens.set(slot, 0);
      this.rankings.usd.set(slot, 0);
    }
    this.reviews.set(slot, 0);
    this.fields.set(slot, undefined);
    this.index.remove(slot);
  }

  /** Looks at up to `budget` rows that may have expired. True if more are waiting. */
  sweep(nowMs: number, budget: number): boolean {
    for (let left = budget; this.reviews.max >= END_OF_TIME_MS - nowMs; left--) {
      if (left === 0) return true;
      const slot = this.reviews.top();
      const expiresMs = this.expiryAt(slot);
      if (this.expired(slot, nowMs)) this.remove(slot);
      else this.reviewAt(slot, expiresMs > nowMs ? expiresMs : Infinity);
    }
    return false;
  }

  private expired(slot: number, nowMs: number): boolean {
    return this.expiryAt(slot) <= nowMs && amountOf(this.fieldsAt(slot)[PINS], nowMs) === 0;
  }

  private reviewAt(slot: number, atMs: number): void {
    this.reviews.set(slot, Math.max(0, END_OF_TIME_MS - Math.ceil(atMs)));
  }

  private rankingOf(field: string): Ranking | undefined {
    if (field === "calls") return this.rankings.calls;
    if (field === "usd") return this.rankings.usd;
    return field === "tokens" ? this.rankings.tokens : undefined;
  }
}
