import { type Charge, type Estimate, NO_CHARGE, toNanodollars } from "../../../policies/usage.ts";
import type { Outline } from "../json/outline.ts";
import { type Api, type Ask, openOutputTokens } from "./api.ts";
import type { PriceBook } from "./prices.ts";
import { Prompt } from "./prompt.ts";
import { type Rates, ratesFor, tokenCost } from "./rates.ts";
import { MAX_TOKENS, objectOf, Tally, Usage } from "./usage.ts";

/** OpenAI caches no shorter prompt. */
const MIN_CACHED_TOKENS = 1024;
const MAX_HELD_SEARCHES = 100;
/** An allowance: the reply says that an image was drawn, but not what it cost. */
const TOOL_IMAGE_NANODOLLARS = toNanodollars(0.25);
/** What a model is taken to have written for a reply that never came: this much, and more for each second waited. */
const UNSEEN_TOKENS = 4096;
const UNSEEN_TOKENS_PER_SECOND = 100;

/** One model call's cost: what to hold before it goes, and what to charge after. It keeps nothing of the prompt. */
export class Bill {
  readonly api: Api;
  readonly model: string;
  readonly ask: Ask;
  readonly estimate: Estimate;
  readonly #prices: PriceBook;
  /** The guess at the input. */
  readonly #input = new Usage();
  /** Over all choices. */
  #outputLimit: number;

  constructor(api: Api, model: string, request: Outline, prices: PriceBook) {
    this.api = api;
    this.model = model;
    this.ask = api.ask(objectOf(request.value));
    this.#prices = prices;
    const prompt = new Prompt(request, api.scale);
    this.#input.input = prompt.tokens + (this.ask.addedTokens ?? 0);
    this.#input.inputAudio = prompt.audioTokens;
    const limit = this.ask.outputLimit ?? openOutputTokens(model, this.#input.input);
    this.#outputLimit = Math.min(limit * this.ask.choices, MAX_TOKENS);
    this.estimate = this.#hold(prompt, limit);
  }

  #hold(prompt: Prompt, limit: number): Estimate {
    const { outputLimit, choices, tier, premium = 1, webSearches = 0, unmeterable } = this.ask;
    const { input } = this.#input;
    // The reply decides the tier, so a discount that was only asked for is not counted on.
    const card = this.#prices.card(this.model, undefined, tier === "flex" ? undefined : tier, Date.now());
    let nanodollars: number | undefined;
    let nanodollarsPerToken = 0;
    if (card) {
      const rates = ratesFor(card, input);
      const { output, reasoning, outputAudio, outputImage, outputVideo } = rates;
      const inputCost = tokenCost(rates, this.#input) + input * this.#cacheSurcharge(prompt, rates);
      const fees = rates.request + Math.min(webSearches, MAX_HELD_SEARCHES) * rates.webSearch;
      nanodollarsPerToken = roundUp(Math.max(output, reasoning, outputAudio, outputImage, outputVideo) * premium);
      nanodollars = roundUp(inputCost * premium + fees) + this.#outputLimit * nanodollarsPerToken;
    }
    return {
      tokens: input + this.#outputLimit,
      nanodollars,
      metered: true,
      openOutput: outputLimit === undefined ? { limit, choices, nanodollarsPerToken } : undefined,
      unmeterable,
    };
  }

  #cacheSurcharge({ cache, tokens }: Prompt, rates: Rates): number {
    if (cache === "none" && !(this.api.cachesUnasked && tokens >= MIN_CACHED_TOKENS)) return 0;
    return Math.max(0, (cache === "hour" ? rates.cacheWriteHour : rates.cacheWrite) - rates.input);
  }

  /** The gateway wrote this limit into the request. */
  limitOutput(tokens: number): void {
    this.#outputLimit = Math.min(this.#outputLimit, tokens * this.ask.choices);
  }

  /** `seenTokens` is a guess at the output that passed by. `complete` is false if the reply broke off. */
  settle(tally: Tally, seenTokens: number, complete: boolean): Charge {
    const { stage, error } = tally;
    const endedWell = stage === "running" && complete && error === undefined;
    if (stage === "final" || (endedWell && (tally.usage.output > 0 || seenTokens === 0)))
      return this.#price(tally, false);
    if (stage === "none") {
      if (error !== undefined && seenTokens === 0) return NO_CHARGE;
      Object.assign(tally.usage, this.#input);
    }
    tally.usage.output = Math.max(tally.usage.output, Math.min(Math.max(seenTokens, 1), this.#outputLimit));
    return this.#price(tally, true);
  }

  /** A provider finishes, and bills, a call that is not streamed, whether or not anyone is still listening. */
  unanswered(waitedMs: number): Charge {
    const unseen = UNSEEN_TOKENS + UNSEEN_TOKENS_PER_SECOND * Math.floor(waitedMs / 1000);
    return this.settle(new Tally(), this.ask.streams ? 0 : unseen * this.ask.choices, false);
  }

  #price(tally: Tally, estimated: boolean): Charge {
    const { usage } = tally;
    const nowMs = Date.now();
    const tier = tally.tier ?? this.ask.tier;
    const premium = tally.premium ?? this.ask.premium ?? 1;
    const card = this.#prices.card(this.model, tally.model, tier, nowMs);
    const charge = {
      inputTokens: usage.input,
      outputTokens: usage.output,
      cacheReadTokens: usage.cacheRead,
      cacheWriteTokens: usage.cacheWrite,
      reasoningTokens: usage.reasoning,
      nanodollars: tally.toolImages * TOOL_IMAGE_NANODOLLARS,
      estimated: estimated || tally.toolImages > 0,
    };
    if (card) {
      const rates = ratesFor(card, usage.input);
      const fees = rates.request + tally.webSearches * rates.webSearch + tally.fileSearches * rates.fileSearch;
      charge.nanodollars += tokenCost(rates, usage) * premium + fees;
    }
    for (const { model, usage } of tally.extras) {
      const own =
        model === undefined || model === tally.model
          ? card
          : (this.#prices.card(model, undefined, tier, nowMs) ?? card);
      charge.inputTokens += usage.input;
      charge.outputTokens += usage.output;
      charge.cacheReadTokens += usage.cacheRead;
      charge.cacheWriteTokens += usage.cacheWrite;
      charge.reasoningTokens += usage.reasoning;
      if (own) charge.nanodollars += tokenCost(ratesFor(own, usage.input), usage) * premium;
    }
    charge.nanodollars = Math.round(charge.nanodollars);
    return charge;
  }
}

/** Prices such as 0.07 are not exact in binary, and must not gain a nanodollar by it. */
function roundUp(nanodollars: number): number {
  return Math.max(0, Math.ceil(nanodollars - 1e-6));
}
