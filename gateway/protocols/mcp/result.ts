/** Tool results: which are worth keeping, and how a notice gets from one to the model. */

import { editMembers, rawMember } from "../json/edit.ts";
import { isObject, type JsonObject, readJson } from "../json/parse.ts";
import { noticeText } from "../notice-text.ts";
import type { Notice } from "../protocol.ts";
import { isResponse, response } from "./rpc.ts";

const ERROR_TEXT_LENGTH = 500;

interface Finished extends JsonObject {
  readonly content?: unknown[];
}

/** The result of a tool that ran to its end, as against an error, a request for input or the handle of a task. */
function finished(message: unknown): Finished | undefined {
  const result = isResponse(message) ? message.result : undefined;
  if (!isObject(result) || (result.resultType ?? "complete") !== "complete") return undefined;
  const whole = result.content === undefined ? "structuredContent" in result : Array.isArray(result.content);
  return whole ? result : undefined;
}

export function inspectResult(message: unknown): { error: string | undefined; cacheable: boolean } {
  const result = finished(message);
  const error = errorText(message, result)?.slice(0, ERROR_TEXT_LENGTH);
  return { error, cacheable: result !== undefined && error === undefined };
}

function errorText(message: unknown, result: Finished | undefined): string | undefined {
  if (result?.isError) return textsOf(result).join("\n") || "The tool reported an error.";
  if (!isResponse(message) || !isObject(message.error)) return undefined;
  return typeof message.error.message === "string" ? message.error.message : "The server reported an error.";
}

function textsOf(result: Finished): string[] {
  return (result.content ?? []).flatMap((block) =>
    isObject(block) && typeof block.text === "string" ? block.text : [],
  );
}

function textBlock(text: string): JsonObject {
  return { type: "text", text };
}

/** Clients of the 2026 revision require `resultType`, and earlier ones ignore it. */
export function textResult(id: Buffer | undefined, text: string, more?: JsonObject): Buffer {
  return response(id, { result: { resultType: "complete", content: [textBlock(text)], ...more } });
}

/** Gives a stored reply this call's id, or makes a tool result of a plain HTTP tool's body. */
export function readdress(body: Buffer, id: Buffer | undefined): Buffer {
  const message = readJson(body);
  if (!isResponse(message) || message.jsonrpc !== "2.0") return textResult(id, body.toString());
  const readdressed = editMembers(body, { id: id ?? null });
  const result = finished(message);
  const untyped = result !== undefined && result.resultType === undefined;
  return untyped ? editMembers(readdressed, { resultType: "complete" }, [], ["result"]) : readdressed;
}

/**
 * Adds the notice as a text block, and under `_meta`. It can't go in `structuredContent`, which clients check against
 * the tool's `outputSchema`. Some of them show the model nothing else when that is present, and all of them reject a
 * success that doesn't fit the schema. Only an error result is sure to be accepted and read, so that is the form for
 * a structured result from the cache, for another tool's result, and for a caller that `hidesText`.
 * `message` is `body`, parsed.
 */
export function withNotice(body: Buffer, message: unknown, notice: Notice, hidesText: boolean): Buffer | undefined {
  const result = finished(message);
  const written = result && rawMember(body, "result");
  if (result === undefined || written === undefined) return undefined;
  const turnedAway = notice.status !== undefined;
  const structured = result.structuredContent !== undefined;
  const asError = !result.isError && (turnedAway ? structured || !notice.cached : structured && hidesText);
  const text = noticeText(notice);
  const before = asError ? [`${text}\n${turnedAway ? FALLBACK_FOLLOWS : RESULT_FOLLOWS}`] : [];
  const after = asError ? [] : [text];
  if (asError && structured && !textsOf(result).some((text) => repeats(text, result.structuredContent))) {
    after.push(String(rawMember(written, "structuredContent")));
  }
  const content = surround(before, result.content?.length ? rawMember(written, "content") : undefined, after);
  const meta = isObject(result._meta) ? rawMember(written, "_meta") : undefined;
  const _meta = meta ? editMembers(meta, { spendgate: notice }) : { spendgate: notice };
  return asError
    ? editMembers(body, { content, isError: true, _meta }, ["structuredContent"], ["result"])
    : editMembers(body, { content, _meta }, [], ["result"]);
}

/** Puts text blocks on either side of those in `blocks`, an array that is not empty. */
function surround(before: readonly string[], blocks: Buffer | undefined, after: readonly string[]): unknown {
  if (blocks === undefined) return [...before, ...after].map(textBlock);
  const opening = before.map((text) => `${JSON.stringify(textBlock(text))},`).join("");
  const closing = after.map((text) => `,${JSON.stringify(textBlock(text))}`).join("");
  return Buffer.concat([Buffer.from(`[${opening}`), blocks.subarray(1, -1), Buffer.from(`${closing}]`)]);
}

const FALLBACK_FOLLOWS = "Use the result below in place of this call.";
const RESULT_FOLLOWS = "The call succeeded, so do not repeat it. Its result is below.";

/** Servers are asked to repeat structured content as text, and the model need not read it twice. */
function repeats(text: string, structured: unknown): boolean {
  return JSON.stringify(readJson(Buffer.from(text))) === JSON.stringify(structured);
}
