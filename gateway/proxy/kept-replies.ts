/** The pipeline's use of the reply cache. */

import type { Template } from "../../policies/scope.ts";
import { agentShelfOf, cacheKeyOf, textKey } from "../cache/keys.ts";
import type { CachedReply } from "../cache/reply-cache.ts";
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

export function keep(store: Store, call: ProxyCall, status: number, headers: readonly string[], body: Buffer): void {
  const { plan } = call;
  const reply = { status, headers: filterHeaders(headers, isCached), body, storedAtMs: store.nowMs() };
  const variant = variantOf(reply.headers, call);
  if (variant !== undefined) reply.headers.push(VARIANT, variant);
  const ttlMs = Math.max(plan.policy.settings.cache.ttlMs, plan.tool?.freshForMs ?? 0);
  const shelf = call.shelf();
  for (const template of plan.cacheKeys) {
    const { key, label } = cacheKeyOf(call, plan, template);
    store.replies.put(shelf, key, label, reply, ttlMs);
  }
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

/** The reply under the first of these keys that has one; failing that, what the agent stored under such a key. */
export async function find(
  store: Store,
  call: ProxyCall,
  templates: readonly (Template | undefined)[],
): Promise<Hit | undefined> {
  if (!call.dialogue.cacheable) return undefined;
  const { plan, caller } = call;
  for (const template of templates) {
    const { key, rendered } = cacheKeyOf(call, plan, template);
    let reply = await store.replies.get(call.shelf(), key);
    if (reply !== undefined && rendered === undefined && !suits(reply.headers, call)) continue;
    if (reply === undefined && rendered !== undefined && plan.policy.cacheTools) {
      reply = await store.replies.get(agentShelfOf(caller), textKey(rendered));
    }
    const hit = reply && (await decoded(reply, store.nowMs()));
    if (hit !== undefined) return hit;
  }
  return undefined;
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
