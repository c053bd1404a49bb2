import { type OperatorAction, operatorTxn } from "../../../policies/operator.ts";
import type { Policy } from "../../../policies/policy.ts";
import { silentLog } from "../../log.ts";
import { openMemoryStore } from "../../stores/memory.ts";
import type { Store } from "../../stores/store.ts";
import { isTorn, readLines } from "../read.ts";
import { Candidate } from "./calls.ts";
import { Caveats } from "./caveats.ts";
import { Sequencer } from "./order.ts";
import { type Hop, Play } from "./play.ts";
import { type CallLine, parseRecorded, type Recorded } from "./recorded.ts";
import { Replies } from "./replies.ts";
import { Simulation } from "./simulation.ts";
import { type Report, Tally } from "./tally.ts";
import { Timeline } from "./timeline.ts";

/** Entries here have no bodies, so this share of the cache's size holds more of them than the real cache did. */
const CACHE_SHARE = 1 / 4;

type Step = { readonly seq: number; readonly atMs: number } & (
  | { readonly type: "decide" | "settle" | "hooks"; readonly subject: Play }
  | { readonly type: "event"; readonly subject: OperatorAction | undefined }
);

/** Streams one gateway's log through the engine. `file` is as `readLines` takes it. Nothing is sent or stored. */
export async function replayLog(file: string, policy: Policy): Promise<Report> {
  const timeline = new Timeline();
  const store = openMemoryStore({
    log: silentLog,
    clock: () => timeline.nowMs,
    maxSessions: policy.settings.maxSessions,
    cacheBytes: Math.ceil(policy.settings.cache.maxBytes * CACHE_SHARE),
  });
  try {
    return await new Replay(policy, store, timeline).run(file);
  } finally {
    await store.close();
  }
}

class Replay {
  readonly #policy: Policy;
  readonly #store: Store;
  readonly #timeline: Timeline;
  readonly #candidate: Candidate;
  readonly #replies: Replies;
  readonly #simulation: Simulation;
  readonly #tally = new Tally();
  readonly #caveats = new Caveats();
  readonly #steps = new Sequencer<Step>();
  /** By the place of the call that each stood in for, whose line follows. */
  readonly #hops = new Map<number, Hop>();

  constructor(policy: Policy, store: Store, timeline: Timeline) {
    this.#policy = policy;
    this.#store = store;
    this.#timeline = timeline;
    this.#candidate = new Candidate(policy);
    this.#replies = new Replies(store);
    this.#simulation = new Simulation(this.#candidate, store, this.#replies, timeline, this.#tally);
  }

  async run(file: string): Promise<Report> {
    for await (const { first, lines, unterminated } of readLines(file)) {
      for (let i = 0; i < lines.length; i++) {
        const text = lines[i] as string;
        if (text === "" || (unterminated && isTorn(text))) continue;
        const recorded = parseRecorded(file, first + i, text);
        if (recorded.type === "call") this.#addCall(recorded.line, recorded.atMs);
        else await this.#addEvent(recorded);
      }
      await this.#play(false);
    }
    await this.#play(true);
    await this.#timeline.advance(Infinity);
    return this.#tally.report(this.#caveats.notes(this.#policy, this.#candidate, this.#replies, this.#steps));
  }

  #addCall(line: CallLine, atMs: number): void {
    const plan = this.#candidate.plan(line);
    const subject = new Play(line, plan, this.#candidate.call(line, plan), atMs);
    const [decided = 0, settled, hooked] = line.seq;
    const endMs = atMs + (line.settled_ms ?? 0);
    if (line.fallback_for !== undefined) {
      subject.hop = this.#hops.get(line.fallback_for) ?? { plan, original: undefined, wanted: false };
      this.#hops.set(line.fallback_for, subject.hop);
    } else if (this.#hops.size > 0) {
      subject.hop = this.#hops.get(decided);
      this.#hops.delete(decided);
    }
    this.#tally.recorded(line, atMs);
    this.#caveats.sawCall();
    this.#replies.saw(line);
    this.#steps.push({ seq: decided, atMs, type: "decide", subject });
    if (settled) this.#steps.push({ seq: settled, atMs: endMs, type: "settle", subject });
    if (hooked) this.#steps.push({ seq: hooked, atMs: endMs, type: "hooks", subject });
  }

  async #addEvent(event: Extract<Recorded, { type: "event" }>): Promise<void> {
    const { atMs, action, details } = event;
    if (event.event === "start") {
      await this.#play(true);
      this.#hops.clear();
    }
    this.#caveats.sawEvent(event, this.#timeline.nowMs);
    if (details.seq !== undefined) this.#steps.push({ seq: details.seq, atMs, type: "event", subject: action });
  }

  async #play(runEnded: boolean): Promise<void> {
    for (let step = this.#steps.take(runEnded); step !== undefined; step = this.#steps.take(runEnded)) {
      const timers = this.#timeline.advance(step.atMs);
      if (timers !== undefined) await timers;
      const playing = this.#take(step);
      if (playing !== undefined) await playing;
    }
  }

  #take({ type, subject }: Step): Promise<unknown> | undefined {
    if (type === "event") return subject && this.#store.commit(operatorTxn(subject, this.#policy));
    if (type === "decide") return this.#simulation.decide(subject);
    return type === "settle" ? this.#simulation.settle(subject) : subject.resume?.();
  }
}
