/** What a call gets in place of the upstream's reply: a cached one, another tool's, or a refusal. */

import type { Refuse } from "../../policies/engine/decide.ts";
import type { Fallback } from "../../policies/policy.ts";
import { sessionFields } from "../../policies/rows.ts";
import { STORE_UNAVAILABLE, type Verdict } from "../admission/admitter.ts";
import { collect } from "../admission/mailbox.ts";
import { fallbackKeys } from "../cache/keys.ts";
import type { OutcomeKind } from "../outcome.ts";
import type { Params } from "../protocols/protocol.ts";
import type { Store } from "../stores/store.ts";
import { noteHit, noteNotice, noticeOf, sendAdopted, sendRefusal } from "./answers.ts";
import { isCredentialName } from "./credentials.ts";
import type { Exchange, WholeReply } from "./exchange.ts";
import { filterHeaders } from "./headers.ts";
import { available, find } from "./kept-replies.ts";
import { type ProxyCall, renamed } from "./proxy-call.ts";
import { noteRateLimits } from "./rate-limit-headers.ts";

type Handle = (exchange: Exchange) => Promise<void>;

export async function answerRefused(
  store: Store,
  call: ProxyCall,
  verdict: Verdict<Refuse>,
  handle: Handle,
): Promise<OutcomeKind> {
  const { exchange, plan, dialogue } = call;
  const { decision } = verdict;
  const { fallback, refusal, scope, effects } = decision;
  noteRateLimits(exchange, decision.entries, scope.decidedAtMs);
  // A capped session may get nothing but such replies from here on.
  if (scope.session.fields[sessionFields.messages] && dialogue.carriesMessages)
    effects.messages.unshift(...(await collect(store, scope)));

  if (fallback !== "any" && fallback?.type === "tool" && (await standIn(call, verdict, fallback, handle)))
    return "fallback";
  const keys = fallbackKeys(decision, plan);
  const hit = keys.length > 0 ? await find(store, call, keys) : undefined;
  const notice = noticeOf(decision, hit !== undefined);
  noteNotice(exchange, notice);
  if (hit !== undefined) {
    notice.age_s = Math.floor(hit.ageMs / 1000);
    noteHit(exchange, hit, refusal.status);
    sendAdopted(call, hit, notice);
    return "fallback";
  }
  const storeLost = refusal.rule === STORE_UNAVAILABLE;
  if (storeLost) exchange.note("proxy-status", "spendgate; error=proxy_internal_response");
  else if (keys.length > 0) notice.available = await available(store, call);
  exchange.refused = true;
  sendRefusal(call, decision, notice);
  return storeLost ? "failed" : "refused";
}

/** Has another tool answer, under its own caps. False if it gave no answer, so that the refusal stands. */
async function standIn(
  call: ProxyCall,
  { decision, seq }: Verdict<Refuse>,
  fallback: Extract<Fallback, { type: "tool" }>,
  handle: Handle,
): Promise<boolean> {
  const { exchange } = call;
  const mount = exchange.site.mounts.get(fallback.upstream);
  if (mount === undefined || exchange.standIn !== undefined || exchange.request.upgrade) return false;
  const { tool } = exchange.site.plans.for(mount.upstream, fallback.tool);
  const params =
    (fallback.params?.render(decision.scope) as Params | undefined) ?? ownParams(call, decision.scope.params());
  const request = mount.protocol.compose(
    fallback.tool,
    tool,
    renamed(params, (name) => tool?.params.get(name) ?? name),
    exchange.request,
  );
  if (request === undefined) return false;

  const notice = { ...noticeOf(decision, false), fallback_tool: fallback.tool };
  const hop = exchange.derive(mount, request, exchange.sink);
  hop.standIn = { tool: fallback.tool, forSeq: seq };
  if (!call.dialogue.carriesMessages) {
    // Nothing will be written into the reply, so it can stream.
    noteNotice(hop, notice);
    await handle(hop);
    exchange.status = hop.status;
    return true;
  }
  let reply: WholeReply | undefined;
  hop.capture = (captured): void => {
    reply = captured;
  };
  await handle(hop);
  if (reply === undefined || reply.status >= 300 || hop.refused) return false;
  noteNotice(exchange, notice);
  const headers = filterHeaders(reply.headers, ({ cached }) => cached);
  sendAdopted(call, { ...reply, headers }, notice);
  return true;
}

/** By the policy's names only, and without what may be a credential for the tool that was refused. */
function ownParams({ plan }: ProxyCall, params: Params): Params {
  const names = plan.tool?.params ?? new Map<string, string>();
  const aliased = new Set([...names.values()].filter((name) => !names.has(name)));
  return Object.fromEntries(
    Object.entries(params).filter(
      ([name, value]) => value !== undefined && !aliased.has(name) && !isCredentialName(name),
    ),
  );
}
