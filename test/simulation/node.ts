import { setImmediate as nextTurn } from "node:timers/promises";
import { Admitter } from "../../gateway/admission/admitter.ts";
import { Queues } from "../../gateway/admission/queues.ts";
import { silentLog } from "../../gateway/log.ts";

const NEVER = new Promise(() => {});

/** One gateway's admission, over a real store, with timers that run only when the simulation says. */
export class Node {
  dead = false;
  #pending = 0;
  #timers = new Set();
  #clock;

  /** The key of every row that it commits to is added to `rowKeys`. */
  constructor(store, clock, rowKeys) {
    this.#clock = clock;
    this.store = {
      shared: store.shared,
      nowMs: () => store.nowMs(),
      peek: (key) => store.peek(key),
      commit: (txn) => {
        for (const { key } of txn.rows) rowKeys.add(key);
        return this.#track(() => store.commit(txn));
      },
      read: (key) => this.#track(() => store.read(key)),
    };
    this.admitter = new Admitter(this.store, silentLog);
    this.queues = new Queues(this.store, this.admitter, {
      nowMs: clock,
      after: (ms, run) => {
        const timer = { dueMs: clock() + ms, run };
        this.#timers.add(timer);
        return () => this.#timers.delete(timer);
      },
    });
  }

  /** Admits a call as the pipeline does. `onWait` is given the way to hang up. No verdict if that came first. */
  async admit(request, plan, onWait) {
    const verdict = await this.admitter.attempt(request, plan, this.queues.arrival);
    if (verdict.decision.type !== "wait") return verdict;
    const waiting = this.queues.wait(request, plan, verdict.decision.obstacle);
    onWait(() => waiting.abandon());
    return waiting.verdict;
  }

  async settle(verdict, ending) {
    const settling = this.admitter.settle(verdict, ending);
    this.queues.released(verdict.decision.ticket);
    await settling;
  }

  /** Runs the timers that are due, soonest first. False if nothing is left to do until the clock moves. */
  work() {
    if (this.dead) return false;
    const due = [...this.#timers].filter(({ dueMs }) => dueMs <= this.#clock()).sort((a, b) => a.dueMs - b.dueMs);
    for (const timer of due) if (this.#timers.delete(timer)) timer.run();
    return due.length > 0 || this.#pending > 0;
  }

  /** A dead process asks nothing and hears nothing. */
  async #track(ask) {
    if (this.dead) return NEVER;
    this.#pending++;
    try {
      return await ask();
    } finally {
      if (this.dead) await NEVER;
      this.#pending--;
    }
  }
}

/** Resolves when no gateway has anything left to do at this time. */
export async function quiet(nodes) {
  const deadlineMs = Date.now() + 60_000;
  do {
    if (Date.now() > deadlineMs) throw new Error("the gateways never came to rest");
    await nextTurn();
  } while (nodes.filter((node) => node.work()).length > 0);
}

/** Spreads a moment's events over microtasks and turns of the event loop. */
export async function lagBy(lag) {
  for (let turn = 1; turn <= lag; turn++) await (turn % 8 === 0 ? nextTurn() : undefined);
}
