/** `GET /_spendgate/me`: what a caller has used, and what it has left. */

import type { Caller } from "../../policies/call.ts";
import { Meter, picks } from "../../policies/engine/meter.ts";
import type { Limit, Policy } from "../../policies/policy.ts";
import { sessionFields, sessionRow, tenantRow } from "../../policies/rows.ts";
import { toolKey } from "../../policies/tools.ts";
import { amountOf, type Fields } from "../../policies/txn.ts";
import { toUsd } from "../../policies/usage.ts";
import { Failure } from "../failures.ts";
import type { Sink } from "../protocols/protocol.ts";
import type { Store } from "../stores/store.ts";
import { sendFailure } from "./answers.ts";

export function isMe(path: string): boolean {
  return path === "/_spendgate/me";
}

export async function sendAllowance(sink: Sink, caller: Caller, policy: Policy, store: Store): Promise<void> {
  try {
    const body = Buffer.from(JSON.stringify(await allowance(caller, policy, store)));
    sink.writeHead(200, [
      "content-type",
      "application/json",
      "content-length",
      String(body.length),
      "cache-control",
      "no-store",
    ]);
    sink.end(body);
  } catch {
    sendFailure(sink, new Failure("overloaded", "The gateway can't reach the store that holds its counts."), undefined);
  }
}

async function allowance(caller: Caller, policy: Policy, store: Store): Promise<unknown> {
  const [session, tenant] = await Promise.all([
    store.read(sessionRow(caller.tenant, caller.session)),
    store.read(tenantRow(caller.tenant)),
  ]);
  const amount = (field: string): number => amountOf(session[field], store.nowMs());
  const prefix = sessionFields.tool("calls", "");
  const toolKeys = Object.keys(session)
    .filter((field) => field.startsWith(prefix))
    .map((field) => field.slice(prefix.length));
  const name = (key: string): string => spelling(key, policy);
  const limits = policy.limits.flatMap((limit) =>
    (limit.eachTool ? toolKeys.filter((key) => picks(limit, key)) : [""]).map(async (key) => {
      const per = limit.per === "run" && caller.runId === undefined ? "session" : limit.per;
      const meter = new Meter(policy, limit, per, key);
      const fields = await store.read(meter.rowKey(caller));
      const max = meter.maxFor(caller.tenant) + (meter.grantField === undefined ? 0 : amount(meter.grantField));
      return {
        ...describe(limit, policy),
        ...(key !== "" && { tool: name(key) }),
        ...figures(meter, fields, max, store.nowMs()),
      };
    }),
  );
  return {
    tenant: caller.tenant,
    session: caller.session,
    blocked: amount(sessionFields.blocked) + amountOf(tenant[sessionFields.blocked], 0) > 0,
    used: { calls: amount("calls"), tokens: amount("tokens"), usd: toUsd(amount("usd")) },
    tool_calls: Object.fromEntries(toolKeys.map((key) => [name(key), amount(prefix + key)])),
    limits: await Promise.all(limits),
  };
}

/** The store has only tools' keys. A tool that the policy doesn't name is usually `<upstream>.<something>`. */
function spelling(key: string, { toolNames, upstreams }: Policy): string {
  const owner = upstreams.find(({ name }) => key.startsWith(`${toolKey(name)}_`));
  return toolNames.get(key) ?? (owner ? `${owner.name}.${key.slice(toolKey(owner.name).length + 1)}` : key);
}

function describe({ id, per, unit, window, upstream, tools, quota, shadow }: Limit, policy: Policy): object {
  const span = window?.type === "sliding" ? { window_s: window.ms / 1000 } : window && { window: window.period };
  return {
    id,
    per,
    unit,
    ...span,
    upstream,
    tool: tools?.globs.map((glob) => spelling(glob, policy)).join("|"),
    quota: quota || undefined,
    shadow: shadow || undefined,
  };
}

function figures(meter: Meter, fields: Fields, max: number, nowMs: number): object {
  const sum = (names: readonly string[]): number =>
    names.reduce((total, field) => total + amountOf(fields[field], nowMs), 0);
  const held = sum(meter.takenFields) - sum(meter.usedFields);
  const used = Math.max(sum(meter.usedFields), meter.seed(fields, nowMs));
  const shown = meter.limit.unit === "usd" ? toUsd : Number;
  const untilMs = meter.untilMs(nowMs);
  return {
    limit: shown(max),
    used: shown(used),
    held: shown(held),
    remaining: shown(Math.max(0, max - used - held)),
    resets_at: untilMs > 0 ? new Date(untilMs).toISOString() : undefined,
  };
}
