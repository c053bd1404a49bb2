/** The names that callers give: of a session, a tenant, a tool. */

import { isUtf8 } from "node:buffer";
import type { IncomingHttpHeaders } from "node:http";
import { unescape as percentDecode } from "node:querystring";
import { DAY_MS } from "../../policies/rows.ts";
import { MAX_ID_LENGTH } from "../bounds.ts";
import { Failure } from "../failures.ts";
import { digest } from "./credentials.ts";

/** In order of precedence. `baggage`, Codex's turn metadata and `Mcp-Session-Id` come after them. */
const SESSION_HEADERS = [
  "x-session-id",
  "x-claude-code-session-id",
  "session-id",
  "session_id",
  "x-opencode-session",
  "x-session-affinity",
  "helicone-session-id",
  "x-litellm-trace-id",
  "x-litellm-session-id",
  "thread-id",
  "thread_id",
  "conversation_id",
];

export function sessionHeader(headers: IncomingHttpHeaders): string | undefined {
  for (const name of SESSION_HEADERS) if (headers[name]) return text(headers[name]);
  const baggage = /(?:^|,)\s*session\.id\s*=\s*([^,;\s]+)/.exec(text(headers.baggage) ?? "")?.[1];
  const codex = /"session_id"\s*:\s*"([^"\\]+)"/.exec(text(headers["x-codex-turn-metadata"]) ?? "")?.[1];
  if (baggage !== undefined) return percentDecode(baggage);
  // Sessions appear in metrics and logs, and whoever holds an MCP session id can resume that session.
  const mcp = text(headers["mcp-session-id"]);
  return codex ?? (mcp && `mcp-${digest(mcp)}`);
}

/** Node gives a header's bytes as latin1. Read as UTF-8, an id is the same in a header, a URL and a config. */
export function text(value: string | string[] | undefined): string | undefined {
  if (typeof value !== "string" || value === "") return undefined;
  if (!/[^ -~]/.test(value)) return value;
  const bytes = Buffer.from(value, "latin1");
  return isUtf8(bytes) ? bytes.toString() : value;
}

export function checkedId(id: string | undefined, what: string): string | undefined {
  if (id === undefined) return undefined;
  if (id.length > MAX_ID_LENGTH)
    throw new Failure("bad_request", `The ${what} is longer than ${MAX_ID_LENGTH} characters.`);
  if (/\p{Cc}/u.test(id)) throw new Failure("bad_request", `The ${what} has a control character in it.`);
  return id;
}

let today = { day: -1, name: "" };

export function unnamedSession(credential: string, nowMs: number): string {
  const day = Math.floor(nowMs / DAY_MS);
  if (day !== today.day) today = { day, name: `unnamed-${new Date(nowMs).toISOString().slice(0, 10)}` };
  return credential === "" ? today.name : `${today.name}-${credential.slice(0, 12)}`;
}

/** Repeats of a header arrive joined by commas, which would make a name that no cap knows. */
export function toolHeader(value: string | string[] | undefined): string | undefined {
  const name = checkedId(text(value), "x-tool-name header");
  if (!name?.includes(",")) return name;
  const [first, ...others] = new Set(name.split(",").map((part) => part.trim()));
  if (others.length > 0) throw new Failure("bad_request", "The x-tool-name header names more than one tool.");
  return first || undefined;
}
