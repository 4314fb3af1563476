// Sends every form, so that a refusal shows beside its field while the page, and what was typed in it, stays.
//
// A form either chooses a view (data-view) or changes something (data-act). Its answer is JSON or a new main element.

import { all, first, nearest, signInAddress } from "./dom.js";
import { keepDraftForSignIn } from "./drafts.js";
import { holdList } from "./live.js";
import { showTimes, usesUTC } from "./times.js";
import { toast } from "./toasts.js";

/**
 * @typedef {object} Answer
 * @property {string} [text] What was done.
 * @property {string} [undo] An address to post to.
 * @property {string} [go] A page to open.
 * @property {string} [html] A page whose main element takes the place of this one's.
 * @property {string} [error]
 * @property {string} [field] The name of the input at fault.
 * @property {Record<string, string>} [set] New values for hidden fields.
 * @property {boolean} [signedOut]
 */

/**
 * @param {string} url
 * @param {URLSearchParams} [body] makes it a POST
 * @returns {Promise<Answer>}
 */
async function ask(url, body) {
  try {
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers: { Accept: "application/json" } });
    if (response.status === 401) return { signedOut: true, error: "You are signed out, so nothing was done. What you typed is kept." };
    return response.ok && response.headers.get("Content-Type")?.startsWith("text/html") ? { html: await response.text() } : await response.json();
  } catch {
    return { error: body ? "Tracker did not answer, so this may or may not have happened. Check before you try again." : "Tracker did not answer." };
  }
}

/** @param {Element} form */
function clearMistakes(form) {
  for (const note of form.querySelectorAll(".mistake")) note.remove();
  for (const input of form.querySelectorAll("[aria-invalid]")) for (const name of ["aria-invalid", "aria-describedby"]) input.removeAttribute(name);
}

/**
 * Shows a refusal beside its field or, failing that, in a form that has fields.
 * @param {ParentNode} root
 * @param {string} text
 * @param {string} [field]
 * @returns {boolean} whether there was such a place
 */
function showMistake(root, text, field) {
  const inputs = all("input:not([type=hidden]), select, textarea", HTMLElement, root);
  const input = inputs.find((candidate) => candidate.getAttribute("name") === field);
  const place = input?.closest(".field, .row, form") ?? (root instanceof HTMLFormElement && inputs.length ? (root.querySelector("footer") ?? root) : null);
  if (!place) return false;
  clearMistakes(document.body);
  const textContent = text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");
  place.append(Object.assign(document.createElement("p"), { id: "mistake", className: "mistake", role: "alert", textContent }));
  input?.closest("details")?.setAttribute("open", "");
  input?.setAttribute("aria-invalid", "true");
  input?.setAttribute("aria-describedby", "mistake");
  input?.focus();
  return true;
}

/**
 * @param {Answer} answer
 * @param {HTMLFormElement} [form]
 */
function show({ error, field, set, signedOut, text, undo, go, html }, form) {
  for (const [name, value] of Object.entries(set ?? {})) first(`[name=${name}]`, HTMLInputElement, form)?.setAttribute("value", value);
  if (error && signedOut) {
    keepDraftForSignIn();
    toast(error, "bad", { label: "Sign in", run: () => location.assign(signInAddress()) });
  } else if (error) {
    if (!form?.isConnected || !showMistake(form, error, field)) toast(error, "bad");
  } else if (go) {
    location.assign(go);
  } else if (html) {
    // A POST that led to a page of its own could not be gone back to.
    const main = first("main", HTMLElement, new DOMParser().parseFromString(html, "text/html"));
    if (main) first("main", HTMLElement)?.replaceWith(main);
    showTimes();
    main?.focus();
    scrollTo(0, 0);
  } else if (text) {
    toast(text, "good", undo ? { label: "Undo", run: () => void ask(undo, new URLSearchParams()).then(show) } : undefined);
  }
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = nearest(event.target, "form[data-act], form[data-view]", HTMLFormElement);
  if (!form) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  if (form.closest("[data-list]")) holdList();
  clearMistakes(form);
  form.ariaBusy = "true";
  const address = form.getAttribute("action") ?? "";
  const fields = [...new FormData(form, event.submitter)].map(([name, value]) => [name, String(value)]);
  const acts = "act" in form.dataset;
  // A view's address has no empty fields, fit to paste into a chat. A typed time is on the reader's clock.
  const zone = usesUTC() ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone;
  const view = () => new URLSearchParams([...fields.filter(([, value]) => value !== ""), ["zone", zone]]);
  const answer = await (acts ? ask(address, new URLSearchParams(fields)) : ask(`${address}?${view()}`));
  if (!acts || !answer.go) form.ariaBusy = null;
  show(answer, form);
}

/**
 * Typing in a field selects the choice that it belongs to (data-choice), and choosing another empties it.
 * A field may instead name the checkbox that it belongs to (data-ticks).
 * @param {HTMLFormElement} form
 * @param {EventTarget | null} changed
 */
function linkChoices(form, changed) {
  const box = changed instanceof HTMLElement && form.elements.namedItem(changed.dataset.ticks ?? "");
  if (box instanceof HTMLInputElement) box.checked = true;
  // All of Tracker and single teams exclude each other.
  if (changed instanceof HTMLInputElement && changed.checked) {
    for (const other of changed.closest(".team-choice")?.querySelectorAll("input") ?? []) other.checked &&= other.name === changed.name;
  }
  for (const choice of all("[data-choice]", HTMLElement, form)) {
    const [radio, field] = all("input", HTMLInputElement, choice);
    if (changed === field) radio.checked = true;
    else if (!radio.checked) field.value = "";
  }
}

/** Gives a form's button the words of its choice (data-says), with {} standing for the choice's field. */
function labelButtons() {
  for (const radio of all("[data-says]:checked", HTMLInputElement)) {
    const typed = radio.closest("[data-choice]")?.querySelectorAll("input")[1].value.trim();
    const button = radio.form && first("button", HTMLButtonElement, radio.form);
    if (button) button.textContent = (radio.dataset.says ?? "").replace("{}", () => typed || "…");
  }
}

export function startForms() {
  document.addEventListener("submit", (event) => void submit(event));
  document.addEventListener("change", (event) => nearest(event.target, "select[data-submit]", HTMLSelectElement)?.form?.requestSubmit());
  document.addEventListener("input", (event) => {
    const form = nearest(event.target, "form", HTMLFormElement);
    if (!form) return;
    clearMistakes(form);
    linkChoices(form, event.target);
    labelButtons();
    // A preview is of the choices it was made with: once they change, its button waits for a new one.
    if (!("previewed" in form.dataset)) return;
    for (const button of all("[data-confirm]", HTMLButtonElement)) button.disabled = true;
    first("[data-stale]", HTMLElement)?.removeAttribute("hidden");
  });
  labelButtons();
  // A page whose address has a mistake comes with it at the top.
  const mistake = first("[data-mistake]", HTMLElement);
  if (mistake && showMistake(first("main", HTMLElement) ?? document, mistake.innerText.trim(), mistake.dataset.mistake)) mistake.remove();
  // A page restored by Back would show a preview whose set has since been acted on.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
