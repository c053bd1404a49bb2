import { randomBytes } from "node:crypto";
import { Draft } from "../../policies/engine/draft.ts";
import { CONTENDED } from "../../policies/engine/limits.ts";
import { amountOf } from "../../policies/txn.ts";
import { type Store, StoreUnavailable } from "../stores/store.ts";

/** How long a gateway's word stands. It is also the longest that a dead gateway holds up the others. */
const ADVERT_MS = 500;
const ADVERT_PREFIX = "advert:";
const VIRTUAL = "virtual";

/** What one gateway tells the others about its queue for a quota. */
interface Advert {
  readonly untilMs: number;
  /** The tag of the call at its head. */
  readonly tag: number;
  /** Its busiest tenants. */
  readonly tenants: readonly string[];
}

/**
 * Makes several gateways' queues for one quota act as one. Each advertises the tag at its head in the quota's row,
 * and holds back while another's is lower. Only fairness rests on this; the ceiling rests on guards.
 */
export class Fleet {
  /** The lowest tag that waits on another gateway. */
  rivalTag = Infinity;
  /** The fleet's present, in virtual time. */
  virtual = 0;
  readonly #store: Store;
  readonly #row: string;
  readonly #field = ADVERT_PREFIX + randomBytes(8).toString("hex");
  #rivalsOf = new Map<string, number>();
  #lapsed: string[] = [];

  constructor(store: Store, row: string) {
    this.#store = store;
    this.#row = row;
  }

  /** How many gateways a tenant is waiting on. Its weight is split between them. */
  gatewaysOf(tenant: string): number {
    return 1 + (this.#rivalsOf.get(tenant) ?? 0);
  }

  /** Tells the others what waits here, and hears what waits there. A `tag` of Infinity withdraws the advert. */
  async exchange(tag: number, tenants: readonly string[], blocked: boolean, ttlMs: number): Promise<void> {
    const draft = new Draft(undefined, this.#store.nowMs());
    const { writes } = draft.blindRow(this.#row, ttlMs);
    const advert: Advert = { untilMs: draft.nowMs + ADVERT_MS, tag, tenants };
    writes.push({ op: "set", field: this.#field, value: tag === Infinity ? "" : JSON.stringify(advert) });
    for (const field of this.#lapsed.splice(0)) writes.push({ op: "set", field, value: "" });
    if (tag !== Infinity)
      writes.push({ op: "advance", field: VIRTUAL, floor: Math.min(tag, this.rivalTag), amount: 0 });
    // Sends calls that arrive at other gateways into their queues, so that they can't slip ahead.
    if (blocked) writes.push({ op: "advance", field: CONTENDED, floor: advert.untilMs, amount: 0 });
    try {
      await this.#store.commit(draft);
      this.#hear(await this.#store.read(this.#row));
    } catch (error) {
      if (!(error instanceof StoreUnavailable)) throw error;
      // The waiting calls go on to meet the lost store themselves.
      this.rivalTag = Infinity;
    }
  }

  #hear(fields: ReturnType<Store["peek"]>): void {
    const nowMs = this.#store.nowMs();
    this.virtual = amountOf(fields[VIRTUAL], nowMs);
    this.rivalTag = Infinity;
    this.#rivalsOf = new Map();
    for (const [field, value] of Object.entries(fields)) {
      if (!field.startsWith(ADVERT_PREFIX) || field === this.#field || typeof value !== "string") continue;
      const { untilMs, tag, tenants } = JSON.parse(value) as Advert;
      if (untilMs <= nowMs) this.#lapsed.push(field);
      else {
        this.rivalTag = Math.min(this.rivalTag, tag);
        for (const tenant of tenants) this.#rivalsOf.set(tenant, this.gatewaysOf(tenant));
      }
    }
  }
}
