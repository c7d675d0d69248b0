// Numbers as cairn's text reports write them.

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} value */
function threeDigits(value) {
  const size = Math.abs(value);
  return value.toFixed(size < 9.995 ? 2 : size < 99.95 ? 1 : 0);
}

/** @param {number} count */
export function formatCount(count) {
  return grouped.format(Math.round(count) || 0);
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1023.5 && unit < units.length - 1; unit++)
    bytes /= 1024;
  return `${unit ? threeDigits(bytes) : Math.round(bytes) || 0} ${units[unit]}`;
}

/** @param {number} ns */
export function formatTime(ns) {
  const seconds = Math.round(Math.abs(ns) / 1e9);
  if (seconds < 120)
    return Math.abs(ns) < 999.5e6 && ns ? `${threeDigits(ns / 1e6)} ms`
      : `${ns ? threeDigits(ns / 1e9) : 0} s`;
  const [whole, step, units] = seconds < 3600 ? [seconds, 60, "ms"]
    : [Math.round(seconds / 60), 60, "hm"];
  const rest = String(whole % step).padStart(2, "0");
  return `${ns < 0 ? "-" : ""}${Math.floor(whole / step)}${units[0]} ${rest}${units[1]}`;
}

/** @param {number} part @param {number} whole */
export function formatShare(part, whole) {
  return `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
}

/** @param {number} change @param {string} figure The change, formatted. */
export function signed(change, figure) {
  return change > 0 ? `+${figure}` : figure;
}

/** Half the width of the 95% confidence interval. @param {number} variance */
function marginOf(variance) {
  return 1.96 * Math.sqrt(Math.max(variance, 0));
}

/**
 * Whether sampling can explain a change, by the rule of `cairn diff`: three standard deviations.
 * @param {{value: number, variance: number}} change
 */
export function isNoise({ value, variance }) {
  return value ** 2 <= 9 * Math.max(variance, 0);
}

/**
 * The sampling error as " ±12%", or nothing if it is too small to matter.
 * @param {number} value @param {number} variance
 */
export function formatError(value, variance) {
  const percent = value ? 100 * marginOf(variance) / Math.abs(value) : 0;
  return percent >= 5 ? ` ±${formatCount(percent)}%` : "";
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${formatCount(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
}
