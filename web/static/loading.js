// Says that the next page is on its way, since a preview of many messages takes seconds.

import { first, prefix } from "./dom.js";

// Most pages come sooner, and a note would only flicker.
const noteDelay = 300;

/** @typedef {Event & {destination: {url: string, sameDocument: boolean}, signal: AbortSignal}} Departure */

export function startLoading() {
  const note = first(".loading", HTMLElement);
  // An older browser has only its own spinner.
  if (!note || !("navigation" in window) || !(window.navigation instanceof EventTarget)) return;
  window.navigation.addEventListener("navigate", (event) => {
    const { destination, signal } = /** @type {Departure} */ (event);
    // What the API sends is a download, which leaves the page as it is.
    if (destination.sameDocument || new URL(destination.url).pathname.startsWith(`${prefix}/api/`)) return;
    const timer = setTimeout(() => (note.textContent = "Loading…"), noteDelay);
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      note.textContent = "";
    });
  });
}
