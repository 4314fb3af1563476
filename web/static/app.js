// Starts the dashboard's scripts.

import { startClickGuard } from "./clicks.js";
import { all, first, nearest } from "./dom.js";
import { startDrafts } from "./drafts.js";
import { startForms } from "./forms.js";
import { showKeys, startKeys } from "./keys.js";
import { startLive } from "./live.js";
import { startLoading } from "./loading.js";
import { startScan } from "./scan.js";
import { startSelection } from "./selection.js";
import { startSuggestions } from "./suggest.js";
import { showTimes } from "./times.js";
import { toast } from "./toasts.js";

function startPreferences() {
  for (const select of all("select[data-preference]", HTMLSelectElement)) {
    const key = `tracker.${select.dataset.preference}`;
    select.value = localStorage.getItem(key) ?? select.value;
    select.addEventListener("change", () => {
      localStorage.setItem(key, select.value);
      document.documentElement.dataset.theme = localStorage.getItem("tracker.theme") ?? "system";
      showTimes();
      document.dispatchEvent(new Event("preferences"));
    });
  }
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied.", "good");
  } catch {
    toast("The browser does not allow copying here. Select the text instead.", "warn");
  }
}

document.addEventListener("click", (event) => {
  const text = nearest(event.target, "[data-copy]", HTMLElement)?.dataset.copy;
  if (text) void copy(text);
  if (nearest(event.target, "[data-show-keys]", HTMLElement)) showKeys();
  if (!nearest(event.target, ".menu", HTMLElement)) first(".menu", HTMLDetailsElement)?.removeAttribute("open");
  for (const popup of all("[data-popup]", HTMLDetailsElement)) if (!event.composedPath().includes(popup)) popup.open = false;
});

// Text that is cut short shows whole when it is pointed at.
document.addEventListener("pointerover", (event) => {
  const text = nearest(event.target, ".clip:not([title])", HTMLElement);
  if (text && text.scrollWidth > text.clientWidth && !text.closest("[title]")) text.title = text.innerText;
});

showTimes();
setInterval(showTimes, 1000);
startPreferences();
startDrafts();
startForms();
startClickGuard();
startSelection();
startKeys();
startLive();
startLoading();
startScan();
startSuggestions();
if (document.getElementById("charts")) void import("./charts.js").then((charts) => charts.startCharts());
