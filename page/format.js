/** @typedef {import("../policies/usage.ts").Unit} Unit */

/** @param {Intl.NumberFormatOptions} options */
const formatter = (options) => new Intl.NumberFormat("en-US", options).format;

const cents = formatter({ style: "currency", currency: "USD" });
const fineDollars = formatter({
  style: "currency",
  currency: "USD",
  minimumFractionDigits: 2,
  maximumFractionDigits: 6,
});
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const whole = formatter({ maximumFractionDigits: 0 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const columnPercent = formatter({ style: "percent", minimumFractionDigits: 1 });

/**
 * The same decimals for a whole column: enough for two digits of its smallest sum.
 * @param {number[]} column
 */
export function columnDollars(column) {
  const smallest = Math.min(1, ...column.filter((usd) => usd > 0));
  const minimumFractionDigits = Math.min(6, Math.max(2, 1 - Math.floor(Math.log10(smallest))));
  return formatter({ style: "currency", currency: "USD", minimumFractionDigits });
}

/**
 * A search can cost half a cent, so small sums keep three significant digits.
 * @param {Unit} unit
 * @param {number} value
 */
function amount(unit, value) {
  if (unit !== "usd") return whole(value);
  return value >= 1 ? cents(value) : fineDollars(Number(value.toPrecision(3)));
}

/**
 * @param {Unit} unit
 * @param {number} value
 */
export function amountWithUnit(unit, value) {
  return unit === "usd" ? amount(unit, value) : `${whole(value)} ${value === 1 ? unit.slice(0, -1) : unit}`;
}

/**
 * @param {Unit} unit
 * @param {number} value
 */
export function shortAmount(unit, value) {
  if (unit === "usd") return value < 1000 ? amount(unit, value) : `$${compact(value)}`;
  return value < 10_000 ? whole(value) : compact(value);
}

/** @param {number} ms */
export function duration(ms) {
  return ms < 60_000 ? `${ms / 1000} s` : `${ms / 60_000} min`;
}
