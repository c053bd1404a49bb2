/** How a notice reaches the caller of a plain HTTP tool. */

import type { Tool } from "../../../policies/policy.ts";
import { editMembers, prependMember } from "../json/edit.ts";
import { isObject, readJson } from "../json/parse.ts";
import { rootStart } from "../json/scan.ts";
import { noticeText } from "../notice-text.ts";
import type { Notice } from "../protocol.ts";

const NOTICE_MEMBER = "spendgate";
const PARSED_REPLY_BYTES = 64 * 1024;
/** A member of the same name, or one object after another. */
const NEEDS_PARSING = [`"${NOTICE_MEMBER}"`, "\n{"];
/** Servers send JSON under text types too. Sequences of JSON values are streams, and must not be held back. */
const MAY_BE_JSON = /^(?:|.*\/(?:x-)?json|.*(?<!stream)\+json|.*amz-json.*|text\/(?:plain|html)|.*\/javascript)$/;

export function mayBeJson(mediaType: string): boolean {
  return MAY_BE_JSON.test(mediaType);
}

export function withNotice(body: Buffer, notice: Notice, style: Tool["notice"]): Buffer | undefined {
  if (style === "header") return undefined;
  if (style === "body" && isPlainLargeObject(body)) return prependMember(body, NOTICE_MEMBER, notice);
  const value = readJson(body);
  if (!isObject(value)) return undefined;
  // Parsers keep the last of a repeated key, so the upstream's member would replace ours.
  let edited = Object.hasOwn(value, NOTICE_MEMBER) ? editMembers(body, {}, [NOTICE_MEMBER]) : body;
  if (style !== "body") {
    const text = (Object.hasOwn(value, style.field) ? value[style.field] : undefined) ?? "";
    if (typeof text === "string") {
      edited = editMembers(edited, { [style.field]: noticeText(notice) + (text && `\n\n${text}`) });
    }
  }
  return prependMember(edited, NOTICE_MEMBER, notice);
}

/** Parsing megabytes only to learn that they are an object would hold up every other call, so their shape must do. */
function isPlainLargeObject(body: Buffer): boolean {
  if (body.length <= PARSED_REPLY_BYTES) return false;
  const start = body.toString("latin1", rootStart(body), 256);
  const end = body.toString("latin1", body.length - 256);
  return /^\{\s*"/.test(start) && /\}\s*$/.test(end) && !NEEDS_PARSING.some((text) => body.includes(text));
}

/** Exa's SDK prints `error`, and Tavily's `detail.error`. */
export function printableError(text: string): { error: string; detail: { error: string } } {
  return { error: text, detail: { error: text } };
}

export function missBody(notice: Notice): Buffer {
  const text = noticeText(notice);
  const { status, message, cached = false } = notice;
  return Buffer.from(JSON.stringify({ [NOTICE_MEMBER]: notice, status, message, cached, ...printableError(text) }));
}
