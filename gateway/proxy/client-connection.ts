import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";

/** Longer than load balancers and SDKs keep an idle connection, so that they are the ones to close it. */
const IDLE_STALLS = 11;
/** A caller that asked to close may well be half-closing, so it is spared the probe if the reply comes soon. */
const HALF_CLOSE_GRACE_MS = 1000;
const LONGEST_PROBE_GAP_MS = 1000;

/** One caller's connection: whether it is still there, and whether it is keeping up. */
export class ClientConnection {
  readonly #socket: Socket;
  /** Replies that may be unfinished, oldest first. Several only when the caller pipelines. */
  #replies: ServerResponse[] = [];
  #upgraded = false;
  #progress = 0;
  #stillMs = 0;
  #lingeredMs = 0;

  constructor(socket: Socket) {
    this.#socket = socket;
    // Node closes both ways after a last reply. A caller that is still sending would then get a reset, which can wipe
    // out that reply unread (RFC 9112 section 9.6). So we only stop sending, and drop what comes until it closes too.
    socket.destroySoon = socket.end;
    socket.on("end", () => this.#onEnd());
    socket.on("close", () => this.#onClose());
  }

  /** Part of a reply has been sent. */
  get replying(): boolean {
    return this.#current()?.headersSent === true;
  }

  /** Some request still awaits the end of its reply. */
  get answering(): boolean {
    return this.#current() !== undefined;
  }

  /** Returns how many requests now await their replies. */
  begin(res: ServerResponse): number {
    if (this.#replies.length === 1 && this.#replies[0]?.writableEnded) this.#replies[0] = res;
    else this.#replies = [...this.#replies.filter((reply) => !reply.writableEnded), res];
    // Node gives no way to break off a reply that ends with the connection, and a clean close would pass for its end.
    if (res.req.httpVersionMinor === 0) {
      res.destroy = (): ServerResponse => {
        this.#socket.resetAndDestroy();
        return res;
      };
    }
    return this.#replies.length;
  }

  upgrade(res: ServerResponse): void {
    this.#upgraded = true;
    this.begin(res);
  }

  drain(): void {
    const last = this.#replies.at(-1);
    if (last !== undefined && !last.headersSent) last.shouldKeepAlive = false;
  }

  /** Closes a connection that is idle, has stopped sending its request or reading its reply, or stays past its last. */
  sweep(sinceMs: number, stallMs: number): void {
    const socket = this.#socket;
    if (socket.writableFinished) {
      this.#lingeredMs += sinceMs;
      if (this.#lingeredMs >= stallMs) socket.destroy();
      return;
    }
    const reply = this.#current();
    const progress = socket.bytesRead + socket.bytesWritten - socket.writableLength;
    const awaitsBody = !this.#upgraded && reply !== undefined && !reply.req.complete && reply.req.readableLength === 0;
    const callersMove = socket.writableLength > 0 || awaitsBody;
    this.#stillMs = progress === this.#progress && (callersMove || reply === undefined) ? this.#stillMs + sinceMs : 0;
    this.#progress = progress;
    if (reply === undefined) this.#replies = [];
    if (this.#stillMs < (callersMove ? stallMs : IDLE_STALLS * stallMs)) return;
    if (awaitsBody && !reply.headersSent)
      socket.emit("error", Object.assign(new Error("stalled"), { code: "ERR_HTTP_REQUEST_TIMEOUT" }));
    else socket.destroy();
  }

  #current(): ServerResponse | undefined {
    return this.#replies.find((reply) => !reply.writableEnded);
  }

  /**
   * A caller that hangs up and one that has only finished sending look the same until we write: the first answers
   * with a reset. An interim reply is the one thing that every HTTP/1.1 client must skip.
   */
  #onEnd(): void {
    const reply = this.#current();
    if (reply === undefined || (this.#upgraded && reply.headersSent)) return;
    if (this.#upgraded || (reply.headersSent && reply.shouldKeepAlive && this.#replies.length === 1))
      this.#socket.destroy();
    else this.#probeIn(reply.shouldKeepAlive || reply.headersSent ? 0 : HALF_CLOSE_GRACE_MS, true);
  }

  #probeIn(ms: number, first: boolean): void {
    setTimeout(() => {
      const reply = this.#current();
      if (reply === undefined || !this.#socket.writable) return;
      if (first && !reply.headersSent && reply.req.httpVersionMinor > 0) reply.writeContinue();
      // An empty write sends nothing, but fails once a reset has come.
      this.#socket.write("");
      this.#probeIn(Math.min(2 * ms + 1, LONGEST_PROBE_GAP_MS), false);
    }, ms).unref();
  }

  /** Node tells only the reply that has the socket, and not those pipelined behind it. */
  #onClose(): void {
    for (const reply of this.#replies) {
      if (reply.socket === null && !reply.writableEnded) {
        reply.destroy();
        reply.emit("close");
      }
    }
  }
}
