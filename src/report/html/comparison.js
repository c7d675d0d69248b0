// Answers questions about the difference between two recordings.
import { stackCount } from "./data.js";
import { formatBytes, formatCount, formatShare, formatTime, signed } from "./figures.js";
import { state } from "./state.js";
import { finishWeights, noAmounts, shownStack } from "./weights.js";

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
  const change = now - old;
  const share = old > 0 ? ` (${signed(change, formatShare(change, old))})` : "";
  return { metric: comparison.metric, title: comparison.title, change,
    figure: signed(change, format(change)), detail: `${format(old)} → ${format(now)}${share}` };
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

    weights() {
      const { metric, rows } = current();
      const isCpu = metric === "cpu";
      const self = noAmounts(stackCount);
      rows.stack.forEach((stack, row) => {
        const shown = shownStack(stack, isCpu);
        self.old[shown] += rows.old[row];
        self.value[shown] += rows.new[row] - rows.old[row];
        self.variance[shown] += rows.error[row] ** 2;
      });
      return finishWeights(self, { format: unitFormat(current()), isCpu, isChange: true },
        chosenWidth);
    },
  };
}
