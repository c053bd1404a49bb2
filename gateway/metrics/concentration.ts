import { parseSessionRow } from "../../policies/rows.ts";
import { toUsd, type Unit, units } from "../../policies/usage.ts";
import type { Spread, Store } from "../stores/store.ts";
import { type Family, gauge, type Sample } from "./family.ts";

const TOP_SESSIONS = 10;

/** A stored amount as people count it: `usd` in dollars. */
export function shownAmount(unit: Unit, amount: number): number {
  return unit === "usd" ? toUsd(amount) : amount;
}

/** These cover the whole store, so every gateway on it reports the same figures. */
export async function concentrationFamilies(store: Store): Promise<Family[]> {
  const [concentration, tops] = await Promise.all([
    store.concentration(),
    Promise.all(units.map((unit) => topSamples(store, unit))),
  ]);
  const each = (read: (spread: Spread, unit: Unit) => number, labels = {}): Sample[] =>
    units.map((unit) => ({ labels: { unit, ...labels }, value: read(concentration.units[unit], unit) }));
  return [
    gauge("spendgate_sessions_active", "Live sessions in the store.", concentration.sessions),
    gauge(
      "spendgate_live_spend",
      "What all live sessions have spent.",
      each(({ total }, unit) => shownAmount(unit, total)),
    ),
    gauge("spendgate_spend_top_share", "The share of live spend that the top sessions hold.", [
      ...each((spread) => spread.top1Share, { top: "1%" }),
      ...each((spread) => spread.top10Share, { top: "10%" }),
    ]),
    gauge(
      "spendgate_spend_gini",
      "0 when live sessions spend alike, near 1 when one spends it all.",
      each((spread) => spread.gini),
    ),
    gauge(
      "spendgate_runaway_sessions",
      "Live sessions that spent at least 10 times the mean of the others.",
      each((spread) => spread.runaways),
    ),
    gauge("spendgate_top_session_spend", "What each of the ten top live sessions has spent.", tops.flat()),
  ];
}

async function topSamples(store: Store, unit: Unit): Promise<Sample[]> {
  const ranked = await store.topSessions(unit, TOP_SESSIONS);
  return ranked
    .filter(({ amount }) => amount > 0)
    .map(({ key, amount }) => ({ labels: { unit, ...parseSessionRow(key) }, value: shownAmount(unit, amount) }));
}
