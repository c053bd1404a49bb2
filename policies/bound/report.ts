/** A bound as `spendgate bound` prints it. */

import type { Policy } from "../policy.ts";
import { formatUsd, toUsd } from "../usage.ts";
import type { Bound, Figure, Worst } from "./bound.ts";
import type { Kind } from "./kinds.ts";

/** Past this many, tools are counted in a sentence instead of named. */
const MAX_NAMED = 5;

interface Row {
  /** The JSON members are this with `_usd` and `_calls`. */
  readonly field: string;
  readonly label: string;
  readonly figure: Figure;
  /** A limit that covers every call, and so bounds this figure whatever else the policy says. */
  readonly closer: string;
}

function rowsOf({ sessions, session, total, tenantMonth, gatewayMonth }: Bound): Row[] {
  const perSession = "{ per: session, usd: <dollars> }";
  const monthly = (per: string): string => `{ per: ${per}, usd: <dollars>, window: month }`;
  return [
    { field: "session", label: "One session", figure: session, closer: perSession },
    { field: "total", label: `${whole(sessions)} sessions`, figure: total, closer: perSession },
    { field: "tenant_month", label: "One tenant, a month", figure: tenantMonth, closer: monthly("tenant") },
    { field: "gateway_month", label: "All tenants, a month", figure: gatewayMonth, closer: monthly("global") },
  ];
}

export function boundAsJson(bound: Bound, policy: Policy): unknown {
  const rows = rowsOf(bound);
  const members = (field: string, { nanodollars, calls }: Worst): object => ({
    [`${field}_usd`]: orNull(toUsd(nanodollars)),
    [`${field}_calls`]: orNull(calls),
  });
  const described = ({ upstream, name, anyAfter, price }: Kind): object => ({
    upstream,
    tool: anyAfter === undefined ? name : "*",
    price_usd: typeof price === "number" ? toUsd(price) : null,
  });
  return {
    sessions: bound.sessions,
    ...Object.assign({}, ...rows.map(({ field, figure }) => members(field, figure))),
    timezone: bound.timezone,
    tenants: [...bound.tenantMonths].map(([tenant = null, month]) => ({ tenant, ...members("month", month) })),
    tools: [...bound.session.byKind].map(([kind, worst]) => ({ ...described(kind), ...members("session", worst) })),
    refused: [...bound.refused].map(([kind, why]) => ({ ...described(kind), ...why })),
    unbounded: rows.filter(isUnbounded).map((row) => ({
      figure: `${row.field}_usd`,
      reason: gap(row, bound),
      close_with: row.closer,
    })),
    not_counted: bound.uncounted,
    assumptions: assumptions(bound, policy),
  };
}

export function boundAsText(bound: Bound, policy: Policy): string {
  const rows = rowsOf(bound);
  const shown = rows.filter(({ field }) => field !== "total" || bound.sessions > 1);
  const tenants = bound.tenantMonths.size > 1 ? [...bound.tenantMonths] : [];
  const sections: [string, string[]][] = [
    ["Worst case", columns(shown.map(({ label, figure }) => [label, ...amounts(figure)]))],
    ["A month, by tenant", columns(tenants.map(([tenant = "any other", month]) => [tenant, ...amounts(month)]))],
    [
      "One session, if it calls only",
      columns([...bound.session.byKind].map(([kind, worst]) => [nameOf(kind), ...amounts(worst), priceText(kind)])),
    ],
    [
      "What is unbounded, and the entry in gateway.limits that would close it",
      shown
        .filter((row) => isUnbounded(row) && row.field !== "total")
        .flatMap((row) => [`${row.label}: ${gap(row, bound)}.`, `  - ${row.closer}`]),
    ],
    ["Always refused", [...bound.refused].map(([kind, { rule, reason }]) => `${nameOf(kind)}, by ${rule}: ${reason}.`)],
    ["Rules that these figures can't rely on", bound.uncounted.map(({ rule, reason }) => `${rule}: ${reason}.`)],
    ["Assuming", assumptions(bound, policy)],
  ];
  return sections
    .filter(([, lines]) => lines.length > 0)
    .map(([title, lines]) => `${title}\n${lines.map((line) => `  ${line}\n`).join("")}`)
    .join("\n");
}

function isUnbounded({ figure }: Row): boolean {
  return figure.nanodollars === Infinity;
}

function gap({ field, figure }: Row, bound: Bound): string {
  if (field === "gateway_month" && bound.tenantMonth.nanodollars < Infinity) {
    return "callers can name any number of tenants";
  }
  const open = [...figure.byKind].filter(([, { nanodollars }]) => nanodollars === Infinity);
  const named = (uncapped: boolean): string => {
    const names = open.filter(([, { calls }]) => (calls === Infinity) === uncapped).map(([kind]) => nameOf(kind));
    const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
    return names.slice(0, MAX_NAMED).join(", ") + more;
  };
  const [uncapped, unpriced] = [named(true), named(false)];
  const fresh = field.endsWith("month") && bound.session.nanodollars < Infinity;
  return [
    uncapped && (fresh ? `new sessions can keep calling ${uncapped}` : `nothing caps ${uncapped}`),
    unpriced && `no cost_usd says the most that a call costs for ${unpriced}`,
  ]
    .filter(Boolean)
    .join("; ");
}

function assumptions({ timezone }: Bound, { upstreams, settings }: Policy): string[] {
  const metered = upstreams.length === 0 || upstreams.some(({ protocol }) => protocol !== "http" && protocol !== "mcp");
  return [
    upstreams.length === 0 && "These files name no upstream, so a call may have any name and any price.",
    "Prices are as the policy says, no operator grants more, and the store keeps its counts.",
    "A session is one life: an id used again after session_ttl is another session.",
    `A month is a calendar month in ${timezone}, and a call belongs to the month in which it leaves.`,
    metered && "No model call costs more than it held.",
    settings.onStoreFailure === "allow" && "The store is always reachable: on_store_failure lets calls go uncounted.",
  ].filter((line) => line !== false);
}

function nameOf({ name, upstream }: Kind): string {
  return `${name} on ${upstream}`;
}

function priceText({ price }: Kind): string {
  if (typeof price === "number") return `${formatUsd(price)} a call`;
  return price === "metered" ? "price varies" : "no price";
}

function amounts({ nanodollars, calls }: Worst): string[] {
  return [
    // Rounded up to the last digit shown.
    nanodollars === Infinity ? "unbounded" : formatUsd(Math.ceil(nanodollars / 1000) * 1000),
    calls === Infinity ? "any number of calls" : `${whole(calls)} ${calls === 1 ? "call" : "calls"}`,
  ];
}

function whole(count: number): string {
  return count.toLocaleString("en-US");
}

function orNull(amount: number): number | null {
  return amount === Infinity ? null : amount;
}

function columns(rows: readonly (readonly string[])[]): string[] {
  const widths = (rows[0] ?? []).map((_, i) => rows.reduce((width, row) => Math.max(width, row[i]?.length ?? 0), 0));
  return rows.map((row) =>
    row.map((cell, i) => (i === 0 ? cell.padEnd(widths[i] ?? 0) : cell.padStart(widths[i] ?? 0))).join("   "),
  );
}
