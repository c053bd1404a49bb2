/** A recorded call as the candidate policy sees it: its name, its price, and how it ends. */

import type { Call } from "../../../policies/call.ts";
import { type Plan, Plans } from "../../../policies/engine/plan.ts";
import { type Ending, tokensOf } from "../../../policies/engine/ticket.ts";
import type { Fallback, Policy, Upstream } from "../../../policies/policy.ts";
import type { Scope } from "../../../policies/scope.ts";
import { type Charge, type Estimate, NO_CHARGE, toNanodollars } from "../../../policies/usage.ts";
import { OMITTED, REDACTED } from "../redact.ts";
import type { CallLine } from "./recorded.ts";

type Params = Readonly<Record<string, unknown>>;

export class Candidate {
  /** Stand-ins for upstreams that the log names and the policy does not. */
  readonly undeclared = new Map<string, Upstream>();
  /** Calls whose params a rule read, where the log has only part of them. */
  partialParams = 0;
  readonly #plans: Plans;
  readonly #declared: ReadonlyMap<string, Upstream>;

  constructor(policy: Policy) {
    this.#plans = new Plans(policy);
    this.#declared = new Map(policy.upstreams.map((upstream) => [upstream.name, upstream]));
  }

  plan({ upstream: name, tool }: CallLine): Plan {
    const upstream = this.#declared.get(name) ?? this.#standIn(name);
    const plan = this.#plans.for(upstream, tool);
    return upstream.tool === undefined || plan.tool?.route ? plan : this.#plans.for(upstream, upstream.tool);
  }

  call(line: CallLine, plan: Plan): Call {
    let params: Params | undefined;
    return {
      caller: {
        tenant: line.tenant,
        session: line.session,
        sessionNamed: line.session_named ?? true,
        userId: line.user,
        agentId: line.agent,
        runId: line.run,
        credential: line.caller_digest ?? "",
      },
      upstream: line.upstream,
      tool: plan.name,
      model: line.model ?? "",
      estimate: this.#estimate(line, plan),
      params: () => (params ??= this.#params(line)),
      fingerprint: () => line.fingerprint,
    };
  }

  /** The line that a call to a fallback tool would have had, had it been turned away. */
  hopLine(original: CallLine, { upstream, tool, params }: Extract<Fallback, { type: "tool" }>, scope: Scope): CallLine {
    const { event, time, tenant, session, session_named, user, agent, run, caller_digest, fingerprint } = original;
    return {
      ...{ event, time, tenant, session, session_named, user, agent, run, caller_digest, upstream, tool },
      outcome: "refused",
      usd: 0,
      seq: [],
      fallback_for: 0,
      fingerprint: `${tool}\t${fingerprint}`,
      params: (params?.render(scope) as Params | undefined) ?? original.params,
    };
  }

  #estimate({ estimate, usd, upstream }: CallLine, plan: Plan): Estimate {
    const { protocol } = plan.upstream;
    const pricedByPolicy = protocol === "http" || protocol === "mcp";
    if (pricedByPolicy && !estimate?.metered && !estimate?.unmeterable && this.#declared.has(upstream))
      return plan.price(undefined);
    if (estimate === undefined) return plan.price({ tokens: 0, nanodollars: toNanodollars(usd), metered: false });
    const open = estimate.open_output;
    return plan.price({
      tokens: estimate.tokens ?? 0,
      nanodollars: estimate.usd === null ? undefined : toNanodollars(estimate.usd),
      metered: estimate.metered ?? false,
      openOutput: open && { limit: open[0], choices: open[1], nanodollarsPerToken: open[2] },
      unmeterable: estimate.unmeterable,
    });
  }

  /** What the log left out becomes text that only identical calls share, so that two never meet in a cache key. */
  #params({ params, fingerprint }: CallLine): Params {
    let partial: Record<string, unknown> | undefined;
    for (const name in params) {
      const value = params[name];
      if (value !== OMITTED && value !== REDACTED && name !== OMITTED) continue;
      partial ??= { ...params };
      partial[name] = `${value}${fingerprint}`;
    }
    if (partial) this.partialParams++;
    return partial ?? params;
  }

  #standIn(name: string): Upstream {
    let upstream = this.undeclared.get(name);
    if (upstream === undefined) {
      upstream = {
        name,
        root: false,
        origin: "",
        basePath: "",
        protocol: "http",
        headers: new Map(),
        query: new Map(),
        credentialName: undefined,
        tool: undefined,
        tools: [],
        nanodollars: undefined,
        prices: [],
        defaultPrice: undefined,
        provider: undefined,
        timeoutMs: 0,
        at: { file: "", line: 0, column: 0 },
      };
      this.undeclared.set(name, upstream);
    }
    return upstream;
  }
}

/** A call that never went upstream when recorded is taken to succeed, and to cost what was held for it. */
export function endingOf(line: CallLine, plan: Plan, cost: Estimate, durationMs: number): Ending {
  const { reply } = line;
  const charge = chargeOf(line, plan, cost);
  return {
    end: {
      httpStatus: reply?.status ?? 200,
      error: reply?.error === undefined ? undefined : { type: reply.error_type, message: reply.error },
      durationMs: reply?.ms ?? durationMs,
      tokens: tokensOf(charge),
      nanodollars: charge.nanodollars,
      result: undefined,
    },
    charge,
    abandoned: line.abandoned ?? false,
    pauseMs: line.pause_ms ?? 0,
  };
}

function chargeOf(line: CallLine, plan: Plan, { tokens, nanodollars = 0, metered }: Estimate): Charge {
  if (line.reply === undefined) return { ...NO_CHARGE, inputTokens: tokens, nanodollars, estimated: true };
  if (line.unsent) return NO_CHARGE;
  const flat = !metered || plan.nanodollars !== undefined;
  return {
    inputTokens: line.input_tokens ?? 0,
    outputTokens: line.output_tokens ?? 0,
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
    reasoningTokens: 0,
    nanodollars: flat ? nanodollars : toNanodollars(line.usd),
    estimated: line.estimated ?? false,
  };
}
