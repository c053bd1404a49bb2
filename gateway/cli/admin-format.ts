/** The admin commands' output. Names come from callers, so none reaches a terminal or a spreadsheet as it is. */

import { stringify } from "csv-stringify/sync";
import { ledgerColumns } from "../../policies/rows.ts";
import { formatUsd, toNanodollars } from "../../policies/usage.ts";
import type { ActionResult } from "../admin/actions.ts";
import type { Report, Totals } from "../admin/report.ts";
import type { Amounts, SessionDetail, SessionSummary, TopSessions } from "../admin/sessions.ts";

/** Spells out what could move the cursor or reorder a line, in the form that JSON reads back. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function json(value: unknown): string {
  return lines(JSON.stringify(value, null, 2).split("\n").map(printable));
}

export function actionResult({ message }: ActionResult): string {
  return lines([printable(message)]);
}

export function topSessions({ unit, sessions, sessions_active }: TopSessions): string {
  if (sessions_active === 0) return "No live sessions.\n";
  if (sessions.length === 0) return `No live session has spent any ${unit}.\n`;
  const rows = sessions.map((each) => [
    each.tenant,
    each.session,
    ...amounts(each),
    `${(each.share * 100).toFixed(1)}%`,
    [...(each.runaway ? ["runaway"] : []), ...blocks(each)].join(", "),
  ]);
  return lines([
    `Top ${sessions.length} of ${whole(sessions_active)} live sessions, by ${unit}`,
    "",
    ...table("llrrrrl", [["TENANT", "SESSION", "CALLS", "TOKENS", "USD", "SHARE", ""], ...rows]),
  ]);
}

export function sessionDetail(detail: SessionDetail): string {
  const ifAny = (name: string, some: Amounts): string[][] =>
    some.calls + some.tokens + some.usd > 0 ? [[name, ...amounts(some)]] : [];
  return lines([
    printable([`Session "${detail.session}" of tenant "${detail.tenant}"`, ...blocks(detail)].join(", ")),
    "",
    ...table("lrrrr", [
      ["TOOL", "CALLS", "TOKENS", "USD", "FAILURES IN A ROW"],
      ...detail.tools.map((tool) => [tool.tool, ...amounts(tool), whole(tool.consecutive_failures)]),
      ["(total)", ...amounts(detail)],
      ...ifAny("(held)", detail.held),
      ...ifAny("(granted)", detail.granted),
    ]),
  ]);
}

export function report({ month, rows, tenants, total }: Report): string {
  if (rows.length === 0) return `Nothing was spent in ${month} (UTC).\n`;
  const figures = (totals: Totals): string[] => [
    whole(totals.calls),
    whole(totals.input_tokens),
    whole(totals.output_tokens),
    dollars(totals.usd),
    totals.estimated_calls + totals.estimated_usd > 0
      ? `${dollars(totals.estimated_usd)} in ${whole(totals.estimated_calls)} of the calls`
      : "",
  ];
  const subtotals = new Map(tenants.map((each) => [each.tenant, each]));
  const body = rows.flatMap((row, i) => {
    const line = [row.tenant, row.tool, row.model, ...figures(row)];
    const endsSeveral = rows[i - 1]?.tenant === row.tenant && rows[i + 1]?.tenant !== row.tenant;
    return endsSeveral ? [line, [row.tenant, "(all)", "", ...figures(subtotals.get(row.tenant) as Totals)]] : [line];
  });
  return lines([
    `Spend in ${month} (UTC)`,
    "",
    ...table("lllrrrrl", [
      ["TENANT", "TOOL", "MODEL", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "USD", "OF WHICH ESTIMATED"],
      ...body,
      ["(all)", "", "", ...figures(total)],
    ]),
  ]);
}

/** No subtotals, so that a spreadsheet can sum each column. */
export function reportCsv({ month, rows }: Report): string {
  const decimal = new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: 9 });
  const records = rows.map((row) => [
    month,
    ...[row.tenant, row.tool, row.model].map(printable),
    ...ledgerColumns.map((column) => decimal.format(row[column])),
  ]);
  // Where spreadsheets split on semicolons, an unquoted one would start a new cell.
  return stringify([["month", "tenant", "tool", "model", ...ledgerColumns], ...records], {
    escape_formulas: true,
    quoted_match: ";",
  });
}

function blocks({ blocked, tenant_blocked }: SessionSummary): string[] {
  return [...(blocked ? ["blocked"] : []), ...(tenant_blocked ? ["tenant blocked"] : [])];
}

function amounts({ calls, tokens, usd }: Amounts): string[] {
  return [whole(calls), whole(tokens), dollars(usd)];
}

export function whole(amount: number): string {
  return amount.toLocaleString("en-US");
}

export function dollars(usd: number): string {
  return formatUsd(toNanodollars(usd));
}

/** `align` has an `l` or an `r` for each column. */
export function table(align: string, rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = [...align].map((_, i) => cells.reduce((width, row) => Math.max(width, row[i]?.length ?? 0), 0));
  return cells.map((row) =>
    row
      .map((cell, i) => (align[i] === "r" ? cell.padStart(widths[i] ?? 0) : cell.padEnd(widths[i] ?? 0)))
      .join("  ")
      .trimEnd(),
  );
}

export function lines(text: readonly string[]): string {
  return `${text.join("\n")}\n`;
}
