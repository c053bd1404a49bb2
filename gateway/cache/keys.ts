/** Where a call's reply is kept, for how long, and who may see it. The proxy and replay both go by this. */

import type { Call, Caller } from "../../policies/call.ts";
import type { Refuse } from "../../policies/engine/decide.ts";
import type { Plan } from "../../policies/engine/plan.ts";
import type { Scope, Template } from "../../policies/scope.ts";
import { digest } from "../proxy/credentials.ts";
import type { CachedReply, NewReply, ReplyCache } from "./reply-cache.ts";

const MAX_PLAIN_KEY_LENGTH = 256;
const MAX_LABEL_LENGTH = 500;

/** Key templates, in the order that they are tried. Undefined stands for the whole request. */
export type KeyTemplates = readonly (Template | undefined)[];

type KeyedCall = Call & { readonly paramsLossy?: boolean };

export interface CacheKey {
  readonly key: string;
  /** What the agent is told that it can still ask for. */
  readonly label: string;
  /** The template as it renders, which is how an agent names the entry. Undefined for a whole request. */
  readonly rendered: string | undefined;
}

/** Keeps a reply under each key that its tool's calls may be looked up by. */
export function putReply(
  cache: Pick<ReplyCache, "put">,
  shelf: string,
  call: KeyedCall,
  plan: Plan,
  reply: NewReply,
): void {
  const ttlMs = Math.max(plan.policy.settings.cache.ttlMs, plan.tool?.freshForMs ?? 0);
  for (const template of plan.cacheKeys) {
    const { key, label } = cacheKeyOf(call, plan, template);
    cache.put(shelf, key, label, reply, ttlMs);
  }
}

/**
 * What `take` makes of the first reply that it has a use for. Where a key has no reply, what the agent stored under
 * the same text stands in.
 */
export async function findReply<Hit>(
  cache: ReplyCache,
  shelf: string,
  call: KeyedCall,
  plan: Plan,
  templates: KeyTemplates,
  take: (reply: CachedReply, wholeRequest: boolean) => Hit | undefined | Promise<Hit | undefined>,
): Promise<Hit | undefined> {
  for (const template of templates) {
    const { key, rendered } = cacheKeyOf(call, plan, template);
    let reply = await cache.get(shelf, key);
    if (reply === undefined && rendered !== undefined && plan.policy.cacheTools)
      reply = await cache.get(agentShelfOf(call.caller), textKey(rendered));
    const hit = reply && (await take(reply, rendered === undefined));
    if (hit !== undefined) return hit;
  }
  return undefined;
}

/** The keys whose replies may answer a call that was turned away. */
export function fallbackKeys({ fallback }: Refuse, plan: Plan): KeyTemplates {
  if (fallback === "any") return plan.cacheKeys;
  return fallback?.type === "cache" ? [fallback.key] : [];
}

/** How long `cache.set` keeps a value, given its `ttl` param in seconds. Not above 0 if the param is bad. */
export function agentTtlMs(ttl: unknown, { policy }: Plan): number {
  const maxTtlMs = policy.settings.cache.ttlMs;
  return ttl === undefined || ttl === null ? maxTtlMs : Math.min(Math.ceil(Number(ttl) * 1000), maxTtlMs);
}

/** Entries are private to the tenant, the caller's credentials, the tool and, by default, the session. */
export function shelfOf({ tenant, session, credential }: Caller, plan: Plan): string {
  const owner = plan.policy.settings.cache.scope === "session" ? session : "";
  return `${tenant}\t${owner}\t${credential}\t${plan.upstream.name}\t${plan.key}`;
}

/** Where the `cache.set` tool writes. It is always the session's own, since agents choose what goes in it. */
export function agentShelfOf({ tenant, session, credential }: Caller): string {
  return `${tenant}\t${session}\t${credential}`;
}

/** The key of an entry that is named by its text alone. */
export function textKey(text: string): string {
  // Stores keep keys as UTF-8, in which all lone surrogates are one character.
  return text.length > MAX_PLAIN_KEY_LENGTH || !text.isWellFormed() ? `h${digest(JSON.stringify(text))}` : `t${text}`;
}

/**
 * Two calls share a key only if the template's variables are all present and all equal. Otherwise the key is the
 * whole request, never a shorter text that different calls would share.
 */
export function cacheKeyOf(call: KeyedCall, plan: Plan, template: Template | undefined): CacheKey {
  if (template !== undefined && template.reads.counters.length === 0 && !template.reads.stored && !call.paramsLossy) {
    const scope = new RequestScope(call, plan);
    const values = template.values(scope);
    const [first] = values;
    if (values.length === 1 && typeof first === "string") {
      const rendered = template.render(scope);
      return { key: textKey(rendered), label: labelOf(first), rendered };
    }
    if (values.every((value) => value !== undefined && value !== null)) {
      // Rendered, `a:b` and `c` would equal `a` and `b:c`, and the number 1 the text "1".
      const key = `j${digest(JSON.stringify([template.source, values]))}`;
      const label = values.map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join(" ");
      const rendered = template.render(scope);
      return { key: values.length === 0 ? textKey(rendered) : key, label: labelOf(label), rendered };
    }
  }
  const { query, q, url } = call.params();
  const asked = query ?? q ?? url;
  return { key: `r${call.fingerprint()}`, label: typeof asked === "string" ? labelOf(asked) : "", rendered: undefined };
}

/** A query that was cut short could not be asked again. */
function labelOf(text: string): string {
  return text.length > MAX_LABEL_LENGTH ? "" : text;
}

/** The request as it came, before any hook edits it, so that a reply is looked for where it was put. */
class RequestScope implements Scope {
  readonly tenantId: string;
  readonly sessionId: string;
  readonly userId: string | undefined;
  readonly toolName: string;
  readonly end = undefined;
  readonly #call: Call;

  constructor(call: Call, plan: Plan) {
    this.tenantId = call.caller.tenant;
    this.sessionId = call.caller.session;
    this.userId = call.caller.userId;
    this.toolName = plan.name;
    this.#call = call;
  }

  params(): Readonly<Record<string, unknown>> {
    return this.#call.params();
  }

  counter(): number {
    return 0;
  }

  stored(): undefined {
    return undefined;
  }
}
