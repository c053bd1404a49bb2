import { buildConnector, Client, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { MAX_HEADER_BYTES } from "../bounds.ts";

const CONNECT_TIMEOUT_MS = 10_000;
/**
 * Many servers close a socket that is idle for five seconds. undici closes it sooner, but by a timer, which can't
 * fire while a huge body is being parsed.
 */
const IDLE_SOCKET_MS = 4000;
/** undici closes an idle socket within seconds; its dispatcher is dropped after this long. */
const IDLE_DISPATCHER_MS = 60_000;
/** Node reads 64 KiB at a time, and stops watching a socket whenever one read reaches this mark. */
const SOCKET_HIGH_WATER_BYTES = 128 * 1024;

type Env = Readonly<Record<string, string | undefined>>;

/** One connection to an origin, opened when first used and again whenever it has closed. */
export interface Line {
  readonly dispatcher: Dispatcher;
  /** When its last reply ended; NaN if the socket has closed since. */
  idleSinceMs: number;
}

/**
 * The connections to one origin. undici's own pool searches all of its connections for every call, and can't say
 * whether the one that failed had been lying idle.
 */
export class Origin {
  readonly url: string;
  readonly #open: () => Dispatcher;
  /** Most recently used last. */
  #idle: Line[] = [];
  readonly #all = new Set<Line>();

  constructor(url: string, open: () => Dispatcher) {
    this.url = url;
    this.#open = open;
  }

  acquire(newSocket: boolean): Line {
    const line = newSocket ? undefined : this.#idle.pop();
    if (line === undefined) return this.#add();
    if (!(Date.now() - line.idleSinceMs > IDLE_SOCKET_MS)) return line;
    this.#drop(line);
    return this.#add();
  }

  release(line: Line, reusable: boolean): void {
    if (reusable) {
      line.idleSinceMs = Date.now();
      this.#idle.push(line);
    } else this.#drop(line);
  }

  trim(): void {
    const oldestMs = Date.now() - IDLE_DISPATCHER_MS;
    for (const line of this.#idle) if (!(line.idleSinceMs > oldestMs)) this.#drop(line);
    this.#idle = this.#idle.filter((line) => this.#all.has(line));
  }

  close(): void {
    for (const line of this.#all) this.#drop(line);
    this.#idle = [];
  }

  #add(): Line {
    const line: Line = { dispatcher: this.#open(), idleSinceMs: Number.NaN };
    line.dispatcher.on("disconnect", () => {
      line.idleSinceMs = Number.NaN;
    });
    this.#all.add(line);
    return line;
  }

  #drop(line: Line): void {
    this.#all.delete(line);
    line.dispatcher.destroy(null, () => {});
  }
}

/** Every origin's connections. They outlive reloads. */
export class Connections {
  readonly #env: Env;
  readonly #origins = new Map<string, Origin>();
  readonly #timer = setInterval(() => {
    for (const origin of this.#origins.values()) origin.trim();
  }, IDLE_DISPATCHER_MS).unref();

  constructor(env: Env) {
    this.#env = env;
  }

  to(url: string): Origin {
    const origin = this.#origins.get(url) ?? new Origin(url, opener(url, this.#env));
    this.#origins.set(url, origin);
    return origin;
  }

  close(): void {
    clearInterval(this.#timer);
    for (const origin of this.#origins.values()) origin.close();
  }
}

/** undici's proxy agent keeps only the last of a repeated header, unless it is given the values as a list. */
class EgressAgent extends EnvHttpProxyAgent {
  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    const flat = options.headers as string[];
    const headers: Record<string, string | string[]> = Object.create(null);
    for (let i = 0; i < flat.length; i += 2) {
      const [name, value] = flat.slice(i, i + 2) as [string, string];
      const earlier = headers[name];
      headers[name] = earlier === undefined ? value : [earlier, value].flat();
    }
    return super.dispatch({ ...options, headers }, handler);
  }
}

function opener(url: string, env: Env): () => Dispatcher {
  const httpProxy = env.http_proxy || env.HTTP_PROXY || "";
  const httpsProxy = env.https_proxy || env.HTTPS_PROXY || "";
  const noProxy = env.no_proxy || env.NO_PROXY || "";
  const options = { maxHeaderSize: MAX_HEADER_BYTES, connectTimeout: CONNECT_TIMEOUT_MS };
  if (httpProxy === "" && (httpsProxy === "" || url.startsWith("http:"))) {
    // One connector for all, so that they share its TLS sessions.
    const connect = buildConnector({
      timeout: CONNECT_TIMEOUT_MS,
      highWaterMark: SOCKET_HIGH_WATER_BYTES,
    } as buildConnector.BuildOptions);
    return () => new Client(url, { ...options, connect });
  }
  return () => new EgressAgent({ ...options, httpProxy, httpsProxy, noProxy, connections: 1 });
}
