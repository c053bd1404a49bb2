import type { LimitUse } from "../call.ts";
import { LEDGER_TTL_MS, sessionFields } from "../rows.ts";
import type { ToolEnd } from "../scope.ts";
import { type LeaseId, PINS } from "../txn.ts";
import { type Charge, NO_CHARGE } from "../usage.ts";
import type { CallScope } from "./call-scope.ts";
import { fieldsOf, RECENT_CALLS, repeatsIn } from "./counters.ts";
import { Draft, type RowDraft } from "./draft.ts";
import type { Effects } from "./hooks.ts";
import type { LedgerLine } from "./ledger.ts";
import type { Entry, Fit } from "./limits.ts";
import type { Pace } from "./meter.ts";
import { amountIn, type Cost, closeTab, isHeld, openTab } from "./tabs.ts";
import { limitWarning } from "./wording.ts";

/** Callers choose tool names. Past this many fields, a session's unknown tools join only its totals. */
const MAX_SESSION_FIELDS = 1024;
/** An upstream's word is checked again after this long, in case its plan was raised or its header was wrong. */
const MAX_PAUSE_MS = 15 * 60_000;

type Reported = readonly (number | string)[];

/** How an admitted call ended. */
export interface Ending {
  readonly end: ToolEnd;
  readonly charge: Charge;
  /** The caller left first, which says nothing of the tool's health. */
  readonly abandoned: boolean;
  /** How long the upstream asked to be left alone; 0 if it didn't. */
  readonly pauseMs: number;
}

/** An admitted call's claim on its counters, from the writes that open it to those that settle it. */
export class Ticket {
  readonly scope: CallScope;
  readonly cost: Fit;
  readonly entries: readonly Entry[];
  /** It holds tokens, money or a slot, under a lease. */
  readonly leased: boolean;
  /** One entry for each count that the call joins: limits of one identity share theirs. */
  readonly #counted: readonly Entry[];
  readonly #byTool: boolean;
  readonly #line: LedgerLine;

