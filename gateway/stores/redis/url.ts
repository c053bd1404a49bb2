import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";
import { parseDurationMs } from "../../../policies/load/values.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface RedisTarget {
  readonly topology: "single" | "sentinel" | "cluster";
  /** The server, the Sentinels, or some nodes of the cluster. */
  readonly addresses: readonly Address[];
  /** Names the target in logs and errors. Holds no credential. */
  readonly name: string;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly primaryName: string | undefined;
  readonly sentinelUsername: string | undefined;
  readonly sentinelPassword: string | undefined;
  readonly database: number;
  readonly tls: ConnectionOptions | undefined;
  /** Starts every key. Its braces are the hash tag that keeps a deployment in one slot of a cluster. */
  readonly keyPrefix: string;
  readonly timeoutMs: number;
  readonly leaseMs: number;
  readonly startWaitMs: number;
}

const commonOptions = ["prefix", "timeout", "lease", "start_wait"];
const tlsOptions = ["ca", "cert", "key"];
const sentinelOptions = ["sentinel_username", "sentinel_password"];

/** `URL` takes only one host. The credentials run to the last `@`, so a password works unescaped too. */
const SHAPE = /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:([^:]*)(?::(.*))?@)?([^/?]*)([^?]*)(?:\?(.*))?$/is;

/** No message quotes the URL: in a mistyped one, any part may be the password. */
function mistake(problem: string): Error {
  return new Error(`the Redis URL ${problem}`);
}

export function parseRedisUrl(url: string): RedisTarget {
  const match = SHAPE.exec(url.trim());
  if (!match) throw mistake("must start with redis://, rediss://, redis+sentinel:// or redis+cluster://");
  const [, secure, kind = "single", username, password, hosts = "", path = "", query = ""] = match;
  if (/\?(.*&)?(\w*password|\w*username|ca|cert|key)=/.test(`${username}:${password}`))
    throw mistake("has an @ in an option: write it as %40");
  const topology = kind.toLowerCase() as RedisTarget["topology"];
  const addresses = hosts.split(",").map((text) => parseAddress(text, topology === "sentinel" ? 26379 : 6379));
  if (topology === "single" && addresses.length > 1)
    throw mistake("names several hosts, which needs redis+sentinel:// or redis+cluster://");
  const options = parseOptions(query, [
    ...commonOptions,
    ...(secure ? tlsOptions : []),
    ...(topology === "sentinel" ? sentinelOptions : []),
  ]);
  return {
    topology,
    addresses,
    name: addresses.map(({ host, port }) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`)).join(","),
    username: unescaped(username),
    password: unescaped(password),
    sentinelUsername: options.get("sentinel_username"),
    sentinelPassword: options.get("sentinel_password"),
    ...parsePath(path, topology),
    tls: secure ? Object.fromEntries(tlsOptions.map((name) => [name, readPem(options, name)])) : undefined,
    keyPrefix: `{${parsePrefix(options.get("prefix") ?? "spendgate")}}:`,
    timeoutMs: parseDuration(options, "timeout", 750, 50),
    leaseMs: parseDuration(options, "lease", 8000, 500),
    startWaitMs: parseDuration(options, "start_wait", 5000, 0),
  };
}

function parseAddress(text: string, defaultPort: number): Address {
  const [, ipv6, name, port = defaultPort] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text.trim()) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined || Number(port) < 1 || Number(port) > 65_535)
    throw mistake("needs HOST or HOST:PORT after the // and any USER:PASSWORD@");
  return { host, port: Number(port) };
}

function parsePath(path: string, topology: RedisTarget["topology"]): Pick<RedisTarget, "primaryName" | "database"> {
  const parts = path.split("/").filter((part) => part !== "");
  const primaryName = topology === "sentinel" ? unescaped(parts.shift()) : undefined;
  if (topology === "sentinel" && primaryName === undefined)
    throw mistake("needs the primary's name, as in redis+sentinel://host:26379/mymaster");
  const database = parts.join("/") || "0";
  if (!/^\d{1,5}$/.test(database)) throw mistake("may only end in a database number, such as /0");
  if (topology === "cluster" && database !== "0") throw mistake("names a database, but a cluster has only /0");
  return { primaryName, database: Number(database) };
}

/** Not `URLSearchParams`, which would turn the + in a password into a space. */
function parseOptions(query: string, known: readonly string[]): Map<string, string> {
  const options = new Map<string, string>();
  for (const pair of query.split("&").filter((text) => text !== "")) {
    const [name = "", ...value] = pair.split("=");
    if (!known.includes(name)) throw mistake(`has an unknown option. With this scheme it takes: ${known.join(", ")}`);
    if (options.has(name)) throw mistake(`sets ${name} twice`);
    options.set(name, unescaped(value.join("=")) ?? "");
  }
  return options;
}

function unescaped(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    throw mistake("has a % that starts no escape: write it as %25");
  }
}

function parsePrefix(prefix: string): string {
  if (!/^[\w.:-]{1,64}$/.test(prefix)) throw mistake("needs a prefix of 1 to 64 letters, digits and . : _ -");
  return prefix;
}

function parseDuration(options: Map<string, string>, name: string, defaultMs: number, leastMs: number): number {
  const written = options.get(name);
  if (written === undefined) return defaultMs;
  const ms = parseDurationMs(written);
  if (!(ms >= leastMs && ms <= 3_600_000)) throw mistake(`needs a duration from ${leastMs}ms to 1h for ${name}`);
  return Math.ceil(ms);
}

function readPem(options: Map<string, string>, name: string): Buffer | undefined {
  const file = options.get(name);
  try {
    return file === undefined ? undefined : readFileSync(file);
  } catch (error) {
    throw mistake(`names a ${name} file that cannot be read: ${(error as Error).message}`);
  }
}
