/**
 * Says what a request is. Hosts mix formats (Vertex serves Claude, and Google and Anthropic both serve Chat
 * Completions), so every upstream is read by this one table. Only the end of a path counts, since base paths vary.
 */

import { unescape as unescapeQuery } from "node:querystring";
import type { RequestHead } from "../protocol.ts";
import { messages } from "./anthropic.ts";
import type { Api } from "./api.ts";
import type { Dialect } from "./errors.ts";
import { generate, streamGenerate } from "./gemini.ts";
import { chat, compaction, completions, embeddings, responses } from "./openai.ts";

export interface Endpoint {
  /** The tool's name within its upstream. Undefined for what is free. */
  readonly name: string | undefined;
  /** Set when the call is metered. */
  readonly api?: Api;
  /** Undefined: the upstream's own. */
  readonly dialect?: Dialect;
  /** Why its tokens can't be seen. A paid endpoint with neither this nor `api` is not sold by the token. */
  readonly unmeterable?: string;
}

const FREE: Endpoint = { name: undefined };
const UNKNOWN: Endpoint = { name: "request", unmeterable: "the gateway cannot read this endpoint's usage" };
const WEBSOCKET: Endpoint = { name: "realtime", unmeterable: "the gateway cannot count tokens inside a WebSocket" };

/** For requests that write. The first match wins. */
const ENDPOINTS: readonly (readonly [RegExp, Endpoint])[] = [
  [/\/chat\/completions$/, { name: "chat", api: chat, dialect: "openai" }],
  [/\/responses$/, { name: "responses", api: responses, dialect: "openai" }],
  [/\/threads\/[^/]+\/messages$/, FREE],
  [/\/messages$/, { name: "messages", api: messages, dialect: "anthropic" }],
  [/:generatecontent$/, { name: "generate", api: generate, dialect: "gemini" }],
  [/:streamgeneratecontent$/, { name: "generate", api: streamGenerate, dialect: "gemini" }],
  [/\/embeddings$/, { name: "embeddings", api: embeddings, dialect: "openai" }],
  [/:(?:batch)?embedcontents?$|embedding[^/]*:predict$/, { name: "embeddings", api: embeddings, dialect: "gemini" }],
  [/\/completions$/, { name: "completions", api: completions, dialect: "openai" }],
  [/\/responses\/compact$/, { name: "responses", api: compaction, dialect: "openai" }],
  [/\/(?:messages\/count_tokens|responses\/input_tokens|moderations|count-tokens:rawpredict)$/, FREE],
  [/:(?:counttokens|computetokens|fetchpredictoperation)$|[/:]cancel$/, FREE],
  [/\/(?:files|uploads(?:\/[^/]+\/(?:parts|complete))?|conversations\/[^/]+\/items)$/, FREE],
  [/\/anthropic\/models\/[^/]+:(?:stream)?rawpredict$/, { name: "messages", api: messages, dialect: "anthropic" }],
  [
    /\/(?:batches|batchpredictionjobs)$|:(?:batchgeneratecontent|asyncbatchembedcontent)$/,
    { name: "batches", unmeterable: "a batch reports its tokens only after the call has ended" },
  ],
  [/\/images\/(?:generations|edits|variations)$|\/imagen[^/]*:predict$/, { name: "images" }],
  [/\/audio\/(?:speech|transcriptions|translations)$/, { name: "audio" }],
  [/\/videos(?:\/edits|\/extensions|\/[^/]+\/remix)?$|:predictlongrunning$/, { name: "videos" }],
];

/** Characters at which some server would end the path, and so reach another endpoint than its end names. */
const CUTS_PATH = /[#?\p{Cc}]/u;
const SPELT_PLAINLY = /^(?:\/+[\w:@-][\w.:@-]*)*\/*$/;
const MODEL_IN_PATH = /\/(?:models|tunedmodels|endpoints)\/([^/:]+):[a-z]+$|\/deployments\/([^/]+)\//;

/** `path` is the upstream's base path and the request's, normalised. */
export function endpointOf(request: RequestHead, path: string): Endpoint {
  if (request.upgrade) return WEBSOCKET;
  if (onlyReads(request, path)) return FREE;
  if (CUTS_PATH.test(path)) return UNKNOWN;
  for (const [pattern, endpoint] of ENDPOINTS) {
    if (!pattern.test(path)) continue;
    // An odd spelling may count as a paid endpoint, but never earns a free pass.
    return endpoint === FREE && !SPELT_PLAINLY.test(request.path) ? UNKNOWN : endpoint;
  }
  return UNKNOWN;
}

/** Google and Azure name the model in the path, and ignore one in the body. */
export function modelInPath(path: string): string | undefined {
  const match = MODEL_IN_PATH.exec(path);
  return match?.[1] ?? match?.[2];
}

/** Listing, fetching and deleting cost nothing. A server may ignore or override the method, so it is not enough. */
function onlyReads({ method, headers, query }: RequestHead, path: string): boolean {
  if (method !== "GET" && method !== "HEAD" && method !== "OPTIONS" && method !== "DELETE") return false;
  const hasBody = headers["transfer-encoding"] !== undefined || Number(headers["content-length"] ?? 0) > 0;
  const overridden = headers["x-http-method-override"] !== undefined || /httpmethod/i.test(unescapeQuery(query));
  return !hasBody && !overridden && !/:\w*(?:contents?|predict)$/.test(path);
}
