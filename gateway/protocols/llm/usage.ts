import { isObject, type JsonObject } from "../json/parse.ts";

/** What one model did for a call, in every unit that has a price of its own. */
export class Usage {
  /** Includes cache reads and writes, and every kind of media. */
  input = 0;
  cacheRead = 0;
  /** Includes `cacheWriteHour`. */
  cacheWrite = 0;
  cacheWriteHour = 0;
  /** Each kind of input includes its cached part. */
  inputAudio = 0;
  cachedAudio = 0;
  inputImage = 0;
  cachedImage = 0;
  inputVideo = 0;
  /** Includes reasoning, and every kind of media. */
  output = 0;
  reasoning = 0;
  outputAudio = 0;
  outputImage = 0;
  outputVideo = 0;
}

/** What a reply has said so far about its cost. */
export class Tally {
  /**
   * `opening`: only the input is known. `running`: totals so far, which stand if the reply ends well. `final`: they
   * stand whatever happens next.
   */
  stage: "none" | "opening" | "running" | "final" = "none";
  usage = new Usage();
  /** Billed work that `usage` leaves out, by this model or, if one is named, another. */
  extras: { readonly model: string | undefined; readonly usage: Usage }[] = [];
  model: string | undefined;
  tier: string | undefined;
  /** Multiplies the price of tokens. Undefined until the reply says how it was served. */
  premium: number | undefined;
  webSearches = 0;
  fileSearches = 0;
  /** Images drawn by a server-side tool, whose tokens are in no report. */
  toolImages = 0;
  error: string | undefined;

  /** Replaces the last report. Some compatible servers send all zeros, which is no report. */
  report(usage: Usage, stage: Tally["stage"]): void {
    if (usage.input + usage.output === 0) return;
    this.usage = usage;
    this.stage = stage;
  }

  /** Notes a reply's `error` member, if it holds one. */
  fail(error: unknown): void {
    if (error) this.error = (textOf(error) ?? textOf(objectOf(error).message) ?? "error").slice(0, MAX_ERROR_LENGTH);
  }
}

const MAX_ERROR_LENGTH = 500;
/** Far above any real call, and low enough that its price in nanodollars is a safe integer. */
export const MAX_TOKENS = 1e9;
const NO_MEMBERS: Readonly<JsonObject> = Object.freeze({});
const NO_ELEMENTS: readonly unknown[] = Object.freeze([]);

/** A whole amount from 0 up. Servers accept, and some send, numbers in quotes. */
export function countOf(value: unknown): number {
  const number = typeof value === "string" ? Number(value) : value;
  return typeof number === "number" && number > 0 ? Math.min(Math.ceil(number), MAX_TOKENS) : 0;
}

export function objectOf(value: unknown): Readonly<JsonObject> {
  return isObject(value) ? value : NO_MEMBERS;
}

export function listOf(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : NO_ELEMENTS;
}

export function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}
