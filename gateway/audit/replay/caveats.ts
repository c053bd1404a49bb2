import { hookReads } from "../../../policies/engine/conditions.ts";
import type { Policy } from "../../../policies/policy.ts";
import type { Candidate } from "./calls.ts";
import type { Recorded } from "./recorded.ts";
import type { Replies } from "./replies.ts";

/** Clocks are set back by less than this. A run that starts earlier still is another gateway's, or out of order. */
const MAX_CLOCK_STEP_MS = 60_000;

/** Collects the reasons why a replay may not be what a gateway would have done. */
export class Caveats {
  #running = false;
  #beginsMidRun = false;
  #crashes = 0;
  #reloads = 0;
  #dropped = 0;
  #overlaps = false;

  sawCall(): void {
    if (!this.#running) this.#beginsMidRun = true;
  }

  sawEvent({ event, atMs, details }: Extract<Recorded, { type: "event" }>, clockMs: number): void {
    if (event === "reload" && details.ok !== false) this.#reloads++;
    if (event === "dropped") this.#dropped += details.lines ?? 0;
    if (event === "stop") this.#running = false;
    if (event !== "start") return;
    if (this.#running) this.#crashes++;
    this.#running = true;
    if (atMs < clockMs - MAX_CLOCK_STEP_MS) this.#overlaps = true;
  }

  notes(policy: Policy, candidate: Candidate, replies: Replies, order: { late: number; skipped: number }): string[] {
    const readers = policy.hooks.filter((hook) => hookReads(hook).some(({ result }) => result)).map(({ id }) => id);
    const undeclared = [...candidate.undeclared.keys()];
    const notes = [
      this.#overlaps &&
        "Time goes back in this log, so windows and expiry are wrong. Replay one gateway's files, oldest first.",
      this.#beginsMidRun && "The log begins after the gateway started. Counts and the cache begin empty all the same.",
      this.#crashes > 0 && `Stops that were not clean: ${this.#crashes}. Calls in flight then have no line.`,
      this.#dropped > 0 && `Lines that the gateway dropped, which are left out: ${this.#dropped}.`,
      order.skipped > order.late && "Some decisions are not in the log, so counts may be lower than they were.",
      order.late > 0 && "Some calls were logged too long after they began to be put back in order.",
      this.#reloads > 0 && `Reloads while this was recorded: ${this.#reloads}. The candidate applies throughout.`,
      undeclared.length > 0 &&
        `The policy lacks these upstreams, so their calls keep their recorded names and prices: ${undeclared.join(", ")}.`,
      candidate.partialParams > 0 &&
        `Calls with a redacted or omitted param, which no rule can match: ${candidate.partialParams}.`,
      replies.hitsThatMayVary > 0 &&
        `Headers are not logged, so these new cache hits would miss if the reply's Vary names one that differs: ${replies.hitsThatMayVary}.`,
      replies.hitsWithCredentials > 0 &&
        `Credentials are not logged, so these new cache hits would miss if the one in the call's body differs: ${replies.hitsWithCredentials}.`,
      readers.length > 0 && `Replies are not logged, so tool.result is missing in these hooks: ${readers.join(", ")}.`,
    ];
    return notes.filter((note) => note !== false);
  }
}
