import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { Flags } from "../../policies/load/load.ts";
import type { Gateway } from "../gateway.ts";
import type { Log } from "../log.ts";
import { keepTicksFast, tuneCollector } from "./tuning.ts";

export const DEFAULT_POLICY = "app.yaml";

export function register(program: Command): void {
  withServeOptions(program.command("serve"))
    .description("run the gateway")
    .action(async (files: string[], flags: Flags) => {
      await serve(files, flags);
    });
}

export function withServeOptions(command: Command): Command {
  return command
    .argument("[FILE...]", `policy files, merged in order (default: ${DEFAULT_POLICY})`)
    .option("--upstream <URL>", "serve this upstream at /")
    .option("--tool <NAME>", "the tool that every call to --upstream is")
    .option("--listen <HOST:PORT>", "where agents call (default: 127.0.0.1:8080)")
    .option("--admin <HOST:PORT>", "metrics, health, the admin API and the page (default: 127.0.0.1:9464)")
    .option("--store <STORE>", "a directory, memory, or a redis:// URL (default: .spendgate)")
    .option("--audit <FILE>", "write the audit log here; - is stdout")
    .option("--shadow", "refuse nothing, and record what would have been refused")
    .option("--trust-network", "inject credentials off loopback for callers with no key");
}

/** Resolves once the gateway is listening. It then runs until a signal stops it. */
export async function serve(named: readonly string[], flags: Flags): Promise<Gateway> {
  keepTicksFast();
  const [{ openLog }, { startGateway }] = await Promise.all([import("../log.ts"), import("../gateway.ts")]);
  const log = await openLog(process.env.SPENDGATE_LOG_LEVEL || "info");
  // With an upstream and no policy at all, the gateway only measures.
  const bare = (flags.upstream ?? process.env.SPENDGATE_UPSTREAM) && !existsSync(DEFAULT_POLICY);
  const files = named.length > 0 || bare ? named : [DEFAULT_POLICY];
  const gateway = await startGateway({ files, flags, env: process.env, log });
  const { hooks, limits, settings } = gateway.runtime.policy();
  handleSignals(gateway, log);
  tuneCollector();
  if (hooks.length + limits.length === 0)
    log.warn("The policy has no hooks or limits: calls are measured, and nothing is capped");
  if (settings.shadow) log.warn("Shadow mode: nothing is refused");
  log.info({ url: gateway.url, adminUrl: gateway.adminUrl, hooks: hooks.length, limits: limits.length }, "Listening");
  return gateway;
}

function handleSignals(gateway: Gateway, log: Log): void {
  let stoppingSinceMs: number | undefined;
  const stop = (signal: string): void => {
    // npm passes a terminal's Ctrl-C on, so the first arrives twice.
    if (stoppingSinceMs !== undefined && Date.now() - stoppingSinceMs > 500) process.exit(1);
    if (stoppingSinceMs !== undefined) return;
    stoppingSinceMs = Date.now();
    log.info({ signal, inFlight: gateway.runtime.state().inFlight }, "Draining");
    gateway.close(gateway.runtime.policy().settings.drainTimeoutMs).then(
      () => process.exit(0),
      (error: unknown) => {
        log.error({ err: error }, "Could not stop cleanly");
        process.exit(1);
      },
    );
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
  process.on("SIGHUP", () => void gateway.reload());
}
