// The figures of every stack for one view, and their sums.
import { data, parentOf, stackCount } from "./data.js";
import { formatError, formatShare, isNoise, signed } from "./figures.js";
import { state } from "./state.js";

/** @typedef {import("./types").Amount} Amount */
/** @typedef {import("./types").Weights} Weights */
/** @typedef {Weights["self"]} Amounts */

/** @returns {Amount} */
export function noAmount() {
  return { size: 0, value: 0, old: 0, variance: 0 };
}

/** @param {number} count @returns {Amounts} */
export function noAmounts(count) {
  const column = () => new Float64Array(count);
  return { size: column(), value: column(), old: column(), variance: column() };
}

/** @param {Amount} sum @param {Amounts} amounts @param {number} index */
export function addAmount(sum, amounts, index) {
  sum.size += amounts.size[index];
  sum.value += amounts.value[index];
  sum.old += amounts.old[index];
  sum.variance += amounts.variance[index];
}

/**
 * @param {Amounts} amounts @param {number} index
 * @param {number} value @param {number} old @param {number} variance
 */
export function addFigures(amounts, index, value, old, variance) {
  amounts.value[index] += value;
  amounts.old[index] += old;
  amounts.variance[index] += variance;
}

/**
 * The stack that is shown for one that was recorded: by default, it ends at the code to blame.
 * @param {number} stack @param {boolean} isCpu
 */
export function shownStack(stack, isCpu) {
  return isCpu || state.allocators ? stack : stack - data.stacks.blame[stack];
}

/**
 * Completes figures in which only the sizes are still missing.
 * @param {Amounts} self
 * @param {Omit<Weights, "self" | "total">} kind
 * @param {(old: number, value: number) => number} [sizeOf]
 * @returns {Weights}
 */
export function finishWeights(self, kind, sizeOf = (_, value) => Math.abs(value)) {
  const total = noAmount();
  for (let stack = 0; stack < stackCount; stack++) {
    self.size[stack] = sizeOf(self.old[stack], self.value[stack]);
    addAmount(total, self, stack);
  }
  return { ...kind, self, total };
}

/** @type {WeakMap<Weights, Amounts>} */
const inclusiveCache = new WeakMap();

/** Each stack's figures with those of its callees. @param {Weights} weights */
export function inclusive(weights) {
  let sums = inclusiveCache.get(weights);
  if (!sums) {
    const { size, value, old, variance } = weights.self;
    sums = { size: size.slice(), value: value.slice(), old: old.slice(),
      variance: variance.slice() };
    for (const column of Object.values(sums)) {
      for (let stack = stackCount - 1; stack > 0; stack--)
        column[parentOf[stack]] += column[stack];
    }
    inclusiveCache.set(weights, sums);
  }
  return sums;
}

/** @param {Weights} weights @param {number} value */
export function formatValue(weights, value) {
  return weights.isChange ? signed(value, weights.format(value)) : weights.format(value);
}

/** The class that colours a change. @param {{value: number, variance: number}} change */
export function toneOf(change) {
  return isNoise(change) ? "" : change.value > 0 ? "grew" : "shrank";
}

/**
 * One line on an amount, with its share and its error.
 * @param {Weights} weights @param {Amount} amount
 */
export function describeAmount(weights, { size, value, old, variance }) {
  const figure = formatValue(weights, value);
  if (!weights.isChange)
    return `${figure}${formatError(value, variance)} · ${formatShare(size, weights.total.size)}`;
  const noise = value && isNoise({ value, variance }) ? " · within sampling noise" : "";
  const shares = weights.isCpu ? ` (${formatShare(old, weights.total.old)} → ` +
    `${formatShare(old + value, weights.total.old + weights.total.value)})` : "";
  return `${figure} · ${weights.format(old)} → ${weights.format(old + value)}${shares}${noise}`;
}

/**
 * Adds up amounts by key, and lists them with the largest first.
 * @template Key
 */
export class Tally {
  /** @type {Map<Key, Amount>} */
  sums = new Map();

  /** @param {Key} key @param {Amounts} amounts @param {number} index */
  add(key, amounts, index) {
    let sum = this.sums.get(key);
    if (!sum)
      this.sums.set(key, sum = noAmount());
    addAmount(sum, amounts, index);
  }

  ranked() {
    return [...this.sums].sort(
      ([, a], [, b]) => Math.abs(b.value) - Math.abs(a.value) || b.size - a.size);
  }
}
