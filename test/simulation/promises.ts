/** What must be true whenever the gateways are at rest. Each check calls `met` when it was really put to the test. */

import assert from "node:assert/strict";
import { STORE_UNAVAILABLE } from "../../gateway/admission/admitter.ts";
import { parseLedgerField, sessionRow } from "../../policies/rows.ts";
import { amountOf } from "../../policies/txn.ts";
import * as model from "../engine/world/model.ts";
import { MAX_WAIT_MS } from "./simulation.ts";

const { applies, ownerOf, sum } = model;
/** A lane looks again this often, for what nothing announces: an operator's action, or another gateway's. */
const POLL_MS = 1000;
const QUOTA_WAIT_MS = 10_000;

const alike = (per, call) => (other) => ownerOf(per, other) === ownerOf(per, call);
const describe = ({ name, tenant, session, run }) => `${name} of ${tenant}/${session}/${run ?? "-"}`;

export async function checkPromises(simulation, facts, met) {
  const { history, moment } = simulation;
  for (const call of history.calls.filter(({ decidedIn }) => decidedIn === moment)) {
    if (call.sure) {
      passedNoLimit(simulation, call, met);
      passedNoGate(simulation, call);
      assert.ok(!history.blocked(call, moment).surely, `${describe(call)} passed a block`);
      if (call.hangUp) met("admitted after a wait");
      if (history.calls.some((other) => other.forgotten && alike("session", call)(other))) met("session began again");
    } else if (call.rule !== undefined) {
      assert.ok(wasRightlyRefused(simulation, call, facts), `${call.rule} refused ${describe(call)}, which fits`);
      met(call.rule.replace(/x*_\d+$/, ""));
    } else met("hung up");
  }
  nobodyHangs(simulation, facts);
  await booksAgree(simulation);
  if (facts.fault) met(facts.fault);
}

function passedNoLimit({ history, policy, moment, nowMs }, call, met) {
  for (const limit of policy.limits.filter((one) => applies(one, call))) {
    assert.ok(call.priced || limit.unit !== "usd", `an unpriced call passed ${limit.id}`);
    if (call.held[limit.unit] === 0) continue;
    // A run may span sessions, and each brings its own grant.
    const granted = history.granted(alike(limit.per === "run" ? "tenant" : "session", call), moment).most;
    const amount = model.taken(limit, call, { admitted: history.surelyCounted(limit, nowMs), nowMs });
    const max = model.maxFor(limit, { ...call, granted });
    assert.ok(amount <= max, `${describe(call)} took ${limit.id} to ${amount} of ${max}`);
    if (amount === max) met("limit reached");
  }
}

function passedNoGate({ history, policy, moment, nowMs }, call) {
  const own = history.surelyCounted(undefined, nowMs).filter(alike("session", call));
  // The order within a moment is unknown, but the last of several like calls came after the others.
  const isTwin = ({ decidedIn, name, deep }) => decidedIn === moment && name === call.name && deep === call.deep;
  const twins = own.filter(isTwin).sort((a, b) => b.charged.usd - a.charged.usd);
  const earlier = [...own.filter(({ decidedIn }) => decidedIn < moment), ...twins.slice(1)];
  const granted = history.granted(alike("session", call), moment).most;
  const seen = model.seenByHooks({ ...call, granted }, earlier, ({ charged }) => charged.usd);
  for (const { id, tool, leak, condition } of policy.gates) {
    assert.ok(leak || !model.picks(tool, call) || !condition.holds(seen), `${describe(call)} passed ${id}`);
  }
}

/** `moment` is the one whose endings may not have settled yet. */
function mayStop({ history, policy, nowMs }, rule, call, moment) {
  const limit = policy.limits.find(({ id }) => id === rule);
  const gate = policy.gates.find(({ id }) => id === rule);
  const admitted = history.possiblyCounted(limit, moment);
  const step = { admitted, ended: admitted.filter(({ endedIn }) => endedIn === moment), nowMs };
  const asking = { ...call, granted: history.granted(alike("session", call), moment).least };
  return limit ? model.limitMayStop(limit, asking, step) : gate !== undefined && model.gateMayStop(gate, asking, step);
}

function wasRightlyRefused(simulation, call, { fault }) {
  const { history, moment, maxQueue } = simulation;
  const rivals = history.calls.filter(
    (other) => other.hangUp && (other.waiting || other.decidedIn === moment || other.endedIn === moment),
  );
  switch (call.rule) {
    case STORE_UNAVAILABLE:
      return fault?.startsWith("lose");
    case "operator_block":
      return history.blocked(call, moment).possibly;
    case "max_queue":
      return rivals.length > maxQueue;
    case "quota":
      // It also paces calls and makes them take turns, so it may stop one that fits.
      return call.upstream === "web";
    default:
      return mayStop(simulation, call.rule, call, moment);
  }
}

