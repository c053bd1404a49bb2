/** A contender that is running in a row, and the checks that keep it from being fast by not doing the work. */

import assert from "node:assert/strict";
import { CAP, type Contender, type Instance } from "../contenders/contender.ts";
import { type Gateway, isGateway, type Metrics, scrape } from "../contenders/spendgate.ts";
import { Client, type Reply } from "../load/client.ts";
import { idsOf, repeatedSearch, type Traffic } from "../load/traffic.ts";
import { cpuUs, memoryMB } from "../rig/proc.ts";
import { until } from "../rig/rig.ts";
import { type StartUpstream, startRedis, type Upstream } from "../rig/upstreams.ts";
import type { Run } from "../row.ts";
import { sum } from "./statistics.ts";

export interface Entry {
  readonly contender: Contender;
  /** The contender's name unless given. */
  readonly label?: string;
  /** The row's unless given. */
  readonly traffic?: Traffic;
  /** Whether it counts in a Redis of its own. */
  readonly redis?: boolean;
  /** Processes that share the contender's core and its Redis, each with its own load. */
  readonly processes?: number;
}

export interface Field {
  readonly upstream: StartUpstream;
  readonly traffic: Traffic;
  readonly entries: readonly Entry[];
}

/** Call numbers are this far apart for each process, so that none shares a query or a rotating session. */
const CALLS_APART = 1e10;
const SAMPLE_SESSION = "9".repeat(12);

export class Entrant {
  readonly label: string;
  readonly traffic: Traffic;
  readonly gateways: readonly Gateway[];
  readonly clients: readonly [Client, ...Client[]];
  readonly #pids: readonly number[];
  readonly #upstream: Upstream;
  #lastInFlight = 0;

  constructor(run: Run, label: string, traffic: Traffic, upstream: Upstream, instances: readonly Instance[]) {
    const [first, ...others] = instances.map((one, i) => new Client(run.rig, one, traffic, (i + 1) * CALLS_APART));
    assert(first);
    this.label = label;
    this.traffic = traffic;
    this.gateways = instances.filter(isGateway);
    this.clients = [first, ...others];
    this.#pids = instances.flatMap(({ pid }) => pid ?? []);
    this.#upstream = upstream;
  }

  cpuUs(): number {
    return sum(this.#pids.map(cpuUs));
  }

  peakMB(): number | undefined {
    return this.#pids.length === 0 ? undefined : sum(this.#pids.map((pid) => memoryMB(pid)));
  }

  /** Checks whole replies. Where there is a cap, a session runs into it. */
  async sample(): Promise<void> {
    const [client] = this.clients;
    if (!this.traffic.capped || this.#pids.length === 0) return this.checkReply(await client.call(client.nextIds()));
    const call = (): Promise<Reply> => client.call({ ...client.nextIds(), session: SAMPLE_SESSION, group: "000" });
    for (let calls = 1; calls <= CAP; calls++) {
      const reply = await call();
      this.checkReply(reply);
      const warned = "x-spendgate-message" in reply.headers;
      assert.equal(warned, calls === 5 && this.gateways.length > 0, `${this.label}: the warning on call ${calls}`);
    }
    const { status, headers } = await call();
    assert(status === 429 || headers["x-spendgate-status"] === "rate_limited", `${this.label} enforces no cap`);
  }

  checkReply({ status, body }: Pick<Reply, "status" | "body">): void {
    const expected = this.traffic.outcome === "refused" ? 429 : 200;
    assert(status === expected, `${this.label} answered ${status}: ${body.slice(0, 300)}`);
    this.traffic.checkBody(body);
  }

  /** Uses up the cap of every session in the walk, which also fills the cache. */
  async spendCaps(): Promise<void> {
    const { walk } = repeatedSearch;
    let next = 0;
    const caller = async (): Promise<void> => {
      while (next < walk.live * CAP) assert.equal((await this.clients[0].call(idsOf(next++, walk))).status, 200);
    };
    await Promise.all(Array.from({ length: 32 }, caller));
  }

  /**
   * Runs `load`, and holds the calls that it saw answered against the upstream's own count and our metrics.
   * Up to `inFlight` more may have been under way when it stopped.
   */
  async audited<T extends { calls: number }>(inFlight: number, load: () => Promise<T>): Promise<T> {
    // The last load's unanswered calls may still be waiting, unread, in sockets.
    const abandoned = inFlight + this.#lastInFlight;
    this.#lastInFlight = inFlight;
    const before = await this.#atRest();
    const result = await load();
    const after = await this.#atRest();
    const grew: Metrics = (name, label) => after.metrics(name, label) - before.metrics(name, label);
    const within = (what: string, count: number, least: number, most: number): void =>
      assert(count >= least && count <= most, `${this.label}: ${count} ${what} for ${calls} replies`);
    const { calls } = result;
    const { outcome, tokens } = this.traffic;
    const forwarded = outcome === "forwarded";
    assert(calls > 0, `${this.label} answered nothing`);
    within("calls upstream", after.sent - before.sent, forwarded ? calls : 0, forwarded ? calls + abandoned : 0);
    if (this.gateways.length === 0) return result;
    within(`${outcome} calls`, grew("spendgate_calls_total", `outcome="${outcome}"`), calls, calls + abandoned);
    within("calls in the metrics", grew("spendgate_calls_total"), calls, calls + abandoned);
    // An abandoned call is charged an estimate, which for a long prompt is more than the upstream would report.
    const most = tokens === 0 ? 0 : calls * tokens + abandoned * (3 * tokens + 1024);
    within("tokens", grew("spendgate_tokens_total"), calls * tokens, most);
    assert.equal(grew("spendgate_spend_usd_total") > 0, forwarded, `${this.label}: dollars charged`);
    return result;
  }

  async #atRest(): Promise<{ sent: number; metrics: Metrics }> {
    let sent = -1;
    const quiet = async (): Promise<boolean> => {
      const earlier = sent;
      sent = await this.#upstream.calls();
      return sent === earlier && (await scrape(this.gateways))("spendgate_requests_in_flight") === 0;
    };
    await until(`${this.label} to finish its calls`, quiet, 30);
    return { sent, metrics: await scrape(this.gateways) };
  }
}

/** Starts each contender that is in the run, with an upstream of its own so that the counts there are its alone. */
export async function enter(run: Run, field: Field): Promise<Entrant[]> {
  const entrants: Entrant[] = [];
  for (const entry of field.entries.filter(({ contender }) => run.includes(contender))) {
    const { contender, label = contender.name, traffic = field.traffic, processes = 1 } = entry;
    const upstream = await field.upstream(run.rig);
    const redis = entry.redis ? await startRedis(run.rig) : undefined;
    const instances: Instance[] = [];
    for (let i = 0; i < processes; i++) {
      const profile = run.profile(processes > 1 ? `${label} ${i + 1}` : label);
      instances.push(await contender.start(run.rig, { upstream, redis, profile }));
    }
    const entrant = new Entrant(run, label, traffic, upstream, instances);
    if (traffic.outcome !== "forwarded") await entrant.spendCaps();
    entrants.push(entrant);
  }
  return entrants;
}

/** Gives every entrant each round in turn, so that a change in the machine's speed falls on all alike. */
export async function interleave<T>(
  entrants: readonly Entrant[],
  rounds: number,
  round: (entrant: Entrant) => Promise<T>,
): Promise<{ entrant: Entrant; results: T[] }[]> {
  const all = entrants.map((entrant) => ({ entrant, results: [] as T[] }));
  for (let i = 0; i < rounds; i++) for (const { entrant, results } of all) results.push(await round(entrant));
  return all;
}
