// Draws the flame graph, and lets pointer and keyboard move through it. The canvas is only as tall
// as the part in view, so stacks may be of any depth.
import { baseName, briefNameOf, data, fittedNameOf, nameOf } from "./data.js";
import { byId, element, hideTooltip, showTooltip, swatch } from "./dom.js";
import { formatCount } from "./figures.js";
import { colorKey, nodeColor } from "./palette.js";
import { changeState, state } from "./state.js";
import { describeAmount, formatValue } from "./weights.js";

/** @typedef {import("./tree.js").TreeNode} TreeNode */
/** @typedef {import("./types").Weights} Weights */
/** @typedef {{node: TreeNode, row: number, x: number, width: number}} Box */
/** @typedef {{count: number, row: number, x: number, width: number}} Rest */

const ROW_HEIGHT = 20;
const MIN_BOX_WIDTH = 0.7;
const MIN_REST_WIDTH = 2;
const TOOLTIP_PLACES = 4;
const NAME_ROOM = 32; // Characters of a name that its figure may not push out.

/**
 * The zoomed node and its ancestors fill the width. Children that are too narrow to draw become one
 * rest, so that their room does not look like their parent's own.
 * @param {TreeNode} zoomed @param {number} width
 */
function layOut(zoomed, width) {
  /** @type {Box[][]} */
  const rows = zoomed.path.map((node, row) => [{ node, row, x: 0, width }]);
  /** @type {Rest[]} */
  const rests = [];
  const scale = width / zoomed.amount.size;
  for (let row = rows.length; ; row++) {
    const boxes = [];
    for (let { node, x } of rows[row - 1]) {
      let count = 0, restWidth = 0;
      for (const child of node.children) {
        const childWidth = child.amount.size * scale;
        if (childWidth >= MIN_BOX_WIDTH) {
          boxes.push({ node: child, row, x, width: childWidth });
          x += childWidth;
        } else if (childWidth) {
          count++;
          restWidth += childWidth;
        }
      }
      if (restWidth >= MIN_REST_WIDTH)
        rests.push({ count, row, x, width: restWidth });
    }
    if (!boxes.length && rests.at(-1)?.row !== row)
      return { rows, rests };
    rows.push(boxes);
  }
}

export class FlameGraph {
  canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  scroller = byId("flame-scroller");
  /** @type {Box[][]} */
  rows = [];
  /** @type {Rest[]} */
  rests = [];
  /** Under the pointer, or where the arrow keys have led. @type {Box | undefined} */
  current;
  /** @type {{weights: Weights, zoomed: TreeNode, matches: boolean[] | null} | null} */
  shown = null;

  constructor() {
    const { canvas, scroller } = this;
    canvas.addEventListener("pointermove", (event) => this.point(this.boxAt(event), event));
    canvas.addEventListener("pointerleave", () => this.point(undefined));
    canvas.addEventListener("blur", () => this.point(undefined));
    canvas.addEventListener("click", (event) => this.zoomTo(this.boxAt(event)?.node));
    canvas.addEventListener("keydown", (event) => this.onKey(event));
    canvas.addEventListener("focus", () => {
      if (canvas.matches(":focus-visible"))
        this.moveTo(this.boxOf(this.shown?.zoomed));
    });
    scroller.addEventListener("scroll", () => this.draw());
    addEventListener("resize", () => this.arrange());
  }

  /** @param {Weights} weights @param {TreeNode} root @param {boolean[] | null} matches */
  show(weights, root, matches) {
    this.shown = { weights, matches, zoomed: root.follow(state.zoom) };
    byId("unzoom").hidden = this.shown.zoomed === root;
    byId("key").replaceChildren(
      ...colorKey(weights).map(([text, color]) => swatch(text, "", color)));
    this.scroller.hidden = !root.amount.size;
    byId("nothing").hidden = !this.scroller.hidden;
    this.arrange();
  }

  arrange() {
    if (!this.shown)
      return;
    // A scroll bar may come or go with the height, which changes the width.
    for (let width = -1, tries = 0; width !== this.scroller.clientWidth && tries < 2; tries++) {
      width = this.scroller.clientWidth;
      ({ rows: this.rows, rests: this.rests } = layOut(this.shown.zoomed, width));
      byId("flame-extent").style.height = `${this.rows.length * ROW_HEIGHT}px`;
    }
    this.point(this.boxOf(this.current?.node), undefined, true);
  }

