// Starts the dashboard's scripts.

import { fieldsOf, startActions } from "./actions.js";
import { all, first, nearest } from "./dom.js";
import { showKeys, startKeys } from "./keys.js";
import { startLive } from "./live.js";
import { startLoading } from "./loading.js";
import { startScan } from "./scan.js";
import { startSelection } from "./selection.js";
import { startSuggestions } from "./suggest.js";
import { showTimes, usesUTC } from "./times.js";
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

/** Forms that only choose a view (data-view) lead to a URL without empty fields, fit to paste into a chat. */
function startViewForms() {
  document.addEventListener("submit", (event) => {
    const form = nearest(event.target, "form[data-view]", HTMLFormElement);
    if (!form) return;
    event.preventDefault();
    // A typed time is on the reader's clock.
    first("[name=zone]", HTMLInputElement, form)?.setAttribute("value", usesUTC() ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone);
    const filled = [...fieldsOf(form, event.submitter)].filter(([, value]) => value !== "");
    location.assign(`${form.getAttribute("action")}?${new URLSearchParams(filled)}`);
  });
  document.addEventListener("change", (event) => nearest(event.target, "select[data-submit]", HTMLSelectElement)?.form?.requestSubmit());
  // A preview is of the choices it was made with: once they change, its button waits for a new one.
  document.addEventListener("input", (event) => {
    if (!nearest(event.target, "form[data-previewed]", HTMLFormElement)) return;
    for (const button of all("[data-confirm]", HTMLButtonElement)) button.disabled = true;
    first("[data-stale]", HTMLElement)?.removeAttribute("hidden");
  });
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
});

showTimes();
setInterval(showTimes, 1000);
startPreferences();
startViewForms();
startActions();
startSelection();
startKeys();
startLive();
startLoading();
startScan();
startSuggestions();
if (document.getElementById("charts")) void import("./charts.js").then((charts) => charts.startCharts());
