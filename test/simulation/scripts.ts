/** Random scripts: a policy, and the moments in which things happen to the gateways that enforce it. */

import fc from "fast-check";
import { arrival, count, ending, limit, maybe, sketches, startMs } from "../engine/world/arbitraries.ts";

/** A session outlasts one lull and every short pause of a script, but not two lulls. */
export const SESSION_TTL_MS = 10 * 3_600_000;
export const LULL_MS = 6 * 3_600_000;

const index = fc.nat(20);

const edit = fc.oneof(
  fc.record({ type: fc.constant("resize"), index, size: count }),
  fc.record({ type: fc.constant("rename"), index }),
  fc.record({ type: fc.constant("add"), limit }),
  fc.record({ type: fc.constant("remove"), index }),
  fc.record({ type: fc.constant("restore") }),
);

/** `first` is the sketch that the script began with. */
export function edited(sketch, first, { type, index, size, limit }) {
  const { limits } = sketch;
  const change = (to) => limits.flatMap((one, i) => (i === index % limits.length ? to(one) : one));
  const edits = {
    resize: () => change((one) => ({ ...one, size })),
    rename: () => change((one) => ({ ...one, name: `${one.name ?? "limit"}x` })),
    add: () => [...limits, limit],
    remove: () => change(() => []),
    restore: () => first.limits,
  };
  return { ...sketch, limits: edits[type]() };
}

/** An operator acts on the caller of some earlier call. */
const action = fc.record({
  what: fc.constantFrom(
    { event: "grant", calls: 2 },
    { event: "grant", usd: 0.05 },
    { event: "grant", calls: 1, tokens: 150, usd: 0.02 },
    { event: "block" },
    { event: "block", session: undefined },
    { event: "unblock" },
    { event: "unblock", session: undefined },
  ),
  index,
  gateway: fc.nat(1),
  lag: fc.nat(12),
});

const fault = fc.record({
  index,
  gateway: fc.nat(1),
  lag: fc.nat(20),
});

/** The clock moves, then the policy is reloaded, then all the rest happens at once, each after its `lag`. */
const moment = fc.record({
  afterMs: fc.oneof(
    fc.constantFrom(0, 0, 0, 0, 1000, 1032, 10_000, 62_000, LULL_MS, 2 * LULL_MS),
    fc.nat(1100),
    fc.constant(0),
  ),
  edit: maybe(edit, 3),
  arrivals: fc.array(arrival, { maxLength: 4 }),
  endings: fc.array(ending, { maxLength: 6 }),
  hangUps: fc.array(fc.record({ index, lag: fc.nat(20) }), { maxLength: 1 }),
  action: maybe(action, 5),
  fault: maybe(fault, 7),
});

/** Most random limits refuse at once, so this one is often added to fill the queues. */
const queueing = fc
  .tuple(limit, fc.constantFrom("concurrent", "concurrent", "calls"))
  .map(([one, unit]) => ({ ...one, unit, tool: undefined, window: { window: "1s" }, wait: one.wait ?? "60s" }));

export const scripts = fc.record({
  sketch: fc
    .tuple(sketches, maybe(queueing, 1))
    .map(([one, more]) => ({ ...one, limits: one.limits.concat(more ?? []) })),
  maxQueue: fc.constantFrom(1000, 1000, 1000, 4),
  startMs,
  moments: fc.array(moment, { minLength: 1, maxLength: 24, size: "max" }),
});
