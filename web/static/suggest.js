// Offers fields and values for the last word in a search box.

import { all, first, nearest, prefix } from "./dom.js";

/** @param {HTMLInputElement} box */
function start(box) {
  const list = document.getElementById(box.getAttribute("aria-controls") ?? "");
  const popup = list?.parentElement;
  if (!list || !popup) return;
  const lastWord = () => box.value.slice(box.value.lastIndexOf(" ") + 1);
  let asking = new AbortController();

  /** @param {Element} [option] */
  const mark = (option) => {
    for (const other of list.children) other.ariaSelected = String(other === option);
    box.setAttribute("aria-activedescendant", option?.id ?? "");
  };

  /** @param {string[]} words */
  const offer = (words) => {
    const options = words.map((word, i) => Object.assign(document.createElement("li"), { id: `${list.id}-${i}`, role: "option", textContent: word }));
    // A slow answer must not undo what the arrow keys have chosen meanwhile.
    const chosen = first("[aria-selected=true]", HTMLElement, list)?.textContent;
    list.replaceChildren(...options);
    mark(options.find((option) => option.textContent === chosen));
    popup.hidden = words.length === 0;
    box.ariaExpanded = String(!popup.hidden);
  };

  const close = () => {
    asking.abort();
    offer([]);
  };

  const ask = async () => {
    asking.abort();
    mark();
    const { signal } = (asking = new AbortController());
    if (box.value && !lastWord()) return offer([]);
    // Suggestions are a convenience: without them the box still works.
    const words = await fetch(`${prefix}/search/suggestions?${new URLSearchParams({ word: lastWord().slice(0, 200) })}`, { signal, headers: { Accept: "application/json" } })
      .then((answer) => (answer.ok ? answer.json() : []))
      .catch(() => []);
    if (!signal.aborted) offer(words.filter((/** @type {string} */ word) => word !== lastWord()));
  };

  /** @param {Element} option */
  const accept = (option) => {
    const word = option.textContent ?? "";
    box.value = box.value.slice(0, box.value.length - lastWord().length) + word + (/[:.]$/.test(word) ? "" : " ");
    void ask();
  };

  box.addEventListener("input", () => void ask());
  box.addEventListener("focus", () => box.value || void ask());
  box.addEventListener("blur", close);
  // The box would turn line breaks into spaces, and a column could then not be told from a sentence.
  box.addEventListener("paste", (event) => {
    const lines = event.clipboardData?.getData("text").trim().split(/[\r\n]+/) ?? [];
    if (lines.length < 2) return;
    event.preventDefault();
    box.setRangeText(lines.join("↵"), box.selectionStart ?? 0, box.selectionEnd ?? 0, "end");
    close();
  });
  box.addEventListener("keydown", (event) => {
    const options = [...list.children];
    const current = first("[aria-selected=true]", HTMLElement, list);
    if (options.length === 0) return;
    if (event.key === "ArrowDown") mark(options[current ? options.indexOf(current) + 1 : 0]);
    else if (event.key === "ArrowUp") mark(options[(current ? options.indexOf(current) : options.length) - 1]);
    else if (current && (event.key === "Enter" || event.key === "Tab")) accept(current);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  // Not on click, by when the box would have lost the focus.
  popup.addEventListener("mousedown", (event) => {
    event.preventDefault();
    const option = nearest(event.target, "[role=option]", HTMLElement);
    if (option) accept(option);
  });
}

export const startSuggestions = () => all(".search [role=combobox]", HTMLInputElement).forEach(start);
