import type { Readable } from "node:stream";
import type { Dialogue, Edits } from "../protocols/protocol.ts";
import { readableCodings } from "./codings.ts";
import type { Exchange } from "./exchange.ts";
import { filterHeaders, headerName } from "./headers.ts";
import { upstreamPath } from "./target.ts";
import type { Outgoing } from "./upstream-call.ts";

/** The request as it goes upstream: the caller's own bytes wherever nothing edits them, and the injected credentials. */
export function outgoingOf(exchange: Exchange, dialogue: Dialogue, edits: Edits | undefined): Outgoing {
  const { mount, request, upload } = exchange;
  const edited = dialogue.outgoing(edits);
  let { headers } = exchange;
  let body: Buffer | Readable | undefined;
  if (edited?.body !== undefined && edited.body !== request.body) {
    body = edited.body;
    headers = filterHeaders(headers, ({ ofTheBytes }) => !ofTheBytes);
  } else body = upload === undefined ? request.body : (upload.raw ?? upload.stream());

  const accepted = request.headers["accept-encoding"];
  const mayRead = dialogue.counts || mount.allKeys.length > 0;
  if (mayRead && typeof accepted === "string" && readableCodings(accepted) !== accepted) {
    headers = headers.map((text, i) =>
      i % 2 === 1 && headerName(headers[i - 1] as string).lower === "accept-encoding" ? readableCodings(text) : text,
    );
  }
  const own = edited?.query ?? request.query;
  const query = own === "" || mount.query === "" ? own + mount.query : `${own}&${mount.query}`;
  return {
    method: request.method,
    path: upstreamPath(mount.upstream, request.path, query),
    headers: mount.headers.length > 0 ? headers.concat(mount.headers) : headers,
    body,
    upgrade: request.upgrade,
    timeoutMs: mount.upstream.timeoutMs,
    newSocket: exchange.retried,
  };
}
