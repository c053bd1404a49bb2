/** The agents: short sessions that mix every kind of call, and overrun every cap. */

import { setTimeout as sleep } from "node:timers/promises";
import { Client, type Dispatcher } from "undici";
import { TENANTS } from "./policy.ts";
import { type Fate, type Kind, LABEL, OUTPUT_TOKENS } from "./upstream.ts";

const repeat = <T>(item: T, times: number): T[] => Array(times).fill(item);
const MIX = [
  ...repeat("web", 25),
  ...repeat("llm", 7),
  ...repeat("stream", 7),
  ...repeat("kit", 8),
  ...repeat("slow", 3),
] as Kind[];
const FATES = [...repeat("ordinary", 195), "hang-up", "hang-up", "error", "reset", "cut"] as Fate[];
export const SLOW_SHARE = MIX.filter((kind) => kind === "slow").length / MIX.length;

export const CALLS_PER_SESSION = 50;
/** Far below the sessions' time to live, so that none expires between its calls and starts again. */
const SESSION_LIFE_MS = 3000;
const QUERIES = 14;
const MAX_HANG_UP_MS = 20;
const MAX_IN_FLIGHT = 512;
const TICK_MS = 2;

const prompt = (stream: boolean): string =>
  JSON.stringify({
    ...{ model: "soak-model", max_tokens: OUTPUT_TOKENS + 10, stream },
    messages: [{ role: "user", content: "Sum up what you have found so far. ".repeat(6) }],
  });
const REQUESTS: Record<Kind, { path: string; body?: string }> = {
  web: { path: "/web/search?query=" },
  llm: { path: "/llm/v1/messages", body: prompt(false) },
  stream: { path: "/llm/v1/messages", body: prompt(true) },
  kit: {
    path: "/kit/mcp",
    body: '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"draw","arguments":{}}}',
  },
  slow: { path: "/slow/render" },
};
const POSTED = ["content-type", "application/json", "accept", "application/json, text/event-stream"];

const below = (count: number): number => Math.floor(Math.random() * count);

export class Load {
  sent = 0;
  inFlight = 0;
  hungUp = 0;
  /** Calls that a `kill -9` broke off. */
  killed = 0;
  /** Ordinary calls, by status and `x-spendgate-status`. */
  readonly answers = new Map<string, number>();
  readonly #url: string;
  readonly #sessionsAtOnce: number;
  /** A stack, so that a call costs no search for a free connection. */
  #idle: Client[] = [];
  #paused = false;
  #kills = 0;

  constructor(url: string, rate: number) {
    this.#url = url;
    this.#sessionsAtOnce = Math.max(TENANTS.length, Math.round((rate * SESSION_LIFE_MS) / 1000 / CALLS_PER_SESSION));
  }

  /** Sends `rate` calls a second, as far as `maxInFlight` allows. Gives the number that it should have sent. */
  async run(rate: number, forMs: number, maxInFlight = MAX_IN_FLIGHT): Promise<number> {
    let [due, total, lastMs] = [0, 0, performance.now()];
    for (const endMs = lastMs + forMs; lastMs < endMs; ) {
      await sleep(TICK_MS);
      const nowMs = performance.now();
      const more = this.#paused ? 0 : (rate * (nowMs - lastMs)) / 1000;
      [due, total, lastMs] = [Math.min(due + more, rate), total + more, nowMs];
      for (; due >= 1 && this.inFlight < maxInFlight && !this.#paused; due--) {
        this.send(MIX[below(MIX.length)] as Kind, FATES[below(FATES.length)] as Fate);
      }
    }
    return total;
  }

  /** Nothing is sent while `restart` kills the gateway and starts another. */
  async across(restart: () => Promise<void>): Promise<void> {
    this.#paused = true;
    this.#kills++;
    await restart();
    this.#paused = false;
  }

  async close(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((client) => client.destroy()));
  }

  send(kind: Kind, fate: Fate): void {
    const seat = below(this.#sessionsAtOnce);
    const session = `${seat}-${Math.floor(performance.now() / SESSION_LIFE_MS + seat / this.#sessionsAtOnce)}`;
    const tenant = TENANTS[seat % TENANTS.length] as string;
    const { path, body } = REQUESTS[kind];
    const headers = ["x-tenant-id", tenant, "x-session-id", session, LABEL, `${kind} ${fate} ${tenant} ${session}`];
    const client = this.#idle.pop() ?? new Client(this.#url);
    this.sent++;
    this.inFlight++;
    client.dispatch(
      {
        method: body === undefined ? "GET" : "POST",
        path: kind === "web" ? path + below(QUERIES) : path,
        headers: body === undefined ? headers : headers.concat(POSTED),
        body,
      },
      this.#handler(client, fate),
    );
  }

  #handler(client: Client, fate: Fate): Dispatcher.DispatchHandler {
    const kills = this.#kills;
    const hangUp = fate === "hang-up" ? setTimeout(() => client.destroy(), below(MAX_HANG_UP_MS)) : undefined;
    let answer = "";
    const finish = (error?: Error): void => {
      clearTimeout(hangUp);
      this.inFlight--;
      if (error === undefined) this.#idle.push(client);
      else void client.destroy();
      if (error !== undefined && kills !== this.#kills) this.killed++;
      else if (error !== undefined && fate === "hang-up") this.hungUp++;
      else if (fate === "ordinary") {
        const key = error === undefined ? answer : `broken: ${error.message}`;
        this.answers.set(key, (this.answers.get(key) ?? 0) + 1);
      }
    };
    return {
      onRequestStart() {},
      onResponseStart(_, status, headers) {
        answer = `${status} ${headers["x-spendgate-status"] ?? "live"}`;
      },
      onResponseData() {},
      onResponseEnd: () => finish(),
      onResponseError: (_, error) => finish(error),
    };
  }
}
