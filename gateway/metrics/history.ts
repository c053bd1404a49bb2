import { DAY_MS } from "../../policies/rows.ts";
import type { Unit } from "../../policies/usage.ts";
import type { Outcome } from "../outcome.ts";
import { wasAvoided } from "./calls.ts";

const SLOT_MS = 5000;

interface Slot {
  readonly startMs: number;
  readonly spent: Record<Unit, number>;
  readonly avoided: Record<Unit, number>;
}

export interface Timeline {
  readonly startMs: number;
  readonly stepMs: number;
  /** One amount a step; the last step is still under way. */
  readonly spent: number[];
  readonly avoided: number[];
}

/** This gateway's last day of spend, so that the page has something to show when it is first opened. */
export class History {
  readonly #slots: Slot[] = [];
  #current = emptySlot(Number.NEGATIVE_INFINITY);

  record(outcome: Outcome): void {
    const atMs = Math.max(outcome.decidedAtMs, outcome.settledAtMs);
    if (atMs >= this.#current.startMs + SLOT_MS) this.#open(atMs);
    const { spent, avoided } = this.#current;
    const { charge, call } = outcome;
    if (wasAvoided(outcome)) {
      avoided.calls++;
      avoided.tokens += call.estimate.tokens;
      avoided.usd += call.estimate.nanodollars ?? 0;
    } else if (outcome.end !== undefined && !outcome.unsent) spent.calls++;
    spent.tokens += charge.inputTokens + charge.outputTokens;
    spent.usd += charge.nanodollars;
  }

  /** The last `spanMs`, in about `steps` steps. */
  timeline(unit: Unit, spanMs: number, steps: number, nowMs: number): Timeline {
    const stepMs = Math.ceil(spanMs / steps / SLOT_MS) * SLOT_MS;
    const length = Math.ceil(spanMs / stepMs);
    const startMs = (Math.floor(nowMs / stepMs) + 1 - length) * stepMs;
    const spent = new Array<number>(length).fill(0);
    const avoided = [...spent];
    for (const slot of this.#slots) {
      if (slot.startMs < startMs) continue;
      const step = Math.min(length - 1, Math.floor((slot.startMs - startMs) / stepMs));
      (spent[step] as number) += slot.spent[unit];
      (avoided[step] as number) += slot.avoided[unit];
    }
    return { startMs, stepMs, spent, avoided };
  }

  #open(atMs: number): void {
    this.#current = emptySlot(atMs - (atMs % SLOT_MS));
    this.#slots.push(this.#current);
    while ((this.#slots[0] as Slot).startMs < atMs - DAY_MS) this.#slots.shift();
  }
}

function emptySlot(startMs: number): Slot {
  return { startMs, spent: { calls: 0, tokens: 0, usd: 0 }, avoided: { calls: 0, tokens: 0, usd: 0 } };
}
