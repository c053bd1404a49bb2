/** What spend is measured in. Amounts are whole numbers; `usd` amounts are nanodollars. */
export const units = ["calls", "tokens", "usd"] as const;
export type Unit = (typeof units)[number];

export const NANODOLLARS_PER_USD = 1e9;

export function toNanodollars(usd: number): number {
  return Math.round(usd * NANODOLLARS_PER_USD);
}

export function toUsd(nanodollars: number): number {
  return nanodollars / NANODOLLARS_PER_USD;
}

/** Made on first use, since loading the locale would hold up the gateway's start. */
let dollars: Intl.NumberFormat | undefined;

export function formatUsd(nanodollars: number): string {
  dollars ??= new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: 6 });
  return dollars.format(toUsd(nanodollars));
}

/** The worst that a call is likely to cost, known before it leaves. */
export interface Estimate {
  readonly tokens: number;
  /** Undefined when nothing prices the call. */
  readonly nanodollars: number | undefined;
  /** The reply reports the real cost, so the estimate is held and then settled, not charged outright. */
  readonly metered: boolean;
  /** Set when the request declared no output limit: the part of the estimate that the gateway may lower. */
  readonly openOutput?: OpenOutput;
  /** Set when the call can cost tokens that the gateway cannot see; says why. Token and dollar limits refuse it. */
  readonly unmeterable?: string;
}

export interface OpenOutput {
  /** The output limit that the estimate assumes, for each of `choices` answers. */
  readonly limit: number;
  readonly choices: number;
  readonly nanodollarsPerToken: number;
}

/** What a call really cost. */
export interface Charge {
  /** Includes cache reads and writes. */
  readonly inputTokens: number;
  /** Includes reasoning. */
  readonly outputTokens: number;
  readonly cacheReadTokens: number;
  readonly cacheWriteTokens: number;
  readonly reasoningTokens: number;
  readonly nanodollars: number;
  /** The provider reported no final usage, so these figures are the gateway's. */
  readonly estimated: boolean;
}

export const NO_CHARGE: Charge = {
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  reasoningTokens: 0,
  nanodollars: 0,
  estimated: false,
};
