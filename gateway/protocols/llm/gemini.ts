/** Gemini's generateContent, on Google AI and on Vertex. It reads each name in camelCase and in snake_case. */

import { Failure } from "../../failures.ts";
import { editMembers } from "../json/edit.ts";
import { isObject, type JsonObject, member } from "../json/parse.ts";
import { type Api, declaredLimit } from "./api.ts";
import { countOf, listOf, objectOf, type Tally, textOf, Usage } from "./usage.ts";

/** Which of a member's two spellings the object uses. */
function spelling(object: unknown, camel: string, snake: string): string {
  if (member(object, snake) === undefined) return camel;
  if (member(object, camel) === undefined) return snake;
  throw new Failure("bad_request", `The body has both "${camel}" and "${snake}". Send one of them.`);
}

const configName = (request: JsonObject): string => spelling(request, "generationConfig", "generation_config");
const limitName = (config: unknown): string => spelling(config, "maxOutputTokens", "max_output_tokens");

function tokensOf(details: unknown, modality: string): number {
  let tokens = 0;
  for (const detail of listOf(details)) {
    if (objectOf(detail).modality === modality) tokens += countOf(objectOf(detail).tokenCount);
  }
  return tokens;
}

function usageOf(reported: JsonObject): Usage {
  const { promptTokensDetails, toolUsePromptTokensDetails, cacheTokensDetails, candidatesTokensDetails } = reported;
  const read = (modality: string): number =>
    tokensOf(promptTokensDetails, modality) + tokensOf(toolUsePromptTokensDetails, modality);
  const usage = new Usage();
  usage.input = countOf(reported.promptTokenCount) + countOf(reported.toolUsePromptTokenCount);
  usage.cacheRead = countOf(reported.cachedContentTokenCount);
  usage.inputAudio = read("AUDIO");
  usage.cachedAudio = tokensOf(cacheTokensDetails, "AUDIO");
  usage.inputImage = read("IMAGE") + read("DOCUMENT");
  usage.cachedImage = tokensOf(cacheTokensDetails, "IMAGE") + tokensOf(cacheTokensDetails, "DOCUMENT");
  usage.inputVideo = read("VIDEO");
  usage.reasoning = countOf(reported.thoughtsTokenCount);
  usage.output = countOf(reported.candidatesTokenCount) + usage.reasoning;
  usage.outputAudio = tokensOf(candidatesTokensDetails, "AUDIO");
  usage.outputImage = tokensOf(candidatesTokensDetails, "IMAGE");
  usage.outputVideo = tokensOf(candidatesTokensDetails, "VIDEO");
  return usage;
}

/** Grounding is billed by the query from Gemini 3 on, and by the prompt before that. */
function noteSearches(candidates: readonly Readonly<JsonObject>[], tally: Tally): void {
  const queries = candidates.flatMap(({ groundingMetadata }) => listOf(objectOf(groundingMetadata).webSearchQueries));
  if (queries.length === 0) return;
  tally.webSearches = Math.max(tally.webSearches, /gemini-[12]\./.test(tally.model ?? "") ? 1 : queries.length);
}

function searches(tool: unknown): boolean {
  return Object.keys(objectOf(tool)).some((name) => /^google_?search/i.test(name));
}

/** The price list leaves out Google's service tiers. Vertex reports them as kinds of traffic. */
const TIER_PREMIUMS = new Map([
  ["priority", 1.8],
  ["on_demand_priority", 1.8],
  ["flex", 0.5],
  ["on_demand_flex", 0.5],
  ["standard", 1],
  ["on_demand", 1],
]);

function premiumOf(tier: unknown): number | undefined {
  return typeof tier === "string" ? TIER_PREMIUMS.get(tier.toLowerCase()) : undefined;
}

export const generate: Api = {
  scale: { text: 1, image: 2500 },
  cachesUnasked: false,
  ask(request) {
    const config = request[configName(request)];
    return {
      streams: false,
      outputLimit: declaredLimit(member(config, limitName(config))),
      choices: countOf(member(config, spelling(config, "candidateCount", "candidate_count"))) || 1,
      // The reply decides the tier, so a discount that was only asked for is not counted on.
      premium: Math.max(1, premiumOf(request[spelling(request, "serviceTier", "service_tier")]) ?? 1),
      webSearches: [request.tools].flat().some(searches) ? 1 : 0,
    };
  },
  limit(body, request, tokens) {
    const name = configName(request);
    return editMembers(body, { [limitName(request[name])]: tokens }, [], [name]);
  },
  replies: {
    reports: /"(?:finishReason|webSearchQueries|error)"/,
    repeats: /TokenCount"/,
    generated: /"text": ?"/g,
    absorb(reply, tally) {
      tally.fail(reply.error);
      tally.model = textOf(reply.modelVersion) ?? tally.model;
      const candidates = listOf(reply.candidates).map(objectOf);
      noteSearches(candidates, tally);
      const finished = candidates.some(({ finishReason }) => finishReason);
      const reported = reply.usageMetadata;
      if (!isObject(reported)) return false;
      tally.report(usageOf(reported), finished ? "final" : "running");
      tally.premium = premiumOf(reported.serviceTier ?? reported.trafficType) ?? tally.premium;
      return false;
    },
  },
};

export const streamGenerate: Api = { ...generate, ask: (request) => ({ ...generate.ask(request), streams: true }) };
