// Shows <time> elements as relative or clock times, with the exact time on hover.

import { all } from "./dom.js";

// Ages are measured on the server's clock, which a laptop's may not match.
const skew = Number(document.documentElement.dataset.now ?? Date.now()) - Date.now();

export const usesUTC = () => localStorage.getItem("tracker.zone") === "utc";

/**
 * A date whose UTC fields read as the reader's clock does.
 * @param {Date} date
 */
const shifted = (date) => new Date(date.getTime() - (usesUTC() ? 0 : date.getTimezoneOffset() * 60_000));

/** @param {Date} date */
const stamp = (date) => date.toISOString().replace("T", " ").slice(0, -1);

/**
 * The date and time on the reader's clock, as "2006-01-02 15:04:05.000".
 * @param {Date} date
 */
export const clock = (date) => stamp(shifted(date));

/** @param {Date} date */
function relative(date) {
  const seconds = (Date.now() + skew - date.getTime()) / 1000;
  const size = Math.abs(seconds);
  if (size < 2) return "just now";
  /** @type {[number, string]} */
  const [length, unit] = size < 60 ? [1, "s"] : size < 3600 ? [60, "min"] : size < 172_800 ? [3600, "h"] : [86_400, "days"];
  const amount = `${Math.floor(size / length)} ${unit}`;
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

/** @param {ParentNode} [root] */
export function showTimes(root = document) {
  for (const element of all("time[datetime]", HTMLTimeElement, root)) {
    const date = new Date(element.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    const style = element.dataset.style;
    const text = style === "clock" ? clock(date).slice(11) : style === "full" ? clock(date).slice(0, 19) : relative(date);
    if (element.textContent !== text) element.textContent = text;
    const utc = `${stamp(date)} UTC`;
    const title = date.getTimezoneOffset() === 0 || usesUTC() ? utc : `${clock(date)} local\n${utc}`;
    if (element.title !== title) element.title = title;
  }
}
