// The charts of the timeline: heap size, resident memory and CPU use.
import { button, element, swatch } from "./dom.js";
import { formatBytes, formatCount, formatTime } from "./figures.js";
import { changeState } from "./state.js";

/** @typedef {import("./recording.js").Scope} Scope */
/** @typedef {{time: number, parts: number[], total: number}} Point */
/** @typedef {{node: HTMLElement, describe: (time: number) => Node[], legend: Node[]}} Lane */

const CHART_COLUMNS = 600;
const MIN_CPU_BAR_NS = 20e6;
const MIN_KEY_SHARE = 0.005;

/**
 * Adds up the levels of several processes, and keeps each column's highest and last point.
 * @param {Scope} scope @param {import("./types").Series[]} allSeries
 */
function addUpSeries({ recording }, allSeries) {
  const steps = allSeries.flatMap(({ process, times, parts }) => {
    const rises = times.map((time, i) =>
      ({ time, rise: parts.map((levels) => levels[i] - (levels[i - 1] ?? 0)) }));
    const last = times.length - 1;
    if (recording.processes[process].ended && last >= 0)
      rises.push({ time: times[last], rise: parts.map((levels) => -levels[last]) });
    return rises;
  }).sort((a, b) => a.time - b.time);

  /** @type {Point[]} */
  const points = [];
  const columnWidth = (recording.moments.at(-1) ?? 1) / CHART_COLUMNS;
  let column = -1;
  for (const { time, rise } of steps) {
    const parts = rise.map((change, part) => change + (points.at(-1)?.parts[part] ?? 0));
    const point = { time, parts, total: parts.reduce((sum, part) => sum + part, 0) };
    if (Math.floor(time / columnWidth) !== column)
      points.push(point, point);
    else if (point.total > points[points.length - 2].total)
      points.splice(-2, 2, point, point);
    else
      points[points.length - 1] = point;
    column = Math.floor(time / columnWidth);
  }
  return points;
}

/** @param {Point[]} points */
function highest(points) {
  return points.reduce((most, { total }) => Math.max(most, total), 0);
}

/** @param {Point[]} points @param {number} time */
function pointAt(points, time) {
  return points.findLast((point) => point.time <= time) ?? { time, parts: [], total: 0 };
}

/** Stacks the parts as areas. @param {Point[]} points @param {Scope} scope */
function drawAreas(points, { recording }) {
  const namespace = "http://www.w3.org/2000/svg";
  const chart = document.createElementNS(namespace, "svg");
  chart.setAttribute("viewBox", "0 0 1000 100");
  chart.setAttribute("preserveAspectRatio", "none");
  const xScale = 1000 / (recording.moments.at(-1) ?? 1), yScale = 94 / (highest(points) || 1);
  const edge = (/** @type {number} */ partCount) => points.map(({ time, parts }) => {
    const height = parts.slice(0, partCount).reduce((sum, part) => sum + part, 0);
    return `${(time * xScale).toFixed(1)},${(101 - height * yScale).toFixed(1)}`;
  });
  points[0]?.parts.forEach((_, part) => {
    const area = document.createElementNS(namespace, "path");
    area.setAttribute("class", `part-${part}`);
    area.setAttribute("d", `M${[...edge(part + 1), ...edge(part).reverse()].join("L")}Z`);
    chart.append(area);
  });
  return chart;
}

/** @param {string} className @param {string} title @param {string} caption @param {Node} chart */
function laneNode(className, title, caption, chart) {
  return element("div", `lane ${className}`, element("p", "", element("b", "", title), caption),
    chart);
}

/** @param {Scope} scope */
function peakMarker({ heaps, recording }) {
  const { peakBytes, peakTime, process } =
    heaps.reduce((a, b) => b.peakBytes > a.peakBytes ? b : a);
  const whose = heaps.length > 1 ? ` in ${recording.processes[process].name}` : "";
  const position = Math.min(1, peakTime / (recording.moments.at(-1) ?? 1));
  const marker = element("div", position > 0.7 ? "late" : "",
    button("", () => changeState({ metric: "peak", from: "", to: "" }),
      `peak ${formatBytes(peakBytes)}${whose} at ${formatTime(peakTime)}`));
  marker.id = "peak";
  marker.style.left = `${100 * position}%`;
  return marker;
}

