/** The pipeline's use of the reply cache. */

import { findReply, type KeyTemplates, putReply } from "../cache/keys.ts";
import type { CachedReply, NewReply } from "../cache/reply-cache.ts";
import type { Store } from "../stores/store.ts";
import { codingOf, decodeWhole } from "./codings.ts";
import { digest } from "./credentials.ts";
import type { WholeReply } from "./exchange.ts";
import { filterHeaders, type HeaderName, headerValue } from "./headers.ts";
import type { ProxyCall } from "./proxy-call.ts";

const AVAILABLE_QUERIES = 10;
/** Kept among a reply's headers, and never sent. */
const VARIANT = "x-spendgate-variant";

export interface Hit extends WholeReply {
  readonly ageMs: number;
}

export function keep(
  store: Store,
  call: ProxyCall,
  status: number,
  { headers, body }: Pick<NewReply, "headers" | "body">,
): void {
  const reply = { status, headers: filterHeaders(headers, isCached), body, storedAtMs: store.nowMs() };
  const variant = variantOf(reply.headers, call);
  if (variant !== undefined) reply.headers.push(VARIANT, variant);
  putReply(store.replies, call.shelf(), call, call.plan, reply);
}

function isCached({ cached }: HeaderName): boolean {
  return cached;
}

/** Stands for the request headers that the reply says it depends on. The gateway sees to the coding itself. */
function variantOf(headers: readonly string[], { exchange }: ProxyCall): string | undefined {
  const vary = headerValue(headers, "vary")?.toLowerCase();
  if (vary === undefined || vary === "accept-encoding") return undefined;
  const names = vary.split(",").map((name) => name.trim());
  const values = names.map((name) => (name === "accept-encoding" ? "" : headerValue(exchange.headers, name)));
  return digest(JSON.stringify(values));
}

function suits(headers: readonly string[], call: ProxyCall): boolean {
  return headerValue(headers, VARIANT) === variantOf(headers, call);
}

/** The reply under the first of these keys that has one. A key template overrides what the reply says it depends on. */
export function find(store: Store, call: ProxyCall, templates: KeyTemplates): Promise<Hit | undefined> {
  if (!call.dialogue.cacheable) return Promise.resolve(undefined);
  return findReply(store.replies, call.shelf(), call, call.plan, templates, (reply, wholeRequest) =>
    wholeRequest && !suits(reply.headers, call) ? undefined : decoded(reply, store.nowMs()),
  );
}

/** Whoever asks now may not accept the coding that the first caller did. */
export async function decoded(
  { status, headers, body, storedAtMs }: CachedReply,
  nowMs: number,
): Promise<Hit | undefined> {
  const coding = codingOf(headerValue(headers, "content-encoding"));
  const plain = coding === undefined ? body : await decodeWhole(body, coding);
  if (typeof plain === "string") return undefined;
  return { status, headers: filterHeaders(headers, isCached), body: plain, ageMs: Math.max(0, nowMs - storedAtMs) };
}

export function available(store: Store, call: ProxyCall): string[] | Promise<string[]> {
  return store.replies.labels(call.shelf(), AVAILABLE_QUERIES);
}
