import type { Template } from "../../../policies/scope.ts";
import { agentShelfOf, cacheKeyOf, shelfOf, textKey } from "../../cache/keys.ts";
import type { CachedReply } from "../../cache/reply-cache.ts";
import type { Store } from "../../stores/store.ts";
import type { Play } from "./play.ts";

type Keys = readonly (Template | undefined)[];

const NO_HEADERS: readonly string[] = [];
const NO_BODY = Buffer.alloc(0);

/** The reply cache with its real keys and lifetimes, and no bodies. */
export class Replies {
  readonly #store: Store;
  /** Admitted calls whose replies will be kept. */
  readonly #expected = new Set<Play>();

  constructor(store: Store) {
    this.#store = store;
  }

  admitted(play: Play): void {
    const { line, plan } = play;
    const sound =
      line.reply === undefined ||
      (line.outcome === "forwarded" && line.reply.status < 300 && line.reply.error === undefined);
    if (plan.cacheKeys.length > 0 && sound && !line.uncacheable) this.#expected.add(play);
  }

  ended(play: Play): void {
    if (this.#expected.size === 0 || !this.#expected.delete(play)) return;
    const { call, plan } = play;
    const ttlMs = Math.max(plan.policy.settings.cache.ttlMs, plan.tool?.freshForMs ?? 0);
    const shelf = shelfOf(call.caller, plan);
    for (const template of plan.cacheKeys) this.#put(shelf, cacheKeyOf(call, plan, template).key, ttlMs);
  }

  /** For a call to one of the built-in cache tools. */
  agentStored({ line, call, plan }: Play): void {
    const ttlMs = Math.min(Number(line.params.ttl) * 1000 || Infinity, plan.policy.settings.cache.ttlMs);
    if (line.cache_key !== undefined) this.#put(agentShelfOf(call.caller), textKey(line.cache_key), ttlMs);
  }

  /** When the reply that would answer the call was stored. Undefined for a miss. */
  async find(play: Play, templates: Keys, maxAgeMs = Infinity): Promise<number | undefined> {
    const { line, call, plan } = play;
    if (line.uncacheable && line.reply === undefined) return undefined;
    const shelf = shelfOf(call.caller, plan);
    for (const template of templates) {
      const { key, rendered } = cacheKeyOf(call, plan, template);
      let reply = await this.#store.replies.get(shelf, key);
      if (reply === undefined && rendered !== undefined && plan.policy.cacheTools)
        reply = await this.#store.replies.get(agentShelfOf(call.caller), textKey(rendered));
      const nowMs = this.#store.nowMs();
      if (reply !== undefined && nowMs - reply.storedAtMs < maxAgeMs) return reply.storedAtMs;
      const wasHit = line.outcome === "cached" || line.outcome === "fallback";
      if (wasHit && this.#isExpected(shelf, key, plan.key, template)) return nowMs;
    }
    return undefined;
  }

  /** A reply is cached just before its call's settlement takes its place, so a recorded hit can fall in between. */
  #isExpected(shelf: string, key: string, toolKey: string, template: Template | undefined): boolean {
    for (const { call, plan, line } of this.#expected) {
      if (plan.key !== toolKey || line.reply === undefined || shelfOf(call.caller, plan) !== shelf) continue;
      if (cacheKeyOf(call, plan, template).key === key) return true;
    }
    return false;
  }

  #put(shelf: string, key: string, ttlMs: number): void {
    const reply: CachedReply = { status: 200, headers: NO_HEADERS, body: NO_BODY, storedAtMs: this.#store.nowMs() };
    this.#store.replies.put(shelf, key, "", reply, ttlMs);
  }
}