/** @param {Scope} scope */
function snapshotMarks({ snapshotMoments, recording: { moments } }) {
  return element("div", "marks", ...snapshotMoments.map((moment) => {
    const mark = element("i", "");
    mark.style.left = `${100 * moments[moment] / (moments.at(-1) ?? 1)}%`;
    return mark;
  }));
}

/** @param {Scope} scope @returns {Lane | null} */
function heapLane(scope) {
  if (!scope.heaps.length)
    return null;
  const points = addUpSeries(scope, scope.heaps);
  const caption = `${scope.heapName?.name}${scope.thread < 0 ? "" : ", all threads"}`;
  const node = laneNode("heap tall", "Heap", caption, drawAreas(points, scope));
  node.append(snapshotMarks(scope), peakMarker(scope));
  const describe = (/** @type {number} */ time) =>
    [element("p", "", `Heap ${formatBytes(pointAt(points, time).total)}`)];
  return { node, describe, legend: [] };
}

/** @param {Scope} scope @returns {Lane | null} */
function residentLane(scope) {
  const { resident } = scope.recording;
  const series = resident?.series.filter(({ process }) => scope.hasProcess(process));
  if (!resident || !series?.length)
    return null;
  const points = addUpSeries(scope, series);
  const most = highest(points);
  const whose = series.length > 1 ? ` in ${series.length} processes together` : "";
  const node = laneNode("resident tall", "Resident memory", `up to ${formatBytes(most)}${whose}`,
    drawAreas(points, scope));
  const isDrawn = resident.parts.map(
    (_, part) => points.some(({ parts }) => parts[part] > most * MIN_KEY_SHARE));
  const keyOf = (/** @type {{parts: number[]}} */ { parts }) => parts.flatMap((bytes, part) =>
    isDrawn[part] ? swatch(`${resident.parts[part]} ${formatBytes(bytes)}`, `part-${part}`) : []);
  const describe = (/** @type {number} */ time) => [
    element("p", "", `Resident ${formatBytes(pointAt(points, time).total)}`),
    ...keyOf(pointAt(points, time)).map((part) => element("p", "muted", part)),
  ];
  if (!scope.isWholeRun) {
    const time = scope.recording.moments[scope.to];
    const when = element("span", "muted", `At ${formatTime(time)}:`);
    return { node, describe, legend: [when, ...keyOf(pointAt(points, time))] };
  }
  // The first process is the one that the text report explains.
  const { account, process } = series[0];
  const who = series.length > 1 ? `${scope.recording.processes[process].name} at` : "At";
  const legend = [element("span", "muted", `${who} ${formatTime(account.time)}:`),
    ...keyOf(account), ...account.verdict ? [element("p", "", account.verdict)] : []];
  return { node, describe, legend };
}

/** @param {Scope} scope @returns {Lane | null} */
function cpuLane(scope) {
  const { cpu, moments, slices } = scope.recording;
  if (!cpu?.rows.stack.length)
    return null;
  const duration = moments.at(-1) ?? 1;
  let barCount = slices;
  while (barCount > 1 && duration / barCount < MIN_CPU_BAR_NS)
    barCount /= 2;
  const barWidth = duration / barCount;
  const inCores = cpu.isTime && cpu.rows.events.some(Boolean);
  const bars = new Array(barCount).fill(0);
  cpu.rows.moment.forEach((moment, row) => {
    const bar = Math.max(0, Math.floor((moments[moment] - 1) / barWidth));
    if (scope.hasThread[cpu.rows.thread[row]])
      bars[bar] += (inCores ? cpu.rows.events[row] : 1e9 * cpu.rows.samples[row]) / barWidth;
  });
  const points = bars.flatMap((total, bar) =>
    [bar, bar + 1].map((edge) => ({ time: edge * barWidth, parts: [total], total })));
  const rate = (/** @type {number} */ level) =>
    inCores ? `${formatCount(100 * level)}% of a core` : `${formatCount(level)} samples a second`;
  return {
    node: laneNode("cpu", "CPU", `up to ${rate(highest(points))}`, drawAreas(points, scope)),
    describe: (time) => [element("p", "", `CPU ${rate(pointAt(points, time).total)}`)],
    legend: [],
  };
}

/** @param {Scope} scope */
export function buildLanes(scope) {
  return [heapLane(scope), cpuLane(scope), residentLane(scope)].filter((lane) => lane !== null);
}
