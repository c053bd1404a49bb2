import { toNanodollars, toUsd } from "../../../policies/usage.ts";
import { type Outcome, type OutcomeKind, outcomeKinds } from "../../outcome.ts";
import type { CallLine } from "./recorded.ts";

const MAX_STOPPED_SESSIONS = 100_000;

type Fate = OutcomeKind | "not_made";

interface Totals {
  outcomes: Record<OutcomeKind, number>;
  spend_usd: number;
  tokens: number;
}

interface StoppedSession {
  readonly tenant: string;
  readonly session: string;
  /** The first call that was turned away, and by what. */
  readonly at: string;
  readonly rule: string;
  calls_stopped: number;
  /** Those of them that went upstream when recorded, and what they cost then. */
  newly_stopped: number;
  avoided_usd: number;
}

/** What `replay --json` prints. */
export interface Report extends Totals {
  readonly calls: number;
  readonly from: string | null;
  readonly to: string | null;
  /** The calls that never went upstream when recorded but do now, and their part of `spend_usd`. */
  readonly estimated: { readonly calls: number; readonly spend_usd: number };
  readonly recorded: Totals;
  /** Calls with another outcome than the recorded one, or turned away by another rule. */
  readonly changed_calls: number;
  readonly changes: { recorded: Fate; replayed: Fate; calls: number }[];
  readonly rules: { rule: string; effect: string; shadow: boolean; calls: number }[];
  readonly stopped_sessions: StoppedSession[];
  /** Why the figures may be off. */
  readonly notes: string[];
}

/** Amounts are nanodollars until the report is made. */
export class Tally {
  readonly #replayed = newTotals();
  readonly #recorded = newTotals();
  readonly #estimated = { calls: 0, spend_usd: 0 };
  readonly #changes = new Map<string, Report["changes"][number]>();
  readonly #rules = new Map<string, Report["rules"][number]>();
  readonly #stopped = new Map<string, StoppedSession>();
  #unlistedStops = 0;
  #fromMs = Infinity;
  #toMs = -Infinity;

  recorded(line: CallLine, atMs: number): void {
    add(this.#recorded, line.outcome, toNanodollars(line.usd), (line.input_tokens ?? 0) + (line.output_tokens ?? 0));
    this.#fromMs = Math.min(this.#fromMs, atMs);
    this.#toMs = Math.max(this.#toMs, atMs);
  }

  /** For a call that the gateway turned away for a reason that was not its policy's. */
  unchanged(line: CallLine): void {
    add(this.#replayed, line.outcome, 0, 0);
  }

  /** For a recorded call to a fallback tool that the candidate has no need of. */
  notMade(line: CallLine): void {
    this.#change(line.outcome, "not_made");
  }

  /** `invented` marks a call to a fallback tool that only the candidate makes. */
  replayed(line: CallLine, outcome: Outcome, invented: boolean): void {
    const { kind, charge, refusal } = outcome;
    add(this.#replayed, kind, charge.nanodollars, charge.inputTokens + charge.outputTokens);
    if (outcome.end !== undefined && line.reply === undefined) {
      this.#estimated.calls++;
      this.#estimated.spend_usd += charge.nanodollars;
    }
    if (invented) this.#change("not_made", kind);
    else if (kind !== line.outcome || refusal?.rule !== line.refusal?.rule) this.#change(line.outcome, kind);
    for (const { rule, effect, shadow } of outcome.fired) {
      const key = effect + rule;
      const count = this.#rules.get(key) ?? { rule, effect, shadow, calls: 0 };
      if (count.calls++ === 0) this.#rules.set(key, count);
    }
    if (refusal !== undefined) this.#stop(line, refusal.rule, outcome.decidedAtMs);
  }

  /** Ask once: the stopped sessions are handed over, not copied. */
  report(notes: readonly string[]): Report {
    const stopped = [...this.#stopped.values()];
    for (const session of stopped) session.avoided_usd = toUsd(session.avoided_usd);
    const iso = (ms: number): string | null => (Number.isFinite(ms) ? new Date(ms).toISOString() : null);
    const changes = [...this.#changes.values()].sort((a, b) => b.calls - a.calls);
    const unlisted = `Only the first ${MAX_STOPPED_SESSIONS} stopped sessions are listed; ${this.#unlistedStops} stopped calls were in others.`;
    return {
      calls: Object.values(this.#recorded.outcomes).reduce((sum, calls) => sum + calls),
      from: iso(this.#fromMs),
      to: iso(this.#toMs),
      ...inDollars(this.#replayed),
      estimated: inDollars(this.#estimated),
      recorded: inDollars(this.#recorded),
      changed_calls: changes.reduce((sum, { calls }) => sum + calls, 0),
      changes,
      rules: [...this.#rules.values()].sort((a, b) => b.calls - a.calls),
      stopped_sessions: stopped.sort(
        (a, b) =>
          b.avoided_usd - a.avoided_usd || b.newly_stopped - a.newly_stopped || b.calls_stopped - a.calls_stopped,
      ),
      notes: this.#unlistedStops > 0 ? [...notes, unlisted] : [...notes],
    };
  }

  #change(recorded: Fate, replayed: Fate): void {
    const key = recorded + replayed;
    const change = this.#changes.get(key) ?? { recorded, replayed, calls: 0 };
    if (change.calls++ === 0) this.#changes.set(key, change);
  }

  #stop({ tenant, session, reply, usd }: CallLine, rule: string, atMs: number): void {
    const key = `${tenant}\t${session}`;
    let stopped = this.#stopped.get(key);
    if (stopped === undefined) {
      if (this.#stopped.size >= MAX_STOPPED_SESSIONS) {
        this.#unlistedStops++;
        return;
      }
      const at = new Date(atMs).toISOString();
      stopped = { tenant, session, at, rule, calls_stopped: 0, newly_stopped: 0, avoided_usd: 0 };
      this.#stopped.set(key, stopped);
    }
    stopped.calls_stopped++;
    if (reply !== undefined) stopped.newly_stopped++;
    stopped.avoided_usd += toNanodollars(usd);
  }
}

function newTotals(): Totals {
  const outcomes = Object.fromEntries(outcomeKinds.map((kind) => [kind, 0])) as Totals["outcomes"];
  return { outcomes, spend_usd: 0, tokens: 0 };
}

function add(totals: Totals, kind: OutcomeKind, nanodollars: number, tokens: number): void {
  totals.outcomes[kind]++;
  totals.spend_usd += nanodollars;
  totals.tokens += tokens;
}

function inDollars<T extends { spend_usd: number }>(totals: T): T {
  return { ...totals, spend_usd: toUsd(totals.spend_usd) };
}
