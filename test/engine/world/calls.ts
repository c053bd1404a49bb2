/** Turns drawn policies and calls into what the engine takes, and keeps a record of each call for the model. */

import { Plans } from "../../../policies/engine/plan.ts";
import { loadPolicy } from "../../../policies/load/load.ts";
import { NO_CHARGE } from "../../../policies/usage.ts";
import { CENT } from "./arbitraries.ts";

/** What a provider bills for a call that the policy doesn't price. */
const UNKNOWN_PRICE = 99 * CENT;

export async function plansOf(document) {
  return new Plans(await loadPolicy([{ file: "app.yaml", text: JSON.stringify(document) }], { env: {} }));
}

export function callsOf(arrivals, { targets, tenants }) {
  return arrivals.flatMap(({ target, tenant, caller, copies, gateway, ...rest }) =>
    Array.from({ length: copies }, (_, copy) => ({
      ...rest,
      ...targets[target % targets.length],
      tenant: tenants[tenant % tenants.length],
      ...caller,
      gateway: (gateway + copy) % 2,
    })),
  );
}

export function pickEndings(calls, endings) {
  const flying = calls.filter(({ inFlight }) => inFlight);
  return endings.flatMap((how) => flying.splice(how.pick % flying.length, 1).map((call) => ({ call, how })));
}

/** `ending` notes in the record how the call ended, and gives what settles it. */
export function makeCall(plans, { upstream, name, tenant, session, run, deep = false, hold = 1 }) {
  const plan = plans.for(
    plans.policy.upstreams.find((one) => one.name === upstream),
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
  const held = { tokens: estimate.tokens, usd: estimate.nanodollars ?? 0 };
  const record = {
    ...{ upstream, name, tenant, session, run, deep, metered, held },
    priced: estimate.nanodollars !== undefined,
    charged: held,
    billed: estimate.nanodollars ?? UNKNOWN_PRICE,
  };
  function ending({ share = 1, unsent = false }, endedMs) {
    const part = unsent ? 0 : metered ? share : 1;
    const charged = { tokens: Math.round(held.tokens * part), usd: Math.round(held.usd * part) };
    Object.assign(record, { inFlight: false, unsent, endedMs, charged, billed: Math.round(record.billed * part) });
    const charge = { ...NO_CHARGE, inputTokens: charged.tokens, nanodollars: charged.usd };
    const end = { httpStatus: 200, durationMs: 0, tokens: charged.tokens, nanodollars: charged.usd };
    return { end, charge, abandoned: false, pauseMs: 0 };
  }
  return { plan, request, record, ending };
}

export function noteVerdict(record, { decision: { type, refusal, obstacle } }, atMs) {
  Object.assign(record, { rule: (refusal ?? obstacle?.refusal)?.rule, inFlight: type === "forward", atMs });
}
