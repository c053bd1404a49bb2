/** An admitted call's trip to the upstream and back. */

import type { Message } from "../../policies/call.ts";
import type { Forward } from "../../policies/engine/decide.ts";
import type { Ending } from "../../policies/engine/ticket.ts";
import type { ToolEnd } from "../../policies/scope.ts";
import { type Charge, NO_CHARGE } from "../../policies/usage.ts";
import type { Uncounted, Verdict } from "../admission/admitter.ts";
import { collect, post } from "../admission/mailbox.ts";
import { MAX_CACHED_REPLY_BYTES } from "../bounds.ts";
import { bytesIn } from "../cache/reply-cache.ts";
import type { Failure } from "../failures.ts";
import type { Store } from "../stores/store.ts";
import { sendFailure } from "./answers.ts";
import type { Exchange } from "./exchange.ts";
import { keep } from "./kept-replies.ts";
import { outgoingOf } from "./outgoing.ts";
import { askedPauseMs } from "./pause.ts";
import type { ProxyCall } from "./proxy-call.ts";
import { noteRateLimits } from "./rate-limit-headers.ts";
import { Relay } from "./relay.ts";
import { UpstreamCall } from "./upstream-call.ts";
import { describeError, statusError } from "./upstream-errors.ts";

const SAFE_METHODS = ["GET", "HEAD", "OPTIONS"];

export class Trip {
  /** The call should have been cached, and can't be. */
  uncacheable = false;
  /** Why no whole reply came, if the upstream is to blame. */
  failure: Failure | undefined = undefined;
  readonly #store: Store;
  readonly #call: ProxyCall;
  readonly #verdict: Verdict<Forward | Uncounted>;
  #relay: Relay | undefined = undefined;
  #plain: Buffer | undefined = undefined;
  /** The reply is whole, and reports no error. */
  #sound = false;

  constructor(store: Store, call: ProxyCall, verdict: Verdict<Forward | Uncounted>) {
    this.#store = store;
    this.#call = call;
    this.#verdict = verdict;
  }

  get sent(): boolean {
    return this.#relay?.upstream.sent === true;
  }

  get complete(): boolean {
    return this.#relay?.complete === true;
  }

  /** The call met a connection that was closing, and is safe to make again. */
  get retriable(): boolean {
    return this.#relay !== undefined && mayRetry(this.#relay, this.#call.exchange);
  }

  /** Sends the call, and relays all of the reply but its last bytes. */
  run(): Promise<void> | undefined {
    const call = this.#call;
    const { exchange, dialogue, plan } = call;
    const { decision, hasMail } = this.#verdict;
    const { effects, scope } = decision;
    if (exchange.sink.destroyed) return undefined;
    const ticket = decision.type === "forward" ? decision.ticket : undefined;
    const outputLimit = ticket?.cost.outputLimit;
    const edits =
      (effects.edits || outputLimit) && call.edits(effects.edits?.set ?? {}, effects.edits?.remove ?? [], outputLimit);
    if (outputLimit !== undefined) {
      exchange.noteText(
        "x-spendgate-message",
        `The budget affords ${outputLimit} output tokens, so the gateway set that limit on this call.`,
      );
    }
    if (ticket !== undefined && ticket.entries.length > 0) noteRateLimits(exchange, ticket.entries, scope.decidedAtMs);
    exchange.messages = effects.messages;
    const wants = {
      keep: plan.cacheKeys.length > 0 && dialogue.cacheable,
      read: plan.endReadsResult,
      edit:
        dialogue.carriesMessages &&
        plan.tool?.notice !== "header" &&
        (effects.messages.length > 0 || hasMail || plan.endEditsReply),
    };
    const upstream = new UpstreamCall(exchange.mount.origin, outgoingOf(exchange, dialogue, edits || undefined));
    this.#relay = new Relay(upstream, exchange, dialogue, wants);
    return this.#relay.run();
  }

