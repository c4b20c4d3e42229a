// The two charts. Both run from 0 to 100 and take their width from the page.

import { el, points, svg } from "./dom.js";

/** @typedef {{base: number, refined: number, interval: [number, number]}} Pair */

/** @param {number} score */
const bounded = (score) => Math.min(100, Math.max(0, score));

/** @param {Pair} pair The interval is that of the difference, so it is drawn from the base. */
export function scale({ base, refined, interval }) {
  const [low, high] = interval.map((end) => `${bounded(base + end)}%`);
  const ticks = [0, 25, 50, 75, 100].map((tick) => [
    svg("line", { class: "grid", x1: `${tick}%`, x2: `${tick}%`, y1: 2, y2: 30 }),
    svg("text", { x: `${tick}%`, y: 44, "text-anchor": "middle" }, tick),
  ]);
  const chart = svg(
    "svg",
    { height: 48, role: "img", "aria-label": `From ${points(base)} to ${points(refined)}` },
    ticks,
    svg("line", { class: "interval", x1: low, x2: high, y1: 16, y2: 16 }),
    svg("circle", { class: "base", cx: `${base}%`, cy: 16, r: 8 }),
    svg("circle", { class: "refined", cx: `${refined}%`, cy: 16, r: 6 }),
  );
  return el("div.chart", chart);
}

/** @param {Array<Pair & {k: number}>} series In the order of k. */
export function scaling(series) {
  /** @param {number} at */
  const x = (at) => `${(100 * (at + 0.5)) / series.length}%`;
  /** @param {number} score */
  const y = (score) => 150 - 1.4 * bounded(score);
  const grid = [0, 50, 100].map((tick) => [
    svg("line", { class: "grid", x1: 26, x2: "100%", y1: y(tick), y2: y(tick) }),
    svg("text", { x: 20, y: y(tick) + 4, "text-anchor": "end" }, tick),
  ]);
  /** @param {"base" | "refined"} arm */
  const trace = (arm) =>
    series.flatMap((pair, at) => [
      at > 0 && svg("line", { class: `trace ${arm}`, x1: x(at - 1), x2: x(at), y1: y(series[at - 1][arm]), y2: y(pair[arm]) }),
      svg("circle", { class: arm, cx: x(at), cy: y(pair[arm]), r: arm === "base" ? 7 : 5 }, svg("title", {}, points(pair[arm]))),
    ]);
  const marks = series.map(({ k, base, interval }, at) => [
    svg("line", { class: "interval", x1: x(at), x2: x(at), y1: y(base + interval[0]), y2: y(base + interval[1]) }),
    svg("text", { x: x(at), y: 174, "text-anchor": "middle" }, `k=${k}`),
  ]);
  const label = series.map(({ k, refined }) => `${points(refined)} at k=${k}`).join(", ");
  return el("div.chart", svg("svg", { height: 180, role: "img", "aria-label": label }, grid, marks, trace("base"), trace("refined")));
}

export function legend() {
  return el("p.legend", el("span.key.base", "before"), el("span.key.refined", "after"), el("span.key.interval", "95% interval of the difference"));
}
