import type { Notice } from "./protocol.ts";

/** A notice in words, for the places where only text reaches the model. */
export function noticeText(notice: Notice): string {
  const lines: string[] = [];
  if (notice.status !== undefined) lines.push(notice.message ? `${notice.status}: ${notice.message}` : notice.status);
  if (notice.cached) {
    lines.push(`This is a cached result${notice.age_s === undefined ? "" : `, ${notice.age_s} s old`}.`);
  }
  if (notice.retry_after !== undefined) lines.push(`Try again in ${notice.retry_after} s.`);
  if (notice.available?.length) {
    lines.push(`Still available from the cache: ${notice.available.map((query) => JSON.stringify(query)).join(", ")}`);
  }
  for (const { content } of notice.messages ?? []) lines.push(content);
  if (notice.appended) lines.push(notice.appended);
  return lines.join("\n");
}
