// Ticked rows, and the bar that acts on them.

import { all, first, nearest } from "./dom.js";

const boxes = () => all("[data-list] input[type=checkbox]", HTMLInputElement);

function showCount() {
  const ticked = boxes().filter((box) => box.checked).length;
  const bar = first("#selection", HTMLFormElement);
  const count = first("#selection output", HTMLOutputElement);
  const every = first("[data-tick-all]", HTMLInputElement);
  if (bar) bar.hidden = ticked === 0;
  if (count) count.value = `${ticked} selected`;
  if (every) {
    every.checked = ticked > 0 && ticked === boxes().length;
    every.indeterminate = ticked > 0 && !every.checked;
  }
}

/** @param {boolean} ticked */
export function tickAll(ticked) {
  for (const box of boxes()) box.checked = ticked;
  document.dispatchEvent(new Event("change"));
}

export function startSelection() {
  /** @type {HTMLInputElement | undefined} */
  let anchor;
  document.addEventListener("click", (event) => {
    const box = nearest(event.target, "input[type=checkbox]", HTMLInputElement);
    if (nearest(event.target, "[data-tick-none]", HTMLElement)) return tickAll(false);
    if (box && "tickAll" in box.dataset) return tickAll(box.checked);
    const list = boxes();
    if (!box || !list.includes(box)) return;
    if (event.shiftKey && anchor && list.includes(anchor)) {
      const ends = [list.indexOf(anchor), list.indexOf(box)];
      for (const between of list.slice(Math.min(...ends), Math.max(...ends) + 1)) between.checked = box.checked;
    }
    anchor = box;
  });
  document.addEventListener("change", showCount);
  document.addEventListener("rendered", showCount);
  showCount();
}
