import type { Call, Caller } from "../../policies/call.ts";
import type { Plan } from "../../policies/engine/plan.ts";
import type { Estimate } from "../../policies/usage.ts";
import { shelfOf } from "../cache/keys.ts";
import { Failure } from "../failures.ts";
import { emptyFields } from "../protocols/http/form.ts";
import type { Dialogue, Edits, Params } from "../protocols/protocol.ts";
import { digest, isCredentialName } from "./credentials.ts";
import type { Exchange } from "./exchange.ts";

/** A request, as the engine sees it. */
export class ProxyCall implements Call {
  readonly caller: Caller;
  readonly upstream: string;
  readonly tool: string;
  readonly model: string;
  estimate: Estimate;
  readonly plan: Plan;
  readonly dialogue: Dialogue;
  readonly exchange: Exchange;
  #params: Params | undefined = undefined;
  #fingerprint: string | undefined = undefined;

  /** Throws a `Failure` if the policy needs params and they can't be read. */
  constructor(exchange: Exchange, dialogue: Dialogue, plan: Plan) {
    this.caller = exchange.caller;
    this.upstream = plan.upstream.name;
    this.tool = plan.name;
    this.model = dialogue.model;
    this.estimate = plan.price(dialogue.estimate);
    this.plan = plan;
    this.dialogue = dialogue;
    this.exchange = exchange;
    if (plan.readsParams) this.#params = this.#readParams();
  }

  params(): Params {
    try {
      this.#params ??= this.#readParams();
    } catch (error) {
      // Only the audit log is asking, and a body that the policy never reads need not be well formed.
      if (!(error instanceof Failure)) throw error;
      this.#params = {};
    }
    return this.#params;
  }

  get paramsLossy(): boolean {
    return this.dialogue.paramsLossy?.() === true;
  }

  fingerprint(): string {
    this.#fingerprint ??= digest(`${this.upstream}\n${this.plan.key}\n${this.dialogue.identity()}`);
    return this.#fingerprint;
  }

  /** Where its reply is kept. Some APIs take their key in the body, which `caller.credential` does not cover. */
  shelf(): string {
    const shelf = shelfOf(this.caller, this.plan);
    if (this.exchange.request.body === undefined) return shelf;
    const params = this.params();
    let credentials = "";
    for (const name in params) if (isCredentialName(name)) credentials += JSON.stringify([name, params[name]]);
    return credentials === "" ? shelf : `${shelf}\t${digest(credentials)}`;
  }

  /** A hook may change the model or the output limit. */
  reestimate(set: Params, remove: readonly string[]): Estimate {
    if (this.dialogue.estimate === undefined) return this.estimate;
    const edited = this.dialogue.outgoing(this.edits(set, remove, undefined));
    const opened = this.exchange.mount.protocol.open({ ...this.exchange.request, ...edited });
    return "parts" in opened ? this.estimate : this.plan.price(opened.estimate);
  }

  /** Takes params by the policy's names. */
  edits(set: Params, remove: readonly string[], outputLimit: number | undefined): Edits {
    const rename = (name: string): string => this.plan.tool?.params.get(name) ?? name;
    return { set: renamed(set, rename), remove: remove.map(rename), outputLimit };
  }

  #readParams(): Params {
    const params = this.dialogue.params();
    const names = this.plan.tool?.params;
    if (names === undefined || names.size === 0) return params;
    const mapped: Record<string, unknown> = emptyFields();
    for (const name in params) mapped[name] = params[name];
    for (const [name, requestName] of names)
      mapped[name] = Object.hasOwn(params, requestName) ? params[requestName] : undefined;
    return mapped;
  }
}

export function renamed(params: Params, rename: (name: string) => string): Params {
  return Object.fromEntries(Object.entries(params).map(([name, value]) => [rename(name), value]));
}
