import type { Template } from "../../../policies/scope.ts";
import { agentShelfOf, cacheKeyOf, shelfOf, textKey } from "../../cache/keys.ts";
import type { CachedReply } from "../../cache/reply-cache.ts";
import type { Store } from "../../stores/store.ts";
import type { Play } from "./play.ts";
import type { CallLine } from "./recorded.ts";

type Keys = readonly (Template | undefined)[];

/** A reply enters the cache within this long of its call's settlement, and nothing records exactly when. */
const CACHING_RACE_MS = 100;
const NO_HEADERS: readonly string[] = [];
const NO_BODY = Buffer.alloc(0);

/** The reply cache with its real keys and lifetimes, and no bodies. */
export class Replies {
  readonly #store: Store;
  /** Admitted calls whose replies will be kept. */
  readonly #expected = new Set<Play>();

  /** Rules whose refusals the recording gateway is seen to answer from its cache. */
  readonly #rulesWithFallback = new Set<string | undefined>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Takes each line as it is read. */
  saw({ outcome, refusal }: CallLine): void {
    if (outcome === "fallback") this.#rulesWithFallback.add(refusal?.rule);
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
      const ageMs = reply === undefined ? Infinity : nowMs - reply.storedAtMs;
      // Where a call and the reply that it needs raced, the log says which won.
      const wasMiss = line.outcome === "refused" && this.#rulesWithFallback.has(line.refusal?.rule);
      if (ageMs < maxAgeMs && !(wasMiss && ageMs < CACHING_RACE_MS)) return reply?.storedAtMs;
      const wasHit = line.outcome === "cached" || line.outcome === "fallback";
      if (wasHit && this.#isExpected(shelf, key, plan.key, template)) return nowMs;
    }
    return undefined;
  }

  /** Whether a call in flight will bring this entry. */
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
