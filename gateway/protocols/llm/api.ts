import type { JsonObject } from "../json/parse.ts";
import type { Scale } from "./prompt.ts";
import { countOf, type Tally } from "./usage.ts";

/** One kind of model call: how to read its requests and its replies. */
export interface Api {
  readonly scale: Scale;
  /** The provider caches long prompts unasked, and may charge for the write. */
  readonly cachesUnasked: boolean;
  /** Throws a `Failure` if an upstream could read the request another way. */
  ask(request: JsonObject): Ask;
  /** Writes an output limit into a request. `provider` is whose price list applies. */
  limit(body: Buffer, request: JsonObject, tokens: number, provider: string): Buffer;
  /** Undefined for embeddings, whose replies are too large to parse and need not be. */
  readonly replies: Replies | undefined;
}

export interface Replies {
  /** Matches each event that may hold usage or an error. No other is parsed. */
  readonly reports: RegExp;
  /** Matches events that only repeat running totals. Just the last is parsed. */
  readonly repeats?: RegExp;
  /** Global. Matches up to the opening quote of each piece of generated text in an event. */
  readonly generated: RegExp;
  /** Takes in a whole reply, or one event. True if the event is there only to carry usage. */
  absorb(document: JsonObject, tally: Tally): boolean;
}

/** What a request says about its cost, besides its prompt. */
export interface Ask {
  readonly streams: boolean;
  /** For each choice. Undefined if the request sets none. */
  readonly outputLimit: number | undefined;
  readonly choices: number;
  /** The stream will report no usage unless the gateway asks for it. */
  readonly omitsUsage?: boolean;
  readonly tier?: string | undefined;
  /** Multiplies the price of tokens. */
  readonly premium?: number;
  /** Input that the provider adds to the prompt. */
  readonly addedTokens?: number;
  readonly webSearches?: number;
  readonly unmeterable?: string | undefined;
}

/** The output that a call is held for when it sets no limit. */
export const OPEN_OUTPUT_TOKENS = 16_384;

/** Models that write less than that, and whose providers reject a higher limit. The price list does not say. */
const WRITES_4K = /^(?:ft:)?gpt-(?:3\.?5-turbo|4-turbo|4-\d{4}-(?:vision-)?preview|4o-2024-05-13)|^claude-3-[a-z]/;
const WRITES_8K = /^(?:claude-3-5-|gemini-(?:1\.5|2\.0)-(?!flash-thinking))/;
/** Its prompt and its output share 8,192 tokens. */
const FIRST_GPT_4 = /^gpt-4(?:-0314|-0613)?$/;

/** What to hold for a call that sets no limit, and so the most that the gateway would write in as one. */
export function openOutputTokens(model: string, inputTokens: number): number {
  if (WRITES_4K.test(model)) return 4096;
  if (WRITES_8K.test(model)) return 8192;
  return FIRST_GPT_4.test(model) && inputTokens < 8192 ? 8192 - inputTokens : OPEN_OUTPUT_TOKENS;
}

/**
 * The limit that a request sets under either of two names. Servers differ on which name wins, and some take zero or
 * less for no limit, so the answer is the most that any of them would allow.
 */
export function declaredLimit(one: unknown, other?: unknown): number | undefined {
  const limit = Math.max(countOf(one), countOf(other));
  if (limit === 0) return undefined;
  return lifts(one) || lifts(other) ? Math.max(limit, OPEN_OUTPUT_TOKENS) : limit;
}

function lifts(limit: unknown): boolean {
  return limit !== undefined && limit !== null && countOf(limit) === 0;
}

/** Servers built on pydantic read `1`, `"true"` and `"yes"` as true. */
export function isOn(value: unknown): boolean {
  return value === true || value === 1 || (typeof value === "string" && /^(?:1|on|t|true|y|yes)$/i.test(value));
}
