// Keeps what is typed in a form that changes something, for Back, a reload or a new sign-in.
// It stays in this tab, and goes at sign-out, since the editor's text may hold secrets.

import { all, nearest } from "./dom.js";

const key = `tracker.draft ${location.pathname}${location.search}`;
const carried = "tracker.draft-carried";
const afterSignIn = "tracker.draft-wanted";

// A draft goes by the fields' names, so a page that repeats a form for each row keeps none (data-no-draft).
const fields = () =>
  [...all("form[data-act] input:not([type=hidden], [type=password])", HTMLInputElement), ...all("form[data-act] textarea", HTMLTextAreaElement)]
    .filter((field) => !field.closest("[data-no-draft]"));

/** @param {Element} field */
const isChoice = (field) => field.matches("[type=radio], [type=checkbox]");

/** @param {HTMLInputElement | HTMLTextAreaElement} field */
const nameOf = (field) => (isChoice(field) ? `${field.name}=${field.value}` : field.name);

/** @param {HTMLInputElement | HTMLTextAreaElement} field */
const isChanged = (field) => (field instanceof HTMLInputElement && isChoice(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue);

function save() {
  const draft = fields().filter(isChanged).map((field) => [nameOf(field), isChoice(field) ? field.matches(":checked") : field.value]);
  try {
    sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(draft)));
  } catch {
    forget(); // The storage is full of older drafts.
  }
}

function restore() {
  /** @type {Record<string, string | boolean | undefined>} */
  const draft = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  for (const field of fields()) {
    const kept = draft[nameOf(field)];
    if (typeof kept === "string") field.value = kept;
    else if (kept !== undefined && field instanceof HTMLInputElement) field.checked = kept;
  }
}

function forget() {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith("tracker.draft")) sessionStorage.removeItem(name);
}

export const keepDraftForSignIn = () => sessionStorage.setItem(afterSignIn, key);

export function startDrafts() {
  const [arrival] = performance.getEntriesByType("navigation");
  const wanted = sessionStorage.getItem(afterSignIn) === key;
  if (wanted) sessionStorage.removeItem(afterSignIn);
  // A preview that is updated has a new address, and keeps the reason and the pace that were typed.
  const [path, draft] = JSON.parse(sessionStorage.getItem(carried) ?? "[]");
  const updated = path === location.pathname && typeof draft === "string";
  sessionStorage.removeItem(carried);
  if (updated) sessionStorage.setItem(key, draft);
  addEventListener("submit", (event) => {
    if (nearest(event.target, "form[data-view]", HTMLFormElement) && all("[data-confirm]", HTMLElement).length) {
      sessionStorage.setItem(carried, JSON.stringify([location.pathname, sessionStorage.getItem(key)]));
    }
  });
  // A page that is opened afresh starts afresh.
  if (wanted || updated || (arrival instanceof PerformanceNavigationTiming && arrival.type !== "navigate")) restore();
  else sessionStorage.removeItem(key);
  // On the window, so that forms.js has selected the field's choice first.
  addEventListener("input", (event) => nearest(event.target, "form[data-act]", HTMLFormElement) && save());
  addEventListener("submit", (event) => nearest(event.target, "[data-sign-out]", HTMLFormElement) && forget());
}