function maxWaitMs({ limits, gates }, call) {
  const forLimit = ({ id, unit, max_wait = "0s" }) => {
    if (unit === "usd" || unit === "tokens") return MAX_WAIT_MS;
    return id === "quota" ? QUOTA_WAIT_MS : Number.parseInt(max_wait, 10) * 1000;
  };
  const readsHolds = gates.some(({ condition }) => condition.expr.includes("cost_"));
  return Math.max(readsHolds ? MAX_WAIT_MS : 0, ...limits.filter((limit) => applies(limit, call)).map(forLimit));
}

/** A call waits only while something stops it, or stops another call in a line that it may be in. */
function nobodyHangs(simulation, { passedMs = 0 }) {
  const { history, policy, nodes, nowMs, moment } = simulation;
  const waiting = history.calls.filter((call) => call.undecided);
  const queued = sum(
    nodes.flatMap(({ queues }) => queues.state()),
    ({ calls }) => calls,
  );
  assert.equal(queued, waiting.length, "a call has no answer, and no place in a queue");
  const isAnnounced = nodes.length === 1 && history.actions.length === 0 && !history.calls.some(({ unsent }) => unsent);
  const paced = policy.limits.find(({ id, window }) => id === "quota" && (window || nodes.length > 1));
  for (const call of waiting) {
    // A reload does not bring forward the deadline of a call that is already waiting.
    call.maxWaitMs = Math.max(call.maxWaitMs ?? 0, maxWaitMs(policy, call));
    assert.ok(nowMs - call.arrivedMs < call.maxWaitMs, `${describe(call)} has waited past its deadline`);
    if ((!isAnnounced && passedMs < POLL_MS) || (paced && applies(paced, call))) continue;
    const isHeldUp = [call, ...waiting].some((other) =>
      [...policy.limits, ...policy.gates].some(
        ({ id, per = "session" }) =>
          (alike(per, call)(other) || alike("session", call)(other)) &&
          mayStop(simulation, id, other, nodes.length === 1 ? -1 : moment),
      ),
    );
    assert.ok(isHeldUp, `${describe(call)} waits for nothing`);
  }
}

/** So refused and waiting calls use nothing, each admitted call settles once, and no hold, slot or pin is left. */
async function booksAgree({ history, deployment, rowKeys, nowMs }) {
  const between = (what, amount, calls, of, floorOf = calls) => {
    const least = sum(
      floorOf.filter(({ sure }) => sure),
      (call) => of(call.charged, call),
    );
    const most = sum(
      calls.filter(({ possible }) => possible),
      (call) => of(call.unsettled ? call.held : call.charged, call),
    );
    assert.ok(least <= amount && amount <= most, `${what} is ${amount}, and should be from ${least} to ${most}`);
  };
  const settled =
    (unit) =>
    (amounts, { inFlight, metered }) =>
      inFlight && metered ? 0 : amounts[unit];
  const rowsOf = (prefix) =>
    Promise.all(
      [...rowKeys].filter((key) => key.startsWith(prefix)).map(async (key) => [key, await deployment.read(key)]),
    );
  const rowOf = ({ tenant, session }) => sessionRow(tenant, session);
  const isIdle = !history.calls.some(({ inFlight }) => inFlight);
  const [days, sessions, limits] = await Promise.all(["d:", "s:", ...(isIdle ? ["l:"] : [])].map(rowsOf));

  const fields = days.flatMap(([, row]) => Object.entries(row));
  const ledger = (column) =>
    sum(fields, ([field, value = 0]) => (parseLedgerField(field).column === column ? value : 0));
  between("the ledger's calls", ledger("calls"), history.calls, () => 1);
  between("the ledger's spend", ledger("usd"), history.calls, settled("usd"));
  between("the ledger's tokens", ledger("input_tokens"), history.calls, settled("tokens"));

  for (const [key, row] of sessions) {
    const own = history.calls.filter((call) => rowOf(call) === key && !call.forgotten);
    const kept = own.filter(({ mayBeForgotten }) => !mayBeForgotten);
    const field = (name, of) => between(`${name} of ${key}`, amountOf(row[name], nowMs), own, of, kept);
    field("calls", () => 1);
    field("pins", (_, { inFlight, leased }) => (inFlight && leased ? 1 : 0));
    for (const unit of ["usd", "tokens"]) {
      field(unit, settled(unit));
      field(`held:${unit}`, (_, { inFlight, metered, held }) => (inFlight && metered ? held[unit] : 0));
    }
  }
  if (!isIdle) return;
  for (const [key, row] of [...sessions, ...limits]) {
    const left = Object.keys(row).filter((name) => /^(held|pins)/.test(name) && amountOf(row[name], nowMs) > 0);
    assert.deepEqual(left, [], `${key} holds something with no call in flight`);
  }
}
