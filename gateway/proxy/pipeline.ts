import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { type Forward, type Refuse, UPSTREAM_PAUSE } from "../../policies/engine/decide.ts";
import type { Obstacle } from "../../policies/engine/limits.ts";
import type { Ending } from "../../policies/engine/ticket.ts";
import { Admitter, type FinalVerdict, type Uncounted, type Verdict } from "../admission/admitter.ts";
import { outcomeOf } from "../admission/outcomes.ts";
import { Queues } from "../admission/queues.ts";
import { Failure, failures } from "../failures.ts";
import type { Log } from "../log.ts";
import type { Outcome } from "../outcome.ts";
import type { Batch, Sink } from "../protocols/protocol.ts";
import type { Store } from "../stores/store.ts";
import { sendFailure } from "./answers.ts";
import { atEndOfTurn } from "./end-of-turn.ts";
import { Exchange } from "./exchange.ts";
import { Trip } from "./forward.ts";
import { FreeAnswers } from "./free-answers.ts";
import { identify } from "./identify.ts";
import { find } from "./kept-replies.ts";
import { isMe, sendAllowance } from "./me.ts";
import { open } from "./open.ts";
import { ProxyCall } from "./proxy-call.ts";
import { routablePath } from "./routes.ts";
import type { Site } from "./site.ts";
import { parseTarget, type Target } from "./target.ts";
import { answerRefused } from "./turned-away.ts";
import { passUncounted } from "./uncounted.ts";
import { Upload } from "./upload.ts";

/** A call's life: identify, admit, forward, settle. */
export class Pipeline {
  site: Site;
  inFlight = 0;
  /** Requests turned down before they became calls, by failure code. */
  readonly rejected = new Map<string, number>();
  readonly admitter: Admitter;
  readonly queues: Queues;
  readonly #store: Store;
  readonly #log: Log;
  readonly #record: (outcome: Outcome) => void;
  readonly #free: FreeAnswers;
  readonly #warnedAtMs = new Map<string, number>();

  constructor(site: Site, store: Store, log: Log, record: (outcome: Outcome) => void) {
    this.site = site;
    this.#store = store;
    this.#log = log;
    this.#record = record;
    this.admitter = new Admitter(store, log);
    this.queues = new Queues(store, this.admitter);
    this.#free = new FreeAnswers(store, this.admitter);
  }

  /** `socket` is given for a WebSocket handshake. */
  serve(req: IncomingMessage, sink: Sink, socket: Duplex | undefined): void {
    this.inFlight++;
    atEndOfTurn(() => {
      this.inFlight--;
      if (!sink.destroyed) void this.#identify(req, sink, socket);
    });
  }

