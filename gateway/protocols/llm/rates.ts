import type { ModelPrice as ListedPrice } from "@pydantic/genai-prices";
import type { Usage } from "./usage.ts";

/** Nanodollars for one of each unit, for prompts longer than `above` tokens. */
export type Rates = Readonly<Record<keyof Usage | "above" | "webSearch" | "fileSearch" | "request", number>>;

/** A model's rates by prompt length, longest first. The last applies to any prompt. */
export type RateCard = readonly Rates[];

const FROM_USD_PER_MILLION = 1e3;
const FROM_USD_PER_THOUSAND = 1e6;

export function rateCard(price: ListedPrice): RateCard {
  const starts = Object.values(price).flatMap((value) =>
    typeof value === "object" ? value.tiers.map(({ start }) => start) : [],
  );
  return [...new Set([-1, ...starts])].sort((a, b) => b - a).map((above) => ratesAbove(price, above));
}

/** A unit with no price of its own costs what the wider unit that it is part of does. */
function ratesAbove(price: ListedPrice, above: number): Rates {
  const listed = (key: string, scale = FROM_USD_PER_MILLION): number | undefined => {
    const value = price[key];
    if (typeof value !== "object") return value === undefined ? undefined : value * scale;
    const reached = value.tiers.filter(({ start }) => start <= above).sort((a, b) => b.start - a.start);
    return (reached[0]?.price ?? value.base) * scale;
  };
  const input = listed("input_mtok") ?? 0;
  const output = listed("output_mtok") ?? 0;
  const cacheRead = listed("cache_read_mtok");
  const cacheWrite = listed("cache_write_mtok") ?? input;
  const inputAudio = listed("input_audio_mtok") ?? input;
  const inputImage = listed("input_image_mtok") ?? input;
  return {
    above,
    input,
    cacheRead: cacheRead ?? input,
    cacheWrite,
    cacheWriteHour: listed("cache_write_1h_mtok") ?? cacheWrite,
    inputAudio,
    cachedAudio: listed("cache_audio_read_mtok") ?? cacheRead ?? inputAudio,
    inputImage,
    cachedImage: listed("cache_image_read_mtok") ?? cacheRead ?? inputImage,
    inputVideo: listed("input_video_mtok") ?? input,
    output,
    reasoning: listed("output_reasoning_mtok") ?? output,
    outputAudio: listed("output_audio_mtok") ?? output,
    outputImage: listed("output_image_mtok") ?? output,
    outputVideo: listed("output_video_mtok") ?? output,
    webSearch: listed("web_searches_kcount", FROM_USD_PER_THOUSAND) ?? 0,
    fileSearch: listed("storage_searches_kcount", FROM_USD_PER_THOUSAND) ?? 0,
    request: listed("requests_kcount", FROM_USD_PER_THOUSAND) ?? 0,
  };
}

export function ratesFor(card: RateCard, inputTokens: number): Rates {
  let at = 0;
  while (inputTokens <= (card[at] as Rates).above) at++;
  return card[at] as Rates;
}

/** In nanodollars, not rounded. Each part of a total adds the difference between its rate and the total's. */
export function tokenCost(rates: Rates, usage: Usage): number {
  const { input, output } = rates;
  const cost =
    usage.input * input +
    usage.cacheRead * (rates.cacheRead - input) +
    usage.cacheWrite * (rates.cacheWrite - input) +
    usage.cacheWriteHour * (rates.cacheWriteHour - rates.cacheWrite) +
    (usage.inputAudio - usage.cachedAudio) * (rates.inputAudio - input) +
    usage.cachedAudio * (rates.cachedAudio - rates.cacheRead) +
    (usage.inputImage - usage.cachedImage) * (rates.inputImage - input) +
    usage.cachedImage * (rates.cachedImage - rates.cacheRead) +
    usage.inputVideo * (rates.inputVideo - input) +
    usage.output * output +
    usage.reasoning * (rates.reasoning - output) +
    usage.outputAudio * (rates.outputAudio - output) +
    usage.outputImage * (rates.outputImage - output) +
    usage.outputVideo * (rates.outputVideo - output);
  return Math.max(0, cost);
}
