import { MAX_CACHED_REPLY_BYTES } from "../bounds.ts";
import { agentShelfOf, agentTtlMs, shelfOf, textKey } from "../cache/keys.ts";
import { Failure } from "../failures.ts";
import { readJson } from "../protocols/json/parse.ts";
import type { Store } from "../stores/store.ts";
import { decoded } from "./kept-replies.ts";
import type { ProxyCall } from "./proxy-call.ts";

/** Answers the built-in tools `cache.get` and `cache.set`. */
export async function useCacheTool(store: Store, call: ProxyCall): Promise<unknown> {
  const { key, value, ttl } = call.dialogue.params();
  if (typeof key !== "string" || key === "") throw new Failure("bad_request", `${call.tool} needs a text "key".`);
  if (call.plan.key === "cache_get") return lookUp(store, call, key);
  const ttlMs = agentTtlMs(ttl, call.plan);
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
