// Short notes about what an action did.

import { first } from "./dom.js";

const lifetime = 10_000;
const mostShown = 3;

/**
 * A problem stays until it is dismissed.
 * @param {string} text
 * @param {"good" | "warn" | "bad"} tone
 * @param {{label: string, run: () => void}} [offer]
 */
export function toast(text, tone, offer) {
  const holder = first(".toasts", HTMLElement);
  if (!holder) return;
  const note = document.createElement("div");
  note.className = `toast ${tone}`;
  note.appendChild(document.createElement("span")).textContent = text;

  /**
   * @param {string} label
   * @param {string} className
   * @param {() => void} [action]
   */
  const addButton = (label, className, action) => {
    const button = note.appendChild(document.createElement("button"));
    button.className = `button short ${className}`;
    button.textContent = label;
    button.addEventListener("click", () => {
      note.remove();
      action?.();
    });
  };
  if (offer) addButton(offer.label, "offer", offer.run);
  addButton("Dismiss", "plain");

  holder.append(note);
  if (holder.children.length > mostShown) holder.firstElementChild?.remove();
  if (tone !== "bad") setTimeout(() => note.remove(), lifetime);
}
