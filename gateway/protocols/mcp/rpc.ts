/** JSON-RPC replies. An id is kept as the caller's own bytes, since a number may not survive being parsed. */

import { editMembers, rawMember } from "../json/edit.ts";
import { isObject, type JsonObject } from "../json/parse.ts";

const ENVELOPE = Buffer.from('{"jsonrpc":"2.0"}');
const NULL = Buffer.from("null");

/** Undefined for a notification. */
export function idOf(message: Buffer): Buffer | undefined {
  return rawMember(message, "id");
}

export function isResponse(message: unknown): message is JsonObject {
  return isObject(message) && !("method" in message) && ("result" in message || "error" in message);
}

export function response(id: Buffer | undefined, outcome: { result: unknown } | { error: unknown }): Buffer {
  return editMembers(ENVELOPE, { id: id ?? NULL, ...outcome });
}

/** The code is the HTTP status, which keeps clear of the range that JSON-RPC and MCP reserve. */
export function rpcError(status: number, message: string, data?: unknown): JsonObject {
  return { code: status, message, data };
}

/** An event for a message, whose JSON may run over several lines. `fields` are whole lines to put first. */
export function asEvent(message: Buffer, fields = "event: message\n"): Buffer {
  const data = message.toString().trim();
  return Buffer.from(`${fields}data: ${data.replace(/\r\n?|\n/g, "\ndata: ")}\n\n`);
}
