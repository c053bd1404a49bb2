/** The worst bill that a policy allows. Whatever cannot be shown to hold is left out, so it never understates. */

import type { Policy } from "../policy.ts";
import { type Cap, greatest, noCaps, priceOf, type Reading } from "./caps.ts";
import { readGate } from "./gates.ts";
import { type Kind, kindsOf } from "./kinds.ts";
import { readLimit } from "./limits.ts";
import { mostValue } from "./packing.ts";
import { ceilingsOf, maxFor, type Span, timezoneOf } from "./spans.ts";

/** Infinity is unbounded. */
export interface Worst {
  readonly nanodollars: number;
  readonly calls: number;
}

export interface Figure extends Worst {
  /** For the calls of each kind alone. Kinds that are always refused are absent. */
  readonly byKind: ReadonlyMap<Kind, Worst>;
}

export interface Bound {
  readonly sessions: number;
  readonly timezone: string;
  /** One session, of any tenant, over its whole life. */
  readonly session: Figure;
  /** All of `sessions`. */
  readonly total: Figure;
  /** The dearest tenant, in one calendar month, with any number of sessions. */
  readonly tenantMonth: Figure;
  /** All tenants together. */
  readonly gatewayMonth: Figure;
  /** A month of each tenant that overrides a limit and, under undefined, of any other. */
  readonly tenantMonths: ReadonlyMap<string | undefined, Worst>;
  readonly refused: ReadonlyMap<Kind, { readonly rule: string; readonly reason: string }>;
  /** Gates and limits that no figure relies on. */
  readonly uncounted: readonly { readonly rule: string; readonly reason: string }[];
}

export function boundOf(policy: Policy, sessions: number): Bound {
  const all = kindsOf(policy);
  const readings = readRules(policy, all);
  const refused = new Map(
    readings.flatMap(({ id, refuses }) => refuses.map(({ kind, reason }) => [kind, { rule: id, reason }] as const)),
  );
  const kinds = all.filter((kind) => !refused.has(kind));
  const caps = readings
    .flatMap((reading) => reading.caps)
    .map((cap) => ({ ...cap, kinds: cap.kinds.filter((kind) => !refused.has(kind)) }));
  const timezone = timezoneOf(policy);
  const { count: tenants, among } = tenantsOf(policy);
  const within = (span: Span): Figure => figureOf(kinds, caps, span);

  // Tenants differ, for a session, only in the caps that have no window.
  const lasting = caps.filter(({ window, overrides }) => window === undefined && overrides.size > 0);
  const distinct = new Map(among.map((tenant) => [lasting.map((cap) => maxFor(cap, tenant)).join(), tenant]));
  const session = dearest(
    [...distinct.values()].map((tenant) => within({ sessions: 1, tenants: 1, among: [tenant], monthIn: undefined })),
  );
  const months = among.map((tenant) => within({ sessions: Infinity, tenants: 1, among: [tenant], monthIn: timezone }));
  const total = within({ sessions, tenants: Math.min(sessions, tenants), among, monthIn: undefined });
  const gatewayMonth = within({ sessions: Infinity, tenants, among, monthIn: timezone });
  const plainTenants = tenants - among.filter((tenant) => tenant !== undefined).length;
  const monthCounts = among.map((tenant) => (tenant === undefined ? plainTenants : 1));
  return {
    sessions,
    timezone,
    session,
    total: atMostSumOf(total, [session], [sessions]),
    tenantMonth: dearest(months),
    gatewayMonth: atMostSumOf(gatewayMonth, months, monthCounts),
    tenantMonths: new Map(months.map((month, i) => [among[i], month])),
    refused,
    uncounted: readings
      .filter(({ caps, refuses }) => caps.length + refuses.length === 0)
      .map(({ id, doubt }) => ({ rule: id, reason: doubt })),
  };
}

function readRules(policy: Policy, kinds: readonly Kind[]): Reading[] {
  const gates = policy.hooks.filter(({ actions }) => actions.some(({ type }) => type === "gate"));
  if (policy.settings.shadow)
    return [...gates, ...policy.limits].map(({ id }) => noCaps(id, "the gateway is in shadow"));
  return [
    ...gates.map((gate) => readGate(gate, kinds, policy)),
    ...policy.limits.map((limit) => readLimit(limit, kinds)),
  ];
}

function tenantsOf({ tenants, serviceKeys, limits }: Policy): { count: number; among: Span["among"] } {
  const keyed = [...tenants].filter(([, { keys }]) => keys.length > 0).map(([id]) => id);
  const open = keyed.length === 0 || serviceKeys.length > 0;
  const special = (open ? [...tenants.keys()] : keyed).filter((id) =>
    limits.some(({ overrides }) => overrides.has(id)),
  );
  const count = open ? Infinity : keyed.length;
  return { count, among: special.length < count ? [...special, undefined] : special };
}

function figureOf(kinds: readonly Kind[], caps: readonly Cap[], span: Span): Figure {
  const most = (unit: Cap["unit"], price: (kind: Kind) => number): ReturnType<typeof mostValue> =>
    mostValue(
      kinds,
      caps.flatMap((cap) => ceilingsOf(cap, span, unit)),
      price,
    );
  const [usd, calls] = [most("usd", priceOf), most("calls", () => 1)];
  const alone = (kind: Kind): Worst => ({
    nanodollars: usd.each.get(kind) ?? Infinity,
    calls: calls.each.get(kind) ?? Infinity,
  });
  return { nanodollars: usd.total, calls: calls.total, byKind: new Map(kinds.map((kind) => [kind, alone(kind)])) };
}

function dearest(figures: readonly Figure[]): Figure {
  const most = (all: readonly Worst[]): Worst => ({
    nanodollars: greatest(all.map(({ nanodollars }) => nanodollars)),
    calls: greatest(all.map(({ calls }) => calls)),
  });
  const kinds = [...(figures[0]?.byKind.keys() ?? [])];
  return {
    ...most(figures),
    byKind: new Map(kinds.map((kind) => [kind, most(figures.flatMap(({ byKind }) => byKind.get(kind) ?? []))])),
  };
}

/** A span gives every tenant the largest override of each limit, so the sum of its parts may be lower. */
function atMostSumOf(whole: Figure, parts: readonly Worst[], counts: readonly number[]): Figure {
  const least = (field: keyof Worst): number =>
    Math.min(
      whole[field],
      parts.reduce((sum, part, i) => sum + (part[field] === 0 ? 0 : part[field] * (counts[i] ?? 0)), 0),
    );
  return { ...whole, nanodollars: least("nanodollars"), calls: least("calls") };
}
