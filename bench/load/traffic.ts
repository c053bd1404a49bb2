/** The calls that rows send, and what must come back. */

import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { CAP } from "../contenders/contender.ts";
import { NO_CAP, padTool } from "../contenders/policies.ts";
import * as replies from "../rig/replies.ts";

/** Fixed in width, so that a body's length is the same for every call. */
export interface Ids {
  readonly session: string;
  readonly query: string;
  /** Three digits. A session keeps to one tenant or tool. */
  readonly group: string;
}

/** How the load moves through sessions. load.lua follows it in the same way as `idsOf`. */
export interface Walk {
  /** Sessions that take turns. */
  readonly live: number;
  /** After this many calls each, as many new sessions take their place. */
  readonly callsEach: number;
  /** Whether a session repeats its first `CAP` queries. Otherwise no query comes twice. */
  readonly repeats: boolean;
  readonly groups: number;
}

export interface Request {
  readonly method: "GET" | "POST";
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
}

export interface Traffic {
  request(ids: Ids): Request;
  readonly walk: Walk;
  readonly connections: number;
  readonly outcome: "forwarded" | "fallback" | "refused";
  /** The least that a reply's body takes on the wire. */
  readonly replyBytes: number;
  /** Throws unless this is the right reply, once decompressed. */
  checkBody(body: string): void;
  /** Whether the call after a session's last must be turned away. */
  readonly capped: boolean;
  /** What the upstream bills for each call. */
  readonly tokens: number;
}

export const ID_DIGITS = 12;
/** A prime, so that turns visit every session, but not in the order in which they were made. */
export const STRIDE = 7919;
export const ROTATING: Walk = { live: 1000, callsEach: CAP, repeats: false, groups: 1 };

export function fixedSessions(live: number): Walk {
  return { ...ROTATING, live, callsEach: NO_CAP };
}

export function idsOf(n: number, { live, callsEach, repeats, groups }: Walk): Ids {
  const session = (((n % live) * STRIDE) % live) + Math.floor(n / (live * callsEach)) * live;
  const pad = (id: number): string => String(id).padStart(ID_DIGITS, "0");
  return {
    session: pad(session),
    query: pad(repeats ? Math.floor(n / live) % CAP : n),
    group: padTool(session % groups),
  };
}

const JSON_BODY = { "content-type": "application/json" };

function headers({ session }: Ids, more: Record<string, string> = {}): Record<string, string> {
  const ordinary = { "user-agent": "agent/1.0", accept: "application/json", authorization: "Bearer bench-0123456789" };
  return { ...ordinary, "x-session-id": `run-${session}`, ...more };
}

function searchRequest(ids: Ids, more?: Record<string, string>, tool = ids.group): Request {
  return { method: "GET", path: `/search/${tool}?q=latest+news+on+${ids.query}&count=5`, headers: headers(ids, more) };
}

const ordinary = { walk: ROTATING, connections: 64, outcome: "forwarded", capped: true, tokens: 0 } as const;

export function search(bytes = 1000): Traffic {
  return {
    ...ordinary,
    request: searchRequest,
    replyBytes: bytes * 0.95,
    checkBody(body) {
      const { spendgate: _notice, ...reply } = JSON.parse(body);
      assert(JSON.stringify(reply) === replies.searchResults(bytes), "the reply is not the upstream's");
    },
  };
}

export const postedSearch: Traffic = {
  ...search(),
  request: (ids) => ({
    method: "POST",
    path: `/search/${ids.group}`,
    headers: headers(ids, JSON_BODY),
    body: JSON.stringify({ q: `latest news on ${ids.query}`, count: 5, depth: "basic", include_answer: false }),
  }),
};

export function gzipSearch(bytes: number): Traffic {
  const request = (ids: Ids): Request => searchRequest(ids, { "accept-encoding": "gzip" });
  return { ...search(bytes), request, replyBytes: gzipSync(replies.searchResults(bytes)).length };
}

export function tenantSearch(tenants: number): Traffic {
  const request = (ids: Ids): Request => searchRequest(ids, { "x-tenant-id": `tenant-${ids.group}` }, padTool(0));
  return { ...search(), request, walk: { ...ROTATING, groups: tenants }, connections: tenants };
}

export const repeatedSearch: Traffic = {
  ...search(),
  walk: { ...fixedSessions(1000), repeats: true },
  outcome: "fallback",
  capped: false,
  checkBody(body) {
    search().checkBody(body);
    assert.equal(JSON.parse(body).spendgate.cached, true);
  },
};

export const refusedSearch: Traffic = {
  ...search(),
  walk: fixedSessions(1000),
  outcome: "refused",
  capped: false,
  replyBytes: 100,
  checkBody(body) {
    const { status, available } = JSON.parse(body).spendgate;
    assert.deepEqual([status, available.length], ["rate_limited", CAP]);
  },
};

export const mcpCall: Traffic = {
  ...ordinary,
  request: (ids) => ({
    method: "POST",
    path: "/mcp",
    headers: headers(ids, {
      ...JSON_BODY,
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": "2025-06-18",
    }),
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "search", arguments: { query: `latest news on ${ids.query}` } },
    }),
  }),
  replyBytes: replies.MCP_RESULT.length,
  checkBody: (body) => assert.equal(JSON.parse(body).result.content[0].text, replies.MCP_TEXT),
};

function chatRequest(basePath: string, promptBytes: number, members: object = {}): Traffic["request"] {
  // A long prompt is a conversation of many turns, with the line breaks and quotes that JSON must escape.
  const turnBytes = Math.min(promptBytes, 2500);
  const earlier = Array.from({ length: promptBytes / turnBytes }, (_, i) => ({
    role: i % 2 === 0 ? "user" : "assistant",
    content: replies.prose(turnBytes, i + 1).replaceAll("0. ", '"\n\n'),
  }));
  const messages = [...earlier, { role: "user", content: "Now sum up item QUERY." }];
  const [before, after] = JSON.stringify({ model: replies.MODEL, max_tokens: 1024, ...members, messages }).split(
    "QUERY",
  );
  const path = `${basePath}/v1/chat/completions`;
  return (ids) => ({ method: "POST", path, headers: headers(ids, JSON_BODY), body: before + ids.query + after });
}

export const chat: Traffic = {
  ...ordinary,
  capped: false,
  request: chatRequest("", 150),
  replyBytes: replies.ANSWER.length,
  tokens: replies.SHORT_PROMPT_TOKENS + replies.ANSWER_TOKENS,
  checkBody: (body) => assert.equal(JSON.parse(body).choices[0].message.content, replies.ANSWER),
};

export const longChat: Traffic = {
  ...chat,
  request: chatRequest("/long", 500_000),
  connections: 16,
  tokens: replies.LONG_PROMPT_TOKENS + replies.ANSWER_TOKENS,
};

const STREAMED = { stream: true, stream_options: { include_usage: true } };

export const streamedChat: Traffic = {
  ...chat,
  request: chatRequest("/stream", 150, STREAMED),
  replyBytes: replies.STREAM.join("").length,
  tokens: replies.SHORT_PROMPT_TOKENS + replies.STREAM_EVENTS,
  checkBody: (body) => assert.equal(body, replies.STREAM.join("")),
};

export function pacedChat(streams: number, events: number): Traffic {
  return {
    ...chat,
    request: chatRequest(`/paced/${streams}/${events}`, 150, STREAMED),
    tokens: replies.SHORT_PROMPT_TOKENS + events,
    checkBody: (body) => assert(body.endsWith(replies.closingEvents(events).join("")), "a stream was cut short"),
  };
}
