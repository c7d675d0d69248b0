// The view, which is kept in the URL's fragment. Every value is text, and may have been typed.
import { data } from "./data.js";

const [askedMetric, askedCount] = data.view.metric.endsWith("-count") && data.recording
  ? [data.view.metric.replace("-count", "").replace("alloc", "allocated"), "blocks"]
  : [data.view.metric, "bytes"];

/** @param {number | undefined} ns */
export function secondsText(ns) {
  return ns === undefined ? "" : String(ns / 1e9);
}

const defaults = {
  metric: askedMetric,
  count: askedCount,
  heap: data.view.heap ?? "",
  process: "",
  thread: "",
  from: secondsText(data.view.from), // With `to`, a range; `to` alone is a moment.
  to: secondsText(data.view.to),
  direction: "top-down",
  width: "both",
  allocators: "",
  zoom: "", // The functions from the root down, as numbers with dots between.
  search: "",
  chosen: "", // The function whose callers and callees are shown.
  sort: "-self",
  theme: "",
};

/** @typedef {typeof defaults} State */

export const state = { ...defaults };
const stateKeys = /** @type {(keyof State)[]} */ (Object.keys(defaults));

/** @type {() => void} */
let onStateChange = () => {};

function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of stateKeys)
    state[key] = given.get(key) ?? defaults[key];
  onStateChange();
}

/** Calls the listener now and after every change. @param {() => void} listener */
export function watchState(listener) {
  onStateChange = listener;
  addEventListener("popstate", readFragment);
  readFragment();
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} [isStep] Whether the browser's Back button undoes it.
 */
export function changeState(changes, isStep = true) {
  Object.assign(state, changes);
  const changed = stateKeys.filter((key) => state[key] !== defaults[key]);
  const fragment = String(new URLSearchParams(changed.map((key) => [key, state[key]])));
  try {
    if (fragment !== location.hash.slice(1))
      history[isStep ? "pushState" : "replaceState"](null, "", `#${fragment}`);
  } catch {
    // A sandboxed preview may not change its URL. The report works without.
  }
  onStateChange();
}

/**
 * The index that a value of the state names, or -1 if it names none.
 * @param {string} text @param {ArrayLike<unknown>} list
 */
export function indexIn(text, list) {
  return /^\d+$/.test(text) && Number(text) < list.length ? Number(text) : -1;
}
