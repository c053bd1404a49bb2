import { STORE_UNAVAILABLE } from "../../gateway/admission/admitter.ts";
import { StoreUnavailable } from "../../gateway/stores/store.ts";
import { operatorTxn } from "../../policies/operator.ts";
import { policyOf } from "../engine/world/arbitraries.ts";
import { callsOf, makeCall, noteVerdict, pickEndings, plansOf } from "../engine/world/calls.ts";
import { applies } from "../engine/world/model.ts";
import { countOf, History } from "./history.ts";
import { lagBy, Node, quiet } from "./node.ts";
import { edited, LULL_MS, SESSION_TTL_MS } from "./scripts.ts";

/** The longest that any drawn policy lets a call wait. */
export const MAX_WAIT_MS = 60_000;

/** Plays a script on a deployment. `check` is called whenever the gateways have come to rest, and may throw. */
export class Simulation {
  history = new History();
  nodes = [];
  rowKeys = new Set();
  /** Counts the spans from one rest to the next. The clock stands still in each. */
  moment = 0;
  #script;
  #check;
  #sketch;
  #plans;

  constructor(script, check) {
    this.#script = script;
    this.#check = check;
    this.nowMs = script.startMs;
    this.maxQueue = script.maxQueue;
  }

  async play(deploy) {
    this.deployment = await deploy(() => this.nowMs);
    try {
      await this.#load(this.#script.sketch);
      for (let i = 0; i < this.deployment.size; i++) await this.#start(i);
      for (const moment of this.#script.moments) {
        await this.#pass(moment.afterMs);
        await this.#happen(moment);
      }
      await this.#pass(MAX_WAIT_MS);
      await this.#endAll(() => true);
    } finally {
      for (const node of this.nodes) node.dead = true;
      await this.deployment.close();
    }
  }

  async #load(sketch) {
    this.#sketch = sketch;
    this.policy = policyOf(sketch, { session_ttl: `${SESSION_TTL_MS}ms`, max_queue: this.maxQueue });
    this.#plans = await plansOf(this.policy.document);
    for (const node of this.nodes) node.queues.reload(this.#plans);
  }

  async #start(i) {
    this.nodes[i] = new Node(await this.deployment.start(i), () => this.nowMs, this.rowKeys);
  }

  async #rest(events, facts) {
    await Promise.all(events);
    await quiet(this.nodes);
    await this.#check(this, facts);
    this.moment++;
  }

  async #pass(ms) {
    if (ms >= LULL_MS) {
      // Nothing but a call with a hold is in flight for hours.
      await this.#pass(MAX_WAIT_MS);
      await this.#endAll(({ leased }) => !leased);
    }
    const untilMs = this.nowMs + ms;
    while (this.nowMs < untilMs) {
      const waits = this.history.calls.some(({ waiting }) => waiting);
      const passedMs = Math.min(untilMs - this.nowMs, waits ? Math.max(250, Math.ceil(ms / 4)) : ms);
      this.nowMs += passedMs;
      this.history.expireSessions(this.nowMs);
      await this.#rest([], { passedMs });
    }
  }

  async #endAll(which) {
    for (const call of this.history.calls) if (call.inFlight && which(call)) void call.end({});
    await this.#rest([], {});
  }

  async #happen({ edit, arrivals, endings, hangUps, action, fault }) {
    const { calls } = this.history;
    const after = (lag, event) => lagBy(lag).then(event);
    if (edit) await this.#load(edited(this.#sketch, this.#script.sketch, edit));
    const [type, strike] = (fault && pick(Object.entries(this.deployment.faults), fault.index)) ?? [];
    const events = [
      ...callsOf(arrivals, this.policy).map((call) => after(call.lag, () => void this.#call(call))),
      ...pickEndings(calls, endings).map(({ call, how }) => after(how.pick, () => void call.end(how))),
      ...hangUps.map(({ index, lag }) =>
        after(lag, () =>
          pick(
            calls.filter(({ waiting }) => waiting),
            index,
          )?.hangUp(),
        ),
      ),
      action && calls.length > 0 && after(action.lag, () => void this.#act(action, pick(calls, action.index))),
      strike && after(fault.lag, () => this.#suffer(type, strike, fault.gateway % this.nodes.length)),
    ];
    await this.#rest(events, { fault: type });
  }

  async #call({ gateway, ...what }) {
    const node = this.nodes[gateway % this.nodes.length];
    if (node.dead) return;
    const { plan, request, record, ending } = makeCall(this.#plans, what);
    this.history.calls.push(Object.assign(record, { node, arrivedMs: this.nowMs, undecided: true }));
    this.history.heardFrom(record, this.nowMs, false);
    const verdict = await node.admit(request, plan, (hangUp) => Object.assign(record, { waiting: true, hangUp }));
    if (node.dead) return;
    Object.assign(record, { undecided: false, waiting: false, decidedIn: this.moment });
    if (verdict !== undefined) noteVerdict(record, verdict, this.nowMs);
    const lost = record.rule === STORE_UNAVAILABLE;
    this.history.heardFrom(record, this.nowMs, verdict !== undefined && !lost && record.rule !== "max_queue");
    // It may have been counted until the store took that back.
    if (lost) Object.assign(record, { endedIn: this.moment, endedMs: this.nowMs });
    if (!record.inFlight) return;
    const limits = this.policy.limits.filter((limit) => applies(limit, record));
    Object.assign(record, { sure: true, possible: true, counts: new Set(limits.map(countOf)) });
    record.leased = verdict.decision.ticket.leased;
    record.end = async (how) => {
      if (node.dead) return;
      Object.assign(record, { endedIn: this.moment, unsettled: true });
      this.history.heardFrom(record, this.nowMs, record.leased);
      await node.settle(verdict, ending(how, this.nowMs));
      if (!node.dead) record.unsettled = false;
    };
  }

  async #act({ what, gateway }, { tenant, session }) {
    const node = this.nodes[gateway % this.nodes.length];
    const action = { tenant, session, ...what, moment: this.moment, sure: false };
    this.history.actions.push(action);
    if (action.session !== undefined) this.history.heardFrom(action, this.nowMs, false);
    try {
      action.sure = (await node.store.commit(operatorTxn(action, this.#plans.policy))).ok;
    } catch (error) {
      if (!(error instanceof StoreUnavailable)) throw error;
    }
  }

  async #suffer(type, strike, i) {
    const node = this.nodes[i];
    node.dead = type === "kill";
    const striking = strike(i);
    for (const call of node.dead ? this.history.calls : []) {
      if (call.node !== node || !(call.undecided || call.inFlight)) continue;
      // A call in flight is charged what it held. One that had no answer yet may have been counted.
      if (call.undecided) Object.assign(call, { possible: true, atMs: this.nowMs });
      Object.assign(call, {
        undecided: false,
        waiting: false,
        inFlight: false,
        endedIn: this.moment,
        endedMs: this.nowMs,
      });
      this.history.heardFrom(call, this.nowMs, false);
    }
    await striking;
    if (node.dead) await this.#start(i);
  }
}

function pick(list, index) {
  return list[index % list.length];
}
