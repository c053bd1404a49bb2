/** Query strings, and form bodies, which share their syntax. Text here is latin1: one character for each byte. */

import { parse } from "node:querystring";
import { MAX_FORM_FIELDS } from "../../bounds.ts";
import { Failure } from "../../failures.ts";
import type { JsonObject } from "../json/parse.ts";
import type { Params } from "../protocol.ts";
import { paramText } from "../spellings.ts";

const NOT_ASCII = /[\x80-\xff]/;
const ASCII_OPTIONS = { maxKeys: 0 };
/** For UTF-8 sent unescaped, as curl sends it. `unescape` gives bytes, but would also read `%uXXXX`. */
const RAW_OPTIONS = {
  maxKeys: 0,
  decodeURIComponent: (text: string): string =>
    Buffer.from(unescape(text.replaceAll("%u", "%25u")), "latin1").toString(),
};

/** An object with no prototype. A repeated key gives a list; a bad escape stays as written. */
export function parseForm(text: string): JsonObject {
  if (text.length > MAX_FORM_FIELDS && text.split("&", MAX_FORM_FIELDS + 1).length > MAX_FORM_FIELDS) {
    throw tooManyFields();
  }
  return parse(text, "&", "=", NOT_ASCII.test(text) ? RAW_OPTIONS : ASCII_OPTIONS);
}

export function tooManyFields(): Failure {
  return new Failure("body_too_large", `The form has more than ${MAX_FORM_FIELDS} fields.`);
}

/** Takes out the fields named in `remove` and adds those of `set`. The others keep their bytes. */
export function editForm(text: string, set: Params, remove: readonly string[]): string {
  const kept = text === "" ? [] : text.split("&");
  const added = new URLSearchParams(formFields(set)).toString();
  return kept
    .filter((field) => !Object.keys(parseForm(field)).some((name) => remove.includes(name)))
    .concat(added || [])
    .join("&");
}

/** A list becomes a repeated field. */
export function formFields(params: Params): [string, string][] {
  return Object.entries(params).flatMap(([name, value]) =>
    [value ?? ""].flat().map((item): [string, string] => [name, paramText(item)]),
  );
}
