import type { Call } from "../../../policies/call.ts";
import type { Forward, Refuse } from "../../../policies/engine/decide.ts";
import type { Plan } from "../../../policies/engine/plan.ts";
import type { Uncounted, Verdict } from "../../admission/admitter.ts";
import type { CallLine } from "./recorded.ts";

export type Admitted = Verdict<Forward | Uncounted>;

/** One call on its way through a replay. */
export class Play {
  readonly line: CallLine;
  readonly plan: Plan;
  readonly call: Call;
  /** When it reached the gateway, before any wait. */
  readonly arrivedMs: number;
  /** Set from its admission until its settlement. */
  admitted: Admitted | undefined = undefined;
  /** Its place among the calls whose replies the cache expects. */
  expectedAt: number | undefined = undefined;
  /** It was admitted later than recorded, or was not admitted then, so a timer settles it and not its line. */
  offScript = false;
  /** Lets its `tool_end` hooks run, when they are being held for their place. */
  resume: (() => Promise<void>) | undefined = undefined;
  /** Shared by a call that was turned away and the recorded call to its fallback tool. */
  hop: Hop | undefined = undefined;
  /** It is a call to a fallback tool that has no line. */
  invented = false;

  constructor(line: CallLine, plan: Plan, call: Call, decidedMs: number) {
    this.line = line;
    this.plan = plan;
    this.call = call;
    this.arrivedMs = decidedMs - (line.waited_ms ?? 0);
  }
}

export interface Hop {
  readonly plan: Plan;
  /** The call that awaits the fallback tool's answer. Undefined unless the candidate turned it away to that tool. */
  original: { readonly play: Play; readonly verdict: Verdict<Refuse> } | undefined;
  wanted: boolean;
}
