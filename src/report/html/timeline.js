// Shows the lanes over one time axis, and lets a moment or a range be chosen on it.
import { byId, element, hideTooltip, inputById, setControl, showTooltip } from "./dom.js";
import { formatTime } from "./figures.js";
import { buildLanes } from "./lanes.js";
import { Scope } from "./recording.js";
import { changeState, secondsText, state } from "./state.js";

const MIN_DRAG_PIXELS = 4;
const LABEL_PIXELS = 90;
const KEY_STEPS = 32;

/** Labels at round times. @param {number} duration */
function axisLabels(duration) {
  const steps = [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9].flatMap((ns) => [ns, 2 * ns, 5 * ns])
    .concat([10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400].map((s) => s * 1e9));
  const most = Math.min(10, innerWidth / LABEL_PIXELS);
  const step = steps.find((ns) => duration / ns <= most) ?? duration / most;
  const labels = [];
  for (let time = 0; time < duration * 0.95; time += step) {
    const label = element("span", "", formatTime(time).replace(/\.0+ |(?<=\.\d)0 /, " "));
    label.style.left = `${100 * time / duration}%`;
    labels.push(label);
  }
  return labels;
}

export class Timeline {
  area = byId("timeline");
  /** @type {import("./lanes.js").Lane[]} */
  lanes = [];
  /** Where the pointer went down. @type {MouseEvent | null} */
  dragStart = null;

  /** @param {import("./types").Recording} recording */
  constructor(recording) {
    this.recording = recording;
    this.scope = new Scope(recording);
    this.duration = recording.moments.at(-1) ?? 1;
    const showAxis = () => byId("axis").replaceChildren(...axisLabels(this.duration));
    showAxis();
    addEventListener("resize", showAxis);
    this.area.addEventListener("pointerdown", (event) => this.onDown(event));
    this.area.addEventListener("pointermove", (event) => this.onMove(event));
    this.area.addEventListener("pointerup", (event) => this.onUp(event));
    this.area.addEventListener("pointercancel", () => this.show());
    this.area.addEventListener("pointerleave", hideTooltip);
    this.area.addEventListener("keydown", (event) => this.onKey(event));
    byId("whole-run").addEventListener("click", () => changeState({ from: "", to: "" }));
    byId("snapshot").addEventListener("change", () =>
      this.choose(-1, this.scope.nearestMoment(parseFloat(inputById("snapshot").value))));
  }

  show() {
    const scope = this.scope = new Scope(this.recording);
    const { moments } = this.recording;
    const snapshots = this.recording.snapshots.filter(({ heap }) => scope.hasHeap[heap]);
    this.dragStart = null;
    this.lanes = buildLanes(scope);
    byId("timeline-panel").hidden = !this.lanes.length;
    byId("lanes").replaceChildren(...this.lanes.map(({ node }) => node));
    byId("legend").replaceChildren(...this.lanes.flatMap(({ legend }) => legend));

    const [from, to] = [moments[scope.from], moments[scope.to]];
    this.mark(from ?? to, to);
    byId("chosen").hidden = byId("whole-run").hidden = scope.isWholeRun;
    byId("span").textContent = scope.isWholeRun ? "Click for a moment, or drag for a range."
      : from === undefined ? `Up to ${formatTime(to)}`
        : `From ${formatTime(from)} to ${formatTime(to)}`;
    const named = !scope.isWholeRun && snapshots.some(({ time }) => time === to);
    /** @type {[string, string][]} */
    const choices = snapshots.map(({ name, time }) => [String(time), name]);
    setControl("snapshot", choices.length > 0, named ? String(to) : "",
      [["", "none"], ...choices]);
  }

  /** @param {number} from @param {number} to */
  mark(from, to) {
    const chosen = byId("chosen");
    chosen.hidden = false;
    chosen.style.left = `${100 * Math.min(from, to) / this.duration}%`;
    chosen.style.width = `${100 * Math.abs(to - from) / this.duration}%`;
  }

  /**
   * The peak is a moment of its own, so choosing another one also chooses another metric.
   * @param {number} from A moment, or -1. @param {number} to @param {boolean} [isStep]
   */
  choose(from, to, isStep) {
    const { moments } = this.recording;
    const metric = state.metric !== "peak" ? state.metric : from < 0 ? "live" : "allocated";
    changeState({ metric, from: secondsText(moments[from]), to: secondsText(moments[to]) }, isStep);
  }

  /** @param {MouseEvent} event */
  timeAt({ clientX }) {
    const { left, width } = this.area.getBoundingClientRect();
    return this.duration * Math.min(1, Math.max(0, (clientX - left) / width));
  }

  /** @param {PointerEvent} event */
  onDown(event) {
    if (event.button || event.target instanceof HTMLButtonElement)
      return;
    this.dragStart = event;
    this.area.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  onMove(event) {
    const time = this.timeAt(event);
    if (this.dragStart)
      this.mark(this.timeAt(this.dragStart), time);
    showTooltip(event.clientX, event.clientY, [element("p", "name", formatTime(time)),
      ...this.lanes.flatMap(({ describe }) => describe(time))]);
  }

  /** @param {PointerEvent} event */
  onUp(event) {
    if (!this.dragStart)
      return;
    const [from, to] = [this.dragStart, event]
      .map((end) => this.scope.nearestMoment(this.timeAt(end))).sort((a, b) => a - b);
    const isDrag = Math.abs(event.clientX - this.dragStart.clientX) >= MIN_DRAG_PIXELS;
    this.choose(isDrag && from < to ? from : -1, to);
    this.show();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey)
      return;
    event.preventDefault();
    const { scope, recording: { moments } } = this;
    const moved = (/** @type {number} */ moment) =>
      scope.nearestMoment(moments[moment] + direction * this.duration / KEY_STEPS);
    if (!event.shiftKey) {
      this.choose(-1, moved(scope.to), false);
      return;
    }
    // Shift and left moves the start of the range back, and shift and right moves its end on.
    const from = scope.from < 0 ? scope.to : scope.from;
    this.choose(direction < 0 ? moved(from) : from, direction < 0 ? scope.to : moved(scope.to),
      false);
  }
}
