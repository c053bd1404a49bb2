import type { Entry } from "../../policies/engine/limits.ts";
import type { Exchange } from "./exchange.ts";

/** The draft has no unit for these, and wants whole numbers. */
const VENDOR_UNITS = {
  calls: ["", 1],
  tokens: [';spendgate-unit="tokens"', 1],
  usd: [';spendgate-unit="microdollars"', 1000],
} as const;

/** Describes the windowed limits in the IETF draft's headers, with the parameter names of drafts 10 and 12. */
export function noteRateLimits(exchange: Exchange, entries: readonly Entry[], nowMs: number): void {
  let policies = "";
  let states = "";
  for (const { meter, row, max, used, untilMs } of entries) {
    const { id, unit, window, quota, shadow } = meter.limit;
    // A quota is everyone's, so what is left of it is not the caller's to plan by.
    if (window === undefined || unit === "concurrent" || quota || shadow || exchange.site.policy.settings.shadow)
      continue;
    const [vendorUnit, scale] = VENDOR_UNITS[unit];
    const name = `${policies && ", "}"${encodeURIComponent(id)}"`;
    const resetMs =
      window.type === "calendar"
        ? untilMs - nowMs
        : meter.msUntil(row.fields, Math.max(0, Math.min(used, max) - 1), nowMs) || window.ms;
    const left = Math.floor(Math.max(0, max - used) / scale);
    const resetS = Math.ceil(resetMs / 1000);
    policies += `${name};q=${Math.floor(max / scale)}${window.type === "sliding" ? `;w=${Math.ceil(window.ms / 1000)}` : ""}${vendorUnit}`;
    states += `${name};r=${left};t=${resetS};a=${left};w=${resetS}`;
  }
  if (policies === "") return;
  exchange.note("ratelimit-policy", policies);
  exchange.note("ratelimit", states);
}
