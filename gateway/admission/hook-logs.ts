import type { LogLine } from "../../policies/call.ts";
import type { CallScope } from "../../policies/engine/call-scope.ts";
import type { Policy } from "../../policies/policy.ts";
import { Redactor } from "../audit/redact.ts";
import type { Log } from "../log.ts";

const redactors = new WeakMap<Policy, Redactor>();

/** A hook's message may quote params or a reply, and with them a credential. */
export function writeHookLogs(log: Log, { call, plan: { policy } }: CallScope, lines: readonly LogLine[]): void {
  const redactor = redactors.get(policy) ?? new Redactor(policy.secrets);
  redactors.set(policy, redactor);
  redactor.beginLine();
  // Shows the redactor the caller's own credentials.
  redactor.object(call.params());
  const clean = (text: string): string => JSON.parse(redactor.text(text)) as string;
  const about = { tenant: clean(call.caller.tenant), session: clean(call.caller.session), tool: clean(call.tool) };
  for (const { rule, level, message } of lines) log[level]({ hook: rule, ...about }, clean(message));
}
