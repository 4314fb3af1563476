// Draws the overview's charts from the figures in their live region.

import { all, first } from "./dom.js";
import { clock, usesUTC } from "./times.js";
import uPlot from "./vendor/uplot.js";

/**
 * @typedef {"percent" | "seconds" | "rate" | "count"} Unit
 * @typedef {{label: string, tone: string, values: (number | null)[]}} Line
 * @typedef {{unit: Unit, step: number, times: number[], lines: Line[], link: string, dip: string}} Figures
 */

const height = 168;
const wholeSteps = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power));
const dashes = [[], [], [5, 3], [2, 3]];

/** @param {number} value */
const short = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3, notation: "compact" });

/** @type {Record<Unit, (value: number) => string>} */
const formats = {
  // Rounding down keeps a rate with one failure in it from reading as 100%.
  percent: (value) => `${Math.floor(value * 10_000 + 1e-6) / 100}%`,
  rate: (value) => `${short(value)}/s`,
  count: short,
  seconds: (value) =>
    value === 0 ? "0" : value < 1 ? `${short(value * 1000)} ms` : value < 120 ? `${short(value)} s` : value < 7200 ? `${short(value / 60)} min` : `${short(value / 3600)} h`,
};

/**
 * A canvas cannot read light-dark(), so an element resolves the colour.
 * @param {string} name
 */
function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name === "info" ? "accent" : name === "quiet" ? "soft" : name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

/**
 * Marks the values that no line reaches.
 * @param {uPlot} plot
 * @param {number} series
 */
function lonePoints(plot, series) {
  const values = plot.data[series];
  return [...values.keys()].filter((i) => values[i] != null && values[i - 1] == null && values[i + 1] == null);
}

/**
 * @param {uPlot} plot
 * @param {Figures} figures
 * @param {HTMLElement} tip
 */
function showTip(plot, figures, tip) {
  const index = plot.cursor.idx;
  tip.hidden = index == null;
  if (index == null) return;
  const lines = figures.lines.map(({ label, values }) => {
    const value = values[index];
    return `${label}: ${value == null ? "no data" : formats[figures.unit](value)}`;
  });
  tip.textContent = [clock(new Date(figures.times[index] * 1000)).slice(0, 19), ...lines].join("\n");
  tip.classList.toggle("left", (plot.cursor.left ?? 0) > plot.over.clientWidth / 2);
}

/**
 * Lists the messages behind a dragged-over stretch or, if a rate dips in it, those that failed.
 * @param {uPlot} plot
 * @param {Figures} figures
 */
function openSelection(plot, figures) {
  const { left, width } = plot.select;
  if (width < 4) return;
  const [from, to] = [plot.posToIdx(left), plot.posToIdx(left + width)];
  const dips = figures.lines[0].values.slice(from, to + 1).some((value) => value != null && value < 1);
  const url = new URL(dips ? figures.dip : figures.link, location.href);
  url.searchParams.set("since", new Date(figures.times[from] * 1000).toISOString());
  url.searchParams.set("until", new Date((figures.times[to] + figures.step) * 1000).toISOString());
  location.assign(url);
}

/**
 * uPlot follows only a mouse.
 * @param {uPlot} plot
 */
function selectByFinger(plot) {
  const leastDrag = 12;
  let start = 0;
  /** @param {PointerEvent} event */
  const follow = (event) => {
    if (event.pointerType !== "touch") return;
    const x = Math.max(0, Math.min(event.clientX - plot.over.getBoundingClientRect().left, plot.over.clientWidth));
    if (event.type === "pointerdown") start = x;
    const width = event.type === "pointercancel" || Math.abs(x - start) < leastDrag ? 0 : Math.abs(x - start);
    plot.setSelect({ left: Math.min(x, start), width, top: 0, height: plot.over.clientHeight }, event.type === "pointerup");
  };
  for (const type of /** @type {const} */ (["pointerdown", "pointermove", "pointerup", "pointercancel"])) plot.over.addEventListener(type, follow);
}

/**
 * @param {HTMLElement} holder
 * @param {() => Figures} figures
 */
function create(holder, figures) {
  const { unit, lines } = figures();
  const tip = document.createElement("pre");
  tip.className = "chart-tip";
  tip.hidden = true;
  const [soft, line] = [colour("soft"), colour("line")];
  const axis = { stroke: soft, font: "11px Inter, system-ui", ticks: { show: false } };
  /** @type {uPlot.Options} */
  const options = {
    width: holder.clientWidth,
    height,
    padding: [10, 20, 0, 0],
    legend: { show: false },
    tzDate: (seconds) => (usesUTC() ? uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC") : new Date(seconds * 1000)),
    cursor: { y: false, drag: { setScale: false } },
    scales: {
      y: { range: (_, least, most) => (unit === "percent" ? [Math.max(0, Math.floor((least ?? 0) * 20 - 0.5) / 20), 1] : [0, (most || 1) * 1.1]) },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: (plot) => (plot.width < 400 ? 44 : 60),
        grid: { show: false },
        values: (_, ticks, _axis, _space, step) =>
          ticks.map((tick) => clock(new Date(tick * 1000)).slice(...(step >= 86_400 ? [5, 10] : step >= 60 ? [11, 16] : [11, 19]))),
      },
      { ...axis, size: 58, space: 34, incrs: unit === "count" ? wholeSteps : undefined, grid: { stroke: line, width: 1 }, values: (_, ticks) => ticks.map(formats[unit]) },
    ],
    series: [
      {},
      ...lines.map(({ tone }, i) => {
        const stroke = colour(tone);
        const fill = i === 0 && unit !== "seconds" ? stroke.replace("rgb(", "rgba(").replace(")", ", 0.08)") : undefined;
        if (unit === "count") return { stroke, fill: stroke, width: 0, paths: uPlot.paths.bars?.({ size: [0.7] }), points: { show: false } };
        return { stroke, fill, width: 1.5, dash: dashes[i], points: { show: false, filter: lonePoints, size: 5, fill: stroke } };
      }),
    ],
    hooks: { setCursor: [(plot) => showTip(plot, figures(), tip)], setSelect: [(plot) => openSelection(plot, figures())] },
  };
  const plot = new uPlot(options, [[], ...lines.map(() => [])], holder);
  plot.over.append(tip);
  selectByFinger(plot);
  return plot;
}

export function startCharts() {
  /** @type {Map<string, {plot: uPlot, figures: Figures, holder: HTMLElement}>} */
  const charts = new Map();

  function draw() {
    for (const source of all("[data-figures]", HTMLElement)) {
      const holder = first(".plot", HTMLElement, source);
      if (!holder) continue;
      /** @type {Figures} */
      const figures = JSON.parse(source.dataset.figures ?? "");
      let chart = charts.get(source.id);
      if (chart?.holder !== holder) {
        chart?.plot.destroy();
        chart = { figures, holder, plot: create(holder, () => charts.get(source.id)?.figures ?? figures) };
        charts.set(source.id, chart);
      }
      chart.figures = figures;
      if (chart.plot.width !== holder.clientWidth) chart.plot.setSize({ width: holder.clientWidth, height });
      chart.plot.setData([figures.times, ...figures.lines.map((line) => line.values)]);
    }
  }

  function redraw() {
    for (const { plot } of charts.values()) plot.destroy();
    charts.clear();
    draw();
  }

  document.getElementById("charts")?.addEventListener("rendered", draw);
  addEventListener("resize", draw);
  document.addEventListener("preferences", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  void document.fonts.ready.then(draw);
}
