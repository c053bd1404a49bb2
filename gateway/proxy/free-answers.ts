import type { Admitter, Verdict } from "../admission/admitter.ts";
import { alone } from "../admission/admitter.ts";
import { post } from "../admission/mailbox.ts";
import { cacheKeyOf } from "../cache/keys.ts";
import type { Store } from "../stores/store.ts";
import { noteHit, sendAdopted } from "./answers.ts";
import { useCacheTool } from "./cache-tools.ts";
import { find, type Hit } from "./kept-replies.ts";
import { isCacheTool } from "./open.ts";
import type { ProxyCall } from "./proxy-call.ts";

const WHOLE_REQUEST = [undefined];
const FREE = alone(0, true);

export interface FreeAnswer {
  /** A `pass` means that the call has been answered. Undefined means that it must be admitted like any other. */
  readonly verdict: Verdict | undefined;
  /** Set when identical calls wait for this one. Call it once the reply is cached, or can't be. */
  readonly release: (() => void) | undefined;
}

/** Calls that cost nothing: fresh repeats, and the built-in cache tools. Gates apply to them, but nothing counts. */
export class FreeAnswers {
  readonly #store: Store;
  readonly #admitter: Admitter;
  readonly #inFlight = new Map<string, Promise<void>>();

  constructor(store: Store, admitter: Admitter) {
    this.#store = store;
    this.#admitter = admitter;
  }

  mayAnswer({ plan, dialogue }: ProxyCall): boolean {
    return (
      isCacheTool(plan) || ((plan.tool?.freshForMs ?? 0) > 0 && dialogue.cacheable && !plan.policy.settings.shadow)
    );
  }

  async answer(call: ProxyCall): Promise<FreeAnswer> {
    const { plan, exchange, dialogue } = call;
    if (isCacheTool(plan)) {
      call.estimate = { tokens: 0, nanodollars: 0, metered: false };
      return this.#pass(call, async () =>
        exchange.sendJson(200, dialogue.answer(await useCacheTool(this.#store, call))),
      );
    }
    const key = `${call.shelf()}\t${cacheKeyOf(call, plan, undefined).key}`;
    // Each call waits once. If the leader brings nothing back, its followers all go, and don't queue behind each other.
    const leader = this.#inFlight.get(key);
    const release = leader === undefined ? this.#lead(key) : undefined;
    await leader;
    const hit = await find(this.#store, call, WHOLE_REQUEST);
    if (hit === undefined || hit.ageMs >= (plan.tool?.freshForMs ?? 0)) return { verdict: undefined, release };
    release?.();
    return this.#pass(call, (verdict) => this.#sendFresh(call, hit, verdict));
  }

  #lead(key: string): () => void {
    let release: () => void;
    const done = new Promise<void>((resolve) => {
      release = resolve;
    });
    this.#inFlight.set(key, done);
    return () => {
      if (this.#inFlight.get(key) === done) this.#inFlight.delete(key);
      release();
    };
  }

  async #pass(call: ProxyCall, send: (verdict: Verdict) => Promise<void>): Promise<FreeAnswer> {
    const verdict = await this.#admitter.attempt(call, call.plan, FREE);
    const { type, scope, effects } = verdict.decision;
    if (type === "wait") return { verdict: undefined, release: undefined };
    if (type === "refuse") return { verdict, release: undefined };
    await send(verdict);
    return { verdict: { ...verdict, decision: { type: "pass", scope, effects } }, release: undefined };
  }

  async #sendFresh(
    call: ProxyCall,
    hit: Hit,
    {
      decision: {
        scope,
        effects: { messages },
      },
    }: Verdict,
  ): Promise<void> {
    noteHit(call.exchange, hit, "fresh");
    call.exchange.note("x-spendgate-status", "cached");
    call.exchange.messages = messages;
    const carried = sendAdopted(call, hit, messages.length > 0 ? { messages } : undefined);
    if (messages.length > 0 && !carried && call.plan.tool?.notice !== "header")
      await post(this.#store, scope, messages);
  }
}
