// Sends the forms that change something (data-act), and says what came of it.

import { first, nearest } from "./dom.js";
import { holdList } from "./live.js";
import { toast } from "./toasts.js";

/** @typedef {{text?: string, undo?: string, go?: string, error?: string}} Answer */

/**
 * @param {string} url
 * @param {URLSearchParams} [body]
 * @returns {Promise<boolean>} whether the browser is leaving the page
 */
async function post(url, body) {
  /** @type {Answer} */
  let answer;
  try {
    const response = await fetch(url, { method: "POST", body, headers: { Accept: "application/json" } });
    answer = await response.json();
  } catch {
    answer = { error: "Tracker did not answer, so this may or may not have happened. Check before you try again." };
  }
  const { error, text, undo, go } = answer;
  if (error) toast(error, "bad");
  else if (go) location.assign(go);
  else if (text) toast(text, "good", undo ? () => void post(undo) : undefined);
  return Boolean(go);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [submitter]
 */
export function fieldsOf(form, submitter) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form, submitter)) fields.append(name, String(value));
  return fields;
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = nearest(event.target, "form[data-act]", HTMLFormElement);
  if (!form) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  if (form.closest("[data-list]")) holdList();
  form.ariaBusy = "true";
  const leaving = await post(form.getAttribute("action") ?? "", fieldsOf(form, event.submitter));
  if (!leaving) form.ariaBusy = null;
}

/** @type {HTMLButtonElement | undefined} */
let planShownFor;

/**
 * A finger or a shortcut has not pointed at a row's Replay first, so its first press only shows the plan.
 * @param {MouseEvent} event
 * @param {HTMLButtonElement} button
 */
function hasSeenPlan(event, button) {
  const plan = button.form && first(".plan-tip", HTMLElement, button.form);
  const touch = event instanceof PointerEvent && event.pointerType === "touch";
  if (!plan || (plan.checkVisibility() && (!touch || planShownFor === button))) return true;
  planShownFor = button;
  button.focus();
  return false;
}

/** @param {MouseEvent} event */
function refuseStrayClick(event) {
  const button = nearest(event.target, "form[data-act] button", HTMLButtonElement);
  if (!button) return;
  // The second half of a double click would land on whatever replaced the button.
  if (event.detail > 1 || !hasSeenPlan(event, button)) return event.preventDefault();
  if (event.detail === 1 && "moved" in button.dataset) {
    event.preventDefault();
    toast("That button moved just as you clicked, so nothing was done.", "warn");
  }
}

export function startActions() {
  document.addEventListener("click", refuseStrayClick, { capture: true });
  document.addEventListener("submit", (event) => void submit(event));
  // A page restored by Back would show a preview whose set has since been acted on.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
