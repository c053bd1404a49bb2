/** Sessions as operators see them. Money is in dollars. */

import { closest, distance } from "fastest-levenshtein";
import { parseSessionRow, sessionFields, sessionRow, tenantRow } from "../../policies/rows.ts";
import { amountOf, type Fields } from "../../policies/txn.ts";
import { type Unit, units } from "../../policies/usage.ts";
import { shownAmount } from "../metrics/concentration.ts";
import type { Runtime } from "../runtime.ts";
import type { Concentration, Store } from "../stores/store.ts";
import { ApiError } from "./api-error.ts";

export type Amounts = Record<Unit, number>;

export interface SessionSummary extends Amounts {
  readonly tenant: string;
  readonly session: string;
  readonly granted: Amounts;
  readonly blocked: boolean;
  readonly tenant_blocked: boolean;
}

export interface SessionDetail extends SessionSummary {
  /** For calls in flight. */
  readonly held: Amounts;
  readonly tools: readonly (Amounts & { readonly tool: string; readonly consecutive_failures: number })[];
}

export interface TopSessions {
  readonly unit: Unit;
  readonly sessions_active: number;
  readonly sessions: readonly (SessionSummary & { readonly share: number; readonly runaway: boolean })[];
}

/** With no unit given: dollars once any are spent, else tokens, else calls. */
export async function topSessions(
  store: Store,
  concentration: Concentration,
  asked: Unit | undefined,
  count: number,
): Promise<TopSessions> {
  const unit = asked ?? units.findLast((each) => concentration.units[each].total > 0) ?? "calls";
  const { total, runaways } = concentration.units[unit];
  const ranked = (await store.topSessions(unit, count)).filter(({ amount }) => amount > 0);
  const sessions = ranked.map(async ({ key, amount }, rank) => {
    const { tenant, session } = parseSessionRow(key);
    const summary = await summarise(store, tenant, session, await store.read(key));
    // The total may be a moment older than the amount.
    return { ...summary, share: amount / Math.max(total, amount), runaway: rank < runaways };
  });
  return { unit, sessions_active: concentration.sessions, sessions: await Promise.all(sessions) };
}

export async function sessionDetail(runtime: Runtime, tenant: string, session: string): Promise<SessionDetail> {
  const { store } = runtime;
  const row = await store.read(sessionRow(tenant, session));
  if (!exists(row)) throw new ApiError(404, await noSuchSession(store, tenant, session));
  const { toolNames } = runtime.policy();
  const prefix = sessionFields.tool("calls", "");
  const toolKeys = Object.keys(row).flatMap((field) => (field.startsWith(prefix) ? [field.slice(prefix.length)] : []));
  const tools = toolKeys.sort().map((key) => ({
    tool: toolNames.get(key) ?? key,
    ...amounts(store, row, (unit) => sessionFields.tool(unit, key)),
    consecutive_failures: amountOf(row[sessionFields.failures(key)], store.nowMs()),
  }));
  const held = amounts(store, row, sessionFields.held);
  return { ...(await summarise(store, tenant, session, row)), held, tools };
}

export function exists(row: Fields): boolean {
  return Object.values(row).some(Boolean);
}

export function isBlocked(row: Fields): boolean {
  return Boolean(row[sessionFields.blocked]);
}

/** Looks among the top spenders for what was meant, since those are the sessions that operators act on. */
export async function noSuchSession(store: Store, tenant: string, session: string): Promise<string> {
  const ranked = await Promise.all(units.map((unit) => store.topSessions(unit, 100)));
  const known = ranked.flat().map(({ key }) => parseSessionRow(key));
  const name = nearest(
    session,
    known.map((each) => each.session),
  );
  const namesakes = known.filter((each) => each.session === name);
  const meant = namesakes.find((each) => each.tenant === tenant) ?? namesakes[0];
  const hint = meant === undefined ? "" : ` Did you mean "${meant.session}" of tenant "${meant.tenant}"?`;
  return `tenant "${tenant}" has no live session "${session}".${hint}`;
}

export function nearest(name: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const best = closest(name, known);
  return distance(name, best) <= Math.max(2, name.length / 5) ? best : undefined;
}

async function summarise(store: Store, tenant: string, session: string, row: Fields): Promise<SessionSummary> {
  return {
    tenant,
    session,
    ...amounts(store, row, (unit) => unit),
    granted: amounts(store, row, (unit) => sessionFields.granted[unit]),
    blocked: isBlocked(row),
    tenant_blocked: isBlocked(await store.read(tenantRow(tenant))),
  };
}

function amounts(store: Store, row: Fields, fieldOf: (unit: Unit) => string): Amounts {
  const read = (unit: Unit): number => shownAmount(unit, amountOf(row[fieldOf(unit)], store.nowMs()));
  return { calls: read("calls"), tokens: read("tokens"), usd: read("usd") };
}
