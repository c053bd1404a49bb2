import type * as z from "zod";
import type { Settings } from "../policy.ts";
import { wholeOf } from "./errors.ts";
import type { Reader } from "./reader.ts";
import { type Entry, type Mapping, type Node, textNode } from "./tree.ts";
import * as v from "./values.ts";
import { type Environment, variable } from "./variables.ts";

export interface Flags {
  readonly upstream?: string;
  readonly tool?: string;
  readonly listen?: string;
  readonly admin?: string;
  readonly store?: string;
  readonly audit?: string;
  readonly shadow?: boolean;
  readonly trustNetwork?: boolean;
}

const store = v.matching(
  "a directory, memory, or a redis://, rediss://, redis+sentinel:// or redis+cluster:// URL",
  // A mistyped URL, or a bare host and port, would become a directory, and each replica would count alone.
  /^(?:rediss?(?:\+sentinel|\+cluster)?:\/\/\S+|(?![a-z][\w+.-]+:|[\d.]+:\d+$)[^\p{Cc}]+)$/iu,
  { secret: true },
);

/** Only a shell expands `~`. As a name, it would put the files where nobody looks for them. */
function unexpanded(path: v.Value<string>): v.Value<string> {
  return path.refine((written) => !/^~(\/|$)/.test(written), "a path with no ~, such as {{env.HOME}}/spendgate");
}

const audit = v.text.refine(
  (written) => !v.flag.safeParse(written).success,
  "a file such as audit.jsonl, or - for stdout (leave it out for no log)",
);

const host = v.matching("a host name with no scheme, port or wildcard", /^[\w-]+(\.[\w-]+)*$/);

/** The settings that a flag or a `SPENDGATE_` variable can give too. */
const overridable = {
  listen: v.address.optional().describe("Where agents' traffic arrives. Default: 127.0.0.1:8080."),
  admin: v.address.optional().describe("Where metrics, health and the admin API are served. Default: 127.0.0.1:9464."),
  store: unexpanded(store).optional().describe("Where counts are kept: a directory, memory, or a Redis URL."),
  audit: unexpanded(audit).optional().describe("A file that gets a hash-chained line for every call; - is stdout."),
  shadow: v.flag.optional().describe("Refuse nothing, and record what would have been refused."),
  trust_network: v.flag.optional().describe("Serve injected credentials off loopback with no keys."),
};

export const gatewaySchema = v.mapping({
  ...overridable,
  allowed_hosts: v.listOrOne(host).nullish().describe("Host names that a gateway on loopback also answers to."),
  on_store_failure: v.choice(["refuse", "allow"]).optional().describe("What calls get while the store is lost."),
  session_ttl: v.lifetimeMs.optional().describe("How long a session lasts after its last call. Default: 24h."),
  max_sessions: v.positiveCount.optional().describe("Live sessions, past which new ones are refused."),
  max_queue: v.count.optional().describe("Calls that may wait in one gateway at once."),
  drain_timeout: v.waitMs.optional().describe("How long calls in flight get after SIGTERM. Default: 30s."),
  cache: v
    .mapping({
      ttl: v.lifetimeMs.optional(),
      max_size: v.bytes.optional(),
      scope: v.choice(["session", "tenant"]).optional(),
    })
    .nullish()
    .describe("The reply cache."),
  metrics: v
    .mapping({ max_tenants: v.positiveCount.optional(), max_tools: v.positiveCount.optional() })
    .nullish()
    .describe("Distinct label values before the rest become other."),
  upstreams: v.later,
  limits: v.later,
  tenants: v.later,
  service_keys: v.later,
});

/** What a flag gives, or else its variable, as a node that messages name by that flag or variable. */
export function override(name: keyof Flags, flags: Flags, env: Environment): Node | undefined {
  const words = name.replace(/[A-Z]/g, "_$&");
  const flag = flags[name];
  if (flag !== undefined) return textNode(String(flag), wholeOf(`--${words.toLowerCase().replace("_", "-")}`));
  const variableName = `SPENDGATE_${words.toUpperCase()}`;
  const text = variable(env, variableName);
  return text === undefined ? undefined : textNode(text, wholeOf(variableName));
}

/** The `gateway` block with flags and variables written over it. */
export function withOverrides(reader: Reader, block: Node | undefined, flags: Flags, env: Environment): Mapping {
  const entries = new Map<string, Entry>(reader.entries(block, "gateway"));
  for (const key of Object.keys(overridable)) {
    const node = override((key === "trust_network" ? "trustNetwork" : key) as keyof Flags, flags, env);
    if (node) entries.set(key, { keyAt: node.at, node });
  }
  return { kind: "mapping", at: block?.at ?? wholeOf("gateway"), entries };
}

export function readSettings(reader: Reader, gateway: Mapping, hooksAudit: boolean): Settings {
  const given: Partial<z.output<typeof gatewaySchema>> = reader.read(gatewaySchema, gateway, "gateway") ?? {};
  return {
    listen: given.listen ?? "127.0.0.1:8080",
    admin: given.admin ?? "127.0.0.1:9464",
    store: given.store,
    audit: given.audit ?? (hooksAudit ? "audit.jsonl" : undefined),
    shadow: given.shadow ?? false,
    trustNetwork: given.trust_network ?? false,
    allowedHosts: (given.allowed_hosts ?? []).map((name) => name.toLowerCase()),
    onStoreFailure: given.on_store_failure ?? "refuse",
    sessionTtlMs: given.session_ttl ?? 24 * 3_600_000,
    maxSessions: given.max_sessions ?? 2_000_000,
    maxQueue: given.max_queue ?? 10_000,
    drainTimeoutMs: given.drain_timeout ?? 30_000,
    cache: {
      ttlMs: given.cache?.ttl ?? 24 * 3_600_000,
      maxBytes: given.cache?.max_size ?? 128 * 2 ** 20,
      scope: given.cache?.scope ?? "session",
    },
    labels: { tenants: given.metrics?.max_tenants ?? 500, tools: given.metrics?.max_tools ?? 200 },
  };
}

/** The password in a Redis URL. */
export function storeSecrets({ store }: Settings): string[] {
  const password = /^[\w+]+:\/\/[^:@/]*:(.+)@/.exec(store ?? "")?.[1];
  return password === undefined ? [] : [password];
}
