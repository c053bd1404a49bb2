import { stringify } from "yaml";
import { Admitter, alone } from "../../../gateway/admission/admitter.ts";
import { silentLog } from "../../../gateway/log.ts";
import { openMemoryStore } from "../../../gateway/stores/memory.ts";
import { Plans } from "../../../policies/engine/plan.ts";
import { loadPolicy } from "../../../policies/load/load.ts";
import { amountOf } from "../../../policies/txn.ts";
import { NO_CHARGE } from "../../../policies/usage.ts";
import { CENT } from "./arbitraries.ts";

/** What a provider bills for a call that the policy doesn't price. */
const UNKNOWN_PRICE = 99 * CENT;

/**
 * The real loader, engine and memory store, on a clock that the test moves. Two gateways share the store, and each
 * sees a row only as it stood at its own last commit, as with Redis.
 */
export async function openWorld(document, startMs) {
  const policy = await loadPolicy([{ file: "app.yaml", text: stringify(document, { aliasDuplicateObjects: false }) }], {
    env: {},
  });
  const plans = new Plans(policy);
  const clock = { nowMs: startMs };
  const store = openMemoryStore({ log: silentLog, maxSessions: 1000, cacheBytes: 1024, clock: () => clock.nowMs });
  const views = [new Map(), new Map()];
  const touched = new Set();

  function admitter(gateway, lag) {
    const view = views[gateway];
    const commit = async (txn) => {
      for (let turn = 0; turn < lag; turn++) await undefined;
      const result = store.commit(txn);
      for (const { key } of txn.rows) {
        touched.add(key);
        view.set(key, structuredClone({ ...store.peek(key) }));
      }
      return result;
    };
    return new Admitter({ nowMs: store.nowMs, peek: (key) => view.get(key) ?? {}, commit }, silentLog);
  }

  /** Gives a record of the call. `rule` is what stopped it, if anything did. */
  async function call({ upstream, name, tenant, session, run, deep = false, hold = 1, gateway = 0, lag = 0 }) {
    const plan = plans.for(
      policy.upstreams.find((one) => one.name === upstream),
      name,
    );
    const metered = upstream === "llm";
    const estimate = plan.price(metered ? { tokens: hold * 60, nanodollars: hold * 2 * CENT, metered } : undefined);
    const caller = { tenant, session, sessionNamed: true, runId: run, credential: "" };
    const request = {
      caller,
      upstream,
      tool: name,
      model: "",
      estimate,
      params: () => ({ deep }),
      fingerprint: () => name,
    };
    const through = admitter(gateway, lag);
    const verdict = await through.attempt(request, plan, alone(0));
    const { type, refusal, obstacle } = verdict.decision;
    const held = { tokens: estimate.tokens, usd: estimate.nanodollars ?? 0 };
    const record = {
      ...{ upstream, name, tenant, session, run, deep, metered, held },
      priced: estimate.nanodollars !== undefined,
      rule: (refusal ?? obstacle?.refusal)?.rule,
      inFlight: type === "forward",
      atMs: clock.nowMs,
      endedMs: undefined,
      charged: held,
      billed: estimate.nanodollars ?? UNKNOWN_PRICE,
      async end({ share = 1, unsent = false } = {}) {
        const part = unsent ? 0 : metered ? share : 1;
        const charged = { tokens: Math.round(held.tokens * part), usd: Math.round(held.usd * part) };
        Object.assign(record, {
          inFlight: false,
          unsent,
          endedMs: clock.nowMs,
          charged,
          billed: Math.round(record.billed * part),
        });
        const charge = { ...NO_CHARGE, inputTokens: charged.tokens, nanodollars: charged.usd };
        const end = { httpStatus: 200, durationMs: 0, tokens: charged.tokens, nanodollars: charged.usd };
        await through.settle(verdict, { end, charge, abandoned: false, pauseMs: 0 });
      },
    };
    return record;
  }

  /** Every count in the store, but those that throttle a hook, which is meant to count its refusals. */
  function counters() {
    const rows = [...touched].filter((key) => !key.startsWith("h:"));
    const entries = rows.flatMap((key) =>
      Object.entries(store.peek(key)).map(([field, value]) => [`${key} ${field}`, amountOf(value, clock.nowMs)]),
    );
    return Object.fromEntries(entries.filter(([, amount]) => amount !== 0));
  }

  return { policy, clock, call, counters, close: () => store.close() };
}

/** Plays the traffic, and gives the policy and every admitted call. `afterStep` may throw. */
export async function play({ document, targets, tenants }, { startMs, steps }, afterStep = () => {}) {
  const world = await openWorld(document, startMs);
  const admitted = [];
  try {
    for (const { afterMs, arrivals, endings } of steps) {
      world.clock.nowMs += afterMs;
      const before = world.counters();
      const flying = admitted.filter(({ inFlight }) => inFlight);
      const ending = endings.flatMap((how) =>
        flying.splice(how.pick % flying.length, 1).map((call) => ({ call, how })),
      );
      const calls = arrivals.flatMap(({ target, tenant, caller, copies, gateway, ...rest }) =>
        Array.from({ length: copies }, (_, copy) =>
          world.call({
            ...rest,
            ...targets[target % targets.length],
            tenant: tenants[tenant % tenants.length],
            ...caller,
            gateway: (gateway + copy) % 2,
          }),
        ),
      );
      const [tried] = await Promise.all([Promise.all(calls), ...ending.map(({ call, how }) => call.end(how))]);
      admitted.push(...tried.filter(({ inFlight }) => inFlight));
      const stopped = tried.filter(({ inFlight }) => !inFlight);
      const ended = ending.map(({ call }) => call);
      afterStep({ nowMs: world.clock.nowMs, admitted, tried, stopped, ended, before, after: world.counters() });
    }
  } finally {
    await world.close();
  }
  return { policy: world.policy, admitted };
}
