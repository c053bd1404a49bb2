import type { LimitUse } from "../../policies/call.ts";
import { type Ending, limitUses, tokensOf } from "../../policies/engine/ticket.ts";
import { NO_CHARGE } from "../../policies/usage.ts";
import type { Outcome, OutcomeKind } from "../outcome.ts";
import type { FinalVerdict } from "./admitter.ts";

const NO_LIMITS: readonly LimitUse[] = [];

export interface Settled {
  readonly ending: Ending;
  readonly unsent: boolean;
  readonly uncacheable: boolean;
  readonly seq: number;
  readonly atMs: number;
}

export interface Answered {
  readonly status: number;
  readonly standIn: { readonly forSeq: number } | undefined;
}

/** `settled` is undefined for a call that was not let go. */
export function outcomeOf(
  kind: OutcomeKind,
  { decision, seq }: FinalVerdict,
  { status, standIn }: Answered,
  waitedMs: number,
  settled: Settled | undefined,
  uncacheable = settled?.uncacheable,
): Outcome {
  const { scope, effects } = decision;
  const ticket = decision.type === "forward" ? decision.ticket : undefined;
  const entries = decision.type === "refuse" ? decision.entries : ticket?.entries;
  const charge = settled?.ending.charge ?? NO_CHARGE;
  return {
    kind,
    call: scope.call,
    tool: scope.plan.name,
    credentialName: settled && scope.plan.upstream.credentialName,
    status,
    decidedAtMs: scope.decidedAtMs,
    settledAtMs: settled?.atMs ?? scope.decidedAtMs,
    decidedSeq: seq,
    settledSeq: settled?.seq ?? 0,
    waitedMs,
    refusal: decision.type === "refuse" ? decision.refusal : undefined,
    end: settled?.ending.end,
    unsent: settled?.unsent ?? false,
    abandoned: settled?.ending.abandoned,
    pauseMs: settled?.ending.pauseMs,
    uncacheable,
    fallbackFor: standIn?.forSeq,
    hookedSeq: effects.hookedSeq,
    charge,
    outgrewHold:
      ticket?.cost.metered === true &&
      (tokensOf(charge) > ticket.cost.tokens || charge.nanodollars > ticket.cost.nanodollars),
    fired: effects.fired,
    limits: entries === undefined || entries.length === 0 ? NO_LIMITS : limitUses(entries),
    auditFields: effects.auditFields,
  };
}
