/** Puts a gateway together, and takes it apart. */

import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { findMisnamed } from "../policies/check/holes.ts";
import { parseAddress } from "../policies/load/address.ts";
import type { Flags } from "../policies/load/load.ts";
import type { Policy } from "../policies/policy.ts";
import { createAdminServer } from "./admin/server.ts";
import type { AuditLog } from "./audit/log.ts";
import { readPolicy } from "./config.ts";
import { FileWatch } from "./file-watch.ts";
import type { Log } from "./log.ts";
import { Metrics } from "./metrics/metrics.ts";
import { isLoopback } from "./proxy/browser.ts";
import { Connections } from "./proxy/connections.ts";
import { Pipeline } from "./proxy/pipeline.ts";
import { AgentServer } from "./proxy/server.ts";
import { buildSite, type Site } from "./proxy/site.ts";
import { Reloader } from "./reload.ts";
import type { Runtime } from "./runtime.ts";
import { openStore } from "./stores/open.ts";
import type { Store, StoreSizes } from "./stores/store.ts";

const DEFAULT_STORE = ".spendgate";
const DRAIN_POLL_MS = 10;

export interface GatewayOptions {
  readonly files: readonly string[];
  readonly flags: Flags;
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly log: Log;
  /** Stands in for the store's clock. */
  readonly clock?: () => number;
  /** How long a caller may stall. */
  readonly stallMs?: number;
}

export interface Gateway {
  readonly url: string;
  readonly adminUrl: string;
  readonly runtime: Runtime;
  /** Reads the files again and reopens the audit log. False if the last good policy was kept. */
  reload(): Promise<boolean>;
  /** Gives calls in flight `drainMs` to finish, breaks off the rest, settles them all, and closes the store. */
  close(drainMs?: number): Promise<void>;
}

export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  /** Undone last to first. */
  const opened: (() => unknown)[] = [];
  const undo = async (): Promise<void> => {
    for (const close of opened.splice(0).reverse()) await close();
  };
  try {
    return await assemble(options, opened, undo);
  } catch (error) {
    await undo();
    throw error;
  }
}

async function assemble(
  { files, flags, env, log, clock, stallMs }: GatewayOptions,
  opened: (() => unknown)[],
  undo: () => Promise<void>,
): Promise<Gateway> {
  const connections = new Connections(env);
  opened.push(() => connections.close());
  let loopback: boolean | undefined;
  const load = async (): Promise<Site> => {
    const policy = await readPolicy(files, { env, flags });
    loopback ??= isLoopback(parseAddress(policy.settings.listen).host);
    for (const { id, reason } of policy.skipped) log.info(`Skipping hook ${id}: ${reason}`);
    for (const hole of findMisnamed(policy)) log.warn(hole);
    return buildSite(policy, connections, loopback);
  };
  const watch = new FileWatch(files);
  opened.push(() => watch.close());
  const site = await load();
  const { settings } = site.policy;

  const store = await openStore(storeLocation(site.policy, env), { ...sizesOf(site.policy), log, clock });
  opened.push(() => store.close());
  const policy = (): Policy => pipeline.site.policy;
  let secrets = site.policy.secrets;
  const audit = await openAudit(settings.audit, store, log, () => secrets);
  opened.push(() => audit?.close());

  const pipeline: Pipeline = new Pipeline(site, store, log, (outcome) => {
    metrics.record(outcome);
    // After the other replies of this turn have gone, so that their lines are all made in one go.
    if (audit !== undefined) void Promise.resolve(outcome).then(audit.call);
  });
  let ready = true;
  const runtime: Runtime = {
    store,
    log,
    policy,
    state: () => ({
      ready,
      inFlight: pipeline.inFlight,
      waiting: pipeline.queues.state(),
      reloads: reloader.counts,
      rejected: pipeline.rejected,
      audit: audit?.health(),
    }),
    audit: (event, details) => audit?.event(event, { ...details, seq: pipeline.admitter.nextSeq() }),
  };
  const metrics = new Metrics(runtime);
  const reloader = new Reloader(files, runtime, load, (next) => {
    pipeline.site = next;
    pipeline.queues.reload(next.plans);
    secrets = next.policy.secrets;
    store.resize(sizesOf(next.policy));
  });
  watch.onEdit(() => void reloader.reload());
  opened.push(() => {
    watch.close();
    return reloader.finished();
  });

  const token = env.SPENDGATE_ADMIN_TOKEN || undefined;
  const admin = createAdminServer(runtime, metrics, { token, loopback: isLoopback(parseAddress(settings.admin).host) });
  opened.push(() => admin.close().closeAllConnections());
  const agents = new AgentServer((req, res, socket) => pipeline.serve(req, res, socket), stallMs);
  const until = async (done: () => boolean, ms: number): Promise<void> => {
    for (const endMs = performance.now() + ms; !done() && performance.now() < endMs; ) await sleep(DRAIN_POLL_MS);
  };
  opened.push(() => {
    agents.destroy();
    // With their callers gone, the calls that are left end at once. They must settle before the store closes.
    return until(() => pipeline.inFlight === 0, 5000);
  });
  const url = await listen(agents.http, settings.listen, "--listen");
  const adminUrl = await listen(admin, settings.admin, "--admin");

  let closing: Promise<void> | undefined;
  const close = async (drainMs: number): Promise<void> => {
    ready = false;
    agents.drain();
    const idle = (): boolean => pipeline.inFlight === 0 && !agents.sending;
    // Calls that are still waiting near the end get their refusal or fallback, not a broken connection.
    await until(idle, drainMs * 0.9);
    pipeline.queues.flush();
    await until(idle, drainMs * 0.1);
    await undo();
  };
  return {
    url,
    adminUrl,
    runtime,
    reload: () => {
      audit?.reopen();
      return reloader.reload();
    },
    close: (drainMs = 0) => {
      closing ??= close(drainMs);
      return closing;
    },
  };
}

function sizesOf({ settings }: Policy): StoreSizes {
  return { maxSessions: settings.maxSessions, cacheBytes: settings.cache.maxBytes };
}

function storeLocation({ settings }: Policy, env: GatewayOptions["env"]): string {
  if (settings.store === undefined && env.SPENDGATE_REQUIRE_STORE) {
    throw new Error(
      "No store is set, and replicas that each count alone would multiply every cap. " +
        "Set SPENDGATE_STORE to a redis:// URL, or for a single gateway to a directory on a volume.",
    );
  }
  return settings.store ?? DEFAULT_STORE;
}

async function openAudit(
  target: string | undefined,
  store: Store,
  log: Log,
  secrets: () => readonly string[],
): Promise<AuditLog | undefined> {
  if (target === undefined) return undefined;
  const { openAuditLog } = await import("./audit/log.ts");
  return openAuditLog(target, { log, secrets, nowMs: () => store.nowMs() });
}

async function listen(server: Server, address: string, flag: string): Promise<string> {
  try {
    await once(server.listen({ ...parseAddress(address), backlog: 4096 }), "listening");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Error(
      `Can't listen on ${address}: ${code === "EADDRINUSE" ? "it is in use" : message}. Choose another with ${flag}.`,
    );
  }
  const bound = server.address() as AddressInfo;
  return `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
}
