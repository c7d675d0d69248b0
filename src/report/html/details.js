// All about one function: its lines, callers and callees, and the sizes of its blocks.
import { baseName, data, functionOf, isOutermostCall, nameOf, parentOf, placeOf, stackCount }
  from "./data.js";
import { byId, element, refill } from "./dom.js";
import { counted, formatBytes, formatCount } from "./figures.js";
import { Scope } from "./recording.js";
import { functionCell, shareCell, valueCell } from "./table.js";
import { Tally, describeAmount, inclusive } from "./weights.js";

/** @typedef {import("./types").Weights} Weights */
/** @typedef {{min: number, max: number, blocks: number}} SizeRange */

const MAX_DETAIL_ROWS = 8;

/**
 * For each stack, the part that ends at its innermost call of the function and the part that is
 * one frame longer; 0 where there is none.
 * @param {number} fn
 */
function findCalls(fn) {
  const call = new Int32Array(stackCount), callee = new Int32Array(stackCount);
  for (let stack = 1; stack < stackCount; stack++) {
    const parent = parentOf[stack];
    call[stack] = functionOf[stack] === fn ? stack : call[parent];
    if (call[stack] && call[stack] !== stack)
      callee[stack] = callee[parent] || stack;
  }
  return { call, callee };
}

/** @param {Map<any, SizeRange>} ranges @param {unknown} key @param {SizeRange} more */
function widenRange(ranges, key, more) {
  const { min, max, blocks } = ranges.get(key) ?? { ...more, blocks: 0 };
  ranges.set(key, { min: Math.min(min, more.min), max: Math.max(max, more.max),
    blocks: blocks + more.blocks });
}

/**
 * The sizes of the blocks allocated under the calls, by line and by power of two.
 * @param {import("./types").Recording} recording @param {Int32Array} call
 */
function findSizes(recording, call) {
  /** @type {{byPlace: Map<string, SizeRange>, byClass: Map<number, SizeRange>}} */
  const sizes = { byPlace: new Map(), byClass: new Map() };
  const scope = new Scope(recording);
  const { sites, changes } = recording;
  const blocks = new Float64Array(sites.stack.length);
  changes.site.forEach((site, row) => {
    if (scope.spans(changes.moment[row]))
      blocks[site] += changes.allocatedBlocks[row];
  });
  sites.stack.forEach((stack, site) => {
    const range = { min: sites.minSize[site], max: sites.maxSize[site], blocks: blocks[site] };
    if (!call[stack] || !range.max || !range.blocks || !scope.hasSite(site))
      return;
    widenRange(sizes.byPlace, placeOf(data.stacks.frame[call[stack]]), range);
    widenRange(sizes.byClass, Math.ceil(Math.log2(range.max)), range);
  });
  return sizes;
}

/** @param {SizeRange} range */
function formatRange({ min, max }) {
  return [...new Set([formatBytes(min), formatBytes(max)])].join(" – ");
}

/** @param {string} title @param {HTMLElement[][]} rows @param {number} [omitted] */
function detailSection(title, rows, omitted = 0) {
  const table = element("table", "",
    element("tbody", "", ...rows.map((cells) => element("tr", "", ...cells))));
  table.setAttribute("aria-label", title);
  const more = omitted > 0 ? [element("p", "muted", `and ${formatCount(omitted)} more`)] : [];
  return rows.length ? [element("h3", "", title), table, ...more] : [];
}

/** @param {string} place @param {SizeRange | undefined} range */
function placeCell(place, range) {
  const cell = element("td", "clip", element("span", "code", baseName(place)),
    element("span", "muted", range ? ` · blocks of ${formatRange(range)}` : ""));
  cell.title = place;
  return cell;
}

/** @param {Map<number, SizeRange>} byClass */
function sizeSection(byClass) {
  const ranges = [...byClass.values()].sort((a, b) => a.max - b.max);
  const total = ranges.reduce((sum, { blocks }) => sum + blocks, 0);
  return detailSection(`Sizes of ${counted(total, "allocated block")}`, ranges.map((range) => [
    element("td", "", formatRange(range)),
    element("td", "number", formatCount(range.blocks)),
    shareCell(range.blocks, total),
  ]));
}

/** @param {Weights} weights @param {import("./table.js").FunctionRow} row */
function describeFunction(weights, { fn, self, total }) {
  const { call, callee } = findCalls(fn);
  const sums = inclusive(weights);
  /** @type {[Tally<string>, Tally<number>, Tally<number>]} */
  const [places, callers, callees] = [new Tally(), new Tally(), new Tally()];
  for (let stack = 1; stack < stackCount; stack++) {
    if (call[stack] === stack && isOutermostCall[stack] && parentOf[stack] && sums.size[stack])
      callers.add(functionOf[parentOf[stack]], sums, stack);
    if (!call[stack] || !weights.self.size[stack])
      continue;
    places.add(placeOf(data.stacks.frame[call[stack]]), weights.self, stack);
    if (callee[stack])
      callees.add(functionOf[callee[stack]], weights.self, stack);
  }
  places.sums.delete("");

  /** @type {<Key>(title: string, tally: Tally<Key>, cell: (key: Key) => HTMLElement) => Node[]} */
  const section = (title, tally, cell) => detailSection(title,
    tally.ranked().slice(0, MAX_DETAIL_ROWS).map(([key, amount]) =>
      [cell(key), valueCell(weights, amount), shareCell(amount.size, total.size)]),
    tally.sums.size - MAX_DETAIL_ROWS);
  const sizes = data.recording && !weights.isCpu ? findSizes(data.recording, call) : null;
  return [
    element("p", "code name", nameOf(fn)),
    element("p", "muted", `Total ${describeAmount(weights, total)}`),
    element("p", "muted", `Self ${describeAmount(weights, self)}`),
    ...section("Lines", places, (place) => placeCell(place, sizes?.byPlace.get(place))),
    ...section("Callers", callers, functionCell),
    ...section("Callees", callees, functionCell),
    ...sizes ? sizeSection(sizes.byClass) : [],
  ];
}

/** @param {Weights} weights @param {import("./table.js").FunctionRow | undefined} row */
export function showDetails(weights, row) {
  refill(byId("details"),
    row ? describeFunction(weights, row) : [element("p", "muted", "No function to show.")]);
}
