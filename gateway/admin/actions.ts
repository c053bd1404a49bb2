import { type OperatorAction, operatorTxn } from "../../policies/operator.ts";
import { DAY_MS, ledgerRow, parseLedgerField, sessionRow, tenantRow } from "../../policies/rows.ts";
import { formatUsd, toNanodollars } from "../../policies/usage.ts";
import type { Runtime } from "../runtime.ts";
import { ApiError } from "./api-error.ts";
import { exists, isBlocked, nearest, noSuchSession } from "./sessions.ts";

export interface ActionResult extends OperatorAction {
  /** What was done, and anything that still stands in the session's way. */
  readonly message: string;
}

/** Unless forced, a name that the store doesn't know is refused: a mistyped block must not look like one that worked. */
export async function act(runtime: Runtime, action: OperatorAction, force: boolean): Promise<ActionResult> {
  const { store } = runtime;
  const { event, ...details } = action;
  const { tenant, session } = action;
  const tenantBlocked = isBlocked(await store.read(tenantRow(tenant)));
  const row = session === undefined ? undefined : await store.read(sessionRow(tenant, session));
  const wasBlocked = row === undefined ? tenantBlocked : isBlocked(row);

  if (!force && !(row === undefined ? tenantBlocked : exists(row))) {
    const problem =
      session === undefined ? await tenantProblem(runtime, tenant) : await noSuchSession(store, tenant, session);
    if (problem !== undefined)
      throw new ApiError(404, `${problem} Nothing was changed; --force goes ahead regardless.`);
  }

  const commit = await store.commit(operatorTxn(action, runtime.policy()));
  if (!commit.ok)
    throw new ApiError(503, "the store holds gateway.max_sessions sessions, and has no room for a new one");
  runtime.audit(event, details);
  runtime.log.info(details, `operator ${event}`);

  const sentences = [describe(action, wasBlocked)];
  if (event === "grant" && wasBlocked) sentences.push("The session is still blocked.");
  if (event !== "block" && session !== undefined && tenantBlocked) sentences.push("Its tenant is still blocked.");
  return { ...action, message: sentences.join(" ") };
}

/** A tenant is known if the policy declares it or it has spent since the start of yesterday. */
async function tenantProblem({ store, policy }: Runtime, tenant: string): Promise<string | undefined> {
  const known = new Set(policy().tenants.keys());
  for (const atMs of [store.nowMs(), store.nowMs() - DAY_MS]) {
    if (known.has(tenant)) break;
    for (const field of Object.keys(await store.read(ledgerRow(atMs)))) known.add(parseLedgerField(field).tenant);
  }
  if (known.has(tenant)) return undefined;
  const meant = nearest(tenant, [...known]);
  const hint = meant === undefined ? "" : ` Did you mean "${meant}"?`;
  return `tenant "${tenant}" is not in the policy and has spent nothing today or yesterday.${hint}`;
}

function describe({ event, tenant, session, calls, tokens, usd }: OperatorAction, wasBlocked: boolean): string {
  const who = session === undefined ? `tenant "${tenant}"` : `session "${session}" of tenant "${tenant}"`;
  if (event === "block") return wasBlocked ? `Already blocked: ${who}.` : `Blocked ${who}.`;
  if (event === "unblock") return wasBlocked ? `Unblocked ${who}.` : `There was no block on ${who}.`;
  const amounts = [
    calls && `${calls} more ${calls === 1 ? "call" : "calls"}`,
    tokens && `${tokens} more ${tokens === 1 ? "token" : "tokens"}`,
    usd && `${formatUsd(toNanodollars(usd))} more`,
  ];
  return `Granted ${amounts.filter(Boolean).join(" and ")} to ${who}.`;
}
