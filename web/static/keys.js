// Keyboard shortcuts. The dialog in layout.templ lists them.

import { all, first, nearest } from "./dom.js";
import { tickAll } from "./selection.js";

const anyRow = "[data-list] > *, tr:has([data-open])";
const currentRow = () => nearest(document.activeElement, anyRow, HTMLElement);

/** @type {HTMLElement | undefined} The row that last had the focus, which it loses when an action removes its button. */
let lastRow;

/** @param {1 | -1} step */
function move(step) {
  const rows = all(anyRow, HTMLElement);
  const row = currentRow() ?? (lastRow?.isConnected ? lastRow : undefined);
  const next = row ? rows[rows.indexOf(row) + step] : rows[0];
  if (next) first("[data-open]", HTMLElement, next)?.focus();
}

/**
 * Acts on the ticked rows, else the current row, else the page's own message.
 * Where that could mean more than one button, it does nothing.
 * @param {"replay" | "kill"} verb
 */
function act(verb) {
  const scope = first("#selection:not([hidden])", HTMLElement) ?? currentRow() ?? first("#legs", HTMLElement);
  const buttons = scope ? all(`[data-key=${verb}]`, HTMLElement, scope) : [];
  if (buttons.length === 1) buttons[0].click();
}

export const showKeys = () => first("#keys", HTMLDialogElement)?.showModal();

/** @type {Record<string, (() => void) | undefined>} */
const shortcuts = {
  "/": () => first("#search", HTMLInputElement)?.select(),
  j: () => move(1),
  k: () => move(-1),
  x: () => currentRow()?.querySelector("input[type=checkbox]")?.dispatchEvent(new MouseEvent("click", { bubbles: true })),
  R: () => act("replay"),
  K: () => act("kill"),
  "?": showKeys,
};

export function startKeys() {
  document.addEventListener("focusin", () => (lastRow = currentRow()));
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || first("dialog[open]", HTMLElement)) return;
    if (event.key === "Escape") {
      if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
      first(".menu", HTMLDetailsElement)?.removeAttribute("open");
      return tickAll(false);
    }
    if (nearest(event.target, "input:not([type=checkbox]), textarea, select", HTMLElement)) return;
    // With Caps Lock on, "k" arrives as "K": only a real Shift may kill, and only once for each press.
    const key = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
    const shortcut = shortcuts[key];
    if (!shortcut || (event.repeat && event.shiftKey)) return;
    event.preventDefault();
    shortcut();
  });
}
