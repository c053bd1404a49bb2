import { createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { Log } from "../log.ts";
import type { Outcome } from "../outcome.ts";
import { FORMAT } from "./chain.ts";
import { type Destination, streamDestination } from "./destination.ts";
import { AuditFile } from "./file.ts";
import { callMembers, eventMembers } from "./line.ts";
import { LineQueue } from "./queue.ts";
import { Redactor } from "./redact.ts";

/** No method but `close` waits or throws. */
export interface AuditLog {
  call(outcome: Outcome): void;
  event(name: string, details: Readonly<Record<string, unknown>>): void;
  /** For SIGHUP: starts the next file now, if this one was rotated. Any other line would do so too. */
  reopen(): void;
  health(): { up: boolean; droppedLines: number; waitingLines: number };
  close(): Promise<void>;
}

interface AuditOptions {
  readonly log: Log;
  /** Asked for each line, so it should give the same list until the secrets change. */
  readonly secrets: () => readonly string[];
  readonly nowMs: () => number;
}

const CLOSE_TIMEOUT_MS = 5000;

/** `target` is a file, or `-` for stdout. Rejects if it can't be opened, is in use, or is some other kind of file. */
export async function openAuditLog(target: string, options: AuditOptions): Promise<AuditLog> {
  const { log, nowMs } = options;
  const destination = await openDestination(target, options).catch((error: Error) => {
    throw new Error(`cannot use ${target} as the audit log: ${error.message}`, { cause: error });
  });
  const redactor = currentRedactor(options.secrets);
  const queue = new LineQueue(destination, log, nowMs, (lines) =>
    eventMembers("dropped", { lines }, nowMs(), redactor()),
  );
  let closed: Promise<void> | undefined;

  function event(name: string, details: Readonly<Record<string, unknown>>): void {
    // Asked even if the line is dropped, so that every reload's secrets become known.
    const json = redactor();
    if (closed === undefined && queue.admits("event")) queue.push(eventMembers(name, details, nowMs(), json));
  }

  function call(outcome: Outcome): void {
    if (closed !== undefined) log.error({ tool: outcome.tool }, "a call ended after the audit log was closed");
    else if (queue.admits("call")) {
      try {
        queue.push(callMembers(outcome, redactor()));
      } catch (error) {
        queue.drop(`cannot describe a call for the audit log: ${(error as Error).message}`);
      }
    }
  }

  async function close(): Promise<void> {
    event("stop", {});
    await queue.close(CLOSE_TIMEOUT_MS);
    log.info({ line: destination.head.n, head: destination.head.hash }, "audit log closed");
  }

  const { missing_lines: missing } = destination.found;
  if (missing)
    log.error({ lines: missing }, "the audit log's last lines are missing: a crash lost them, or it was cut");
  event("start", { format: FORMAT, ...destination.found });
  return {
    call,
    event,
    reopen: () => event("reopen", {}),
    health: () => ({ up: queue.up, droppedLines: queue.droppedLines, waitingLines: queue.waitingLines }),
    close: () => (closed ??= close()),
  };
}

async function openDestination(target: string, { log, nowMs }: AuditOptions): Promise<Destination> {
  if (target === "-" || target === "/dev/stdout") return streamDestination(process.stdout, nowMs);
  const existing = await stat(target).catch(() => undefined);
  if (existing?.isDirectory()) throw new Error("it is a directory; name a file in it");
  if (existing?.isCharacterDevice()) return streamDestination(createWriteStream(target, { flags: "a" }), nowMs);
  if (existing && !existing.isFile()) throw new Error("it is not a file; to write to a pipe, use `-` for stdout");
  return AuditFile.open(resolve(target), log, nowMs);
}

/** Secrets that a reload took away are still hidden: calls in flight may carry them, and they may still work. */
function currentRedactor(secrets: () => readonly string[]): () => Redactor {
  const known = new Set<string>();
  let latest: readonly string[] | undefined;
  let redactor = new Redactor([]);
  return () => {
    const current = secrets();
    if (current !== latest) {
      latest = current;
      const before = known.size;
      for (const secret of current) known.add(secret);
      if (known.size > before) redactor = new Redactor([...known]);
    }
    return redactor;
  };
}
