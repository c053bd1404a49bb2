/** Where a call's reply is kept, and who may see it. */

import type { Call, Caller } from "../../policies/call.ts";
import type { Plan } from "../../policies/engine/plan.ts";
import type { Scope, Template } from "../../policies/scope.ts";
import { digest } from "../proxy/credentials.ts";

const MAX_PLAIN_KEY_LENGTH = 256;
const MAX_LABEL_LENGTH = 500;

export interface CacheKey {
  readonly key: string;
  /** What the agent is told that it can still ask for. */
  readonly label: string;
  /** The template as it renders, which is how an agent names the entry. Undefined for a whole request. */
  readonly rendered: string | undefined;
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
  return text.length > MAX_PLAIN_KEY_LENGTH || /\p{Cs}/u.test(text) ? `h${digest(JSON.stringify(text))}` : `t${text}`;
}

/**
 * Two calls share a key only if the template's variables are all present and all equal. Otherwise the key is the
 * whole request, never a shorter text that different calls would share.
 */
export function cacheKeyOf(
  call: Call & { readonly paramsLossy?: boolean },
  plan: Plan,
  template: Template | undefined,
): CacheKey {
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
