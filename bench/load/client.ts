/** Sends one kind of traffic to one process, and remembers how far through the sessions it has come. */

import { gunzipSync } from "node:zlib";
import { type Dispatcher, Pool } from "undici";
import { CAP, type Instance } from "../contenders/contender.ts";
import { LOAD_CORE, type Rig, repo } from "../rig/rig.ts";
import { ID_DIGITS, type Ids, idsOf, type Request, STRIDE, type Traffic } from "./traffic.ts";

export interface Flood {
  readonly calls: number;
  readonly bytes: number;
  readonly us: number;
  /** Replies with a status of 400 or more. */
  readonly errorStatuses: number;
  readonly socketErrors: number;
}

export interface Reply {
  readonly status: number;
  readonly headers: Dispatcher.ResponseData["headers"];
  readonly body: string;
}

const mark = (letter: string): string => `${`<${letter}`.padEnd(ID_DIGITS - 1, "_")}>`;
/** What load.lua replaces. */
const MARKS: Ids = { session: mark("S"), query: mark("Q"), group: "<G>" };

export class Client {
  /** The number of the next call, from which its session and query follow. */
  next: number;
  readonly #rig: Rig;
  readonly #instance: Instance;
  readonly #traffic: Traffic;
  readonly #url: URL;
  readonly #pool: Pool;

  constructor(rig: Rig, instance: Instance, traffic: Traffic, first: number) {
    this.next = first;
    this.#rig = rig;
    this.#instance = instance;
    this.#traffic = traffic;
    this.#url = new URL(instance.url);
    this.#pool = new Pool(this.#url.origin);
    rig.beforeClose(() => this.#pool.destroy());
  }

  nextIds(): Ids {
    return idsOf(this.next++, this.#traffic.walk);
  }

  /** A call that is ready to go, so that building it is no part of its latency. */
  prepare(ids: Ids): () => Promise<Dispatcher.ResponseData> {
    const { body, ...request } = this.#request(ids);
    const options = { ...request, body: body === undefined ? undefined : Buffer.from(body) };
    return () => this.#pool.request(options);
  }

  async call(ids: Ids): Promise<Reply> {
    const { statusCode, headers, body } = await this.prepare(ids)();
    const bytes = Buffer.from(await body.arrayBuffer());
    const text = (headers["content-encoding"] === "gzip" ? gunzipSync(bytes) : bytes).toString();
    return { status: statusCode, headers, body: text };
  }

  /** As many calls as the process will take, from wrk. */
  async flood(seconds: number): Promise<Flood> {
    const { walk, connections } = this.#traffic;
    const options = ["-t1", `-c${connections}`, `-d${seconds}s`, "--timeout=60s", "-s", repo("bench/load/load.lua")];
    const numbers = [this.next, walk.live, walk.callsEach, walk.repeats ? CAP : 0, walk.groups, STRIDE].map(String);
    const script = [this.#rig.file("request", this.#template()), ...numbers];
    const output = await this.#rig.start(LOAD_CORE, ["wrk", ...options, this.#url.origin, "--", ...script]).output();
    const { next, ...flood } = JSON.parse(output.slice(output.lastIndexOf("{"))) as Flood & { next: number };
    this.next = next;
    return flood;
  }

  #request(ids: Ids): Request {
    const request = this.#traffic.request(ids);
    const path = this.#url.pathname.replace(/\/$/, "") + request.path;
    return { ...request, path, headers: { ...request.headers, ...this.#instance.headers } };
  }

  #template(): string {
    const { method, path, headers, body } = this.#request(MARKS);
    const all = { host: this.#url.host, ...headers, ...(body && { "content-length": Buffer.byteLength(body) }) };
    const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
    return `${method} ${path} HTTP/1.1\r\n${lines.join("")}\r\n${body ?? ""}`;
  }
}
