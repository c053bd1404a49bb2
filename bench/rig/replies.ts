/** What the upstreams answer. */

const WORDS = "agent budget cache daily engine figure gateway hourly index journal ledger model network quota".split(
  " ",
);

/** Repeatable text that compresses about as well as prose. */
export function prose(length: number, seed = 1): string {
  let text = "";
  for (let state = seed; text.length < length; ) {
    state = (state * 48_271) % 2_147_483_647;
    text += `${WORDS[state % WORDS.length]}${state % 5 === 0 ? ` ${state % 9973}.` : ""} `;
  }
  return text.slice(0, length);
}

/** A search API's JSON, within a few percent of `bytes`. */
export function searchResults(bytes: number): string {
  const results = Array.from({ length: Math.round(bytes / 250) }, (_, i) => ({
    title: prose(40, i + 1),
    url: `https://example.com/articles/${1_000_000 + i}`,
    snippet: prose(125, i + 2),
    score: 0.87,
  }));
  return JSON.stringify({ type: "search", results });
}

export const MODEL = "gpt-4o-mini";
export const ANSWER = prose(300);
export const ANSWER_TOKENS = 60;
export const SHORT_PROMPT_TOKENS = 40;
export const LONG_PROMPT_TOKENS = 110_000;
export const STREAM_EVENTS = 20;
export const EVENT_INTERVAL_MS = 100;

const completionHead = { id: "chatcmpl-bench", created: 1_767_225_600, model: MODEL };

function usage(input: number, output: number): object {
  return { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
}

export function completion(promptTokens: number): string {
  const choices = [{ index: 0, message: { role: "assistant", content: ANSWER }, finish_reason: "stop" }];
  return JSON.stringify({
    ...completionHead,
    object: "chat.completion",
    choices,
    usage: usage(promptTokens, ANSWER_TOKENS),
  });
}

function event(members: object): string {
  return `data: ${JSON.stringify({ ...completionHead, object: "chat.completion.chunk", ...members })}\n\n`;
}

export function tokenEvent(content: string): string {
  return event({ choices: [{ index: 0, delta: { content }, finish_reason: null }], usage: null });
}

export function closingEvents(tokens: number): string[] {
  return [
    event({ choices: [{ index: 0, delta: {}, finish_reason: "stop" }], usage: null }),
    event({ choices: [], usage: usage(SHORT_PROMPT_TOKENS, tokens) }),
    "data: [DONE]\n\n",
  ];
}

export const STREAM = [...Array<string>(STREAM_EVENTS).fill(tokenEvent("word ")), ...closingEvents(STREAM_EVENTS)];

export const MCP_TEXT = prose(900);
export const MCP_RESULT = JSON.stringify({
  jsonrpc: "2.0",
  id: 1,
  result: { content: [{ type: "text", text: MCP_TEXT }] },
});
