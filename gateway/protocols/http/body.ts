/** The params in a request's body. Many servers ignore the content type, so what the body looks like counts too. */

import { editMembers } from "../json/edit.ts";
import { isObject, type JsonObject, parseJson } from "../json/parse.ts";
import { OPEN_OBJECT, QUOTE, rootStart, valueEnd } from "../json/scan.ts";
import type { Params } from "../protocol.ts";
import { editForm, parseForm } from "./form.ts";
import { editParts, parseParts, partFields } from "./multipart.ts";

export interface BodyParams {
  readonly fields: JsonObject;
  /** JSON under a form's content type: what a server that believes the type would find. */
  readonly asForm?: Params;
  /** `remove` names every field to take out, those that `set` replaces included. */
  edit(set: Params, remove: readonly string[]): Buffer;
}

const JSON_TYPE = /^[^;]*[/+]json\s*(?:;|$)/i;
const FORM_TYPE = /^application\/x-www-form-urlencoded/i;
const MULTIPART_TYPE = /^multipart\/form-data/i;
/** `{"` in UTF-16 or UTF-32, which Python reads as JSON. */
const WIDE_JSON = /^[\0\xfe\xff\s]*\{[\0\s]*\0[\0\s]*"/;

/** Undefined for a body that has no params. Throws a `Failure` for one that is not what it says it is. */
export function readBody(body: Buffer, contentType: string): BodyParams | undefined {
  if (JSON_TYPE.test(contentType)) return jsonParams(body, parseJson(body));
  const json = undeclaredJson(body);
  if (FORM_TYPE.test(contentType)) {
    const text = body.toString("latin1");
    if (json) return text.includes("=") ? { ...json, asForm: parseForm(text) } : json;
    return { fields: parseForm(text), edit: (set, remove) => Buffer.from(editForm(text, set, remove), "latin1") };
  }
  if (!MULTIPART_TYPE.test(contentType)) return json;
  if (json && !body.includes("\r\n--")) return json;
  const parts = parseParts(body, contentType);
  const fields = partFields(parts);
  if (json) return { ...json, asForm: fields };
  return { fields, edit: (set, remove) => editParts(parts, contentType, set, remove) };
}

function jsonParams(body: Buffer, fields: unknown): BodyParams | undefined {
  return isObject(fields) ? { fields, edit: (set, remove) => editMembers(body, set, remove) } : undefined;
}

/** The object that a body starts with. Go's decoder reads that much, and never looks at what follows. */
function undeclaredJson(body: Buffer): BodyParams | undefined {
  if (WIDE_JSON.test(body.toString("latin1", 0, 64))) return jsonParams(body, parseJson(body));
  const start = rootStart(body);
  if (body[start] !== OPEN_OBJECT) return undefined;
  const inside = body.subarray(start + 1);
  if (inside[rootStart(inside)] !== QUOTE) return undefined;
  const end = valueEnd(body, start);
  return end > body.length ? undefined : jsonParams(body, parseJson(body.subarray(0, end)));
}
