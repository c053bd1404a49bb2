/** Replies that the gateway makes itself: notices on cached replies, refusals, and its own failures. */

import type { Refuse } from "../../policies/engine/decide.ts";
import type { Scope } from "../../policies/scope.ts";
import { type Failure, failures } from "../failures.ts";
import type { Notice, Protocol, Sink } from "../protocols/protocol.ts";
import type { Exchange, WholeReply } from "./exchange.ts";
import { headersFor } from "./headers.ts";
import type { Hit } from "./kept-replies.ts";
import type { ProxyCall } from "./proxy-call.ts";

const HTTP_STATUS: Readonly<Record<string, number>> = { rate_limited: 429, service_unavailable: 503 };
/** Past this SDKs are told not to retry. */
const SHORT_WAIT_MS = 65_000;
/** Some clients sleep for as long as they are told, so a longer wait is given only in the body. */
const LONGEST_RETRY_AFTER_MS = 5 * 60_000;
const UNNAMED = " No session was named, so this call shares one with all such calls today. Send x-session-id.";

export function noticeOf(
  { refusal, scope, effects, fallback }: Refuse,
  cached: boolean,
): { -readonly [K in keyof Notice]: Notice[K] } {
  const { status, rule, retryAfterMs, extra } = refusal;
  const perSession = (): boolean =>
    fallback !== "any" ||
    scope.plan.policy.limits.some(({ id, per }) => id === rule && (per === "session" || per === "run"));
  const message =
    scope.call.caller.sessionNamed || !perSession()
      ? refusal.message
      : refusal.message.replace(/[^.!?]$/, "$&.") + UNNAMED;
  const notice: Record<string, unknown> = { status, message, hook: rule, cached };
  if (retryAfterMs !== undefined) notice.retry_after = seconds(retryAfterMs);
  if (effects.messages.length > 0) notice.messages = effects.messages;
  return extra === undefined ? notice : { ...notice, ...extra, ...notice };
}

/** The headers carry the notice whether or not the body can. */
export function noteNotice(exchange: Exchange, notice: Notice): void {
  exchange.noteText("x-spendgate-status", notice.status ?? "");
  const texts = [notice.message, ...(notice.messages ?? []).map(({ content }) => content)];
  exchange.noteText("x-spendgate-message", texts.join("\n"));
}

/** Answers with a reply that was made for another request. With no notice it is a fresh repeat. */
export function sendAdopted(call: ProxyCall, reply: WholeReply, notice: Notice | undefined): boolean {
  const { exchange, dialogue, plan } = call;
  const adopted = dialogue.adopt(reply.body);
  const annotated =
    notice && reply.status !== 204 ? dialogue.annotate(adopted, notice, plan.tool?.notice ?? "body") : undefined;
  const body = annotated ?? adopted;
  exchange.send(reply.status, headersFor(body, reply.headers), body);
  return annotated !== undefined;
}

export function noteHit(exchange: Exchange, { ageMs }: Hit, detail: string): void {
  exchange.note("age", String(Math.floor(ageMs / 1000)));
  exchange.note("cache-status", `spendgate; hit; detail=${/^[a-z][\w-]*$/i.test(detail) ? detail : "fallback"}`);
}

export function sendRefusal({ exchange, dialogue, plan }: ProxyCall, decision: Refuse, notice: Notice): void {
  const { status, retryAfterMs } = decision.refusal;
  const chosenByGate = decision.fallback !== "any";
  if (retryAfterMs === undefined || retryAfterMs > SHORT_WAIT_MS) exchange.note("x-should-retry", "false");
  if (retryAfterMs !== undefined && (retryAfterMs <= LONGEST_RETRY_AFTER_MS || chosenByGate)) {
    exchange.note("retry-after", String(seconds(retryAfterMs)));
    exchange.note("retry-after-ms", String(Math.ceil(retryAfterMs)));
  }
  const onMiss = plan.tool?.onMiss;
  if (onMiss === undefined) {
    const reply = dialogue.refusal(Object.hasOwn(HTTP_STATUS, status) ? (HTTP_STATUS[status] as number) : 403, notice);
    exchange.sendJson(reply.status, reply.body);
    return;
  }
  const body = dialogue.answer(onMiss.body.render(withNotice(decision.scope, notice)));
  exchange.sendJson(
    onMiss.status,
    dialogue.annotate(body, notice, plan.tool?.notice === "body" ? "body" : "header") ?? body,
  );
}

function withNotice(scope: Scope, notice: Notice): Scope {
  const { tenantId, sessionId, userId, toolName, end } = scope;
  return {
    ...{ tenantId, sessionId, userId, toolName, end },
    params: () => ({ ...scope.params(), notice }),
    counter: (counter, cuts) => scope.counter(counter, cuts),
    stored: (key) => scope.stored(key),
  };
}

function seconds(ms: number): number {
  return Math.max(1, Math.ceil(ms / 1000));
}

export function failureReply({ code, message }: Failure, protocol: Protocol | undefined): WholeReply {
  const { status, proxyError } = failures[code];
  const body = Buffer.from(
    JSON.stringify(protocol?.errorBody(status, code, message) ?? { status: code, message, error: message }),
  );
  const headers = [
    "content-type",
    "application/json",
    "content-length",
    String(body.length),
    "x-spendgate-status",
    code,
    "proxy-status",
    `spendgate; error=${proxyError}`,
  ];
  if (status === 401) headers.push("www-authenticate", 'Bearer realm="spendgate"');
  if (status === 405) headers.push("allow", "POST");
  return { status, headers, body };
}

/** A reply that has begun can only be broken off. */
export function sendFailure(to: Exchange | Sink, failure: Failure, protocol: Protocol | undefined): void {
  const sink = "sink" in to ? to.sink : to;
  const { status, headers, body } = failureReply(failure, protocol);
  if (sink.headersSent) sink.destroy();
  else if ("sink" in to) to.send(status, headers, body);
  else {
    sink.writeHead(status, headers);
    sink.end(body);
  }
}
