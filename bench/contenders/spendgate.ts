import { basename, dirname } from "node:path";
import { stringify } from "yaml";
import { CONTENDER_CORE, freePort, loopback, type Process, type Rig, repo, until } from "../rig/rig.ts";
import { getText } from "../rig/upstreams.ts";
import { packageVersion } from "../rig/versions.ts";
import type { Contender, Instance, Setup } from "./contender.ts";
import type { Policy } from "./policies.ts";

export const CLI = repo("dist/spendgate.js");

export interface Gateway extends Instance {
  readonly pid: number;
  readonly adminUrl: string;
  readonly store: string;
  /** From starting the process to its being ready. */
  readonly startMs: number;
  /** Stops it, and starts another on the same store and ports. */
  restart(signal: NodeJS.Signals): Promise<Gateway>;
}

/** The built gateway, as users run it: the durable store unless there is a Redis, and no flags for Node. */
export function spendgate(policy: Policy): Contender {
  return {
    name: "spendgate",
    version: () => packageVersion("."),
    start: (rig, setup) => startGateway(rig, policy, setup),
  };
}

export function isGateway(instance: Instance): instance is Gateway {
  return instance.adminUrl !== undefined;
}

export function policyFile(rig: Rig, policy: Policy, upstreamUrl: string): string {
  return rig.file("app.yaml", stringify(policy(upstreamUrl), { aliasDuplicateObjects: false }));
}

export async function startGateway(rig: Rig, policy: Policy, { upstream, redis, profile }: Setup): Promise<Gateway> {
  const [port, adminPort] = [await freePort(), await freePort()];
  const adminUrl = loopback(adminPort);
  const store = redis ?? rig.folder("store");
  const addresses = ["--listen", `127.0.0.1:${port}`, "--admin", `127.0.0.1:${adminPort}`];
  const serve = [CLI, "serve", policyFile(rig, policy, upstream.url), ...addresses, "--store", store];
  const env: Record<string, string> = upstream.ca ? { NODE_EXTRA_CA_CERTS: upstream.ca } : {};

  const launch = async (nodeFlags: string[]): Promise<Gateway> => {
    const startedMs = performance.now();
    const server: Process = rig.start(CONTENDER_CORE, [process.execPath, ...nodeFlags, ...serve], env);
    // Only a process that exits by itself writes its profile.
    if (nodeFlags.length > 0) rig.beforeClose(() => server.stop("SIGTERM"));
    await Promise.all([server.listening(port), server.listening(adminPort)]);
    await until("the gateway to be ready", async () => (await getText(`${adminUrl}/readyz`)).trim() === "ready");
    const startMs = performance.now() - startedMs;
    const restart = (signal: NodeJS.Signals): Promise<Gateway> => server.stop(signal).then(() => launch([]));
    return { url: `${loopback(port)}/api`, pid: server.pid, adminUrl, store, startMs, restart };
  };
  return launch(
    profile
      ? ["--cpu-prof", `--cpu-prof-dir=${dirname(profile)}`, `--cpu-prof-name=${basename(profile)}.cpuprofile`]
      : [],
  );
}

/** The sum of a metric's series, over those whose labels include the text `label`. */
export type Metrics = (name: string, label?: string) => number;

export async function scrape(gateways: readonly Gateway[]): Promise<Metrics> {
  const pages = await Promise.all(gateways.map(({ adminUrl }) => getText(`${adminUrl}/metrics`)));
  const lines = pages.join("\n").split("\n");
  return (name, label = "") =>
    lines
      .filter((line) => (line.startsWith(`${name}{`) || line.startsWith(`${name} `)) && line.includes(label))
      .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(" "))), 0);
}