  /** Adds the call's counts, holds and lease to the scope's draft. */
  constructor(scope: CallScope, entries: readonly Entry[], cost: Fit) {
    const { call, plan, draft, session } = scope;
    this.scope = scope;
    this.cost = cost;
    this.entries = entries;
    this.#counted = entries.length < 2 ? entries : entries.filter(isFirstOfIdentity);
    this.#byTool = plan.known || hasRoomFor(session, sessionFields.tool("calls", plan.key));
    this.#line = plan.ledger.line(call.caller.tenant, plan.name, call.model, plan.known, draft.nowMs);
    this.leased = cost.metered || entries.some(({ meter }) => meter.limit.unit === "concurrent");

    session.reads = plan.sessionReads;
    for (const tab of plan.totalTabs) openTab(session, tab, cost, 0);
    if (this.#byTool) for (const tab of plan.toolTabs) openTab(session, tab, cost, 0);
    if (plan.tracksRepeats) {
      session.writes.push({ op: "append", field: sessionFields.recent, line: call.fingerprint(), keep: RECENT_CALLS });
    }
    for (const entry of this.#counted) this.#open(entry);
    for (const { meter, row } of entries) for (const field of meter.takenFields) row.read(field);
    const ledger = draft.blindRow(this.#line.row, LEDGER_TTL_MS);
    ledger.add(this.#line.calls, 1);
    if (!cost.metered) ledger.add(this.#line.usd, cost.nanodollars);

    if (this.leased) {
      session.add(PINS, 1);
      const orphan = new Draft(undefined, draft.nowMs);
      this.#close(orphan, this.heldCharge());
      draft.lease = orphan.rows;
    }
  }

  /** If nobody learns what the call cost, as when this gateway dies, it costs what it held. */
  heldCharge(): Charge {
    const { tokens, nanodollars, metered } = this.cost;
    return { ...NO_CHARGE, inputTokens: tokens, nanodollars, estimated: metered };
  }

  /** Takes in what the admission's commit reported: the call's ordinals, and each limit's use. */
  admitted(reported: Reported, effects: Effects): void {
    const { call, plan, draft, session } = this.scope;
    this.scope.ordinals = plan.endCounters.map((counter) => {
      const before = draft.before(reported, session.key, fieldsOf(counter).settled[0]);
      const { kind } = counter;
      if (kind === "repeats") return repeatsIn(before, call.fingerprint()) + 1;
      if (kind === "calls" || (kind === "tool_calls" && counter.tool === plan.key)) return Number(before) + 1;
      return Number(before) + (kind === "usd" && !this.cost.metered ? this.cost.nanodollars : 0);
    });
    for (const entry of this.entries) {
      const { unit } = entry.meter.limit;
      const added = isHeld(unit, this.cost) && unit !== "concurrent" ? 0 : amountIn(unit, this.cost);
      this.#note(entry, draft, reported, entry.unseeded, added, effects);
    }
  }

  /** The transaction that settles the call. Undefined when admission already recorded everything. */
  settlement(
    { end, charge, abandoned, pauseMs }: Ending,
    lease: LeaseId | undefined,
    nowMs: number,
  ): Draft | undefined {
    const { call, plan } = this.scope;
    const failures = abandoned ? undefined : plan.failuresField;
    if (!this.leased && failures === undefined && pauseMs === 0 && charge.nanodollars === this.cost.nanodollars) {
      return undefined;
    }
    const draft = new Draft(undefined, nowMs);
    draft.settles = { lease };
    const session = this.#close(draft, charge);
    session.reads = plan.sessionReads;
    if (failures !== undefined) {
      session.writes.push(
        end.error ? { op: "add", field: failures, amount: 1 } : { op: "set", field: failures, value: 0 },
      );
    }
    for (const { meter, row } of this.entries) {
      if (!isHeld(meter.limit.unit, this.cost)) continue;
      for (const field of meter.usedFields) draft.row(row.key).read(field);
      if (meter.pace !== undefined && this.#counted.some((entry) => entry.meter === meter)) {
        this.#pace(draft.row(meter.lane(row.key)), meter.pace, 0, tokensOf(charge) - this.cost.tokens);
      }
    }
    if (pauseMs > 0) {
      const row = draft.blindRow(plan.pauseRow(call.caller.credential, call.model), MAX_PAUSE_MS);
      const untilMs = nowMs + Math.ceil(Math.min(pauseMs, MAX_PAUSE_MS));
      row.writes.push({ op: "advance", field: "until", floor: untilMs, amount: 0 });
    }
    return draft;
  }

  /** Takes in what the settlement's commit reported. */
  settled(draft: Draft, reported: Reported, { end, charge, abandoned }: Ending, effects: Effects): void {
    const { plan, session, ordinals = [] } = this.scope;
    const actual = this.#actual(charge);
    for (const [index, counter] of plan.endCounters.entries()) {
      const [field] = fieldsOf(counter).settled;
      const before = Number(draft.before(reported, session.key, field));
      if (field === plan.failuresField && !abandoned) ordinals[index] = end.error ? before + 1 : 0;
      else if (this.cost.metered && (field === "tokens" || field === "usd"))
        ordinals[index] = before + amountIn(field, actual);
    }
    for (const entry of this.entries) {
      const { unit } = entry.meter.limit;
      if (unit !== "concurrent" && isHeld(unit, this.cost))
        this.#note(entry, draft, reported, 0, amountIn(unit, actual), effects);
    }
  }

  #open({ meter, row, untilMs, unseeded, used }: Entry): void {
    const { draft, plan } = this.scope;
    const { tab, pace } = meter;
    // The counts by tool are copied only when they will miss this call, since no refund of theirs reaches the copy.
    if (unseeded > 0 && tab.used !== undefined && !(this.#byTool && meter.covers?.(plan.key)))
      row.writes.push({ op: "advance", field: tab.used, floor: used, amount: 0 });
    openTab(row, tab, this.cost, untilMs);
    if (!meter.inSession) {
      row.ttlMs = meter.ttlMs(draft.nowMs);
      if (isHeld(tab.unit, this.cost)) row.add(PINS, 1);
    }
    if (pace !== undefined)
      this.#pace(draft.row(meter.lane(row.key)), pace, draft.nowMs, amountIn(tab.unit, this.cost));
  }

  #pace(row: RowDraft, pace: Pace, floor: number, amount: number): void {
    row.writes.push({ op: "advance", field: pace.fields[0], floor, amount: amount * pace.msPerAmount });
    row.ttlMs = this.scope.plan.quotaRowTtlMs;
  }

  #actual(charge: Charge): Cost {
    return { tokens: tokensOf(charge), nanodollars: charge.nanodollars, metered: this.cost.metered };
  }

  /** Returns the session's row. */
  #close(draft: Draft, charge: Charge): RowDraft {
    const { plan } = this.scope;
    const { cost } = this;
    const actual = this.#actual(charge);
    const session = draft.blindRow(this.scope.session.key, plan.policy.settings.sessionTtlMs);
    for (const tab of plan.totalTabs) closeTab(session, tab, cost, actual, 0);
    if (this.#byTool) for (const tab of plan.toolTabs) closeTab(session, tab, cost, actual, 0);
    if (this.leased) session.add(PINS, -1);
    for (const { meter, row: opened, untilMs } of this.#counted) {
      if (meter.tab.unit === "calls") continue;
      const row = meter.inSession ? session : draft.blindRow(opened.key, meter.ttlMs(draft.nowMs));
      closeTab(row, meter.tab, cost, actual, untilMs);
      if (!meter.inSession && isHeld(meter.tab.unit, cost)) row.add(PINS, -1);
    }
    const line = this.#line;
    const ledger = draft.blindRow(line.row, LEDGER_TTL_MS);
    ledger.add(line.usd, charge.nanodollars - (cost.metered ? 0 : cost.nanodollars));
    ledger.add(line.input_tokens, charge.inputTokens);
    ledger.add(line.output_tokens, charge.outputTokens);
    if (charge.estimated) {
      ledger.add(line.estimated_calls, 1);
      ledger.add(line.estimated_usd, charge.nanodollars);
    }
    return session;
  }

  /** The commit's own figures show exactly one call crossing the warning line, however calls interleave. */
  #note(entry: Entry, draft: Draft, reported: Reported, unseeded: number, added: number, effects: Effects): void {
    const { meter, row, max } = entry;
    const { limit } = meter;
    let before = unseeded;
    for (const field of limit.unit === "concurrent" ? meter.takenFields : meter.usedFields) {
      before += Number(draft.before(reported, row.key, field));
    }
    entry.used = before + added;
    if (limit.warnAt === undefined) return;
    // Rounded first, so that 0.7 of 10 is 7 and not a hair above it.
    const line = Math.ceil(Number((limit.warnAt * max).toPrecision(15)));
    if (before >= line || entry.used < line) return;
    const { plan } = this.scope;
    const shadow = limit.shadow || plan.policy.settings.shadow;
    effects.fired.push({ rule: limit.id, effect: "warn", shadow });
    if (!shadow) effects.messages.push({ role: "system", content: limitWarning(limit, plan, entry.used, max) });
  }
}

export function tokensOf(charge: Charge): number {
  return charge.inputTokens + charge.outputTokens;
}

/** The limits that outlast a session, for the metrics. */
export function limitUses(entries: readonly Entry[]): LimitUse[] {
  const uses: LimitUse[] = [];
  for (const {
    meter: { limit },
    used,
    max,
  } of entries) {
    if (limit.per === "tenant" || limit.per === "global") uses.push({ id: limit.id, used, max });
  }
  return uses;
}

function isFirstOfIdentity(entry: Entry, index: number, entries: readonly Entry[]): boolean {
  return entries.findIndex(({ meter }) => meter.identity === entry.meter.identity) === index;
}

function hasRoomFor({ fields }: RowDraft, field: string): boolean {
  return fields[field] !== undefined || Object.keys(fields).length < MAX_SESSION_FIELDS;
}
