/** A loaded policy: compiled, complete with defaults, and immutable. */

import type { Expression, Template, ValueTemplate } from "./scope.ts";
import type { ToolPattern } from "./tools.ts";
import type { Unit } from "./usage.ts";

export interface Position {
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

export interface Policy {
  readonly upstreams: readonly Upstream[];
  /** Enabled hooks that the gateway runs, in the order it runs them. */
  readonly hooks: readonly Hook[];
  /** Hooks and actions that belong to the agent's runtime. */
  readonly skipped: readonly { readonly id: string; readonly reason: string; readonly at: Position }[];
  /** `limits`, `rate_limits` and `max_tokens_per_run`, then every `quota`. Ids are unique. */
  readonly limits: readonly Limit[];
  readonly tenants: ReadonlyMap<string, Tenant>;
  readonly serviceKeys: readonly string[];
  /** Each tool that the policy names without a wildcard: its key, and its spelling for people. */
  readonly toolNames: ReadonlyMap<string, string>;
  /** A gate or a limit picks tools by name, so a call that nothing names could slip past it. */
  readonly capsByToolName: boolean;
  /** `modules.cache` is declared, so the gateway answers the tools `cache.get` and `cache.set`. */
  readonly cacheTools: boolean;
  /** Every key and injected credential, to be kept out of logs. */
  readonly secrets: readonly string[];
  readonly settings: Settings;
}

export interface Settings {
  readonly listen: string;
  readonly admin: string;
  /** Undefined when neither a flag, a variable nor a file names one. */
  readonly store: string | undefined;
  /** A file, or `-` for stdout. Defaults to `audit.jsonl` when a hook logs to the audit target. */
  readonly audit: string | undefined;
  /** Nothing is refused, delayed or edited; what would have been is recorded. */
  readonly shadow: boolean;
  readonly trustNetwork: boolean;
  /** Host names, besides addresses and localhost, that a gateway on loopback answers to. Lower case. */
  readonly allowedHosts: readonly string[];
  readonly onStoreFailure: "refuse" | "allow";
  readonly sessionTtlMs: number;
  readonly maxSessions: number;
  /** Calls that may wait in one gateway at once. */
  readonly maxQueue: number;
  /** How long calls in flight get to finish after SIGTERM. */
  readonly drainTimeoutMs: number;
  readonly cache: { readonly ttlMs: number; readonly maxBytes: number; readonly scope: "session" | "tenant" };
  /** Distinct metric label values before the rest become `other`. */
  readonly labels: { readonly tenants: number; readonly tools: number };
}

export interface Tenant {
  readonly keys: readonly string[];
  readonly weight: number;
}

export type ProtocolName = "http" | "openai" | "anthropic" | "gemini" | "mcp";

export interface Upstream {
  /** Served at `/<name>/`. The one from `--upstream` is named `upstream` unless that is taken. */
  readonly name: string;
  /** Served at `/`, for whatever no other upstream's name claims. */
  readonly root: boolean;
  /** Scheme, host and port. */
  readonly origin: string;
  /** As written, with any trailing slash; empty for a bare origin. */
  readonly basePath: string;
  readonly protocol: ProtocolName;
  /** Injected credentials. Header names are lower case. */
  readonly headers: ReadonlyMap<string, string>;
  readonly query: ReadonlyMap<string, string>;
  /** Says which credential is injected without revealing it, such as `env.BRAVE_KEY`. */
  readonly credentialName: string | undefined;
  /** Names every call that no route or protocol names. */
  readonly tool: string | undefined;
  readonly tools: readonly Tool[];
  /** The price of a call whose tool has none. */
  readonly nanodollars: number | undefined;
  /** In file order; the first match wins. */
  readonly prices: readonly { readonly matches: (model: string) => boolean; readonly price: ModelPrice }[];
  readonly defaultPrice: ModelPrice | undefined;
  /** Which provider's list prices apply to an OpenAI-compatible server; undefined: decided by `origin` and `protocol`. */
  readonly provider: string | undefined;
  /** The longest silence from the upstream, before or within a reply. */
  readonly timeoutMs: number;
  readonly at: Position;
}

/** Dollars per million tokens. */
export interface ModelPrice {
  readonly input: number;
  readonly output: number;
  readonly cacheRead: number | undefined;
  readonly cacheWrite: number | undefined;
}

/** Settings for the calls of one name, whether a route, the protocol or a header gave them that name. */
export interface Tool {
  readonly name: string;
  readonly key: string;
  readonly route: Route | undefined;
  /** Policy name to request name: `{ query: q }` makes `tool.params.query` the request's `q`. */
  readonly params: ReadonlyMap<string, string>;
  readonly nanodollars: number | undefined;
  /** Replies are kept, and answer calls that a limit, a quota or a lost store turns away. */
  readonly cache: boolean;
  /** 0 unless repeats are answered from the cache while under the cap. */
  readonly freshForMs: number;
  readonly notice: "body" | "header" | { readonly field: string };
  /** In `body`, the variables `notice.status` and `notice.message` read `Scope.params().notice`. */
  readonly onMiss: { readonly status: number; readonly body: ValueTemplate } | undefined;
}

export interface Route {
  /** Upper case; undefined matches any. */
  readonly method: string | undefined;
  /** As written, below the upstream's base path. */
  readonly path: string;
  /** Takes a path below the base path, as `normalisePath` gives it. */
  matches(normalisedPath: string): boolean;
}

export type HookEvent = "session_start" | "tool_start" | "tool_end";

export interface Hook {
  /** Unique in the policy. */
  readonly id: string;
  readonly event: HookEvent;
  /** Applies only to calls whose `x-agent-id` is this. */
  readonly agentId: string | undefined;
  readonly condition: Condition;
  /** Chains are flattened. Never empty. */
  readonly actions: readonly Action[];
  /** 0 for none. */
  readonly cooldownMs: number;
  /** 0 for no bound. */
  readonly maxFires: number;
  readonly shadow: boolean;
  readonly at: Position;
}

export type Condition =
  | { readonly type: "always" | "never" | "tool_failed" }
  | { readonly type: "all_of" | "any_of"; readonly conditions: readonly Condition[] }
  | { readonly type: "not"; readonly condition: Condition }
  | { readonly type: "tool_name"; readonly pattern: ToolPattern }
  /** The names of `errorTypes` that the written pattern matches. */
  | { readonly type: "error_type"; readonly matching: readonly string[] }
  | { readonly type: "tool_calls"; readonly threshold: number }
  | { readonly type: "expression"; readonly expression: Expression };

export type Action =
  | Gate
  /** `inject_message`, and `transform_result`'s `inject_note`. */
  | { readonly type: "message"; readonly role: string; readonly content: Template }
  /** `transform_result`'s `append_to_result`. Only at `tool_end`. */
  | { readonly type: "append"; readonly content: Template }
  /** Never at `tool_end`. `set` renders an object. */
  | { readonly type: "transform_params"; readonly set: ValueTemplate; readonly remove: readonly string[] }
  /** `ttlMs` is Infinity when no ttl was given. */
  | { readonly type: "store"; readonly key: Template; readonly value: ValueTemplate; readonly ttlMs: number }
  | { readonly type: "unstore"; readonly key: Template }
  | { readonly type: "log"; readonly level: LogLevel; readonly message: Template }
  /** `fields` renders an object, which joins the call's audit line. */
  | { readonly type: "audit"; readonly fields: ValueTemplate };

export type LogLevel = "debug" | "info" | "warn" | "error";

/** A gate that blocks; `allow: true` compiles to no gate. Never at `tool_end`. */
export interface Gate {
  readonly type: "gate";
  /** `blocked` for a bare `reason`. */
  readonly status: string;
  readonly message: Template;
  readonly retryAfterMs: number | undefined;
  /** Renders an object: the members of `result` that mean nothing to the gateway and join the notice. */
  readonly extra: ValueTemplate | undefined;
  readonly fallback: Fallback | undefined;
}

export type Fallback =
  /** With no `key`, the key is the whole request. */
  | { readonly type: "cache"; readonly key: Template | undefined }
  /** `tool` has a route with no wildcard, or is on an MCP upstream. With no `params`, the call's own are passed. */
  | {
      readonly type: "tool";
      readonly upstream: string;
      readonly tool: string;
      readonly params: ValueTemplate | undefined;
    };

export interface Limit {
  readonly id: string;
  /** A quota is `per: "global"`, narrowed to its upstream, paced, and shared by tenant weight. */
  readonly quota: boolean;
  /** A run is `x-run-id`, else the session. */
  readonly per: "session" | "run" | "tenant" | "global";
  readonly unit: Unit | "concurrent";
  /** In the unit's whole amounts. */
  readonly max: number;
  /** `max` by tenant id, where it differs. */
  readonly overrides: ReadonlyMap<string, number>;
  readonly tools: ToolPattern | undefined;
  /** Tools that a more specific `rate_limits` entry governs. */
  readonly except: ToolPattern | undefined;
  /** Each tool has a count of its own. */
  readonly eachTool: boolean;
  readonly upstream: string | undefined;
  /** Undefined: the life of the session or run, or for ever. */
  readonly window: Window | undefined;
  /** The share of `max`, above 0 and at most 1, at which the agent is warned. */
  readonly warnAt: number | undefined;
  /** 0 refuses at once. */
  readonly maxWaitMs: number;
  readonly shadow: boolean;
  readonly at: Position;
}

export type Window =
  | { readonly type: "sliding"; readonly ms: number }
  | {
      readonly type: "calendar";
      readonly period: "day" | "week" | "month";
      readonly timezone: string;
      /** The first instant of the period after the one that holds `nowMs`. Cheap when asked again within a period. */
      endMs(nowMs: number): number;
    };
