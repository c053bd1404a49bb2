import { ask } from "./api.js";
import { byId, element, input } from "./dom.js";

/** @typedef {{ event: "block" | "unblock" | "grant", tenant: string, session?: string }} Action */

const TOAST_MS = 6000;

const wording = {
  block: {
    verb: "Block",
    note: "Its calls are refused on every gateway until you unblock it. Calls in flight finish.",
  },
  unblock: { verb: "Unblock", note: "Its calls are judged by the policy again." },
  grant: { verb: "Grant", note: "Hooks and per-session limits allow this much more. Recorded spend does not change." },
};

const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
const form = /** @type {HTMLFormElement} */ (byId("action"));
byId("cancel").onclick = () => dialog.close();

/**
 * Rows move as sessions overtake each other, so every action shows whom it is about before it is taken.
 * @param {Action} action
 * @param {() => void} done
 */
export function confirmAction({ event, tenant, session }, done) {
  const { verb, note } = wording[event];
  form.reset();
  byId("dialog-title").textContent =
    event === "grant" ? "Grant a session more" : `${verb} this ${session === undefined ? "tenant" : "session"}?`;
  const names = session === undefined ? [] : [element("bdi", "name", session), " of tenant "];
  byId("dialog-target").replaceChildren(...names, element("bdi", "name", tenant));
  byId("dialog-note").textContent = note;
  byId("dialog-error").textContent = "";
  byId("whole-tenant").hidden = event !== "block";
  byId("amounts").hidden = event !== "grant";
  const confirm = /** @type {HTMLButtonElement} */ (byId("confirm"));
  confirm.textContent = verb;
  confirm.className = event === "block" ? "primary danger" : "primary";

  form.onsubmit = async (submitted) => {
    submitted.preventDefault();
    const whole = input("[name=whole]").checked;
    // A second click would grant twice.
    confirm.disabled = true;
    try {
      // The tenant is one that the gateway named, so it is no typo even if it has been quiet for days.
      const result = await ask(event, whole ? { tenant, force: true } : { tenant, session, ...amounts() });
      dialog.close();
      toast(/** @type {import("../gateway/admin/actions.ts").ActionResult} */ (result).message);
      done();
    } catch (error) {
      byId("dialog-error").textContent = `That failed: ${/** @type {Error} */ (error).message}`;
    } finally {
      confirm.disabled = false;
    }
  };
  dialog.showModal();
}

function amounts() {
  const given = [...byId("amounts").querySelectorAll("input")].filter(({ value }) => value !== "");
  return Object.fromEntries(given.map(({ name, valueAsNumber }) => [name, valueAsNumber]));
}

/** @param {string} message */
function toast(message) {
  const shown = element("span", "toast-message", message);
  byId("toast").replaceChildren(shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}
