// The flame graph's colours.
import { baseName, data, nameOf } from "./data.js";
import { isNoise } from "./figures.js";

/** @typedef {[hue: number, saturation: number, strength: number]} Shade */
/** @typedef {import("./types").Weights} Weights */

/** @type {Record<string, Shade>} */
const shades = {
  heap: [160, 46, 0.45],
  cpu: [28, 88, 0.45],
  library: [205, 42, 0.35],
  kernel: [265, 45, 0.4],
  plain: [150, 4, 0.15],
  grew: [4, 82, 0.9],
  shrank: [215, 82, 0.9],
  match: [292, 70, 0.7],
};

/** @param {Shade} shade */
function colorOf([hue, saturation, strength]) {
  return document.documentElement.classList.contains("dark")
    ? `hsl(${hue} ${saturation * 0.75}% ${22 + 26 * strength}%)`
    : `hsl(${hue} ${saturation}% ${93 - 33 * strength}%)`;
}

/** From -0.5 to 0.5, the same for the same text. @param {string} text */
function scatter(text) {
  let hash = 0;
  for (let i = 0; i < Math.min(text.length, 80); i++)
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1);
  return hash / 2 ** 32;
}

/**
 * The stronger, the more of it is change.
 * @param {import("./types").Amount} amount @returns {Shade}
 */
function changeShade({ value, old, variance }) {
  if (isNoise({ value, variance }))
    return shades.plain;
  const [hue, saturation, strength] = value > 0 ? shades.grew : shades.shrank;
  const part = Math.min(1, Math.abs(value) / Math.max(Math.abs(old), Math.abs(old + value)));
  return [hue, saturation, strength * (0.15 + 0.85 * part)];
}

/** @param {import("./tree.js").TreeNode} node @param {Weights} weights @returns {Shade} */
function codeShade(node, weights) {
  const role = data.functions.role[node.fn];
  if (!node.parent || role === "marker" || role === "profiler")
    return shades.plain;
  const library = baseName(data.paths[data.frames.library[node.frame]]);
  const [hue, saturation, strength] = role === "kernel" ? shades.kernel
    : role !== "program" || /\.so(\.|$)/.test(library) ? shades.library
      : weights.isCpu ? shades.cpu : shades.heap;
  const offset = scatter(nameOf(node.fn));
  return [hue + 18 * offset, saturation, strength + 0.3 * scatter(String(offset))];
}

/**
 * @param {import("./tree.js").TreeNode} node @param {Weights} weights
 * @param {boolean[] | null} matches
 */
export function nodeColor(node, weights, matches) {
  if (matches?.[node.fn])
    return colorOf(shades.match);
  const [hue, saturation, strength] =
    weights.isChange ? changeShade(node.amount) : codeShade(node, weights);
  return colorOf(matches ? [hue, saturation / 2, strength / 2] : [hue, saturation, strength]);
}

/** What the colours mean. @param {Weights} weights @returns {[text: string, color: string][]} */
export function colorKey(weights) {
  const key = weights.isChange
    ? { "grew": shades.grew, "shrank": shades.shrank, "same, or within noise": shades.plain }
    : weights.isCpu ? { program: shades.cpu, libraries: shades.library, kernel: shades.kernel }
      : { program: shades.heap, libraries: shades.library };
  return Object.entries(key).map(([text, shade]) => [text, colorOf(shade)]);
}
