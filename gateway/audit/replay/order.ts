import TinyQueue from "tinyqueue";

/** Steps kept while an earlier one is awaited. A call has two, so this is about 100,000 calls. */
const MAX_AWAITING_STEPS = 200_000;

/**
 * Lines are written as calls end, so a slow call's decision is logged after later ones. This puts one run's steps
 * back in the order of their sequence numbers, and gives up on a number when too many others wait for it.
 */
export class Sequencer<Step extends { readonly seq: number }> {
  /** Steps that came after their place had been given up. */
  late = 0;
  /** Numbers that were given up, not counting those before the first step of a run that began in another file. */
  skipped = 0;
  readonly #steps = new TinyQueue<Step>([], (a, b) => a.seq - b.seq);
  readonly #capacity: number;
  #next = 1;

  constructor(capacity = MAX_AWAITING_STEPS) {
    this.#capacity = capacity;
  }

  push(step: Step): void {
    this.#steps.push(step);
  }

  /** The next step, if its time has come. Once `runEnded`, nothing more is awaited. */
  take(runEnded: boolean): Step | undefined {
    const step = this.#steps.peek();
    if (step === undefined) {
      if (runEnded) this.#next = 1;
      return undefined;
    }
    if (step.seq > this.#next) {
      if (!runEnded && this.#steps.length <= this.#capacity) return undefined;
      if (this.#next > 1) this.skipped += step.seq - this.#next;
    }
    if (step.seq < this.#next) this.late++;
    else this.#next = step.seq + 1;
    return this.#steps.pop();
  }
}
