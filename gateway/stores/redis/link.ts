import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Log } from "../../log.ts";
import { Connection } from "./connection.ts";
import type { RedisTarget } from "./url.ts";

const RETRY_MS = 100;
const MAX_RETRY_MS = 500;
const CLOSED = new Error("the store has closed");

/** Errors that waiting will not cure, and what to say about each. */
const MISCONFIGURATIONS: readonly (readonly [RegExp, string])[] = [
  [/^UNFIT (.*)/s, "$1"],
  [/.*(WRONGPASS|invalid password).*/s, "refused the user name or password in the URL"],
  [/.*NOAUTH.*/s, "needs a password: write redis://:PASSWORD@HOST, and sentinel_password= for a Sentinel's own"],
  [/^(NOPERM.*|.*(?:ACL failure|user executing the script).*)/s, "does not allow this user what spendgate needs: $1"],
  [/^MOVED .*/s, "is part of a cluster: use redis+cluster://"],
  [/.*cluster support disabled.*/s, "is not a cluster: use redis://"],
  [/.*DB index is out of range.*/s, "has no database of that number"],
  [/(.*certificate.*)/s, "failed the TLS handshake: $1. The URL takes files as ca=, cert= and key="],
];

/** Replies can be megabytes, so the cache has a connection of its own and never holds up an admission. */
export interface Connections {
  readonly main: Connection;
  readonly bulk: Connection;
  /** Aborts when either closes. */
  readonly lost: AbortSignal;
}

/** What a link connects for. */
export interface Work {
  /** Makes fresh connections fit for use. */
  prepare(connections: Connections): Promise<void>;
  /** Works until it fails, or until the store has closed. */
  serve(connections: Connections): Promise<void>;
  /** The connections have been given up. */
  interrupt(reason: string): void;
}

/** Keeps a pair of connections to the primary, replacing both whenever anything goes wrong. */
export class Link {
  /** Set while the connections are prepared. */
  connections: Connections | undefined;
  private readonly target: RedisTarget;
  private readonly clock: (() => number) | undefined;
  private readonly log: Log;
  private readonly work: Work;
  private readonly stopping = new AbortController();
  private abandon: (cause: Error) => void = () => {};
  private running: Promise<void> | undefined;

  constructor(target: RedisTarget, clock: (() => number) | undefined, log: Log, work: Work) {
    this.target = target;
    this.clock = clock;
    this.log = log;
    this.work = work;
  }

  /**
   * Resolves at the first prepared connection. A gateway that started without one could not tell an outage from
   * a mistyped address, and would replace working gateways or, failing open, leave every cap off.
   */
  start(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.running = this.keepConnected(resolve, reject);
    });
  }

  /** Lets `serve` finish for up to `graceMs`. */
  async stop(graceMs: number): Promise<void> {
    this.stopping.abort();
    const timer = setTimeout(() => this.abandon(CLOSED), graceMs);
    await this.running;
    clearTimeout(timer);
  }

  private async keepConnected(started: () => void, failedToStart: (error: Error) => void): Promise<void> {
    let giveUpAtMs = performance.now() + this.target.startWaitMs;
    let reported: string | undefined;
    let retryMs = 0;
    const onPrepared = (): void => {
      if (reported) this.log.info(`Redis at ${this.target.name} is back`);
      [giveUpAtMs, reported, retryMs] = [Number.POSITIVE_INFINITY, undefined, 0];
      started();
    };
    for (;;) {
      // After a stop, one more attempt may still deliver what is owed.
      const lastAttempt = this.stopping.signal.aborted;
      const error = await this.attempt(onPrepared);
      if (error === undefined) return;
      const { reason, lasting } = this.explain(error);
      this.work.interrupt(reason);
      const starting = giveUpAtMs < Number.POSITIVE_INFINITY;
      if (starting && (lasting || performance.now() >= giveUpAtMs)) return failedToStart(new Error(reason));
      if (lastAttempt || error === CLOSED) return;
      if (!starting && (reported === undefined || (lasting && reason !== reported))) {
        this.log.error(reason);
        reported = reason;
      }
      await sleep(retryMs, undefined, { signal: this.stopping.signal }).catch(() => {});
      retryMs = Math.min(retryMs + RETRY_MS, MAX_RETRY_MS);
    }
  }

  /** Returns why it ended, unless the work is done. */
  private async attempt(onPrepared: () => void): Promise<Error | undefined> {
    const losing = new AbortController();
    const abandon = (cause?: Error): void => {
      losing.abort(cause);
      main.close();
      bulk.close();
    };
    const main = new Connection(this.target, this.clock, abandon);
    const bulk = new Connection(this.target, this.clock, abandon);
    const connections = { main, bulk, lost: losing.signal };
    this.abandon = abandon;
    try {
      await Promise.race([Promise.all([main.open(), bulk.open()]), once(losing.signal, "abort")]);
      await this.work.prepare(connections);
      this.connections = connections;
      onPrepared();
      await this.work.serve(connections);
      return undefined;
    } catch (error) {
      return (losing.signal.reason ?? error) as Error;
    } finally {
      this.connections = undefined;
      abandon();
    }
  }

  private explain(error: Error & { code?: string }): { reason: string; lasting: boolean } {
    const { name } = this.target;
    // A server quotes the arguments of a command it doesn't know, and those of AUTH are the password.
    const message = (error.message || (error.code ?? "")).replace(/, with args beginning with.*/s, "");
    const known = MISCONFIGURATIONS.find(([pattern]) => pattern.test(message));
    const problem = known ? message.replace(...known) : `is unavailable: ${message}`;
    return { reason: `Redis at ${name} ${problem}`, lasting: known !== undefined };
  }
}
