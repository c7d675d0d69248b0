// Answers questions about one recording, by the same rules as `cairn report`.
import { data, stackCount, stacksThrough } from "./data.js";
import { counted, formatBytes, formatCount, formatError, formatShare, formatTime, signed }
  from "./figures.js";
import { indexIn, state } from "./state.js";
import { addFigures, finishWeights, noAmounts, shownStack } from "./weights.js";

/** @typedef {import("./types").Recording} Recording */
/** @typedef {import("./types").Remark} Remark */
/**
 * @typedef {(stack: number, thread: number, value: number, old: number, variance: number) => void}
 *   Visitor
 */

// Before a name in the state's `process`, which otherwise is an index.
export const BY_NAME = "name:";

const heapMetrics = {
  peak: "Peak", live: "Live", allocated: "Allocated", temporary: "Temporary", growth: "Growth",
};

/** @param {Recording["processes"][0]} process */
export function processLabel({ name, pid }) {
  return `${name} (${pid})`;
}

/** @param {string} name @param {number} count */
export function groupLabel(name, count) {
  return `${name} (${formatCount(count)} processes)`;
}

/** @param {Recording["threads"][0]} thread */
export function threadLabel({ name, tid }) {
  return tid ? `${name || "thread"} (${tid})` : "unknown thread";
}

/** The processes, threads, heap and moments that the state selects. */
export class Scope {
  /** @param {Recording} recording */
  constructor(recording) {
    const { heapNames, moments, processes, threads } = recording;
    this.recording = recording;
    this.heapName = heapNames.find(({ name }) => name === state.heap) ?? heapNames.at(0);
    const named = processes.map(({ name }, process) =>
      state.process === String(process) || state.process === BY_NAME + name);
    this.isChosen = named.includes(true) ? named : named.fill(true);
    this.thread = indexIn(state.thread, threads);
    this.hasThread = threads.map(({ process }, thread) =>
      this.hasProcess(process) && (this.thread < 0 || thread === this.thread));
    this.hasHeap = recording.heaps.map(
      ({ name, process }) => name === this.heapName?.name && this.hasProcess(process));
    this.heaps = recording.heaps.filter((_, heap) => this.hasHeap[heap]);

    // What counts lies after `from` and up to `to`. Both index the moments.
    const to = this.nearestMoment(parseFloat(state.to) * 1e9);
    this.to = to < 0 ? moments.length - 1 : to;
    this.from = Math.min(this.nearestMoment(parseFloat(state.from) * 1e9), this.to);
    this.isWholeRun = to < 0 && this.from < 0;
  }

  /** @param {number} process */
  hasProcess(process) {
    return this.thread < 0 ? this.isChosen[process]
      : process === this.recording.threads[this.thread].process;
  }

  /** A process has one peak, whichever of the programs that it ran reached it. */
  get peakHeaps() {
    /** @type {Map<number, import("./types").Heap>} */
    const highest = new Map();
    const { processes } = this.recording;
    for (const heap of this.heaps) {
      let first = heap.process;
      while (processes[first].previous >= 0)
        first = processes[first].previous;
      if (heap.peakBytes >= (highest.get(first)?.peakBytes ?? -Infinity))
        highest.set(first, heap);
    }
    return [...highest.values()];
  }

  /** The moments at which a snapshot shows something new, in order. */
  get snapshotMoments() {
    const { site, moment } = this.recording.changes;
    return [...new Set(moment.filter((_, row) => this.hasSite(site[row])))].sort((a, b) => a - b);
  }

  /** @param {number} site */
  hasSite(site) {
    const { heap, thread } = this.recording.sites;
    return this.hasHeap[heap[site]] && this.hasThread[thread[site]];
  }

  /** @param {number} moment */
  spans(moment) {
    return moment > this.from && moment <= this.to;
  }

  /** -1 for NaN. @param {number} time */
  nearestMoment(time) {
    const distances = this.recording.moments.map((moment) => Math.abs(moment - time));
    return distances.indexOf(Math.min(...distances));
  }

  /** @param {string} metric @param {boolean} inBlocks @param {Visitor} visit */
  visitHeap(metric, inBlocks, visit) {
    const { sites, changes } = this.recording;
    const unit = inBlocks ? "Blocks" : "Bytes";
    const spread = sites[inBlocks ? "blockVariance" : "byteVariance"];
    /** @type {(site: number, value: number, old: number, sampled: number) => void} */
    const visitSite = (site, value, old, sampled) =>
      visit(sites.stack[site], sites.thread[site], value, old, sampled * spread[site]);
    if (metric === "peak") {
      const peaks = new Set(this.peakHeaps);
      sites[`peak${unit}`].forEach((value, site) => {
        if (peaks.has(this.recording.heaps[sites.heap[site]]) && this.hasSite(site))
          visitSite(site, value, 0, value);
      });
      return;
    }
    const isLevel = metric === "live" || metric === "growth";
    const added = changes[`${metric === "temporary" ? metric : "allocated"}${unit}`];
    const freed = changes[`freed${unit}`];
    for (let row = 0; row < changes.site.length; row++) {
      const site = changes.site[row], moment = changes.moment[row];
      if (moment > this.to || !this.hasSite(site))
        continue;
      const value = added[row] - (isLevel ? freed[row] : 0);
      if (metric === "live" || moment > this.from)
        visitSite(site, value, 0, value);
      else if (metric === "growth")
        visitSite(site, 0, value, 2 * value);
    }
  }

  /** @param {"samples" | "events"} column @param {Visitor} visit */
  visitCpu(column, visit) {
    const rows = this.recording.cpu?.rows;
    rows?.stack.forEach((stack, row) => {
      if (this.hasThread[rows.thread[row]] && this.spans(rows.moment[row]))
        visit(stack, rows.thread[row], rows[column][row], 0, rows.samples[row]);
    });
  }
}

