/** The paid APIs. They keep their own record of what arrived, and it is what the gateway is judged by. */

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { loopback } from "../rig/rig.ts";
import { PRICE, SLOTS, TENANTS } from "./policy.ts";

export const KINDS = ["web", "llm", "stream", "kit", "slow"] as const;
export type Kind = (typeof KINDS)[number];
/** `gather` is answered once every slot is taken at the same time. */
export type Fate = "ordinary" | "hang-up" | "error" | "reset" | "cut" | "gather";
/** The header in which the load says `kind fate tenant session`. */
export const LABEL = "x-soak";
export const OUTPUT_TOKENS = 50;

const INPUT_TOKENS = 20;
/** A session's record outlasts its last possible call by far, and is then dropped so that memory stays bounded. */
const GENERATION_MS = 90_000;
const GATHER_MS = 5000;
const JSON_TYPE = { "content-type": "application/json" };

const event = (data: { type: string; [member: string]: unknown }): string =>
  `event: ${data.type}\ndata: ${JSON.stringify(data)}\n\n`;
const message = (output_tokens: number, content: unknown[]): object => ({
  ...{ id: "msg_1", type: "message", role: "assistant", model: "soak-model", content },
  usage: { input_tokens: INPUT_TOKENS, output_tokens },
});
const words = { type: "text", text: "All work and no play. ".repeat(8) };
const STREAM_HEAD = event({ type: "message_start", message: message(1, []) });
const BODIES: Record<Kind, string> = {
  web: JSON.stringify({ results: Array(5).fill(words) }),
  llm: JSON.stringify(message(OUTPUT_TOKENS, [words])),
  stream:
    event({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "All work. " } }).repeat(8) +
    event({ type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: OUTPUT_TOKENS } }) +
    event({ type: "message_stop" }),
  kit: JSON.stringify({ jsonrpc: "2.0", id: 1, result: { content: [words] } }),
  slow: JSON.stringify({ done: true }),
};

type Use = Record<"searches" | "toolCalls" | "microdollars", number>;

export class Upstream {
  readonly calls = { web: 0, llm: 0, kit: 0, slow: 0 };
  /** The most that any one session has had. */
  readonly most: Use = { searches: 0, toolCalls: 0, microdollars: 0 };
  mostAtOnce = 0;
  mostGathered = 0;
  smallSearches = 0;
  billedMicrodollars = 0;
  /** How long a call keeps its slot. */
  slowMs = 1;
  #atOnce = 0;
  #sessions = new Map<string, Use>();
  #older = new Map<string, Use>();
  readonly #gathered = new Set<() => void>();
  readonly #server = createServer({ keepAliveTimeout: 600_000 }, (req, res) => this.#serve(req, res));
  readonly #forgetting = setInterval(() => {
    [this.#older, this.#sessions] = [this.#sessions, new Map()];
  }, GENERATION_MS);

  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return loopback((this.#server.address() as AddressInfo).port);
  }

  async close(): Promise<void> {
    clearInterval(this.#forgetting);
    this.#server.close().closeAllConnections();
  }

  #serve(req: IncomingMessage, res: ServerResponse): void {
    const [kind, fate, tenant, session] = String(req.headers[LABEL]).split(" ") as [Kind, Fate, string, string];
    req.resume();
    this.#record(kind, fate, tenant, session);
    if (fate === "error") res.writeHead(500, JSON_TYPE).end('{"error":{"message":"Overloaded"}}');
    else if (fate === "reset") res.destroy();
    else if (kind === "slow" && fate !== "hang-up") this.#occupy(res, fate);
    else answer(res, kind, fate);
  }

  #record(kind: Kind, fate: Fate, tenant: string, session: string): void {
    this.calls[kind === "stream" ? "llm" : kind]++;
    if (kind === "web") {
      this.#add(session, "searches", 1);
      if (tenant === TENANTS[0]) this.smallSearches++;
    } else if (kind === "kit") this.#add(session, "toolCalls", 1);
    else if (kind !== "slow" && fate !== "error" && fate !== "reset") {
      const cost = INPUT_TOKENS * PRICE.input + (fate === "ordinary" ? OUTPUT_TOKENS * PRICE.output : 0);
      this.billedMicrodollars += cost;
      this.#add(session, "microdollars", cost);
    }
  }

  #add(session: string, what: keyof Use, amount: number): void {
    const use = this.#sessions.get(session) ??
      this.#older.get(session) ?? { searches: 0, toolCalls: 0, microdollars: 0 };
    this.#sessions.set(session, use);
    use[what] += amount;
    this.most[what] = Math.max(this.most[what], use[what]);
  }

  /** Calls that hang up are left out: the next call may arrive before the news that their socket has closed. */
  #occupy(res: ServerResponse, fate: Fate): void {
    let left = false;
    const leave = (): void => {
      if (left) return;
      left = true;
      this.#atOnce--;
      this.#gathered.delete(leave);
      clearTimeout(timer);
      answer(res, "slow", fate);
    };
    const timer = setTimeout(leave, fate === "gather" ? GATHER_MS : this.slowMs);
    res.once("close", leave);
    this.mostAtOnce = Math.max(this.mostAtOnce, ++this.#atOnce);
    if (fate !== "gather") return;
    this.mostGathered = Math.max(this.mostGathered, this.#gathered.add(leave).size);
    if (this.#gathered.size === SLOTS) for (const release of this.#gathered) release();
  }
}

/** A reply that is hung up on or cut never gets past its first part. */
function answer(res: ServerResponse, kind: Kind, fate: Fate): void {
  const streams = kind === "stream";
  const body = BODIES[kind];
  res.writeHead(
    200,
    streams ? { "content-type": "text/event-stream" } : { ...JSON_TYPE, "content-length": body.length },
  );
  if (fate === "hang-up" || fate === "cut") {
    res.write(streams ? STREAM_HEAD : body.slice(0, 5), () => fate === "cut" && res.destroy());
  } else if (streams) res.write(STREAM_HEAD, () => res.end(body));
  else res.end(body);
}
