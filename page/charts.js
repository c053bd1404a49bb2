import { byId, element } from "./dom.js";
import { amountWithUnit, duration, percent, shortAmount } from "./format.js";
import uPlot from "./uPlot.esm.js";

/** @typedef {import("../gateway/admin/overview.ts").Overview} Overview */

const HEIGHT = 220;
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];

/** @type {Overview} */
let shown;
/** @type {{ curve: uPlot, timeline: uPlot } | undefined} */
let plots;

/** @param {Overview} overview */
export function drawCharts(overview) {
  shown = overview;
  plots ??= { curve: curvePlot(), timeline: timelinePlot() };
  const spread = overview.fleet?.spread;
  const points = spread?.total ? spread.curve : [];
  const sessions = points.map(([share]) => share);
  plots.curve.setData([sessions, points.map(([, share]) => share), sessions]);
  readCurve(plots.curve);

  const { startMs, stepMs, spent, avoided } = overview.timeline;
  const times = spent.map((_, i) => (startMs + i * stepMs) / 1000);
  // The bars stack: the taller series is drawn first, and spend covers its foot.
  plots.timeline.setData([times, spent.map((value, i) => value + (avoided[i] ?? 0)), spent]);
  readTimeline(plots.timeline);
}

function curvePlot() {
  const shareAxis = { ...axis(), splits: QUARTERS, values: QUARTERS.map(percent) };
  return plot("curve", readCurve, {
    scales: { x: { time: false, range: () => [0, 1] }, y: { range: () => [0, 1] } },
    axes: [{ ...shareAxis, size: 28 }, shareAxis],
    series: [
      {},
      { stroke: colour("accent"), fill: colour("accent-wash"), width: 2, points: { show: false } },
      { stroke: colour("faint"), dash: [4, 4], width: 1, points: { show: false } },
    ],
  });
}

/** @param {uPlot} chart */
function readCurve({ cursor }) {
  const spread = shown.fleet?.spread;
  const point = spread?.curve[cursor.idx ?? -1];
  let text = "Share of spend by share of sessions, biggest first";
  if (!spread?.total) text = "The curve appears once sessions spend.";
  else if (point) text = `The top ${percent(point[0])} of sessions hold ${percent(point[1])} of the spend.`;
  byId("curve-reading").textContent = text;
}

function timelinePlot() {
  const bars = { paths: uPlot.paths.bars?.({ size: [0.75, 24] }), width: 0, points: { show: false } };
  const clock = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  return plot("timeline", readTimeline, {
    scales: {
      x: { range: (_, min, max) => [min - shown.timeline.stepMs / 2000, max + shown.timeline.stepMs / 2000] },
      y: { range: (_, _min, max) => [0, Math.max(max * 1.08, max > 0 && shown.unit === "usd" ? 0 : 4)] },
    },
    axes: [
      {
        ...axis(),
        size: 28,
        space: 56,
        grid: { show: false },
        incrs: [1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720].map((minutes) => minutes * 60),
        values: (_, ticks) => ticks.map((seconds) => clock.format(seconds * 1000)),
      },
      { ...axis(), size: 60, space: 40, values: (_, ticks) => ticks.map((tick) => shortAmount(shown.unit, tick)) },
    ],
    series: [{}, { ...bars, fill: colour("saved") }, { ...bars, fill: colour("accent") }],
  });
}

/** @param {uPlot} chart */
function readTimeline({ cursor: { idx } }) {
  const { startMs, stepMs, spent, avoided } = shown.timeline;
  /** @param {number[]} amounts */
  const read = (amounts) =>
    amountWithUnit(shown.unit, idx == null ? amounts.reduce((a, b) => a + b) : (amounts[idx] ?? 0));
  byId("timeline-reading").replaceChildren(
    element("span", "key spent", `${read(spent)} spent`),
    element("span", "key avoided", `${read(avoided)} avoided`),
    idx == null ? `A bar is ${duration(stepMs)}` : `at ${new Date(startMs + idx * stepMs).toLocaleTimeString()}`,
  );
}

/**
 * @param {string} id
 * @param {(chart: uPlot) => void} read Words what is under the pointer.
 * @param {Pick<uPlot.Options, "scales" | "axes" | "series">} options
 */
function plot(id, read, options) {
  const box = byId(id);
  const size = () => ({ width: box.clientWidth, height: HEIGHT });
  const chart = new uPlot(
    {
      ...options,
      ...size(),
      padding: [10, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      hooks: { setCursor: [read] },
    },
    [[], [], []],
    box,
  );
  new ResizeObserver(() => chart.setSize(size())).observe(box);
  return chart;
}

/** @returns {uPlot.Axis} */
function axis() {
  return {
    stroke: colour("muted"),
    font: `12px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: colour("line"), width: 1 },
    ticks: { show: false },
  };
}

/**
 * Looked up at each drawing, so the charts follow the system into dark mode.
 * @param {string} name
 */
function colour(name) {
  return () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
}
