// Finds functions by regular expression.
import { data, stacksThrough } from "./data.js";
import { byId, inputById } from "./dom.js";
import { formatShare } from "./figures.js";
import { state } from "./state.js";
import { addAmount, formatValue, noAmount } from "./weights.js";

/**
 * Case matters only once the search has a capital. Half a pattern, such as "Vec<T>::push(", is
 * taken as plain text.
 * @param {string} text @returns {(name: string) => boolean}
 */
function matcherFor(text) {
  try {
    const pattern = new RegExp(text, /(?<!\\)[A-Z]/.test(text) ? "" : "i");
    return (name) => pattern.test(name) || name.includes(text);
  } catch {
    return (name) => name.includes(text);
  }
}

/**
 * Shows how much of the graph matches, counting each stack once.
 * @param {import("./types").Weights} weights
 * @returns {boolean[] | null} By function; null without a search.
 */
export function runSearch(weights) {
  if (inputById("search").value !== state.search)
    inputById("search").value = state.search;
  byId("matched").textContent = "";
  if (!state.search)
    return null;
  const matches = data.functions.name.map(matcherFor(state.search));
  const sum = noAmount();
  stacksThrough((fn) => matches[fn]).forEach((passes, stack) => {
    if (passes)
      addAmount(sum, weights.self, stack);
  });
  byId("matched").textContent = sum.size
    ? `${formatShare(sum.size, weights.total.size)} matched · ${formatValue(weights, sum.value)}`
    : "No match";
  return matches;
}
