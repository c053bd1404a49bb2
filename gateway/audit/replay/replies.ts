import {
  agentShelfOf,
  agentTtlMs,
  cacheKeyOf,
  findReply,
  type KeyTemplates,
  putReply,
  shelfOf,
  textKey,
} from "../../cache/keys.ts";
import type { CachedReply, ReplyCache } from "../../cache/reply-cache.ts";
import { isCredentialName } from "../../proxy/credentials.ts";
import type { Store } from "../../stores/store.ts";
import type { Play } from "./play.ts";
import type { CallLine } from "./recorded.ts";

/** A reply enters the cache within this long of its call's settlement, and nothing records exactly when. */
const CACHING_RACE_MS = 100;
const NO_HEADERS: readonly string[] = [];
const NO_BODY = Buffer.alloc(0);

/** The reply cache with its real keys and lifetimes, and no bodies. */
export class Replies {
  /** Hits that the log does not bear out, on a whole request's key. A `Vary` header could make them misses. */
  hitsThatMayVary = 0;
  /** The same on a key template, for calls with a credential param. In a body, it would set their replies apart. */
  hitsWithCredentials = 0;
  readonly #store: Store;
  /** Replay lists no labels, so they would only take the room of other entries. */
  readonly #unlabelled: Pick<ReplyCache, "put">;
  /**
   * Admitted calls whose replies will be kept, each at its `expectedAt`. A `Set` with this much turnover links each
   * table that it discards to the next, which keeps finished calls alive until a full garbage collection.
   */
  readonly #expected: Play[] = [];

  /** Rules whose refusals the recording gateway is seen to answer from its cache. */
  readonly #rulesWithFallback = new Set<string | undefined>();

  constructor(store: Store) {
    this.#store = store;
    this.#unlabelled = { put: (shelf, key, _label, reply, ttlMs) => store.replies.put(shelf, key, "", reply, ttlMs) };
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
    if (plan.cacheKeys.length > 0 && sound && !line.uncacheable) play.expectedAt = this.#expected.push(play) - 1;
  }

  ended(play: Play): void {
    const { call, plan, expectedAt } = play;
    if (expectedAt === undefined) return;
    const last = this.#expected.pop() as Play;
    if (last !== play) this.#expected[expectedAt] = last;
    last.expectedAt = expectedAt;
    play.expectedAt = undefined;
    putReply(this.#unlabelled, shelfOf(call.caller, plan), call, plan, this.#reply());
  }

  /** For a call to one of the built-in cache tools. */
  agentStored({ line, call, plan }: Play): void {
    if (line.cache_key === undefined) return;
    const ttlMs = agentTtlMs(line.params.ttl, plan);
    this.#store.replies.put(agentShelfOf(call.caller), textKey(line.cache_key), "", this.#reply(), ttlMs);
  }

  /** Whether the cache answers the call, with a reply whose time of storing `suits` it. */
  async answers(
    play: Play,
    templates: KeyTemplates,
    suits: (storedAtMs: number) => boolean = anyTime,
  ): Promise<boolean> {
    const { line, call, plan } = play;
    if (line.uncacheable && line.reply === undefined) return false;
    const nowMs = this.#store.nowMs();
    const shelf = shelfOf(call.caller, plan);
    // Where a call and the reply that it needs raced, the log says which won.
    const wasHit = line.outcome === "cached" || line.outcome === "fallback";
    const wasMiss = line.outcome === "refused" && this.#rulesWithFallback.has(line.refusal?.rule);
    const hit = await findReply(this.#store.replies, shelf, call, plan, templates, ({ storedAtMs }, wholeRequest) =>
      suits(storedAtMs) && !(wasMiss && nowMs - storedAtMs < CACHING_RACE_MS) ? { wholeRequest } : undefined,
    );
    if (hit === undefined) return wasHit && suits(nowMs) && this.#isExpected(shelf, play, templates);
    if (wasHit) return true;
    if (hit.wholeRequest) this.hitsThatMayVary++;
    else if (Object.keys(line.params).some(isCredentialName)) this.hitsWithCredentials++;
    return true;
  }

  /** Whether a call in flight will bring the reply that this one needs. */
  #isExpected(shelf: string, asking: Play, templates: KeyTemplates): boolean {
    const keys = templates.map((template) => cacheKeyOf(asking.call, asking.plan, template).key);
    for (const { call, plan, line } of this.#expected) {
      if (plan.key !== asking.plan.key || line.reply === undefined || shelfOf(call.caller, plan) !== shelf) continue;
      if (templates.some((template, i) => cacheKeyOf(call, plan, template).key === keys[i])) return true;
    }
    return false;
  }

  #reply(): CachedReply {
    return { status: 200, headers: NO_HEADERS, body: NO_BODY, storedAtMs: this.#store.nowMs() };
  }
}

function anyTime(): boolean {
  return true;
}
