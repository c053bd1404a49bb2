import { hash } from "node:crypto";
import { unescape as unescapeQuery } from "node:querystring";

const CREDENTIAL =
  /auth(?!or(?!i[sz]))|key(?!word)|token(?!s|i[sz])|secret|cookie|signature|passw|credential|jwt|^sig$/i;
/** These have a credential's words in their names, but change from call to call and grant nothing. */
const HARMLESS = /idempotency|websocket|page.?token|next.?token|continuation|progress.?token|cache.?key/i;

/** Whether a header or parameter of this name is likely to hold a credential. APIs agree on no list. */
export function isCredentialName(name: string): boolean {
  return CREDENTIAL.test(name) && !HARMLESS.test(name);
}

/** The decoded name of one `name=value` pair of a query string. */
export function pairName(pair: string): string {
  const end = pair.indexOf("=");
  return unescapeQuery(end < 0 ? pair : pair.slice(0, end));
}

/** The pairs of a query string that are likely to be credentials. */
export function queryCredentials(query: string): string {
  if (!CREDENTIAL.test(query)) return "";
  return query
    .split("&")
    .filter((pair) => isCredentialName(pairName(pair)))
    .join("&");
}

/** 132 bits of SHA-256, as text that is safe in any key. */
export function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 22);
}
