// Answers questions about the difference between two recordings.
import { stackCount } from "./data.js";
import { formatBytes, formatCount, formatShare, formatTime, isNoise, signed } from "./figures.js";
import { state } from "./state.js";
import { addFigures, finishWeights, noAmounts, shownStack, toneOf } from "./weights.js";

/** @typedef {import("./types").Comparison} Comparison */

/** @param {Comparison} comparison */
function unitFormat({ unit }) {
  return unit === "bytes" ? formatBytes : unit === "nanoseconds" ? formatTime : formatCount;
}

/** @param {Comparison} comparison */
function comparisonCard(comparison) {
  const format = unitFormat(comparison);
  const [old, now] = [comparison.rows.old, comparison.rows.new].map(
    (column) => column.reduce((sum, value) => sum + value, 0));
  const value = now - old;
  const variance = comparison.rows.error.reduce((sum, error) => sum + error ** 2, 0);
  const verdict = value && isNoise({ value, variance }) ? ", within noise"
    : value && old > 0 ? ` (${signed(value, formatShare(value, old))})` : "";
  const { metric, title, notes } = comparison;
  return { metric, title, notes, tone: toneOf({ value, variance }),
    figure: signed(value, format(value)), detail: `${format(old)} → ${format(now)}${verdict}` };
}

/** @param {number} old @param {number} change */
function chosenWidth(old, change) {
  switch (state.width) {
  case "new":
    return Math.abs(old + change);
  case "old":
    return Math.abs(old);
  case "change":
    return Math.abs(change);
  default:
    return Math.max(Math.abs(old), Math.abs(old + change));
  }
}

/** @param {Comparison[]} comparisons @returns {import("./types").Source} */
export function comparisonSource(comparisons) {
  const current = () => comparisons.find(({ metric }) => metric === state.metric) ?? comparisons[0];
  return {
    metrics: comparisons.map(({ metric }) => metric),
    cards: () => comparisons.map(comparisonCard),
    remarks: () => current().notes,
    whyEmpty: () => state.width === "change" ? "Nothing changed." : "Nothing in this view.",

    weights() {
      const { metric, rows } = current();
      const isCpu = metric === "cpu";
      const self = noAmounts(stackCount);
      rows.stack.forEach((stack, row) => addFigures(self, shownStack(stack, isCpu),
        rows.new[row] - rows.old[row], rows.old[row], rows.error[row] ** 2));
      return finishWeights(self, { format: unitFormat(current()), isCpu, isChange: true },
        chosenWidth);
    },
  };
}
