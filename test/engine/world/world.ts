import { Admitter, alone } from "../../../gateway/admission/admitter.ts";
import { silentLog } from "../../../gateway/log.ts";
import { openMemoryStore } from "../../../gateway/stores/memory.ts";
import { amountOf } from "../../../policies/txn.ts";
import { callsOf, makeCall, noteVerdict, pickEndings, plansOf } from "./calls.ts";

/**
 * The real loader, engine and memory store, on a clock that the test moves. Two gateways share the store, and each
 * sees a row only as it stood at its own last commit, as with Redis.
 */
export async function openWorld(document, startMs) {
  const plans = await plansOf(document);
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
  async function call({ gateway = 0, lag = 0, ...what }) {
    const { plan, request, record, ending } = makeCall(plans, what);
    const through = admitter(gateway, lag);
    const verdict = await through.attempt(request, plan, alone(0));
    noteVerdict(record, verdict, clock.nowMs);
    return Object.assign(record, { end: async (how) => through.settle(verdict, ending(how, clock.nowMs)) });
  }

  /** Every count in the store, but those that throttle a hook, which is meant to count its refusals. */
  function counters() {
    const rows = [...touched].filter((key) => !key.startsWith("h:"));
    const entries = rows.flatMap((key) =>
      Object.entries(store.peek(key)).map(([field, value]) => [`${key} ${field}`, amountOf(value, clock.nowMs)]),
    );
    return Object.fromEntries(entries.filter(([, amount]) => amount !== 0));
  }

  return { policy: plans.policy, clock, call, counters, close: () => store.close() };
}

/** Plays the traffic, and gives the policy and every admitted call. `afterStep` may throw. */
export async function play({ document, targets, tenants }, { startMs, steps }, afterStep = () => {}) {
  const world = await openWorld(document, startMs);
  const admitted = [];
  try {
    for (const { afterMs, arrivals, endings } of steps) {
      world.clock.nowMs += afterMs;
      const before = world.counters();
      const ending = pickEndings(admitted, endings);
      const calls = callsOf(arrivals, { targets, tenants }).map(world.call);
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