/** @param {(visit: Visitor) => void} walk */
function sumOf(walk) {
  const sum = { value: 0, variance: 0 };
  walk((_stack, _thread, value, _old, variance) => {
    sum.value += value;
    sum.variance += variance;
  });
  return sum;
}

/** @param {Scope} scope @param {string} metric */
function heapCard(scope, metric) {
  const [bytes, blocks] = [false, true].map(
    (inBlocks) => sumOf((visit) => scope.visitHeap(metric, inBlocks, visit)));
  let title = heapMetrics[/** @type {keyof heapMetrics} */ (metric)];
  if (metric === "peak" && scope.peakHeaps.length > 1)
    title = `Sum of ${scope.peakHeaps.length} peaks`;
  if (metric === "live" && scope.isWholeRun) {
    title += " at the end";
  } else if (metric === "live") {
    const moment = scope.snapshotMoments.findLast((taken) => taken <= scope.to) ?? 0;
    title += ` at ${formatTime(scope.recording.moments[moment])}`;
  }
  const ignoresSpan = metric === "peak" && !scope.isWholeRun;
  const figure = formatBytes(bytes.value), error = formatError(bytes.value, bytes.variance);
  return {
    metric,
    title,
    figure: metric === "growth" ? signed(bytes.value, figure) : figure,
    detail: [error.trim(), counted(blocks.value, "block"), ignoresSpan && "whole run"]
      .filter(Boolean).join(" · "),
    notes: scope.heapName?.notes ?? [],
  };
}

/** How to write a number of CPU samples: as time, where that is known. @param {Scope} scope */
function cpuFormat(scope) {
  const samples = sumOf((visit) => scope.visitCpu("samples", visit)).value;
  const events = sumOf((visit) => scope.visitCpu("events", visit)).value;
  return scope.recording.cpu?.isTime && events
    ? (/** @type {number} */ count) => formatTime(count * events / samples) : formatCount;
}

/** @param {Scope} scope @param {import("./types").Cpu} cpu */
function cpuCard(scope, cpu) {
  const { value } = sumOf((visit) => scope.visitCpu("samples", visit));
  return { metric: "cpu", title: cpu.isTime ? "CPU time" : cpu.event,
    figure: cpuFormat(scope)(value), detail: counted(value, "sample"), notes: cpu.notes };
}

/** @param {Recording} recording */
function offeredMetrics({ heapNames, changes, cpu }) {
  const metrics = heapNames.length || !cpu ? Object.keys(heapMetrics) : [];
  const offered = metrics.filter(
    (metric) => metric !== "temporary" || changes.temporaryBytes.some(Boolean));
  return cpu ? [...offered, "cpu"] : offered;
}

/** @param {Scope} scope @param {import("./types").Weights} weights @returns {Remark} */
function qualityRemark(scope, weights) {
  const isCut = stacksThrough((fn) => data.functions.role[fn] === "marker");
  const cut = weights.self.size.reduce((sum, size, stack) => sum + size * isCut[stack], 0);
  const interval = scope.heaps.reduce((widest, heap) => Math.max(widest, heap.interval), 0);
  const method = weights.isCpu ? `Sampled by ${scope.recording.cpu?.event}`
    : interval === 1 ? "Every allocation was recorded"
      : `Estimated from samples${interval ? `, about one in every ${formatBytes(interval)}` : ""}`;
  const share = formatShare(cut, weights.total.size).replace(/^0\.0%/, "under 0.1%");
  const stacks =
    cut ? `${share} of this graph has cut stacks` : "every stack in this graph is complete";
  return { text: `${method} · ${stacks}`, hint: null, level: "info" };
}

/** @param {Recording} recording @returns {import("./types").Source} */
export function recordingSource(recording) {
  const metrics = offeredMetrics(recording);
  return {
    metrics,

    cards() {
      const scope = new Scope(recording);
      const { cpu } = recording;
      return metrics.map(
        (metric) => metric === "cpu" && cpu ? cpuCard(scope, cpu) : heapCard(scope, metric));
    },

    weights() {
      const scope = new Scope(recording);
      const isCpu = state.metric === "cpu", inBlocks = state.count === "blocks";
      const self = noAmounts(stackCount), byThread = noAmounts(recording.threads.length);
      /** @type {Visitor} */
      const add = (stack, thread, value, old, variance) => {
        addFigures(self, shownStack(stack, isCpu), value, old, variance);
        addFigures(byThread, thread, value, old, variance);
      };
      if (isCpu)
        scope.visitCpu("samples", add);
      else
        scope.visitHeap(state.metric, inBlocks, add);
      const format = isCpu ? cpuFormat(scope) : inBlocks ? formatCount : formatBytes;
      byThread.size = byThread.value.map(Math.abs);
      return finishWeights(self, { format, isCpu, isChange: state.metric === "growth", byThread });
    },

    remarks(weights) {
      const scope = new Scope(recording);
      const about = weights.isCpu ? recording.cpu : scope.heapName;
      const quality = weights.total.size ? [qualityRemark(scope, weights)] : [];
      return [...quality, ...about?.notes ?? []];
    },

    whyEmpty() {
      const scope = new Scope(recording);
      const fallsBetween = state.metric !== "cpu" && !scope.isWholeRun &&
        !scope.snapshotMoments.some((moment) => scope.spans(moment));
      return fallsBetween ? "No heap snapshot shows anything here. Take in one of the marks " +
        "under the heap's curve, or record with a shorter --dump-every." : "Nothing in this view.";
    },
  };
}
