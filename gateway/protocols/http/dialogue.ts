import type { Tool } from "../../../policies/policy.ts";
import { type Charge, NO_CHARGE } from "../../../policies/usage.ts";
import { Failure } from "../../failures.ts";
import { type JsonObject, readJson } from "../json/parse.ts";
import type { Dialogue, Edits, Notice, Params, ReplyHead, Request } from "../protocol.ts";
import { agree, hasRivalKeys, type Judged, reconcile, sentTwice, spellingsOf } from "../spellings.ts";
import { type BodyParams, readBody } from "./body.ts";
import { editForm, parseForm } from "./form.ts";
import { mayBeJson, missBody, withNotice } from "./reply.ts";

/** One is made for every call, so what never varies is a getter, and nothing is parsed until it is asked for. */
export class HttpDialogue implements Dialogue {
  readonly #request: Request;
  readonly #judged: Judged;
  #params: Params | undefined;
  #body: BodyParams | undefined;
  #overlaid = false;

  constructor(request: Request, judged: Judged) {
    this.#request = request;
    this.#judged = judged;
  }

  get counts(): boolean {
    return true;
  }

  get tool(): undefined {
    return undefined;
  }

  get model(): string {
    return "";
  }

  get estimate(): undefined {
    return undefined;
  }

  get inspect(): undefined {
    return undefined;
  }

  /** Whether the reply has a body. */
  get carriesMessages(): boolean {
    return this.#request.method !== "HEAD" && !this.#request.upgrade;
  }

  get cacheable(): boolean {
    return this.carriesMessages;
  }

  params(): Params {
    this.#params ??= this.#readParams();
    return this.#params;
  }

  #readParams(): Params {
    const { query, body, headers } = this.#request;
    // Some servers end the query there, and others don't.
    if (query.includes("#")) throw new Failure("bad_request", 'The query string has a "#". Write it as %23.');
    const inQuery = parseForm(query);
    const inBody = body?.length ? readBody(body, String(headers["content-type"] ?? "")) : undefined;
    this.#body = inBody;
    if (inBody === undefined) {
      reconcile(inQuery, [inQuery], this.#judged);
      return inQuery;
    }
    const params =
      query === "" && this.#judged.names.size === 0 ? inBody.fields : this.#overlay(inQuery, inBody.fields);
    reconcile(params, [inBody.fields, inQuery, inBody.asForm ?? {}], this.#judged);
    return params;
  }

  #overlay(inQuery: Params, inBody: Params): JsonObject {
    for (const name in inQuery) {
      if (!Object.hasOwn(inBody, name) || agree(inQuery[name], inBody[name])) continue;
      if (this.#judged.any) throw sentTwice(name);
      this.#overlaid = true;
    }
    return Object.assign(Object.create(null), inQuery, inBody);
  }

  paramsLossy(): boolean {
    const params = this.params();
    if (this.#overlaid || hasRivalKeys(params)) return true;
    for (const name in params) {
      if (this.#body?.asForm?.[name] !== undefined) return true;
      const value = params[name];
      if (Array.isArray(value) ? value.some(lostBytes) : lostBytes(value)) return true;
    }
    return false;
  }

  identity(): string {
    const { method, path, query, headers, body } = this.#request;
    return `${method} ${path}?${query}\n${headers.accept ?? ""}\n${body?.toString("latin1") ?? ""}`;
  }

  /** A param is set wherever the caller sent it, and otherwise in the body if that has params. */
  outgoing(edits: Edits | undefined): { query: string; body: Buffer | undefined } | undefined {
    if (edits === undefined) return undefined;
    const names = [...Object.keys(edits.set), ...edits.remove];
    if (names.length === 0) return undefined;
    this.params();
    const { query, body } = this.#request;
    const inQuery = parseForm(query);
    const inBody = this.#body;
    const has = (source: Params, name: string): boolean => spellingsOf([name], source).length > 0;
    const only = (belongs: (name: string) => boolean): Params =>
      Object.fromEntries(Object.entries(edits.set).filter(([name]) => belongs(name)));
    const forQuery = only((name) => inBody === undefined || has(inQuery, name));
    const forBody = only((name) => has(inBody?.fields ?? {}, name) || !has(inQuery, name));
    return {
      query: editForm(query, forQuery, spellingsOf(names, inQuery)),
      body: inBody ? inBody.edit(forBody, spellingsOf(names, inBody.fields)) : body,
    };
  }

  reader(): undefined {
    return undefined;
  }

  unanswered(): Charge {
    return NO_CHARGE;
  }

  annotatable(head: ReplyHead): boolean {
    return mayBeJson(head.mediaType);
  }

  resultValue(body: Buffer): unknown {
    const value = readJson(body);
    return value === undefined ? body.toString() : value;
  }

  annotate(body: Buffer, notice: Notice, style: Tool["notice"]): Buffer | undefined {
    return withNotice(body, notice, style);
  }

  adopt(body: Buffer): Buffer {
    return body;
  }

  refusal(status: number, notice: Notice): { status: number; body: Buffer } {
    return { status, body: missBody(notice) };
  }

  answer(value: unknown): Buffer {
    return Buffer.from(JSON.stringify(value ?? null));
  }
}

/** Bytes that were not UTF-8 all decode to U+FFFD. */
function lostBytes(value: unknown): boolean {
  return typeof value === "string" && value.includes("\ufffd");
}