  /** Never rejects. */
  #identify(req: IncomingMessage, sink: Sink, socket: Duplex | undefined): Promise<void> | undefined {
    const { site } = this;
    let target: Target | undefined;
    try {
      target = parseTarget(req.url as string, site);
      const { caller, headers, query } = identify(req, target, site, this.#store.nowMs());
      const { mount, path, prefix } = target;
      if (isMe(path)) return sendAllowance(sink, caller, site.policy, this.#store);
      if (mount === undefined) {
        throw new Failure(
          "no_upstream",
          `No upstream is served at this path. Paths begin with: ${[...site.named.keys()].map((name) => `/${name}/`).join(", ")}.`,
        );
      }
      const upload = socket === undefined ? Upload.of(req) : undefined;
      const request = {
        method: req.method as string,
        path,
        normalisedPath: routablePath(path),
        query,
        headers: req.headers,
        upgrade: socket !== undefined,
        body: upload?.arrived(),
      };
      const exchange = new Exchange(site, mount, caller, sink, request, headers);
      exchange.upload = upload;
      exchange.prefix = prefix;
      exchange.socket = socket;
      return this.#handle(exchange);
    } catch (error) {
      sendFailure(sink, this.#failure(error), target?.mount?.protocol);
      return undefined;
    }
  }

  readonly #handle = async (exchange: Exchange): Promise<void> => {
    let release: (() => void) | undefined;
    this.inFlight++;
    try {
      const opening = open(exchange);
      const call = opening instanceof Promise ? await opening : opening;
      if (!(call instanceof ProxyCall))
        return await ("parts" in call ? this.#batch(exchange, call) : passUncounted(exchange, call));

      let verdict: Verdict | undefined;
      let waitedMs = 0;
      if (this.#free.mayAnswer(call)) {
        ({ verdict, release } = await this.#free.answer(call));
        if (verdict?.decision.type === "pass")
          return this.#record(outcomeOf("cached", verdict as FinalVerdict, exchange, 0, undefined));
      }
      verdict ??= await this.admitter.attempt(call, call.plan, this.queues.arrival);
      if (verdict.decision.type === "wait") {
        const { obstacle } = verdict.decision;
        // The whole draft would otherwise stay in memory for as long as the call waits.
        verdict = undefined;
        ({ verdict, waitedMs } = await this.#wait(call, obstacle));
      }
      if (verdict === undefined) return;
      if (verdict.decision.type === "refuse") return await this.#refuse(call, verdict as Verdict<Refuse>, waitedMs);

      const admitted = verdict as Verdict<Forward | Uncounted>;
      const trip = new Trip(this.#store, call, admitted);
      let fault: Failure | undefined;
      try {
        await trip.run();
        if (trip.needsText) await trip.decode();
      } catch (error) {
        fault = this.#failure(error);
      }
      // Every admitted call comes through here once, however it ended.
      const atMs = this.#store.nowMs();
      let ending: Ending;
      try {
        ending = trip.ending();
      } catch (error) {
        fault = this.#failure(error);
        ending = trip.unknownEnding();
      }
      let seq = 0;
      try {
        const settling = this.admitter.settle(admitted, ending);
        if (admitted.decision.type === "forward") this.queues.released(admitted.decision.ticket);
        seq = typeof settling === "number" ? settling : await settling;
        if (fault !== undefined) sendFailure(exchange, fault, exchange.mount.protocol);
        const delivering = fault === undefined ? trip.deliver() : undefined;
        if (delivering !== undefined) await delivering;
      } finally {
        const settled = {
          ending,
          seq: seq || this.admitter.nextSeq(),
          atMs,
          unsent: !trip.sent,
          uncacheable: trip.uncacheable,
        };
        this.#record(outcomeOf(trip.complete ? "forwarded" : "failed", admitted, exchange, waitedMs, settled));
      }
      if (trip.retriable) await this.#retry(exchange, release);
      else if (trip.failure !== undefined) this.#warn(trip.failure.message);
    } catch (error) {
      sendFailure(exchange, this.#failure(error), exchange.mount.protocol);
    } finally {
      release?.();
      exchange.upload?.release();
      this.inFlight--;
    }
  };

  async #batch(exchange: Exchange, { parts, merge }: Batch): Promise<void> {
    const sinks = merge(exchange.sink);
    await Promise.all(parts.map((part, i) => this.#handle(exchange.derive(exchange.mount, part, sinks[i] as Sink))));
  }

  /** Gives no verdict if the caller leaves first. */
  async #wait(call: ProxyCall, obstacle: Obstacle): Promise<{ verdict: Verdict | undefined; waitedMs: number }> {
    // An upstream that has asked for a pause is spared every call that the cache can answer.
    if (obstacle.refusal.rule === UPSTREAM_PAUSE && (await find(this.#store, call, call.plan.cacheKeys))) {
      return { verdict: this.admitter.turnAway(call, call.plan, obstacle.refusal), waitedMs: 0 };
    }
    const waiting = this.queues.wait(call, call.plan, obstacle);
    call.exchange.whenLeft(() => waiting.abandon());
    const verdict = await waiting.verdict;
    call.exchange.onLeave = undefined;
    return { verdict, waitedMs: waiting.waitedMs };
  }

  async #refuse(call: ProxyCall, verdict: Verdict<Refuse>, waitedMs: number): Promise<void> {
    let kind: Outcome["kind"] = "failed";
    try {
      kind = await answerRefused(this.#store, call, verdict, this.#handle);
    } finally {
      this.#record(outcomeOf(kind, verdict, call.exchange, waitedMs, undefined, !call.dialogue.cacheable));
    }
  }

  /** The second try is a call like any other, so even if the upstream did see the first, no cap is passed. */
  #retry(exchange: Exchange, release: (() => void) | undefined): Promise<void> {
    release?.();
    exchange.retried = true;
    exchange.notes = undefined;
    return this.#handle(exchange);
  }

  #failure(error: unknown): Failure {
    const failure =
      error instanceof Failure ? error : new Failure("internal_error", "The gateway failed. Its log says why.");
    if (failure !== error) this.#log.error({ err: error }, "a request failed");
    else if (failures[failure.code].blame !== "client") this.#warn(failure.message);
    this.rejected.set(failure.code, (this.rejected.get(failure.code) ?? 0) + 1);
    return failure;
  }

  /** An upstream that is down fails every call, and one line a second says as much. */
  #warn(message: string): void {
    const nowMs = Date.now();
    if (nowMs - (this.#warnedAtMs.get(message) ?? 0) < 1000) return;
    this.#warnedAtMs.set(message, nowMs);
    this.#log.warn(message);
  }
}