  /** Whether `ending` or `deliver` needs the reply's text, which `decode` then gets. */
  get needsText(): boolean {
    const { dialogue, plan, exchange } = this.#call;
    return (
      this.complete &&
      (plan.endReadsResult ||
        dialogue.inspect !== undefined ||
        exchange.capture !== undefined ||
        this.#relay?.editable === true)
    );
  }

  async decode(): Promise<void> {
    this.#plain = await this.#relay?.plain();
  }

  /** How the call ended, at whatever point it did. Ask once. */
  ending(): Ending {
    const { dialogue, plan } = this.#call;
    const relay = this.#relay;
    const head = relay?.upstream.head;
    const status = head?.status ?? 0;
    const abandoned = relay === undefined || relay.abandoned || this.retriable;
    let error = statusError(status);
    if (relay?.complete) {
      const inspected = error === undefined && this.#plain !== undefined ? dialogue.inspect?.(this.#plain) : undefined;
      const reported = relay.streamError ?? inspected?.error;
      if (reported !== undefined) error ??= { type: undefined, message: reported };
      this.#sound = error === undefined && (dialogue.inspect === undefined || inspected?.cacheable === true);
    } else if (relay !== undefined && !relay.abandoned) {
      relay.upstream.abort();
      const { failure, type } = describeError(relay.upstream.error ?? new Error(), plan.upstream.name);
      this.failure = failure;
      if (!abandoned) error = { type, message: failure.message };
    }
    const charge = this.#charge(status);
    const end: ToolEnd = {
      httpStatus: status,
      error,
      durationMs: relay === undefined ? 0 : performance.now() - relay.upstream.startedMs,
      tokens: charge.inputTokens + charge.outputTokens,
      nanodollars: charge.nanodollars,
      result: plan.endReadsResult && this.#plain !== undefined ? dialogue.resultValue(this.#plain) : undefined,
    };
    const pauseMs = head?.pacing ? askedPauseMs(status, head.headers, this.#store.nowMs()) : 0;
    return { end, charge, abandoned, pauseMs };
  }

  /** For when `ending` itself fails. */
  unknownEnding(): Ending {
    const { decision } = this.#verdict;
    const charge = decision.type === "forward" ? decision.ticket.heldCharge() : NO_CHARGE;
    const { inputTokens: tokens, nanodollars } = charge;
    const end = { httpStatus: 0, error: undefined, durationMs: 0, tokens, nanodollars, result: undefined };
    return { end, charge, abandoned: true, pauseMs: 0 };
  }

  /** Caches the reply, and sends the last of it with any messages that it can carry. The rest wait for the next reply. */
  deliver(): Promise<void> | undefined {
    const status = this.#relay?.upstream.head?.status ?? 0;
    if (this.complete && status < 300 && this.#call.plan.cacheKeys.length > 0) this.#keep(status);
    const { decision, hasMail } = this.#verdict;
    if (hasMail || decision.effects.messages.length > 0 || decision.effects.appended !== undefined)
      return this.#deliverMessages();
    this.#finish(undefined);
    return undefined;
  }

  async #deliverMessages(): Promise<void> {
    const { exchange, dialogue, plan } = this.#call;
    const { scope, effects } = this.#verdict.decision;
    const style = plan.tool?.notice ?? "body";
    const open = this.complete && !exchange.sink.destroyed;
    const inHeader = open && style === "header" && exchange.status === 0;
    const body = open && this.#relay?.editable ? this.#plain : undefined;
    const mail = this.#verdict.hasMail && (inHeader || body !== undefined) ? await collect(this.#store, scope) : [];
    const messages: Message[] = [...mail, ...effects.messages];
    if (inHeader && effects.appended !== undefined) messages.push({ role: "tool", content: effects.appended });
    const notice = {
      ...(messages.length > 0 && { messages }),
      ...(effects.appended !== undefined && { appended: effects.appended }),
    };
    const edited =
      body !== undefined && Object.keys(notice).length > 0 ? dialogue.annotate(body, notice, style) : undefined;
    const carried = inHeader || edited !== undefined;
    if (exchange.status === 0 && carried) exchange.messages = messages;
    // With `notice: header`, a head that has already gone carried what was known by then.
    const left = carried ? [] : style === "header" && open ? messages.slice(exchange.messagesSent) : messages;
    if (left.length > 0) await post(this.#store, scope, left);
    this.#finish(edited);
  }

  #finish(edited: Buffer | undefined): void {
    const { exchange } = this.#call;
    if (this.#relay?.complete) this.#relay.finish(edited ?? (exchange.capture && (this.#plain ?? Buffer.alloc(0))));
    else if (this.failure !== undefined && !this.retriable)
      sendFailure(exchange, this.failure, exchange.mount.protocol);
  }

  #keep(status: number): void {
    const copy = this.#sound && this.#call.dialogue.cacheable && status !== 206 ? this.#relay?.copy() : undefined;
    if (copy === undefined || bytesIn(copy.body) > MAX_CACHED_REPLY_BYTES) this.uncacheable = true;
    else keep(this.#store, this.#call, status, copy);
  }

  /** A price for each call stands whatever comes back. Tokens cost nothing when the provider answers with an error. */
  #charge(status: number): Charge {
    if (!this.sent) return NO_CHARGE;
    const { dialogue, plan, estimate } = this.#call;
    if (dialogue.estimate === undefined) return plan.flatCharge;
    const metered = estimate.metered && status < 300 ? (this.#relay?.charge() ?? dialogue.unanswered()) : NO_CHARGE;
    const nanodollars = plan.nanodollars ?? (estimate.metered ? undefined : estimate.nanodollars);
    return nanodollars === undefined ? metered : { ...metered, nanodollars };
  }
}

export function mayRetry({ upstream }: Relay, { request, upload, retried }: Exchange): boolean {
  return (
    upstream.stale &&
    !retried &&
    SAFE_METHODS.includes(request.method) &&
    (upload === undefined || upload.raw !== undefined)
  );
}
