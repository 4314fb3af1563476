// Carries a search on through the ledger, a step at a time, until it ends or the reader stops it.

import { first } from "./dom.js";
import { changeView } from "./live.js";

/** @typedef {{view: string, next: string, older: string, found: number, done: boolean, percent: number, text: string, error?: string}} Step */

export function startScan() {
  const scan = first("#scan", HTMLElement);
  const [bar, status, button] = [first("#scan progress", HTMLProgressElement), first("#scan [role=status]", HTMLElement), first("#scan button", HTMLButtonElement)];
  const [none, older] = [first("#scan-none", HTMLElement), first("#scan-older", HTMLAnchorElement)];
  if (!scan || !bar || !status || !button || !none || !older) return;
  let next = scan.dataset.next;
  let progress = status.textContent;
  /** @type {AbortController | undefined} */
  let running;

  /** @param {Step} step */
  const show = (step) => {
    changeView("rows", step.view);
    next = step.next;
    status.textContent = progress = step.text;
    bar.value = step.percent;
    bar.hidden = button.hidden = !next;
    none.hidden = !step.done || step.found > 0;
    older.hidden = !step.older;
    older.href = step.older;
  };

  const run = async () => {
    const { signal } = (running = new AbortController());
    button.textContent = "Stop";
    status.textContent = progress;
    try {
      while (next) {
        /** @type {Step} */
        const step = await (await fetch(next, { signal, headers: { Accept: "application/json" } })).json();
        if (step.error) throw new Error(step.error);
        show(step);
      }
    } catch (error) {
      const why = signal.aborted || !(error instanceof Error) ? "Stopped" : `The search broke off (${error.message})`;
      status.textContent = `${why}. ${progress}`;
      button.textContent = "Go on";
    }
    running = undefined;
  };

  button.addEventListener("click", () => (running ? running.abort() : void run()));
  void run();
}
