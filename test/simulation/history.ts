/**
 * Everything that has happened, as bounds on what the store may hold. A fact is `sure` while the store must count it,
 * and `possible` while it may: a crash or a lost connection leaves some in doubt, and an idle session is forgotten.
 */

import { ownerOf, sum } from "../engine/world/model.ts";
import { SESSION_TTL_MS } from "./scripts.ts";

/** Limits that count the same thing share a count, whatever their ids and sizes. */
export const countOf = ({ id, per, unit, window, timezone, upstream, tool }) =>
  JSON.stringify([id === "quota", per, unit, window, timezone, upstream, tool]);

const sessionOf = (caller) => ownerOf("session", caller);

export class History {
  calls = [];
  actions = [];
  /** By session, the last times that it surely was, and may have been, heard from. */
  #heardMs = new Map();

  heardFrom(caller, nowMs, surely) {
    const before = this.#heardMs.get(sessionOf(caller));
    this.#heardMs.set(sessionOf(caller), { sure: surely ? nowMs : (before?.sure ?? 0), possible: nowMs });
  }

  /** A call that holds tokens, money or a slot keeps its session alive. */
  expireSessions(nowMs) {
    const pinned = new Set(this.calls.filter(({ inFlight, leased }) => inFlight && leased).map(sessionOf));
    for (const fact of [...this.calls, ...this.actions]) {
      const heardMs = this.#heardMs.get(sessionOf(fact));
      if (heardMs === undefined || pinned.has(sessionOf(fact))) continue;
      fact.mayBeForgotten ||= nowMs - heardMs.sure >= SESSION_TTL_MS;
      fact.forgotten ||= nowMs - heardMs.possible >= SESSION_TTL_MS;
    }
  }

  /** The calls that a limit must count. With no limit: those that hooks must see. */
  surelyCounted(limit, nowMs) {
    const { per, unit, window, upstream } = limit ?? { per: "session" };
    const lifelong = window === undefined && unit !== "concurrent";
    const count = limit && countOf(limit);
    return this.calls.filter((call) => {
      if (!call.sure) return false;
      if (lifelong && (per === "session" || per === "run") && call.mayBeForgotten) return false;
      if (lifelong && per === "run" && nowMs - call.atMs >= SESSION_TTL_MS) return false;
      // A session's new cap starts from what the session has used. Any other counts from when it was added.
      return (lifelong && per === "session" && upstream === undefined) || call.counts.has(count);
    });
  }

  /** The calls that a limit may count, each at its worst. One that ended in `moment` may not be taken back yet. */
  possiblyCounted(limit, moment) {
    const { per, window } = limit ?? { per: "session" };
    return this.calls
      .filter((call) => call.possible || call.endedIn === moment)
      .filter((call) => !(call.forgotten && per === "session" && window === undefined))
      .map((call) => (call.unsettled ? { ...call, charged: call.held } : call));
  }

  /** What was granted at least (before `moment`) and at most. */
  granted(who, moment) {
    const grants = this.actions.filter((one) => one.event === "grant" && who(one));
    const total = (list) => ({
      calls: sum(list, ({ calls = 0 }) => calls),
      tokens: sum(list, ({ tokens = 0 }) => tokens),
      usd: sum(list, ({ usd = 0 }) => Math.round(usd * 1e9)),
    });
    return {
      least: total(grants.filter((one) => one.sure && !one.mayBeForgotten && one.moment !== moment)),
      most: total(grants.filter(({ forgotten }) => !forgotten)),
    };
  }

  /** Whether the caller was surely, and whether it was possibly, blocked all through `moment`. */
  blocked({ tenant, session }, moment) {
    const states = [session, undefined].map((target) => {
      let possible = new Set([false]);
      for (const action of this.actions) {
        if (action.event === "grant" || action.tenant !== tenant || action.session !== target) continue;
        if (action.sure && action.moment !== moment) possible = new Set();
        possible.add(action.event === "block" && !action.forgotten);
        if (action.mayBeForgotten) possible.add(false);
      }
      return possible;
    });
    return { surely: states.some((one) => !one.has(false)), possibly: states.some((one) => one.has(true)) };
  }
}
