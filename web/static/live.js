// Puts new renders on the page without moving anything that the reader is about to use.
//
// A region is an element with data-live, which names its view. A list within
// one (data-list) holds still under the pointer, the keyboard, a selection or a
// scroll, and after an action on a row: its rows still change, but none comes or goes.

import { all, first } from "./dom.js";
import { connect } from "./socket.js";
import { showTimes } from "./times.js";
import { Idiomorph } from "./vendor/idiomorph.js";

// A click this soon after its button moved was aimed at something else.
const settling = 500;
const scrolledAway = 160;
// What the reader typed or ticked is theirs, and a chart draws itself.
const leftAlone = "input:not([type=hidden]), select, textarea, .plot";

/** @type {Map<string, string[]>} */
const latest = new Map();
/** @type {WeakMap<Element, string>} The HTML that each row of a list was drawn from. */
const drawnFrom = new WeakMap();
/** @type {WeakMap<Element, number>} */
const settleTimers = new WeakMap();
let actedOn = false;
let byFinger = false;
let wasHeld = false;
let resubscribe = () => {};

const theList = () => first("[data-list]", HTMLElement);

function isHeld() {
  const list = theList();
  if (!list) return false;
  // A finger leaves :hover behind it.
  const pointedAt = !byFinger && list.matches(":hover");
  return actedOn || pointedAt || scrollY > scrolledAway || list.querySelector(":checked, :focus-visible") !== null;
}

function views() {
  const list = theList();
  return all("[data-live]", HTMLElement).map((region) => {
    const view = region.dataset.live ?? "";
    if (!list || !region.contains(list) || !wasHeld) return view;
    // Naming the rows keeps their news coming after they have left the filter, and for the queue that they show.
    const held = all("[data-hold]", HTMLElement, list).map((row) => [row.dataset.hold, row.dataset.queue ?? []].flat().join("."));
    return held.length ? `${view}&hold=${held.join(",")}` : view;
  });
}

/** @param {Node} node */
const isStandIn = (node) => node instanceof Element && node.hasAttribute("data-same");

/** @param {string} piece */
const rowOf = (piece) => document.getElementById(/^<tr id="([^"]+)"/.exec(piece)?.[1] ?? "");

/**
 * Parses a render. A row that is already showing as it should gets an empty stand-in, which costs nothing to parse or compare.
 * @param {string[]} pieces
 */
function parse(pieces) {
  const template = document.createElement("template");
  template.innerHTML = pieces
    .map((piece) => {
      const row = rowOf(piece);
      return row && drawnFrom.get(row) === piece ? `${piece.slice(0, piece.indexOf(">"))} data-same></tr>` : piece;
    })
    .join("");
  const fresh = document.createElement("div");
  fresh.append(template.content);
  showTimes(fresh);
  return fresh;
}

/**
 * @param {Element} target
 * @param {Element} source
 */
function morph(target, source) {
  Idiomorph.morph(target, [...source.childNodes], {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed: (old, next) => !isStandIn(next) && !old.isEqualNode(next) && !(old instanceof Element && old.matches(leftAlone)),
      beforeAttributeUpdated: (name) => !["open", "data-moved", "aria-busy"].includes(name),
    },
  });
}

/**
 * Updates the rows that are showing, and counts those that are waiting.
 * @param {HTMLElement} list
 * @param {Element} fresh
 */
function updateInPlace(list, fresh) {
  const rows = all("[data-list] > *", HTMLElement, fresh);
  const current = rows.filter((row) => !("extra" in row.dataset));
  const showing = new Set([...list.children].map((row) => row.id));
  // Rows that only slid up from the next page are not news.
  const last = current.findLastIndex((row) => showing.has(row.id));
  const waiting = (last < 0 ? current : current.slice(0, last)).filter((row) => !showing.has(row.id)).length;
  for (const row of list.children) {
    const next = rows.find((candidate) => candidate.id === row.id);
    if (!next) drawnFrom.delete(row);
    else if (!isStandIn(next)) morph(row, next);
    row.toggleAttribute("data-gone", !next);
  }
  // Hits that are added at the end move nothing.
  if ("grows" in list.dataset) list.append(...current.slice(last + 1));
  const more = last < 0 && fresh.querySelector("[rel=next]") ? "+" : "";
  offer(waiting ? `${waiting}${more} new` : current.length < showing.size ? "Refresh the list" : "");
}

