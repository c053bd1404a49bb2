import type { Tool } from "../../../policies/policy.ts";
import { type Charge, NO_CHARGE } from "../../../policies/usage.ts";
import { Failure } from "../../failures.ts";
import { mayBeJson } from "../http/reply.ts";
import { editMembers, rawMember } from "../json/edit.ts";
import { isObject, type JsonObject, member, readJson } from "../json/parse.ts";
import { noticeText } from "../notice-text.ts";
import type { Dialogue, Edits, Notice, Params, ReplyHead, ReplyReader, Request } from "../protocol.ts";
import { hasRivalKeys, type Judged, reconcile, spellingsOf } from "../spellings.ts";
import { ResultReader } from "./reader.ts";
import { inspectResult, readdress, textResult, withNotice } from "./result.ts";
import { idOf, isResponse, response, rpcError } from "./rpc.ts";

/** A `tools/call` message. */
export interface ToolCall {
  /** With the upstream's name in front. */
  readonly tool: string;
  readonly params: JsonObject;
  readonly hasId: boolean;
}

const NO_BODY = Buffer.alloc(0);

/** One request to an MCP server. With no `call` it is a handshake, a listing or the like, and passes uncounted. */
export class McpDialogue implements Dialogue {
  readonly counts: boolean;
  readonly tool: string | undefined;
  readonly model = "";
  readonly estimate = undefined;
  readonly cacheable: boolean;
  /** Also whether the caller expects a tool result: a notification expects nothing, and a task a handle. */
  readonly carriesMessages: boolean;
  readonly inspect: Dialogue["inspect"];
  readonly #request: Request;
  readonly #body: Buffer;
  readonly #call: ToolCall | undefined;
  readonly #judged: Judged;
  #arguments: Params | undefined;
  #reply: Buffer | undefined;
  #message: unknown;

  constructor(request: Request, call: ToolCall | undefined, judged: Judged) {
    this.#request = request;
    this.#body = request.body ?? NO_BODY;
    this.#call = call;
    this.#judged = judged;
    this.counts = call !== undefined;
    this.tool = call?.tool;
    this.inspect = call && ((body) => inspectResult(this.#messageIn(body)));
    this.carriesMessages = call?.hasId === true && (call.params.task ?? undefined) === undefined;
    // The result of a repeat after `input_required` depends on what the user answered.
    this.cacheable = this.carriesMessages && (call?.params.inputResponses ?? call?.params.requestState) === undefined;
  }

  params(): Params {
    this.#arguments ??= this.#readArguments();
    return this.#arguments;
  }

  #readArguments(): Params {
    const written = member(this.#call?.params, "arguments") ?? {};
    if (!isObject(written)) throw new Failure("bad_request", "The arguments of a tools/call must be a JSON object.");
    if (this.#judged.names.size === 0) return written;
    const reconciled: JsonObject = Object.assign(Object.create(null), written);
    reconcile(reconciled, [written], this.#judged);
    return reconciled;
  }

  paramsLossy(): boolean {
    return hasRivalKeys(this.params());
  }

  /** Leaves out the id and `_meta`, whose progress token and trace differ on each try. */
  identity(): string {
    const params = this.#call && rawMember(this.#body, "params");
    const asked = params ? editMembers(params, {}, ["_meta"]) : this.#body;
    return `${this.#request.path}?${this.#request.query}\n${asked.toString("latin1")}`;
  }

  outgoing(edits: Edits | undefined): { query: string; body: Buffer } | undefined {
    if (edits === undefined || this.#call === undefined) return undefined;
    const names = [...Object.keys(edits.set), ...edits.remove];
    if (names.length === 0) return undefined;
    const remove = spellingsOf(names, this.params());
    return { query: this.#request.query, body: editMembers(this.#body, edits.set, remove, ["params", "arguments"]) };
  }

  reader(head: ReplyHead): ReplyReader | undefined {
    return this.counts && head.status === 200 && head.mediaType === "text/event-stream"
      ? new ResultReader()
      : undefined;
  }

  unanswered(): Charge {
    return NO_CHARGE;
  }

  annotatable(head: ReplyHead): boolean {
    return this.carriesMessages && head.status === 200 && mayBeJson(head.mediaType);
  }

  /** One reply may be inspected, shown to hooks and annotated, and is parsed once for all three. */
  #messageIn(reply: Buffer): unknown {
    if (reply !== this.#reply) this.#message = readJson(reply);
    this.#reply = reply;
    return this.#message;
  }

  resultValue(body: Buffer): unknown {
    const message = this.#messageIn(body);
    return isResponse(message) ? (message.result ?? message.error) : body.toString();
  }

  annotate(body: Buffer, notice: Notice, style: Tool["notice"]): Buffer | undefined {
    if (style === "header") return undefined;
    // Claude Code shows the model only `structuredContent` when a successful result has it.
    const hidesText = String(this.#request.headers["user-agent"]).startsWith("claude-code/");
    return withNotice(body, this.#messageIn(body), notice, hidesText);
  }

  adopt(body: Buffer): Buffer {
    return readdress(body, idOf(this.#body));
  }

  /** An HTTP error would end the client's call with an exception that the model never sees. */
  refusal(status: number, notice: Notice): { status: number; body: Buffer } {
    const id = idOf(this.#body);
    const text = noticeText(notice);
    if (this.carriesMessages) {
      return { status: 200, body: textResult(id, text, { isError: true, _meta: { spendgate: notice } }) };
    }
    return { status: id ? 200 : status, body: response(id, { error: rpcError(status, text, { spendgate: notice }) }) };
  }

  answer(value: unknown): Buffer {
    const text = JSON.stringify(value ?? null);
    return textResult(idOf(this.#body), text, isObject(value) ? { structuredContent: value } : undefined);
  }
}
