/** What limits and gates mean, worked out by brute force from the list of admitted calls. */

import { WINDOW_MS } from "./arbitraries.ts";

const DAY_MS = 86_400_000;
const OFFSET_MS = { UTC: 0, "Asia/Tokyo": 9 * 3_600_000 };

const spelt = (name) => name.toLowerCase().replace(/_+/, ".");

export function picks(tool, { name }) {
  const matches = (glob) => (glob.endsWith("*") ? spelt(name).startsWith(glob.slice(0, -1)) : spelt(name) === glob);
  return tool === undefined || tool.split("|").some(matches);
}

export function applies(limit, call) {
  return !limit.shadow && (limit.upstream ?? call.upstream) === call.upstream && picks(limit.tool, call);
}

export function ownerOf(per, { tenant, session, run }) {
  return { global: "", tenant, session: `${tenant} ${session}`, run: `${tenant} ${run ?? session}` }[per];
}

export function periodOf(window, timezone, atMs) {
  const local = new Date(atMs + OFFSET_MS[timezone]);
  const day = Math.floor(local.getTime() / DAY_MS);
  // Day 0 was a Thursday, and weeks start on Monday.
  return { day, week: Math.floor((day + 3) / 7), month: local.getUTCFullYear() * 12 + local.getUTCMonth() }[window];
}

/** `granted` is what an operator has granted to the call's session, by unit. */
export function maxFor({ per, unit, max, acme }, { tenant, granted }) {
  const written = tenant === "acme" ? (acme ?? max) : max;
  const extra = per === "session" || per === "run" ? (granted?.[unit] ?? 0) : 0;
  return (unit === "usd" ? Math.round(written * 1e9) : written) + extra;
}

export function sum(calls, amount) {
  return calls.reduce((total, call) => total + amount(call), 0);
}

export function sharing(limit, call, admitted) {
  return admitted.filter((other) => applies(limit, other) && ownerOf(limit.per, other) === ownerOf(limit.per, call));
}

function inWindow({ window, timezone }, atMs, nowMs, stretch) {
  if (window === undefined) return true;
  if (window in WINDOW_MS) return nowMs - atMs < WINDOW_MS[window] * stretch;
  return periodOf(window, timezone, atMs) === periodOf(window, timezone, nowMs);
}

/** What the window that ends now really holds, of the count that `call` belongs to. */
export function taken(limit, call, { admitted, nowMs }) {
  const calls = sharing(limit, call, admitted).filter(({ atMs }) => inWindow(limit, atMs, nowMs, 1));
  if (limit.unit === "concurrent") return sum(calls, ({ inFlight }) => Number(inFlight));
  return sum(calls, ({ charged }) => charged[limit.unit] ?? 1);
}

/** A call that ended in this step may not have settled yet when another was decided. */
function mayHold(call, { ended }) {
  return call.inFlight || ended.includes(call);
}

/**
 * Whether the limit has any right to stop the call. A sliding window may keep an amount for 5% longer than its
 * length, from when a model call ended, and refunds nothing.
 */
export function limitMayStop(limit, call, step) {
  const { unit, window } = limit;
  if (!applies(limit, call)) return false;
  if (unit === "usd" && !call.priced) return true;
  const slides = window in WINDOW_MS;
  const amount = (other) => {
    const isHeld = unit === "concurrent" || (other.metered && unit !== "calls");
    if (isHeld && mayHold(other, step)) return other.held[unit] ?? 1;
    const sinceMs = isHeld && slides ? other.endedMs : other.atMs;
    if (unit === "concurrent" || !inWindow(limit, sinceMs, step.nowMs, 1.05)) return 0;
    return (!isHeld && (slides || mayHold(other, step)) ? other.held : other.charged)[unit] ?? 1;
  };
  const wanted = call.held[unit] ?? 1;
  // The run of a call that names none is its whole session.
  const counted = limit.per === "run" && call.run === undefined ? { ...limit, per: "session" } : limit;
  return wanted > 0 && sum(sharing(counted, call, step.admitted), amount) + wanted > maxFor(limit, call);
}

export function gateMayStop({ tool, condition, leak }, call, step) {
  if (leak?.shadow || !picks(tool, call)) return false;
  if (!call.priced && condition.expr.includes("cost_")) return true;
  const own = sharing({ per: "session" }, call, step.admitted);
  return condition.holds(seenByHooks(call, own, (other) => (mayHold(other, step) ? other.held : other.charged).usd));
}

/** A hook doesn't see what was granted as spent. */
export function seenByHooks({ deep, granted }, earlier, usdOf) {
  const less = (amount, unit) => Math.max(0, amount - (granted?.[unit] ?? 0));
  return {
    deep,
    calls: less(earlier.length, "calls"),
    searches: less(earlier.filter((other) => picks("web.search", other)).length, "calls"),
    usd: less(sum(earlier, usdOf), "usd"),
  };
}
