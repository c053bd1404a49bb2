import { ask, keepToken, SignInNeeded } from "./api.js";
import { drawCharts } from "./charts.js";
import { confirmAction } from "./dialog.js";
import { byId, element, input, update } from "./dom.js";
import { drawFigures, drawRules, drawSessions } from "./tables.js";

/** @typedef {import("../gateway/admin/overview.ts").Overview} Overview */

const REFRESH_MS = 2000;

/** Until the operator picks one, the gateway picks the most telling unit that has any spend. */
let chosenUnit = "";
let latestRequest = 0;
let timer = 0;

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const query = new URLSearchParams({ minutes: input("[name=minutes]:checked").value });
  if (chosenUnit) query.set("unit", chosenUnit);
  const result = await ask(`overview?${query}`).catch((error) => error);
  if (request !== latestRequest) return;

  const signedOut = result instanceof SignInNeeded;
  byId("sign-in").hidden = !signedOut;
  if (signedOut) {
    byId("main").hidden = byId("units").hidden = true;
    byId("sign-in-error").textContent = result.message;
    byId("token").focus();
    showStatus("Signed out", []);
    return;
  }
  if (!document.hidden) timer = window.setTimeout(refresh, REFRESH_MS);
  if (result instanceof Error) showStatus("Offline", [`These figures have stopped updating: ${result.message}.`]);
  else draw(/** @type {Overview} */ (result));
}

/** @param {Overview} overview */
function draw(overview) {
  byId("main").hidden = byId("units").hidden = false;
  input(`[name=unit][value=${overview.unit}]`).checked = true;
  const shadow = overview.shadow ? ["Shadow mode: the rules refuse nothing, and show what they would have done."] : [];
  showStatus("Live", [...overview.warnings, ...shadow]);
  for (const label of document.querySelectorAll("[data-scope=store]"))
    label.textContent = overview.shared ? "all gateways" : "";
  for (const label of document.querySelectorAll("[data-scope=gateway]"))
    label.textContent = overview.shared ? "this gateway, since it started" : "since the gateway started";
  drawFigures(overview);
  drawSessions(overview);
  drawCharts(overview);
  drawRules(overview);
}

/**
 * @param {string} status
 * @param {string[]} warnings
 */
function showStatus(status, warnings) {
  byId("status").textContent = status;
  document.body.classList.toggle("live", status === "Live");
  update(
    byId("warnings"),
    warnings.map((warning) => element("p", "warning", warning)),
  );
}

byId("units").onclick = ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  chosenUnit = target.value;
  void refresh();
};
byId("spans").onchange = refresh;
document.onvisibilitychange = refresh;

byId("session-rows").onclick = ({ target }) => {
  const action = /** @type {HTMLElement} */ (target).dataset.action;
  if (action !== undefined) confirmAction(JSON.parse(action), refresh);
};

byId("sign-in").onsubmit = (submitted) => {
  submitted.preventDefault();
  keepToken(input("#token").value);
  input("#token").value = "";
  void refresh();
};

void refresh();
