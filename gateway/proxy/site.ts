import { Plans } from "../../policies/engine/plan.ts";
import type { Policy, ProtocolName, Route, Tool, Upstream } from "../../policies/policy.ts";
import type { Protocol, ProtocolFactory } from "../protocols/protocol.ts";
import { BrowserGuard } from "./browser.ts";
import type { Connections, Origin } from "./connections.ts";
import { echoesOf, keysAmong } from "./credentials.ts";
import { Keyring } from "./keyring.ts";

/** Loaded only when a policy uses them: the price list alone takes 50 ms and 6 MB. */
const protocols: Record<ProtocolName, () => Promise<ProtocolFactory>> = {
  http: async () => (await import("../protocols/http/index.ts")).http,
  mcp: async () => (await import("../protocols/mcp/index.ts")).mcp,
  openai: async () => (await import("../protocols/llm/index.ts")).openai,
  anthropic: async () => (await import("../protocols/llm/index.ts")).anthropic,
  gemini: async () => (await import("../protocols/llm/index.ts")).gemini,
};

/** An upstream, ready to be called. */
export interface Mount {
  readonly upstream: Upstream;
  readonly protocol: Protocol;
  readonly origin: Origin;
  readonly routed: readonly (Tool & { readonly route: Route })[];
  /** Those of `routed` that match each path met lately. */
  readonly routedByPath: Map<string, Mount["routed"]>;
  /** The name of a call that nothing names. */
  readonly unnamedTool: string;
  /** Injected credentials, as they are sent. */
  readonly headers: readonly string[];
  readonly query: string;
  readonly echoes: readonly (readonly [echo: string, harmless: string])[];
  /** Masked in bodies. Paging links echo the query in any reply, but only errors and TRACE echo headers. */
  readonly queryKeys: readonly Buffer[];
  readonly allKeys: readonly Buffer[];
}

/** Everything that is built from one policy. A reload swaps it whole; a call keeps the one it began with. */
export interface Site {
  readonly policy: Policy;
  readonly plans: Plans;
  readonly mounts: ReadonlyMap<string, Mount>;
  readonly named: ReadonlyMap<string, Mount>;
  readonly root: Mount | undefined;
  /** Undefined when callers need no key. */
  readonly keyring: Keyring | undefined;
  readonly browserGuard: BrowserGuard;
}

/** Throws if the policy is not safe to serve on this address. */
export async function buildSite(policy: Policy, connections: Connections, loopback: boolean): Promise<Site> {
  const { upstreams, settings } = policy;
  if (upstreams.length === 0) {
    throw new Error("There is no upstream to forward to. Pass --upstream URL, or add one under gateway.upstreams.");
  }
  const keyring = Keyring.of(policy);
  const exposed = upstreams.find(({ headers, query }) => headers.size + query.size > 0);
  if (exposed !== undefined && !loopback && keyring === undefined && !settings.trustNetwork) {
    throw new Error(
      `Anyone who can reach ${settings.listen} could spend with the credentials of upstream ${exposed.name}. ` +
        "Give callers keys (gateway.tenants or gateway.service_keys), listen on loopback, or set gateway.trust_network: true.",
    );
  }
  const mounts = await Promise.all(
    upstreams.map(
      async (upstream): Promise<Mount> => ({
        upstream,
        protocol: (await protocols[upstream.protocol]())(upstream, policy.hooks),
        origin: connections.to(upstream.origin),
        routed: upstream.tools.filter((tool): tool is Mount["routed"][number] => tool.route !== undefined),
        routedByPath: new Map(),
        unnamedTool: `${upstream.name}.request`,
        headers: [...upstream.headers].flat(),
        query: new URLSearchParams([...upstream.query]).toString(),
        echoes: echoesOf(upstream.query),
        queryKeys: keysAmong([...upstream.query]),
        allKeys: keysAmong([...upstream.query, ...upstream.headers]),
      }),
    ),
  );
  const byName = (list: readonly Mount[]): Map<string, Mount> =>
    new Map(list.map((mount) => [mount.upstream.name, mount]));
  return {
    policy,
    plans: new Plans(policy),
    mounts: byName(mounts),
    named: byName(mounts.filter(({ upstream }) => !upstream.root)),
    root: mounts.find(({ upstream }) => upstream.root),
    keyring,
    browserGuard: new BrowserGuard(settings.allowedHosts, loopback),
  };
}
