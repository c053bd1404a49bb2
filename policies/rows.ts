/**
 * Where each fact lives in a store. These names are the stored format: changing one needs a migration.
 * Ids reach here with no control characters, so a tab can separate them.
 */

import { SESSION_PREFIX } from "./txn.ts";
import type { Unit } from "./usage.ts";

export function sessionRow(tenant: string, session: string): string {
  return `${SESSION_PREFIX}${tenant}\t${session}`;
}

export function parseSessionRow(key: string): { tenant: string; session: string } {
  const [tenant = "", session = ""] = key.slice(SESSION_PREFIX.length).split("\t");
  return { tenant, session };
}

/** Besides these, a session's totals are the fields `calls`, `tokens` and `usd`. */
export const sessionFields = {
  /** Whatever writes `blocked` or a grant adds 1 to this, so one guard covers them all. */
  revision: "rev",
  blocked: "blocked",
  granted: { calls: "grant:calls", tokens: "grant:tokens", usd: "grant:usd" },
  started: "started",
  /** Fingerprints of the latest calls, one a line. */
  recent: "recent",
  /** Messages that wait for a reply that can carry them, one JSON object a line. */
  messages: "messages",
  /** `counter` is a unit, for the total, or a field that `tool` or `limit` names. */
  held: (counter: string): string => `held:${counter}`,
  tool: (unit: Unit, toolKey: string): string => `${unit}:${toolKey}`,
  failures: (toolKey: string): string => `failures:${toolKey}`,
  limit: (identity: string): string => `limit:${identity}`,
} as const;

/** Exists only while the tenant is blocked: its field `blocked` is 1. */
export function tenantRow(tenant: string): string {
  return `t:${tenant}`;
}

/** Fields `used` and `held`. `owner` is empty for a global limit. */
export function limitRow(identity: string, owner: string): string {
  return `l:${identity}\t${owner}`;
}

/** Fields `fires` and `last`, for a hook with `max_fires` or `cooldown`. */
export function hookRow(tenant: string, hookId: string): string {
  return `h:${tenant}\t${hookId}`;
}

/** Field `value`: the JSON that a hook stored. */
export function storedRow(tenant: string, keyDigest: string): string {
  return `v:${tenant}\t${keyDigest}`;
}

/** Field `until`: when an upstream that asked for a pause takes calls on this credential again. */
export function pauseRow(upstream: string, credential: string): string {
  return `p:${upstream}\t${credential}`;
}

/** The pace and the turn-taking of an upstream's quotas. */
export function quotaRow(upstream: string): string {
  return `q:${upstream}`;
}

export const DAY_MS = 86_400_000;
export const LEDGER_TTL_MS = 400 * DAY_MS;

/** One UTC day of totals. It can be large, so it is written to and never guarded. */
export function ledgerRow(atMs: number): string {
  return `d:${new Date(atMs).toISOString().slice(0, 10)}`;
}

/** `usd` is in nanodollars. The estimated columns are the part of the others that no provider confirmed. */
export const ledgerColumns = [
  "calls",
  "input_tokens",
  "output_tokens",
  "usd",
  "estimated_calls",
  "estimated_usd",
] as const;
export type LedgerColumn = (typeof ledgerColumns)[number];

export function ledgerField(tenant: string, tool: string, model: string, column: LedgerColumn): string {
  return `${tenant}\t${tool}\t${model}\t${column}`;
}

export function parseLedgerField(field: string): { tenant: string; tool: string; model: string; column: LedgerColumn } {
  const [tenant = "", tool = "", model = "", column] = field.split("\t");
  return { tenant, tool, model, column: column as LedgerColumn };
}
