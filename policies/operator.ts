/** What an operator does to a tenant or a session, as store transactions, so that it holds on every gateway. */

import type { Policy } from "./policy.ts";
import { sessionFields, sessionRow, tenantRow } from "./rows.ts";
import type { Txn, Write } from "./txn.ts";
import { toNanodollars, units } from "./usage.ts";

export interface OperatorAction {
  readonly event: "block" | "unblock" | "grant";
  readonly tenant: string;
  /** Without one, a block or an unblock is of the whole tenant. A grant always has one. */
  readonly session?: string | undefined;
  readonly calls?: number | undefined;
  readonly tokens?: number | undefined;
  /** In dollars. */
  readonly usd?: number | undefined;
}

export function operatorTxn(action: OperatorAction, policy: Policy): Txn {
  const { event, tenant, session } = action;
  const writes: Write[] =
    event === "grant"
      ? grants(action)
      : [{ op: "set", field: sessionFields.blocked, value: event === "block" ? 1 : 0 }];
  if (session === undefined) {
    if (event === "grant") throw new Error("a grant is for one session, and this one names none");
    return writeRow(tenantRow(tenant), Number.POSITIVE_INFINITY, writes);
  }
  writes.push({ op: "add", field: sessionFields.revision, amount: 1 });
  return writeRow(sessionRow(tenant, session), policy.settings.sessionTtlMs, writes);
}

function grants({ calls = 0, tokens = 0, usd = 0 }: OperatorAction): Write[] {
  const amounts = { calls, tokens, usd: toNanodollars(usd) };
  return units
    .filter((unit) => amounts[unit] > 0)
    .map((unit) => ({ op: "add", field: sessionFields.granted[unit], amount: amounts[unit] }));
}

function writeRow(key: string, ttlMs: number, writes: readonly Write[]): Txn {
  return {
    rows: [{ key, ttlMs, writes, guards: [], reads: [] }],
    expiresMs: Number.POSITIVE_INFINITY,
    lease: undefined,
    settles: undefined,
  };
}
