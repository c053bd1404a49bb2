import { hash } from "node:crypto";
import { unescape as unescapeQuery } from "node:querystring";
import { withoutScheme } from "../../policies/load/credentials.ts";

const CREDENTIAL =
  /auth(?!or(?!i[sz]))|key(?!word)|token(?!s|i[sz])|secret|cookie|signature|passw|credential|jwt|^sig$/i;
/** These have a credential's words in their names, but change from call to call and grant nothing. */
const HARMLESS = /idempotency|websocket|page.?token|next.?token|continuation|progress.?token|cache.?key/i;
const KEY_LIKE_LENGTH = 12;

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

/**
 * How an upstream might echo injected query credentials, each with the text to put in its place. Settings such as
 * `format=json` are injected too, so a value is looked for without its name only if it can be nothing but a key.
 */
export function echoesOf(query: ReadonlyMap<string, string>): [string, string][] {
  return [...query].flatMap(([name, value]) => {
    const signs = Number(isCredentialName(name)) + Number(value.length >= KEY_LIKE_LENGTH);
    const prefixes = [[], [`${name}=`, `${name}%3D`], [""]][signs] as string[];
    return prefixes.flatMap((prefix) =>
      spellingsOf(value).map((text): [string, string] => [prefix + text, `${prefix}redacted`]),
    );
  });
}

/** The keys among injected values, as a body might echo them. A body is data, so nothing that may be a setting is taken. */
export function keysAmong(injected: readonly (readonly [string, string])[]): Buffer[] {
  return injected.flatMap(([name, value]) => {
    const key = withoutScheme(value);
    const certain = isCredentialName(name) ? key.length >= KEY_LIKE_LENGTH : /^[a-z\d]{20,}$/i.test(key);
    return certain ? spellingsOf(key).map((text) => Buffer.from(text)) : [];
  });
}

/** As written, as sent in a query, within another URL's query, and in JSON that escapes slashes. */
function spellingsOf(value: string): string[] {
  const sent = new URLSearchParams({ "": value }).toString().slice(1);
  return [...new Set([value, sent, encodeURIComponent(value), encodeURIComponent(sent), value.replaceAll("/", "\\/")])];
}

/** 132 bits of SHA-256, as text that is safe in any key. */
export function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 22);
}
