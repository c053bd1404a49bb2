/** Anthropic's Messages API. */

import { editMembers } from "../json/edit.ts";
import { isObject, type JsonObject, member } from "../json/parse.ts";
import { type Api, declaredLimit, isOn } from "./api.ts";
import { countOf, listOf, objectOf, type Tally, textOf, Usage } from "./usage.ts";

/** The instructions that come with any tools, and with each tool that Anthropic defines. */
const TOOL_USE_TOKENS = 700;
const BUILT_IN_TOOL_TOKENS = 2000;
/** Two surcharges on tokens that the price list leaves out. */
const FAST_MODE_PREMIUM = 2;
const US_ONLY_PREMIUM = 1.1;

function premiumOf({ speed, inference_geo }: Readonly<JsonObject>): number {
  return (speed === "fast" ? FAST_MODE_PREMIUM : 1) * (inference_geo === "us" ? US_ONLY_PREMIUM : 1);
}

/** Reports are cumulative, and a later one may leave out what has not changed. */
function usageOf(reported: Readonly<JsonObject>, earlier = new Usage()): Usage {
  const usage = new Usage();
  const uncached = reported.input_tokens ?? earlier.input - earlier.cacheRead - earlier.cacheWrite;
  const hour = objectOf(reported.cache_creation).ephemeral_1h_input_tokens ?? earlier.cacheWriteHour;
  usage.cacheRead = countOf(reported.cache_read_input_tokens ?? earlier.cacheRead);
  usage.cacheWrite = countOf(reported.cache_creation_input_tokens ?? earlier.cacheWrite);
  usage.cacheWriteHour = Math.min(countOf(hour), usage.cacheWrite);
  usage.input = countOf(uncached) + usage.cacheRead + usage.cacheWrite;
  usage.output = countOf(reported.output_tokens ?? earlier.output);
  usage.reasoning = countOf(objectOf(reported.output_tokens_details).thinking_tokens ?? earlier.reasoning);
  return usage;
}

/**
 * The totals cover only the turns of the model that answered. Compaction and advisors are billed on top, and so is
 * a model that had begun to answer before a fallback took over.
 */
function noteIterations(iterations: readonly Readonly<JsonObject>[], tally: Tally): void {
  const fallback = iterations.findLast(({ type }) => type === "fallback_message");
  tally.model = textOf(fallback?.model) ?? tally.model;
  tally.extras = iterations
    .filter(({ type, model, output_tokens }) => {
      if (type !== "message") return type !== "fallback_message";
      return fallback !== undefined && model !== fallback.model && countOf(output_tokens) > 0;
    })
    .map((iteration) => ({ model: textOf(iteration.model), usage: usageOf(iteration) }));
}

export const messages: Api = {
  // Claude's tokenizer is not published, and makes more tokens of a text than OpenAI's do.
  scale: { text: 1.25, image: 4800 },
  cachesUnasked: false,
  ask(request) {
    const limit = member(request, "max_tokens");
    const tools = listOf(request.tools).map(objectOf);
    const builtIn = tools.filter(({ type }) => typeof type === "string" && type !== "custom");
    const search = builtIn.find(({ type }) => (type as string).startsWith("web_search"));
    return {
      streams: isOn(member(request, "stream")),
      // Zero only warms the cache.
      outputLimit: limit === 0 ? 0 : declaredLimit(limit),
      choices: 1,
      premium: premiumOf(request),
      addedTokens: (tools.length > 0 ? TOOL_USE_TOKENS : 0) + builtIn.length * BUILT_IN_TOOL_TOKENS,
      webSearches: search ? countOf(search.max_uses) || 1 : 0,
    };
  },
  limit: (body, _request, tokens) => editMembers(body, { max_tokens: tokens }),
  replies: {
    reports: /"usage"|"error"/,
    generated: /"(?:text|thinking|partial_json|content)": ?"/g,
    absorb(document, tally) {
      const opening = document.type === "message_start";
      const message = opening ? objectOf(document.message) : document;
      tally.fail(document.error);
      tally.model = textOf(message.model) ?? tally.model;
      const { usage } = message;
      if (!isObject(usage)) return false;
      tally.report(usageOf(usage, tally.usage), opening ? "opening" : "final");
      if (usage.speed || usage.inference_geo) tally.premium = premiumOf(usage);
      tally.webSearches = countOf(objectOf(usage.server_tool_use).web_search_requests ?? tally.webSearches);
      if (Array.isArray(usage.iterations)) noteIterations(usage.iterations.map(objectOf), tally);
      return false;
    },
  },
};