  draw() {
    const { canvas, scroller, shown } = this;
    const context = canvas.getContext("2d");
    if (!shown || !context)
      return;
    const { clientWidth, clientHeight, scrollTop } = scroller;
    canvas.width = Math.round(clientWidth * devicePixelRatio);
    canvas.height = Math.round(clientHeight * devicePixelRatio);
    canvas.style.height = `${clientHeight}px`;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(0, -Math.round(scrollTop));
    const style = getComputedStyle(canvas);
    const ink = style.color;
    context.font = `11.5px ${style.getPropertyValue("--mono")}`;
    context.textBaseline = "middle";
    const letterWidth = context.measureText("m").width;

    const zoomedRow = shown.zoomed.path.length - 1;
    const visible = this.rows.slice(Math.floor(scrollTop / ROW_HEIGHT),
      Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT));
    for (const { node, row, x, width } of visible.flat()) {
      const y = row * ROW_HEIGHT;
      context.globalAlpha = row < zoomedRow ? 0.55 : 1;
      context.fillStyle = nodeColor(node, shown.weights, shown.matches);
      context.beginPath();
      context.roundRect(x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1, width > 8 ? 3 : 0);
      context.fill();
      const room = Math.floor((width - 10) / letterWidth);
      context.fillStyle = ink;
      if (room >= 3)
        context.fillText(this.labelOf(node, room), x + 5, y + ROW_HEIGHT / 2, width - 10);
    }
    context.fillStyle = ink;
    for (const { count, row, x, width } of this.rests) {
      const label = `${formatCount(count)} more, each too narrow to draw`;
      context.globalAlpha = 0.08;
      context.fillRect(x, row * ROW_HEIGHT, width - 1, ROW_HEIGHT - 1);
      context.globalAlpha = 0.7;
      if (label.length * letterWidth <= width - 10)
        context.fillText(label, x + 5, (row + 0.5) * ROW_HEIGHT);
    }
    if (this.current) {
      const { row, x, width } = this.current;
      context.globalAlpha = 1;
      context.strokeStyle = ink;
      context.strokeRect(x + 0.5, row * ROW_HEIGHT + 0.5, Math.max(width - 2, 1), ROW_HEIGHT - 2);
    }
  }

  /** With the figure, where there is room for it. @param {TreeNode} node @param {number} room */
  labelOf(node, room) {
    const figure = this.shown ? `  ${formatValue(this.shown.weights, node.amount.value)}` : "";
    const name = fittedNameOf(node.fn, Math.min(room, Math.max(room - figure.length, NAME_ROOM)));
    return name.length + figure.length <= room ? name + figure : name;
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
  }

  /** @param {TreeNode | null | undefined} node */
  boxOf(node) {
    return node ? this.rows[node.path.length - 1]?.find((box) => box.node === node) : undefined;
  }

  /** @param {TreeNode} node @param {Weights} weights */
  describe(node, weights) {
    const lines = [
      element("p", "code name", nameOf(node.fn)),
      element("p", "", describeAmount(weights, node.amount)),
    ];
    if (!node.parent)
      return lines;
    const places = node.places();
    for (const [place, { value }] of places.slice(0, TOOLTIP_PLACES)) {
      const part = places.length > 1 ? ` · ${formatValue(weights, value)}` : "";
      lines.push(element("p", "code muted", place + part));
    }
    const library = baseName(data.paths[data.frames.library[node.frame]]);
    const notes = [
      places.length > TOOLTIP_PLACES && `${places.length - TOOLTIP_PLACES} more lines`,
      data.frames.inlined[node.frame] && "inlined",
      data.paths[data.frames.file[node.frame]] && library && `in ${library}`,
    ];
    return [...lines, element("p", "muted", notes.filter(Boolean).join(" · "))];
  }

  /**
   * @param {Box | undefined} box @param {{clientX: number, clientY: number}} [where]
   * @param {boolean} [redraw] Even if the box is the same.
   */
  point(box, where, redraw = false) {
    const weights = this.shown?.weights;
    if (box !== this.current || redraw) {
      this.current = box;
      this.draw();
    }
    byId("status").textContent = box && weights
      ? `${briefNameOf(box.node.fn)} · ${describeAmount(weights, box.node.amount)}`
      : "Click a frame to zoom in and to see its callers and callees below.";
    if (box && weights && where)
      showTooltip(where.clientX, where.clientY, this.describe(box.node, weights));
    else
      hideTooltip();
  }

  /** @param {Box | undefined} box */
  moveTo(box) {
    if (!box)
      return;
    const { scroller } = this, y = box.row * ROW_HEIGHT;
    scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, y),
      y + ROW_HEIGHT - scroller.clientHeight);
    const { left, top } = scroller.getBoundingClientRect();
    this.point(box, { clientX: left + box.x, clientY: top + y - scroller.scrollTop + 10 });
  }

  /** @param {TreeNode | undefined} node */
  zoomTo(node) {
    if (node)
      changeState({ zoom: node.zoom, chosen: node.parent ? String(node.fn) : "" });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const box = this.current ?? this.boxOf(this.shown?.zoomed);
    if (!box || event.altKey || event.ctrlKey || event.metaKey)
      return;
    const row = this.rows[box.row];
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.moveTo(row[row.indexOf(box) - 1]),
      ArrowRight: () => this.moveTo(row[row.indexOf(box) + 1]),
      ArrowUp: () => this.moveTo(this.boxOf(box.node.parent)),
      ArrowDown: () => this.moveTo(this.boxOf(box.node.children[0])),
      Enter: () => this.zoomTo(box.node),
    };
    if (Object.hasOwn(actions, event.key)) {
      event.preventDefault();
      actions[event.key]();
    }
  }
}
