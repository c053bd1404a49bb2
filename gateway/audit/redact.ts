/** Writes callers' values as JSON that holds no secret and is bounded in size. */

import { unescape as percentDecode } from "node:querystring";
import { isCredentialName } from "../proxy/credentials.ts";

export const REDACTED = "[redacted]";
export const OMITTED = "[omitted]";

/** One text or list. */
const MAX_VALUE_CHARS = 1024;
/** A call's params, a hook's fields or an event's details. */
const MAX_OBJECT_CHARS = 4096;
const MAX_DEPTH = 16;
const MAX_REMEMBERED_NAMES = 1000;
/** A shorter value under a credential's name is hidden there, but not looked for in the rest of the line. */
const MIN_CREDENTIAL_CHARS = 6;

/** Text without these needs no escaping and has no encoded part. */
const NOT_PLAIN = String.raw`[^ !#$&-*,-<>-\[\]-~]`;
const LINE_BREAKS = /[\u007f-\u009f\u2028\u2029]/g;
const QUERY_PARAM = /([?&][\w.-]+=)[^&#\s]+/g;
const PERCENT_ESCAPES = /(?:%[0-9a-f]{2})+/gi;
const BACKSLASH_ESCAPE = /\\+(?:u([0-9a-f]{4})|(["/]))/gi;

export class Redactor {
  readonly #secrets: RegExp | undefined;
  readonly #needsCare: RegExp;
  /** Each member name as JSON with its colon, and whether it names a credential. */
  readonly #names = new Map<string, { json: string; credential: boolean }>();
  /** The caller's own credentials, which hooks and messages may have copied to elsewhere in the line. */
  #credentials: string[] = [];
  #room = 0;

  constructor(secrets: readonly string[]) {
    const spellings = secrets
      .filter((secret) => secret !== "")
      .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), secret.replaceAll(" ", "+")]);
    const pattern = [...new Set(spellings)]
      .sort((a, b) => b.length - a.length)
      .map((secret) => secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
      .join("|");
    this.#secrets = pattern === "" ? undefined : new RegExp(pattern, "g");
    this.#needsCare = new RegExp(pattern === "" ? NOT_PLAIN : `${NOT_PLAIN}|${pattern}`);
  }

  /** Forgets the last line's credentials. */
  beginLine(): void {
    if (this.#credentials.length > 0) this.#credentials = [];
  }

  text(text: string): string {
    return `"${this.unquoted(text)}"`;
  }

  /** What goes between the quotes. Long text is left out whole, since a cut could leave half a secret. */
  unquoted(text: string): string {
    if (text.length > MAX_VALUE_CHARS) return OMITTED;
    if (this.#credentials.length === 0 && !this.#needsCare.test(text)) return text;
    return JSON.stringify(this.#scrub(text)).slice(1, -1).replace(LINE_BREAKS, escapeUnit);
  }

  object(object: object): string {
    this.#room = MAX_OBJECT_CHARS;
    return this.#members(object, 0);
  }

  #scrub(text: string): string {
    const scrubbed = this.#hide(text).replace(QUERY_PARAM, (param, name: string) =>
      isCredentialName(name.slice(1, -1)) ? name + REDACTED : param,
    );
    // Encodings mix and nest, so a text that hides a secret in one is logged decoded, less the secret.
    const decoded = decode(decode(scrubbed));
    if (decoded === scrubbed) return scrubbed;
    const hidden = this.#hide(decoded);
    return hidden === decoded ? scrubbed : hidden;
  }

  #hide(text: string): string {
    let hidden = this.#secrets ? text.replace(this.#secrets, REDACTED) : text;
    for (const credential of this.#credentials) hidden = hidden.replaceAll(credential, REDACTED);
    return hidden;
  }

  #value(value: unknown, depth: number): string {
    if (typeof value === "object" && value !== null && depth < MAX_DEPTH)
      return Array.isArray(value) ? this.#list(value, depth + 1) : this.#members(value, depth + 1);
    let json: string;
    if (typeof value === "string") json = this.text(value);
    else if (typeof value === "object" && value !== null) json = `"${OMITTED}"`;
    else json = this.#scalar(value);
    this.#room -= json.length;
    return json;
  }

  /** A key of digits may arrive as a number. */
  #scalar(value: unknown): string {
    const json = JSON.stringify(value) ?? "null";
    return typeof value === "number" && this.#needsCare.test(json) && this.#hide(json) !== json
      ? `"${REDACTED}"`
      : json;
  }

  /** A list is kept whole or not at all, which leaves room for the small members after a long conversation. */
  #list(list: readonly unknown[], depth: number): string {
    const room = this.#room;
    let json = "";
    for (const item of list) {
      json += json === "" ? this.#value(item, depth) : `,${this.#value(item, depth)}`;
      if (json.length > MAX_VALUE_CHARS) {
        this.#room = room - OMITTED.length;
        return `"${OMITTED}"`;
      }
    }
    this.#room = room - json.length - 2;
    return `[${json}]`;
  }

  #members(object: object, depth: number): string {
    let json = "";
    for (const key of Object.keys(object)) {
      const value = (object as Record<string, unknown>)[key];
      if (value === undefined) continue;
      if (json !== "") json += ",";
      if (this.#room <= 0) return `{${json}"${OMITTED}":true}`;
      const name = this.#name(key);
      this.#room -= name.json.length + 3;
      json += name.json + (name.credential ? this.#credential(value) : this.#value(value, depth));
    }
    return `{${json}}`;
  }

  #credential(value: unknown): string {
    if (typeof value === "string" && value.length >= MIN_CREDENTIAL_CHARS) this.#credentials.push(value);
    this.#room -= REDACTED.length;
    return `"${REDACTED}"`;
  }

  #name(key: string): { json: string; credential: boolean } {
    let name = this.#names.get(key);
    if (name === undefined) {
      name = { json: `${this.text(key)}:`, credential: key.length > MAX_VALUE_CHARS || isCredentialName(key) };
      if (this.#names.size >= MAX_REMEMBERED_NAMES) this.#names.clear();
      if (key.length <= MAX_VALUE_CHARS) this.#names.set(key, name);
    }
    return name;
  }
}

function decode(text: string): string {
  return text
    .replace(PERCENT_ESCAPES, (run) => percentDecode(run))
    .replace(
      BACKSLASH_ESCAPE,
      (_, hex: string | undefined, char: string | undefined) => char ?? String.fromCharCode(Number(`0x${hex}`)),
    );
}

function escapeUnit(char: string): string {
  return `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
