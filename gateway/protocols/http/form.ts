/** Query strings, and form bodies, which share their syntax. Text here is latin1: one character for each byte. */

import { repeatedValues } from "../../../policies/scope.ts";
import { MAX_FORM_FIELDS } from "../../bounds.ts";
import { Failure } from "../../failures.ts";
import type { Params } from "../protocol.ts";
import { paramText } from "../spellings.ts";

export type Fields = Record<string, string | string[]>;

const NO_MEMBERS = Object.create(null);

/** An object that inherits no member, so that any key is safe. V8 makes `Object.create(null)` a slow dictionary. */
export function emptyFields(): Fields {
  return Object.create(NO_MEMBERS);
}

/** A repeated name gives a list. */
export function addField(fields: Fields, name: string, value: string): void {
  const earlier = fields[name];
  if (Array.isArray(earlier)) earlier.push(value);
  else if (earlier === undefined) fields[name] = value;
  else {
    const values = [earlier, value];
    repeatedValues.add(values);
    fields[name] = values;
  }
}

/** Node's own parsers build a value piece by piece, and run out of memory on a large form full of spaces. */
export function parseForm(text: string): Fields {
  const fields = emptyFields();
  for (let start = 0, count = 1; start < text.length; count++) {
    if (count > MAX_FORM_FIELDS) throw tooManyFields();
    const ampersand = text.indexOf("&", start);
    const field = text.slice(start, ampersand === -1 ? text.length : ampersand);
    const equals = field.indexOf("=");
    if (equals !== -1) addField(fields, decode(field.slice(0, equals)), decode(field.slice(equals + 1)));
    else if (field !== "") addField(fields, decode(field), "");
    start += field.length + 1;
  }
  return fields;
}

const FIRST_NON_ASCII = 0x80;
const WORDS_LENGTH = 64;
const SHORT_LENGTH = 4096;
const PERCENT = 0x25;
const PLUS = 0x2b;
const SPACE = 0x20;
const HEX_VALUES = Array.from({ length: 256 }, (_, code) => Number.parseInt(String.fromCharCode(code), 16));
/** Spares short values an allocation. */
const scratch = Buffer.alloc(SHORT_LENGTH);

/** Most values are a few plain words, which need no trip through bytes. */
function decode(text: string): string {
  if (text.length > WORDS_LENGTH) return decodeBytes(text);
  let words = "";
  let wordStart = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === PERCENT || code >= FIRST_NON_ASCII) return decodeBytes(text);
    if (code !== PLUS) continue;
    words += `${text.slice(wordStart, at)} `;
    wordStart = at + 1;
  }
  return wordStart === 0 ? text : words + text.slice(wordStart);
}

/** A bad escape stays as written. UTF-8 may also come unescaped, as curl sends it. */
function decodeBytes(text: string): string {
  const bytes = text.length <= SHORT_LENGTH ? scratch : Buffer.allocUnsafe(text.length);
  let length = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    const escaped = code === PERCENT ? hexAt(text, at + 1) * 16 + hexAt(text, at + 2) : Number.NaN;
    if (Number.isNaN(escaped)) bytes[length++] = code === PLUS ? SPACE : code;
    else {
      bytes[length++] = escaped;
      at += 2;
    }
  }
  return bytes.toString("utf8", 0, length);
}

function hexAt(text: string, at: number): number {
  return HEX_VALUES[text.charCodeAt(at)] ?? Number.NaN;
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
