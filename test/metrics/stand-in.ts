import { readPolicy } from "../../gateway/config.ts";
import { silentLog } from "../../gateway/log.ts";
import { Metrics } from "../../gateway/metrics/metrics.ts";
import { openStore } from "../../gateway/stores/open.ts";
import { NO_CHARGE } from "../../policies/usage.ts";
import { policyFile } from "../support/gateway.ts";
import { policyFor } from "../support/observe.ts";

/** Metrics over a real policy and store, with no proxy: the test supplies the outcomes and the state. */
export async function standIn(t, settings = {}) {
  const config = policyFor({ url: "http://127.0.0.1:9" }, settings);
  const policy = await readPolicy([policyFile(t, config)], { env: {}, flags: {} });
  const store = await openStore("memory", { log: silentLog, maxSessions: 1000, cacheBytes: 1024 });
  t.after(() => store.close());
  const state = {
    ready: true,
    inFlight: 0,
    waiting: [],
    reloads: { ok: 0, failed: 0, lastFailed: false },
    rejected: new Map(),
  };
  const runtime = { store, log: silentLog, policy: () => policy, state: () => state, audit() {} };
  return { runtime, state, metrics: new Metrics(runtime) };
}

export function outcome({ tenant = "acme", session = "s", model = "", charge, ...rest } = {}) {
  return {
    kind: "forwarded",
    call: {
      caller: { tenant, session },
      upstream: "web",
      model,
      estimate: { tokens: 0, nanodollars: 5e6, metered: false },
    },
    tool: "web.search",
    decidedAtMs: 0,
    settledAtMs: 0,
    waitedMs: 0,
    end: { durationMs: 30, error: undefined },
    unsent: false,
    charge: { ...NO_CHARGE, nanodollars: 5e6, ...charge },
    outgrewHold: false,
    fired: [],
    limits: [],
    ...rest,
  };
}
