/** OpenAI's APIs, and the servers that imitate them. */

import { editMembers, prependMember } from "../json/edit.ts";
import { isObject, type JsonObject, member } from "../json/parse.ts";
import { type Api, type Ask, declaredLimit, isOn, OPEN_OUTPUT_TOKENS, type Replies } from "./api.ts";
import type { Scale } from "./prompt.ts";
import { countOf, listOf, objectOf, type Tally, textOf, Usage } from "./usage.ts";

const scale: Scale = { text: 1, image: 2500 };

function usageOf(input: unknown, inputDetails: unknown, output: unknown, outputDetails: unknown): Usage {
  const read = objectOf(inputDetails);
  const written = objectOf(outputDetails);
  const usage = new Usage();
  usage.input = countOf(input);
  usage.cacheRead = Math.min(countOf(read.cached_tokens), usage.input);
  usage.cacheWrite = countOf(read.cache_write_tokens);
  usage.inputAudio = countOf(read.audio_tokens);
  usage.output = countOf(output);
  usage.reasoning = countOf(written.reasoning_tokens);
  usage.outputAudio = countOf(written.audio_tokens);
  return usage;
}

function noteService(reply: Readonly<JsonObject>, tally: Tally): void {
  tally.model = textOf(reply.model) ?? tally.model;
  tally.tier = textOf(reply.service_tier) ?? tally.tier;
  tally.fail(reply.error);
}

const completionReplies: Replies = {
  reports: /_tokens"|"error"/,
  generated: /"(?:content|arguments|reasoning(?:_content)?|refusal|text|transcript)": ?"/g,
  absorb(reply, tally) {
    noteService(reply, tally);
    const reported = reply.usage ?? objectOf(reply.x_groq).usage;
    if (!isObject(reported)) return false;
    const { prompt_tokens, prompt_tokens_details, completion_tokens, completion_tokens_details } = reported;
    const usage = usageOf(prompt_tokens, prompt_tokens_details, completion_tokens, completion_tokens_details);
    // Some compatible servers count reasoning in the total alone.
    usage.output = Math.max(usage.output, countOf(reported.total_tokens) - usage.input);
    const choices = listOf(reply.choices);
    tally.report(usage, choices.every((choice) => objectOf(choice).finish_reason) ? "final" : "running");
    return choices.length === 0 && !reply.error;
  },
};

function askCompletion(request: JsonObject, choices: number): Ask {
  const streams = isOn(member(request, "stream"));
  return {
    streams,
    outputLimit: declaredLimit(member(request, "max_completion_tokens"), member(request, "max_tokens")),
    choices,
    omitsUsage: streams && !isOn(member(member(request, "stream_options"), "include_usage")),
    tier: textOf(member(request, "service_tier")),
    webSearches: request.web_search_options ? 1 : 0,
  };
}

export function askForUsage(body: Buffer, request: JsonObject): Buffer {
  const options = { include_usage: true };
  // A new first member needs no scan of the prompt.
  if (request.stream_options === undefined) return prependMember(body, "stream_options", options);
  return editMembers(body, options, [], ["stream_options"]);
}

/** Overwrites whichever limits the request has, or else adds one under the `usual` name. */
function limitCompletion(body: Buffer, request: JsonObject, tokens: number, usual: string): Buffer {
  const present = ["max_completion_tokens", "max_tokens"].filter((name) => (request[name] ?? null) !== null);
  return editMembers(body, Object.fromEntries((present.length > 0 ? present : [usual]).map((name) => [name, tokens])));
}

export const chat: Api = {
  scale,
  cachesUnasked: true,
  ask: (request) => askCompletion(request, countOf(member(request, "n")) || 1),
  limit(body, request, tokens, provider) {
    // OpenAI's reasoning models reject the older name, and many other servers know no other.
    const isOpenAi =
      provider === "azure" || (provider === "openai" && /^(?:gpt-\d|o\d|chat|ft:)/.test(textOf(request.model) ?? ""));
    return limitCompletion(body, request, tokens, isOpenAi ? "max_completion_tokens" : "max_tokens");
  },
  replies: completionReplies,
};

export const completions: Api = {
  scale,
  cachesUnasked: false,
  ask(request) {
    const prompts = listOf(member(request, "prompt"));
    const each = Math.max(1, countOf(member(request, "n")), countOf(member(request, "best_of")));
    return askCompletion(request, typeof prompts[0] === "number" ? each : each * (prompts.length || 1));
  },
  limit: (body, request, tokens) => limitCompletion(body, request, tokens, "max_tokens"),
  replies: completionReplies,
};

/** The API rejects a lower limit. */
const MIN_RESPONSE_TOKENS = 16;

function countTools(output: unknown, tally: Tally): void {
  const items = listOf(output).map(objectOf);
  const calls = (type: string): Readonly<JsonObject>[] => items.filter((item) => item.type === type);
  // Opening a page, or looking within one, is free.
  tally.webSearches = calls("web_search_call").filter(
    ({ action }) => (objectOf(action).type ?? "search") === "search",
  ).length;
  tally.fileSearches = calls("file_search_call").length;
  tally.toolImages = calls("image_generation_call").length;
}

export const responses: Api = {
  scale,
  cachesUnasked: true,
  ask: (request) => ({
    streams: isOn(member(request, "stream")),
    outputLimit: declaredLimit(member(request, "max_output_tokens")),
    choices: 1,
    tier: textOf(member(request, "service_tier")),
    webSearches: listOf(request.tools).some((tool) => textOf(objectOf(tool).type)?.startsWith("web_search")) ? 1 : 0,
    unmeterable: isOn(member(request, "background"))
      ? "a background response reports its tokens only after the call has ended"
      : undefined,
  }),
  limit: (body, _request, tokens) => editMembers(body, { max_output_tokens: Math.max(tokens, MIN_RESPONSE_TOKENS) }),
  replies: {
    reports: /"usage": ?\{|"(?:response\.failed|error)"[,}\s]|"error": ?\{/,
    generated: /"delta": ?"/g,
    absorb(document, tally) {
      if (document.type === "error") tally.fail(document.error ?? document);
      const response = isObject(document.response) ? document.response : document;
      noteService(response, tally);
      if (!isObject(response.usage)) return false;
      const { input_tokens, input_tokens_details, output_tokens, output_tokens_details } = response.usage;
      const usage = usageOf(input_tokens, input_tokens_details, output_tokens, output_tokens_details);
      tally.report(usage, response.status === "in_progress" ? "opening" : "final");
      countTools(response.output, tally);
      return false;
    },
  },
};

/** It generates a summary, and takes no limit on it. */
export const compaction: Api = {
  ...responses,
  ask: (request) => ({ ...responses.ask(request), outputLimit: OPEN_OUTPUT_TOKENS }),
};

export const embeddings: Api = {
  scale,
  cachesUnasked: false,
  ask: () => ({ streams: false, outputLimit: 0, choices: 1 }),
  limit: (body) => body,
  replies: undefined,
};
