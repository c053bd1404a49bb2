/**
 * `npm run soak`: runs the built gateway under mixed traffic, hang-ups, upstream failures, reloads and `kill -9`, and
 * then checks it against the upstream's own record.
 */

import { execFileSync } from "node:child_process";
import { availableParallelism, constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError } from "commander";
import { LOAD_CORE, onPath, Rig, until } from "./rig/rig.ts";
import { checks, type Findings, type Sample } from "./soak/checks.ts";
import { Gateway } from "./soak/gateway.ts";
import { CALLS_PER_SESSION, Load, SLOW_SHARE } from "./soak/load.ts";
import { policyText, SEARCHES, SESSION_TTL_MS, SLOTS, TENANTS } from "./soak/policy.ts";
import { Upstream } from "./soak/upstream.ts";

/** When the gateway is killed, as shares of the run. The rest is left whole, so that a leak has time to show. */
const KILLS = [0.06, 0.13, 0.2, 0.27, 0.34];
const RELOAD_EVERY_MS = 10_000;
const SAMPLE_EVERY_MS = 1000;
const CALIBRATION = { warmUpMs: 8000, measureMs: 8000, inFlight: 128, sessionsForRate: 8000 };

interface Scene {
  readonly upstream: Upstream;
  readonly gateway: Gateway;
  readonly load: Load;
}

async function withScene<T>(rate: number, smallSearches: number, play: (scene: Scene) => Promise<T>): Promise<T> {
  const rig = new Rig();
  try {
    const upstream = new Upstream();
    rig.beforeClose(() => upstream.close());
    const url = await upstream.listen();
    const gateway = new Gateway(rig, (edition) => policyText(url, smallSearches, edition));
    await gateway.start();
    const load = new Load(gateway.url, rate);
    rig.beforeClose(() => load.close());
    return await play({ upstream, gateway, load });
  } finally {
    await rig.close();
  }
}

/** Calls for each second of the gateway's CPU time, so that a load that can't fill its core doesn't lower the figure. */
function topRate(): Promise<number> {
  const { warmUpMs, measureMs, inFlight, sessionsForRate } = CALIBRATION;
  return withScene(sessionsForRate, 1e9, async ({ gateway, load }) => {
    const after = async (ms: number): Promise<{ calls: number; seconds: number }> => {
      await load.run(1e6, ms, inFlight);
      return { calls: load.sent, seconds: (await gateway.metrics())("process_cpu_seconds_total") };
    };
    const [from, to] = [await after(warmUpMs), await after(measureMs)];
    await until("the last calls to end", async () => load.inFlight === 0);
    return (to.calls - from.calls) / (to.seconds - from.seconds);
  });
}

/** Kills, reloads and samples, one at a time. Gives the samples since the last kill. */
async function meddle({ gateway, load }: Scene, forMs: number): Promise<Sample[]> {
  const startMs = performance.now();
  const elapsedMs = (): number => performance.now() - startMs;
  let [kills, reloads, minutes] = [0, 0, 0];
  let samples: Sample[] = [];
  while (elapsedMs() < forMs) {
    await sleep(SAMPLE_EVERY_MS);
    const residentBytes = (await gateway.metrics())("process_resident_memory_bytes");
    const storeBytes = gateway.storeBytes();
    samples.push({ residentBytes, storeBytes });
    if (elapsedMs() > (minutes + 1) * 60_000) {
      const sizes = [residentBytes, storeBytes].map((bytes) => Math.round(bytes / 2 ** 20));
      console.error(`minute ${++minutes}: ${load.sent} calls, ${sizes[0]} MiB resident, ${sizes[1]} MiB stored`);
    }
    if (elapsedMs() > (KILLS[kills] ?? Infinity) * forMs) {
      await load.across(() => gateway.crashAndRestart());
      [kills, samples] = [kills + 1, []];
    } else if (elapsedMs() > (reloads + 1) * RELOAD_EVERY_MS) {
      await gateway.reloadAndRotate();
      reloads++;
    }
  }
  console.log(`${kills} kills, ${reloads} reloads`);
  return samples;
}

function soak(rate: number, forMs: number): Promise<Findings> {
  // Half of what the tenant would make, so that its count has to survive every kill.
  const smallSearches = Math.ceil((((rate * forMs) / 1000 / CALLS_PER_SESSION) * SEARCHES) / TENANTS.length / 2);
  return withScene(rate, smallSearches, async (scene) => {
    const { upstream, gateway, load } = scene;
    const drained = (): Promise<void> => until("the last calls to end", async () => load.inFlight === 0);
    // Half the slots are taken on average, so calls often queue and the queue never grows for good.
    upstream.slowMs = Math.min(500, (1000 * SLOTS) / 2 / (rate * SLOW_SHARE));
    const [due, samples] = await Promise.all([load.run(rate, forMs), meddle(scene, forMs)]);
    await drained();
    for (let slot = 0; slot < SLOTS; slot++) load.send("slow", "gather");
    await drained();
    await sleep(SESSION_TTL_MS + 2000);
    const metric = await gateway.metrics();
    const left = { requests: metric("spendgate_requests_in_flight"), sessions: metric("spendgate_sessions_active") };
    const report = await gateway.report();
    await gateway.stop();
    return { upstream, load, audit: gateway.audit, report, due, smallSearches, samples, left };
  });
}

const atLeast = (least: number) => (text: string) => {
  if (Number.isFinite(Number(text)) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`It must be a number, and at least ${least}.`);
};

const program: Command = new Command("npm run soak --")
  .option("--minutes <N>", "how long it runs", atLeast(1), 15)
  .option("--rate <N>", "calls a second (default: half the gateway's top rate for this traffic)", atLeast(100))
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse();
const options = program.opts<{ minutes: number; rate?: number }>();
if (!onPath("taskset") || availableParallelism() < 2) program.error("the soak needs Linux, taskset and two cores");
execFileSync("taskset", ["--all-tasks", "--cpu-list", "--pid", LOAD_CORE, String(process.pid)]);
// Exiting is what stops the gateway and clears up its files.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
  process.on(signal, () => process.exit(128 + constants.signals[signal]));

const rate = options.rate ?? Math.round((await topRate()) / 2);
console.log(
  `${options.minutes} min at ${rate} calls a second${options.rate ? "" : ", half the top rate for this traffic"}`,
);
for (const [name, passed, figures] of checks(await soak(rate, options.minutes * 60_000))) {
  console.log(`${passed ? "ok    " : "FAILED"} ${name.padEnd(36)} ${figures}`);
  if (!passed) process.exitCode = 1;
}
