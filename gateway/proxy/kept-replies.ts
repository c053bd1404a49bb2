/** The pipeline's use of the reply cache. */

import type { Template } from "../../policies/scope.ts";
import { MAX_CACHED_REPLY_BYTES } from "../bounds.ts";
import { agentShelfOf, cacheKeyOf, shelfOf, textKey } from "../cache/keys.ts";
import type { CachedReply } from "../cache/reply-cache.ts";
import { Failure } from "../failures.ts";
import { readJson } from "../protocols/json/parse.ts";
import type { Store } from "../stores/store.ts";
import { codingOf, decodeWhole } from "./codings.ts";
import type { WholeReply } from "./exchange.ts";
import { filterHeaders, type HeaderName, headerValue } from "./headers.ts";
import type { ProxyCall } from "./proxy-call.ts";

const AVAILABLE_QUERIES = 10;

export interface Hit extends WholeReply {
  readonly ageMs: number;
}

export function keep(store: Store, call: ProxyCall, status: number, headers: readonly string[], body: Buffer): void {
  const { plan } = call;
  const reply = { status, headers: filterHeaders(headers, isCached), body, storedAtMs: store.nowMs() };
  const ttlMs = Math.max(plan.policy.settings.cache.ttlMs, plan.tool?.freshForMs ?? 0);
  const shelf = shelfOf(call.caller, plan);
  for (const template of plan.cacheKeys) {
    const { key, label } = cacheKeyOf(call, plan, template);
    store.replies.put(shelf, key, label, reply, ttlMs);
  }
}

function isCached({ cached }: HeaderName): boolean {
  return cached;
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
    let reply = await store.replies.get(shelfOf(caller, plan), key);
    if (reply === undefined && rendered !== undefined && plan.policy.cacheTools) {
      reply = await store.replies.get(agentShelfOf(caller), textKey(rendered));
    }
    const hit = reply && (await decoded(reply, store.nowMs()));
    if (hit !== undefined) return hit;
  }
  return undefined;
}

/** Whoever asks now may not accept the coding that the first caller did. */
async function decoded({ status, headers, body, storedAtMs }: CachedReply, nowMs: number): Promise<Hit | undefined> {
  const coding = codingOf(headerValue(headers, "content-encoding"));
  const plain = coding === undefined ? body : await decodeWhole(body, coding);
  if (typeof plain === "string") return undefined;
  return { status, headers: headers as string[], body: plain, ageMs: Math.max(0, nowMs - storedAtMs) };
}

export function available(store: Store, { caller, plan }: ProxyCall): string[] | Promise<string[]> {
  return store.replies.labels(shelfOf(caller, plan), AVAILABLE_QUERIES);
}

/** Answers the built-in tools `cache.get` and `cache.set`. */
export async function useCacheTool(store: Store, call: ProxyCall): Promise<unknown> {
  const { key, value, ttl } = call.dialogue.params();
  if (typeof key !== "string" || key === "") throw new Failure("bad_request", `${call.tool} needs a text "key".`);
  if (call.plan.key === "cache_get") return lookUp(store, call, key);
  const maxTtlMs = call.plan.policy.settings.cache.ttlMs;
  const ttlMs = ttl === undefined || ttl === null ? maxTtlMs : Math.min(Math.ceil(Number(ttl) * 1000), maxTtlMs);
  if (!(ttlMs > 0)) throw new Failure("bad_request", `The "ttl" of ${call.tool} must be a number of seconds above 0.`);
  if (value === undefined) throw new Failure("bad_request", `${call.tool} needs a "value".`);
  const body = Buffer.from(JSON.stringify(value));
  if (body.length > MAX_CACHED_REPLY_BYTES) {
    throw new Failure("body_too_large", `A cached value may have at most ${MAX_CACHED_REPLY_BYTES / 2 ** 20} MiB.`);
  }
  const reply = { status: 200, headers: ["content-type", "application/json"], body, storedAtMs: store.nowMs() };
  store.replies.put(agentShelfOf(call.caller), textKey(key), "", reply, ttlMs);
  return { stored: true };
}

async function lookUp(store: Store, { caller, exchange }: ProxyCall, key: string): Promise<unknown> {
  const own = await store.replies.get(agentShelfOf(caller), textKey(key));
  if (own !== undefined) return { found: true, value: JSON.parse(own.body.toString()) };
  const { mounts, plans, policy } = exchange.site;
  const tools = [...mounts.values()].flatMap(({ upstream }) =>
    [...policy.toolNames.values()].map((name) => plans.for(upstream, name)),
  );
  for (const plan of tools.filter(({ cacheKeys }) => cacheKeys.some((template) => template !== undefined))) {
    const reply = await store.replies.get(shelfOf(caller, plan), textKey(key));
    const hit = reply && (await decoded(reply, store.nowMs()));
    if (hit !== undefined) return { found: true, value: readJson(hit.body) ?? hit.body.toString() };
  }
  return { found: false, value: null };
}
