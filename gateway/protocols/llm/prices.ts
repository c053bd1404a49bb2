import { calcPrice, findProvider, type ModelPrice as ListedPrice } from "@pydantic/genai-prices";
import type { ModelPrice, Upstream } from "../../../policies/policy.ts";
import { MAX_ID_LENGTH } from "../../bounds.ts";
import { type RateCard, rateCard } from "./rates.ts";

interface Entry {
  /** From the upstream's `prices`. */
  readonly own: RateCard | undefined;
  readonly listed: RateCard | undefined;
}

/** Callers choose model names, so the book is emptied when it has this many. */
const MAX_ENTRIES = 1000;
/** List prices change by date and by time of day, always on the minute. */
const LOOKUP_LIFE_MS = 60_000;
/** The service tiers that the list prices apart. Any other costs the standard rate. */
const PRICED_TIERS: readonly unknown[] = ["flex", "priority", "fast"];
/** For a model that the list doesn't have: what OpenAI and Anthropic ask. */
const SEARCH_FEES: ListedPrice = { web_searches_kcount: 10, storage_searches_kcount: 2.5 };
const UNKNOWN: Entry = { own: undefined, listed: undefined };

/** One upstream's prices: its own `prices`, then the bundled list, then its `default_price`. */
export class PriceBook {
  /** Whose list prices apply. */
  readonly provider: string;
  readonly #prices: Upstream["prices"];
  readonly #default: RateCard | undefined;
  readonly #entries = new Map<string, Entry>();
  #minute = 0;

  constructor(upstream: Upstream, usualProvider: string) {
    const { provider, origin, basePath } = upstream;
    this.provider = findProvider({ providerId: provider, providerApiUrl: origin + basePath })?.id ?? usualProvider;
    this.#prices = upstream.prices;
    this.#default = upstream.defaultPrice && ownCard(upstream.defaultPrice, SEARCH_FEES);
  }

  /**
   * The model that answered decides, where it has a price. An operator's price for the name that was asked for still
   * beats the list, since providers answer `gpt-4o` as `gpt-4o-2024-08-06`.
   */
  card(asked: string, answered: string | undefined, tier: string | undefined, nowMs: number): RateCard | undefined {
    const minute = Math.floor(nowMs / LOOKUP_LIFE_MS);
    if (minute !== this.#minute) this.#entries.clear();
    this.#minute = minute;
    const pricedTier = PRICED_TIERS.includes(tier) ? tier : undefined;
    const request = this.#entry(asked, pricedTier);
    const reply = answered === undefined ? UNKNOWN : this.#entry(answered, pricedTier);
    return reply.own ?? request.own ?? reply.listed ?? request.listed ?? this.#default;
  }

  #entry(model: string, tier: string | undefined): Entry {
    if (model.length > MAX_ID_LENGTH) return UNKNOWN;
    // Longer than any name, so that no caller can spell it.
    const key = tier === undefined ? model : `${model.padEnd(MAX_ID_LENGTH)}${tier}`;
    let entry = this.#entries.get(key);
    if (entry === undefined) {
      if (this.#entries.size === MAX_ENTRIES) this.#entries.clear();
      entry = this.#lookUp(model, tier);
      this.#entries.set(key, entry);
    }
    return entry;
  }

  #lookUp(model: string, tier: string | undefined): Entry {
    const listed = calcPrice({}, model, {
      providerId: this.provider,
      timestamp: new Date(this.#minute * LOOKUP_LIFE_MS),
      priceContext: tier === undefined ? undefined : { service_tier: tier },
    })?.model_price;
    const own = this.#prices.find(({ matches }) => matches(model))?.price;
    return {
      own: own && ownCard(own, listed ?? SEARCH_FEES),
      listed: listed && pricesTokens(listed) ? rateCard(listed) : undefined,
    };
  }
}

/** The list gives a free model no prices at all. One sold by the hour or the page must not pass for free. */
function pricesTokens(price: ListedPrice): boolean {
  return price.input_mtok !== undefined || Object.keys(price).length === 0;
}

function ownCard({ input, output, cacheRead, cacheWrite }: ModelPrice, fees: ListedPrice): RateCard {
  return rateCard({
    input_mtok: input,
    output_mtok: output,
    cache_read_mtok: cacheRead,
    cache_write_mtok: cacheWrite,
    // Only Anthropic keeps a cache for an hour, and it asks twice the input price.
    cache_write_1h_mtok: Math.max(cacheWrite ?? 0, 2 * input),
    web_searches_kcount: fees.web_searches_kcount,
    storage_searches_kcount: fees.storage_searches_kcount,
  });
}
