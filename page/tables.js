import { byId, element, meter, update } from "./dom.js";
import { amountWithUnit, columnDollars, columnPercent, percent, shortAmount, whole } from "./format.js";

/** @typedef {import("../gateway/admin/overview.ts").Overview} Overview */
/** @typedef {import("../gateway/admin/sessions.ts").TopSessions["sessions"][number]} Session */

const UNKNOWN = "–";
const NEARLY_SPENT = 0.9;
const UNITS = /** @type {const} */ (["calls", "tokens", "usd"]);

/** @param {Overview} overview */
export function drawFigures({ fleet, unit, calls }) {
  const spread = fleet?.spread;
  const spent = spread?.total ? spread : undefined;
  const avoided = calls.cached + calls.fallback + calls.refused;
  const all = avoided + calls.forwarded + calls.failed;
  update(byId("figures"), [
    figure(
      unit === "usd" ? "Live spend" : `Live ${unit}`,
      spread ? shortAmount(unit, spread.total) : UNKNOWN,
      fleet
        ? `by ${whole(fleet.top.sessions_active)} live ${fleet.top.sessions_active === 1 ? "session" : "sessions"}`
        : "the store is away",
    ),
    figure(
      "Runaway sessions",
      spread ? whole(spread.runaways) : UNKNOWN,
      "10× the others' mean or more",
      Boolean(spread?.runaways),
    ),
    figure(
      "Top 1% share",
      spent ? percent(spent.top1Share) : UNKNOWN,
      spent ? `the top 10% hold ${percent(spent.top10Share)}` : "of all sessions' spend",
    ),
    figure("Gini", spent ? spent.gini.toFixed(2) : UNKNOWN, "0 is even, 1 is all in one"),
    figure("Calls avoided", whole(avoided), `of ${whole(all)} at this gateway`),
  ]);
}

/**
 * @param {string} title
 * @param {string} value
 * @param {string} note
 */
function figure(title, value, note, alarming = false) {
  return element(
    "div",
    alarming ? "card figure alarming" : "card figure",
    element("h2", "", title),
    element("strong", "", value),
    element("p", "note", note),
  );
}

/** @param {Overview} overview */
export function drawSessions({ fleet, unit }) {
  const sessions = fleet?.top.sessions ?? [];
  const table = byId("sessions");
  table.hidden = sessions.length === 0;
  for (const each of UNITS) table.classList.toggle(`no-${each}`, !sessions.some((session) => session[each] > 0));
  const dollars = columnDollars(sessions.map(({ usd }) => usd));
  const rows = byId("session-rows");
  sessions.forEach((session, i) => {
    const row = rows.children[i] ?? rows.appendChild(element("tr", ""));
    row.className = session.runaway && !session.blocked && !session.tenant_blocked ? "alarming" : "";
    update(row, sessionCells(session, dollars));
  });
  while (rows.children.length > sessions.length) rows.lastElementChild?.remove();

  const empty = byId("no-sessions");
  empty.hidden = sessions.length > 0;
  if (fleet === undefined) empty.textContent = "Sessions are kept in the store, which this gateway cannot reach.";
  else if (fleet.top.sessions_active === 0)
    empty.textContent = "No sessions yet. Send calls through the gateway with an x-session-id header.";
  else if (unit === "usd")
    empty.textContent = "No live session has spent any dollars. Give a tool a cost_usd to price its calls.";
  else empty.textContent = `No live session has spent any ${unit}.`;
}

/**
 * @param {Session} row
 * @param {(usd: number) => string} dollars
 */
function sessionCells(row, dollars) {
  const { tenant, session, granted } = row;
  const grants = UNITS.filter((unit) => granted[unit] > 0).map((unit) => `+${amountWithUnit(unit, granted[unit])}`);
  let toggle = button("Block", "block", { tenant, session });
  if (row.tenant_blocked) toggle = button("Unblock tenant", "unblock", { tenant });
  else if (row.blocked) toggle = button("Unblock", "unblock", { tenant, session });
  return [
    element(
      "td",
      "who",
      element("bdi", "name", session),
      ...(row.runaway ? [element("span", "tag alarming", "runaway")] : []),
      ...(row.blocked ? [element("span", "tag solid", "blocked")] : []),
      ...grants.map((grant) => element("span", "tag good", grant)),
    ),
    element(
      "td",
      "tenant",
      element("bdi", "", tenant),
      ...(row.tenant_blocked ? [element("span", "tag solid", "blocked")] : []),
    ),
    element(
      "td",
      "share",
      element("span", "gauge", meter(row.share, row.runaway), element("span", "number", columnPercent(row.share))),
    ),
    ...UNITS.map((unit) => element("td", `number ${unit}`, (unit === "usd" ? dollars : whole)(row[unit]))),
    element("td", "actions", button("Grant", "grant", { tenant, session }), toggle),
  ];
}

/**
 * The button carries its action, so two buttons that look alike but name different sessions are not equal.
 * @param {string} text
 * @param {string} event
 * @param {{ tenant: string, session?: string }} target
 */
function button(text, event, target) {
  const made = element("button", event, text);
  made.dataset.action = JSON.stringify({ event, ...target });
  return made;
}

/** @param {Overview} overview */
export function drawRules({ rules }) {
  byId("no-rules").hidden = rules.length > 0;
  update(byId("rules"), rules.map(ruleItem));
}

/** @param {Overview["rules"][number]} rule */
function ruleItem({ id, sentence, shadow, refused, warned, ran, fullest }) {
  const counts = /** @type {const} */ ([
    [refused, shadow ? "would be refused" : "refused"],
    [warned, shadow ? "would be warned" : "warned"],
    [ran, "fired"],
  ])
    .filter(([count]) => count > 0)
    .map(([count, what]) => element("span", "", element("strong", "", whole(count)), ` ${what}`));
  const fires = element("div", "fires", ...(counts.length > 0 ? counts : ["Not fired"]));
  if (fullest !== undefined) {
    const whose = fullest.tenant === "" ? [] : [" by ", element("bdi", "", fullest.tenant)];
    fires.append(
      element(
        "span",
        "gauge",
        element("span", "", `${percent(fullest.share)} used`, ...whose),
        meter(fullest.share, fullest.share >= NEARLY_SPENT),
      ),
    );
  }
  const name = element("div", "", element("span", "name", id), ...(shadow ? [element("span", "tag", "shadow")] : []));
  return element("li", "", name, element("p", "", sentence), fires);
}
