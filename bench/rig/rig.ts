/** The processes and files of one row. None outlives the run, however the run ends. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const CONTENDER_CORE = "0";
/** The load, the upstream, Redis and this process. */
export const LOAD_CORE = "1";
const PATIENCE_MS = 120_000;
const KEPT_OUTPUT = 100_000;

export type Command = readonly [program: string, ...args: string[]];

export class Process {
  readonly pid: number;
  readonly #child: ChildProcess;
  readonly #closed: Promise<unknown>;
  readonly #name: string;
  #stdout = "";
  #stderr = "";

  constructor(child: ChildProcess, name: string) {
    if (child.pid === undefined) throw new Error(`could not start ${name}`);
    this.pid = child.pid;
    this.#child = child;
    this.#name = name;
    this.#closed = once(child, "close");
    child.stdout?.setEncoding("utf8").on("data", (text: string) => {
      this.#stdout = (this.#stdout + text).slice(-KEPT_OUTPUT);
    });
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_OUTPUT);
    });
  }

  get #running(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** What it printed, once it has exited with success. */
  async output(): Promise<string> {
    await this.#closed;
    if (this.#child.exitCode !== 0) throw this.#failure();
    return this.#stdout;
  }

  async listening(port: number): Promise<this> {
    await until(`${this.#name} to listen`, async () => {
      if (this.#running) return accepts(port);
      await this.#closed;
      throw this.#failure();
    });
    return this;
  }

  /** The signal is sent before this returns, to the process and whatever it started. */
  stop(signal: NodeJS.Signals): Promise<unknown> {
    if (this.#running) process.kill(-this.pid, signal);
    return this.#closed;
  }

  #failure(): Error {
    const status = this.#child.exitCode ?? this.#child.signalCode;
    return new Error(`${this.#name} exited with ${status}: ${(this.#stderr || this.#stdout).slice(-2000)}`);
  }
}

export class Rig {
  readonly dir = mkdtempSync(join(tmpdir(), "spendgate-bench-"));
  readonly #processes: Process[] = [];
  readonly #closers: (() => Promise<unknown>)[] = [];
  readonly #destroy = (): void => {
    for (const started of this.#processes) void started.stop("SIGKILL");
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  };

  constructor() {
    process.once("exit", this.#destroy);
  }

  /** The environment is bare, so that no proxy setting or Node flag of the caller's takes part. */
  start(cores: string, command: Command, env: Record<string, string> = {}): Process {
    const child = spawn("taskset", ["-c", cores, ...command], {
      cwd: this.dir,
      env: { PATH: process.env.PATH, TMPDIR: this.dir, ...env },
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    });
    const started = new Process(child, command.slice(0, 2).join(" "));
    this.#processes.push(started);
    return started;
  }

  folder(name: string): string {
    return mkdtempSync(join(this.dir, `${name}-`));
  }

  /** Writes a file in a folder of its own, and returns its path. */
  file(name: string, content: string | Buffer): string {
    const path = join(this.folder("file"), name);
    writeFileSync(path, content);
    return path;
  }

  beforeClose(closer: () => Promise<unknown>): void {
    this.#closers.push(closer);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#closers.map((closer) => closer()));
    await Promise.all(this.#processes.map((started) => started.stop("SIGKILL")));
    this.#destroy();
    process.off("exit", this.#destroy);
  }
}

/** A path in the repository. */
export function repo(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** Runs TypeScript from the repository. Never a contender: the loader would be measured with it. */
export function tsx(...args: string[]): Command {
  return [process.execPath, "--import", import.meta.resolve("tsx"), ...args];
}

export function onPath(program: string): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((dir) => existsSync(join(dir, program)));
}

export function loopback(port: number): string {
  return `http://127.0.0.1:${port}`;
}

const givenPorts = new Set<number>();

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  if (givenPorts.has(port)) return freePort();
  givenPorts.add(port);
  return port;
}

export async function until(what: string, holds: () => Promise<boolean>, everyMs = 5): Promise<void> {
  const deadlineMs = performance.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (performance.now() > deadlineMs) throw new Error(`gave up waiting for ${what}`);
    await sleep(everyMs);
  }
}

async function accepts(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
