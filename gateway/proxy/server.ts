/** The agents' port: node:http, and what it leaves to its users about stalled, half-closed and upgraded connections. */

import { createServer, IncomingMessage, type Server, ServerResponse, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { CLIENT_STALL_MS, MAX_HEADER_BYTES, MAX_PIPELINED_REQUESTS } from "../bounds.ts";
import { Failure, type FailureCode } from "../failures.ts";
import { failureReply, sendFailure } from "./answers.ts";
import { ClientConnection } from "./client-connection.ts";

type Serve = (req: IncomingMessage, res: ServerResponse, socket: Duplex | undefined) => unknown;

/** Some clients offer `Upgrade: h2c` on every request. Only a WebSocket handshake leaves the ordinary path. */
class Incoming extends IncomingMessage {
  declare offersUpgrade: boolean | null;

  get upgrade(): boolean {
    return this.offersUpgrade === true && this.method === "GET" && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(offered: boolean | null) {
    this.offersUpgrade = offered;
  }
}

const parserFailures: Readonly<Record<string, readonly [FailureCode, string]>> = {
  HPE_HEADER_OVERFLOW: ["headers_too_large", `The request's URL and headers are over ${MAX_HEADER_BYTES / 1024} KiB.`],
  HPE_INVALID_URL: ["bad_request", "The URL is not valid. Percent-encode spaces and characters that are not ASCII."],
  ERR_HTTP_REQUEST_TIMEOUT: ["request_timeout", "The request came too slowly."],
};

const TOO_MANY_PIPELINED = new Failure(
  "overloaded",
  `More than ${MAX_PIPELINED_REQUESTS} requests are waiting for replies on this connection.`,
);

export class AgentServer {
  readonly http: Server;
  readonly #connections = new Map<Duplex, ClientConnection>();
  readonly #sweep: NodeJS.Timeout;
  #draining = false;

  constructor(serve: Serve, stallMs = CLIENT_STALL_MS) {
    const sweepMs = stallMs / 10;
    // Node's keep-alive timeout sets a timer for every reply, and its request timeout would cut long uploads short.
    const options = {
      IncomingMessage: Incoming,
      maxHeaderSize: MAX_HEADER_BYTES,
      headersTimeout: stallMs,
      connectionsCheckingInterval: sweepMs,
      keepAliveTimeout: 0,
      requestTimeout: 0,
      // From Node 24.12, a request with no body skips a stream's life cycle.
      optimizeEmptyRequests: true,
    };
    this.http = createServer(options, (req, res) => {
      // Its last reply has gone, so a call would be paid for and never answered.
      if (req.socket.writableEnded) return void req.socket.destroy();
      const unanswered = this.#connections.get(req.socket)?.begin(res) ?? 0;
      if (this.#draining) res.shouldKeepAlive = false;
      if (unanswered <= MAX_PIPELINED_REQUESTS) serve(req, res, undefined);
      else sendFailure(res, TOO_MANY_PIPELINED, undefined);
    }) as Server;
    // Node would otherwise drop headers past the 2,000th, and take every half-close for a hang-up.
    Object.assign(this.http, { maxHeadersCount: 0, httpAllowHalfOpen: true });
    this.http.on("connection", (socket) => {
      // Node writes a head that goes ahead of its body in this encoding, and a header has one byte a character.
      socket.setDefaultEncoding("latin1");
      this.#connections.set(socket, new ClientConnection(socket));
      socket.on("close", () => this.#connections.delete(socket));
    });
    this.http.on("upgrade", (req, socket, head) => {
      const res = new ServerResponse(req);
      res.shouldKeepAlive = false;
      res.assignSocket(socket as Socket);
      res.on("finish", () => socket.end().resume());
      socket.on("error", () => socket.destroy()).unshift(head);
      this.#connections.get(socket)?.upgrade(res);
      serve(req, res, socket);
    });
    this.http.on("clientError", (error: NodeJS.ErrnoException, socket) => this.#refuseMalformed(error, socket));
    this.#sweep = setInterval(() => {
      for (const connection of this.#connections.values()) connection.sweep(sweepMs, stallMs);
    }, sweepMs).unref();
  }

  /** Takes no more connections, and closes each one as its reply ends. */
  drain(): void {
    this.#draining = true;
    if (this.http.listening) this.http.close();
    for (const connection of this.#connections.values()) connection.drain();
  }

  /** Some reply has not all been handed to the network. */
  get sending(): boolean {
    return [...this.#connections.keys()].some((socket) => socket.writableLength > 0);
  }

  destroy(): void {
    this.drain();
    clearInterval(this.#sweep);
    for (const socket of this.#connections.keys()) socket.destroy();
  }

  #refuseMalformed({ code = "" }: NodeJS.ErrnoException, socket: Duplex): void {
    const connection = this.#connections.get(socket);
    // The parser reports every further byte of a request that it has given up on.
    if (socket.writableEnded && code.startsWith("HPE_")) return;
    if (!socket.writable || code.startsWith("ECONN") || connection?.replying) {
      socket.destroy();
      return;
    }
    const [failure, message] = parserFailures[code] ?? ["bad_request", `The request is not valid HTTP/1.1 (${code}).`];
    const { status, headers, body } = failureReply(new Failure(failure, message), undefined);
    const lines = headers.map((text, i) => (i % 2 === 0 ? `${text}: ` : `${text}\r\n`)).join("");
    socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\n${lines}\r\n${body}`, () => {
      // A request that has been told it failed must not go on to the upstream.
      if (connection?.answering) socket.destroy();
    });
  }
}
