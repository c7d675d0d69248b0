// The flame graph's tree, in which stacks are merged by function. A node's children are worked out
// when they are first asked for, so the cost follows what is wide enough to be seen.
import { data, firstChild, functionOf, nameOf, nextSibling, parentOf, placeOf } from "./data.js";
import { Tally, addAmount, inclusive, noAmount } from "./weights.js";

export class TreeNode {
  amount = noAmount();
  /** The stacks that end in this node's frames. @type {number[]} */
  stacks = [];
  /** For each of them, whose figures count. @type {number[]} */
  sources = [];
  /** @type {TreeNode[] | null} */
  knownChildren = null;

  /**
   * @param {import("./weights.js").Amounts} amounts @param {boolean} bottomUp
   * @param {TreeNode | null} parent @param {number} fn
   */
  constructor(amounts, bottomUp, parent, fn) {
    this.amounts = amounts;
    this.bottomUp = bottomUp;
    this.parent = parent;
    this.fn = fn;
  }

  /** @param {(stack: number, source: number) => void} visit */
  visitNextFrames(visit) {
    if (this.bottomUp && !this.parent) {
      this.amounts.size.forEach((_, stack) => visit(stack, stack));
    } else if (this.bottomUp) {
      this.stacks.forEach((stack, index) => visit(parentOf[stack], this.sources[index]));
    } else {
      for (const stack of this.parent ? this.stacks : [0]) {
        for (let child = firstChild[stack]; child; child = nextSibling[child])
          visit(child, child);
      }
    }
  }

  /** The widest first. */
  get children() {
    if (this.knownChildren)
      return this.knownChildren;
    const { amounts } = this;
    /** @type {Map<number, TreeNode>} */
    const found = new Map();
    this.visitNextFrames((stack, source) => {
      if (!stack || !(amounts.size[source] || amounts.old[source] || amounts.value[source]))
        return;
      const fn = functionOf[stack];
      let child = found.get(fn);
      if (!child)
        found.set(fn, child = new TreeNode(amounts, this.bottomUp, this, fn));
      child.stacks.push(stack);
      child.sources.push(source);
      addAmount(child.amount, amounts, source);
    });
    this.knownChildren = [...found.values()].sort(
      (a, b) => b.amount.size - a.amount.size || (nameOf(a.fn) < nameOf(b.fn) ? -1 : 1));
    return this.knownChildren;
  }

  /** From the root down to this node. */
  get path() {
    const path = [];
    for (let node = /** @type {TreeNode | null} */ (this); node; node = node.parent)
      path.push(node);
    return path.reverse();
  }

  /** One of the node's frames; the root has none. */
  get frame() {
    return data.stacks.frame[this.stacks[0]];
  }

  /** The lines of this node's function that its figures come from. */
  places() {
    /** @type {Tally<string>} */
    const places = new Tally();
    this.stacks.forEach((stack, index) =>
      places.add(placeOf(data.stacks.frame[stack]), this.amounts, this.sources[index]));
    return places.ranked().filter(([place]) => place);
  }

  /** The node that a zoom leads to, or the last one on its way. @param {string} zoom */
  follow(zoom) {
    /** @type {TreeNode} */
    let node = this;
    for (const step of zoom.split(".")) {
      const next = node.children.find(({ fn, amount }) => String(fn) === step && amount.size);
      if (!next)
        break;
      node = next;
    }
    return node;
  }

  get zoom() {
    return this.path.slice(1).map(({ fn }) => fn).join(".");
  }
}

/** @param {import("./types").Weights} weights @param {boolean} bottomUp */
export function growTree(weights, bottomUp) {
  const root = new TreeNode(bottomUp ? weights.self : inclusive(weights), bottomUp, null, -1);
  root.amount = weights.total;
  return root;
}