/** @param {string} text */
function offer(text) {
  const button = first(".fresh", HTMLButtonElement);
  if (!button) return;
  button.hidden = !text;
  button.textContent = text;
}

/** @param {() => void} change */
function guardingButtons(change) {
  const buttons = () => all("form[data-act] button", HTMLButtonElement);
  /** @param {HTMLButtonElement} button */
  const standing = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return `${Math.round(x)} ${Math.round(y)} ${button.form?.getAttribute("action")}`;
  };
  const before = new Map(buttons().map((button) => [button, standing(button)]));
  change();
  for (const button of buttons()) {
    if (before.get(button) === standing(button)) continue;
    button.toggleAttribute("data-moved", true);
    clearTimeout(settleTimers.get(button));
    settleTimers.set(button, setTimeout(() => button.removeAttribute("data-moved"), settling));
  }
}

/**
 * @param {HTMLElement} region
 * @param {boolean} force
 */
function update(region, force) {
  const pieces = latest.get(region.id) ?? [];
  const fresh = parse(pieces);
  const list = first("[data-list]", HTMLElement, region);
  if (list && !force && isHeld()) {
    updateInPlace(list, fresh);
  } else {
    for (const row of fresh.querySelectorAll("[data-extra]")) row.remove();
    morph(region, fresh);
    if (list) offer("");
  }
  for (const piece of pieces) {
    const row = rowOf(piece);
    if (row && row.parentElement === list) drawnFrom.set(row, piece);
  }
}

/**
 * Shows the latest renders of some regions, for the price of one layout.
 * @param {string[]} names
 * @param {boolean} [force] moves a list that would otherwise hold still
 */
function show(names, force = false) {
  const regions = names.flatMap((name) => (latest.has(name) && document.getElementById(name)) || []);
  guardingButtons(() => regions.forEach((region) => update(region, force)));
  for (const region of regions) region.dispatchEvent(new Event("rendered", { bubbles: true }));
}

/** @param {boolean} [force] */
const showList = (force) => show([theList()?.closest("[data-live]")?.id ?? ""], force);

function reconsider() {
  if (isHeld() === wasHeld) return;
  wasHeld = !wasHeld;
  if (!wasHeld) showList();
  resubscribe();
}

/** Keeps the list as it is until the reader asks for news, so that a row shows what became of it. */
export function holdList() {
  actedOn = true;
  reconsider();
}

/**
 * Gives a region another view.
 * @param {string} name
 * @param {string} view
 */
export function changeView(name, view) {
  document.getElementById(name)?.setAttribute("data-live", view);
  resubscribe();
}

function release() {
  actedOn = false;
  for (const box of all("[data-list] :checked", HTMLInputElement)) box.checked = false;
  scrollTo(0, 0);
  showList(true);
  wasHeld = isHeld();
  resubscribe();
}

export function startLive() {
  if (!first("[data-live]", HTMLElement)) return;
  // A browser that falls behind skips to the newest render of each region.
  /** @type {Set<string>} */
  const waiting = new Set();
  function showWaiting() {
    const names = [...waiting];
    waiting.clear();
    show(names);
    reconsider();
  }
  resubscribe = connect(views, (name, pieces) => {
    if (waiting.size === 0) requestAnimationFrame(showWaiting);
    waiting.add(name);
    latest.set(name, pieces);
  });
  document.addEventListener("pointerover", (event) => (byFinger = event.pointerType === "touch"));
  for (const type of ["pointerover", "pointerout", "focusin", "focusout", "change", "scroll"]) {
    // :hover and :focus-visible are settled only after the event.
    document.addEventListener(type, () => requestAnimationFrame(reconsider), { passive: true });
  }
  first(".fresh", HTMLButtonElement)?.addEventListener("click", release);
}
