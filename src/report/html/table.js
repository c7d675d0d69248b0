// The sortable table of functions.
import { briefNameOf, data, functionOf, isOutermostCall, nameOf, stackCount } from "./data.js";
import { button, byId, element, refill } from "./dom.js";
import { formatCount, formatShare } from "./figures.js";
import { changeState, indexIn, state } from "./state.js";
import { addAmount, formatValue, inclusive, noAmount, toneOf } from "./weights.js";

/** @typedef {import("./types").Amount} Amount */
/** @typedef {import("./types").Weights} Weights */
/** @typedef {{fn: number, self: Amount, total: Amount}} FunctionRow */

const ROWS_AT_A_TIME = 100;

/** A recursive function counts once for each stack. @param {Weights} weights */
export function sumFunctions(weights) {
  const sums = inclusive(weights);
  /** @type {Map<number, FunctionRow>} */
  const rows = new Map();
  for (let stack = 1; stack < stackCount; stack++) {
    if (!sums.size[stack] && !sums.value[stack])
      continue;
    const fn = functionOf[stack];
    let row = rows.get(fn);
    if (!row)
      rows.set(fn, row = { fn, self: noAmount(), total: noAmount() });
    addAmount(row.self, weights.self, stack);
    if (isOutermostCall[stack])
      addAmount(row.total, sums, stack);
  }
  return [...rows.values()];
}

/** @param {number} part @param {number} whole */
export function shareCell(part, whole) {
  const cell = element("td", "share", formatShare(part, whole));
  cell.style.setProperty("--share", formatShare(part, whole));
  return cell;
}

/** @param {Weights} weights @param {Amount} amount */
export function valueCell(weights, amount) {
  const tone = !amount.value ? "muted" : weights.isChange ? toneOf(amount) : "";
  return element("td", `number ${tone}`, formatValue(weights, amount.value));
}

/** @param {number} fn */
export function functionCell(fn) {
  const link = button("code clip", () => changeState({ chosen: String(fn) }), briefNameOf(fn));
  link.title = nameOf(fn);
  link.dataset.key = String(fn);
  return element("td", "", link);
}

/** @type {Record<string, (a: FunctionRow, b: FunctionRow) => number>} */
const orders = {
  name: (a, b) => briefNameOf(a.fn) < briefNameOf(b.fn) ? -1 : 1,
  self: (a, b) => Math.abs(a.self.value) - Math.abs(b.self.value) || orders.total(a, b),
  total: (a, b) => Math.abs(a.total.value) - Math.abs(b.total.value) || orders.name(b, a),
  old: (a, b) => a.total.old - b.total.old,
  new: (a, b) => a.total.old + a.total.value - b.total.old - b.total.value,
};

/** @param {string} order @param {string} text */
function headerCell(order, text) {
  const first = order === "name" ? order : `-${order}`;
  const second = order === "name" ? `-${order}` : order;
  const sorter =
    button("", () => changeState({ sort: state.sort === first ? second : first }), text);
  sorter.dataset.key = order;
  const cell = element("th", order === "name" ? "" : "number", sorter);
  if (state.sort === first || state.sort === second)
    cell.setAttribute("aria-sort", state.sort === order ? "ascending" : "descending");
  return cell;
}

/** @param {Weights} weights */
function headerRow({ isChange }) {
  const [self, total] = [headerCell("self", "Self"), headerCell("total", "Total")];
  return element("tr", "", headerCell("name", "Function"), ...isChange
    ? [self, total, headerCell("old", "Before"), headerCell("new", "After")]
    : [self, element("th", "share"), total, element("th", "share")]);
}

/** @param {Weights} weights @param {FunctionRow} row @param {boolean} isChosen */
function bodyRow(weights, { fn, self, total }, isChosen) {
  const figures = weights.isChange
    ? [valueCell(weights, self), valueCell(weights, total),
      ...[total.old, total.old + total.value].map(
        (value) => element("td", "number muted", weights.format(value)))]
    : [self, total].flatMap(
      (amount) => [valueCell(weights, amount), shareCell(amount.size, weights.total.size)]);
  const row = element("tr", "", functionCell(fn), ...figures);
  row.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement))
      changeState({ chosen: String(fn) });
  });
  if (isChosen)
    row.setAttribute("aria-current", "true");
  return row;
}

/**
 * @param {Weights} weights @param {FunctionRow[]} allRows @param {boolean[] | null} matches
 * @returns {FunctionRow | undefined} The chosen function, which by default is the first.
 */
export function showFunctions(weights, allRows, matches) {
  const name = state.sort.replace("-", ""), sign = state.sort === name ? 1 : -1;
  const order = Object.hasOwn(orders, name) ? orders[name] : orders.self;
  const rows = allRows.filter(({ fn }) => !matches || matches[fn])
    .sort((a, b) => sign * order(a, b));
  const wanted = indexIn(state.chosen, data.functions.name);
  const chosen = allRows.find(({ fn }) => fn === wanted) ?? rows.at(0);

  const [head, body] = byId("functions").children;
  const fill = (/** @type {number} */ count) => {
    refill(body, rows.slice(0, count).map((row) => bodyRow(weights, row, row === chosen)));
    byId("more").hidden = count >= rows.length;
    byId("more").onclick = () => fill(2 * count);
  };
  refill(head, [headerRow(weights)]);
  fill(Math.max(ROWS_AT_A_TIME, body.children.length));
  byId("function-count").textContent =
    `${formatCount(rows.length)} ${matches ? "matching" : "in this view"}`;
  return chosen;
}
