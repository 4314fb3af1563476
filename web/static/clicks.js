// Ignores a click on an action's button that was probably not meant.

import { first, nearest } from "./dom.js";
import { toast } from "./toasts.js";

/** @type {HTMLButtonElement | undefined} */
let planShownFor;

/**
 * A finger or a shortcut has not pointed at a row's Replay first, so its first press only shows the plan.
 * @param {MouseEvent} event
 * @param {HTMLButtonElement} button
 */
function hasSeenPlan(event, button) {
  const plan = button.form && first(".plan-tip", HTMLElement, button.form);
  const byFinger = event instanceof PointerEvent && event.pointerType === "touch";
  if (!plan || (plan.checkVisibility() && (!byFinger || planShownFor === button))) return true;
  planShownFor = button;
  button.focus();
  return false;
}

/** @param {MouseEvent} event */
function refuseAccidentalClick(event) {
  const button = nearest(event.target, "form[data-act] button", HTMLButtonElement);
  if (!button) return;
  // The second half of a double click would land on whatever replaced the button.
  if (event.detail > 1 || !hasSeenPlan(event, button)) return event.preventDefault();
  if (event.detail === 1 && "moved" in button.dataset) {
    event.preventDefault();
    toast("That button moved just as you clicked, so nothing was done.", "warn");
  }
}

export const startClickGuard = () => document.addEventListener("click", refuseAccidentalClick, { capture: true });
