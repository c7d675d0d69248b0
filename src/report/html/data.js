// The page's data, and its stacks as a trie in which parents come before their children.

/** @type {import("./types").Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const stackCount = data.stacks.frame.length;
export const parentOf = Int32Array.from(data.stacks.parent, (back, stack) => stack - back);
export const functionOf = Int32Array.from(
  data.stacks.frame, (frame, stack) => stack ? data.frames.function[frame] : -1);

// The children of a stack are firstChild[stack], then each one's nextSibling. 0 ends the list.
export const firstChild = new Int32Array(stackCount);
export const nextSibling = new Int32Array(stackCount);
for (let stack = stackCount - 1; stack > 0; stack--) {
  nextSibling[stack] = firstChild[parentOf[stack]];
  firstChild[parentOf[stack]] = stack;
}

/** Marks the stacks whose innermost function is not also among their callers. */
function findOutermostCalls() {
  const outermost = new Uint8Array(stackCount);
  const active = new Int32Array(data.functions.name.length);
  for (let stack = firstChild[0]; stack;) {
    outermost[stack] = Number(active[functionOf[stack]]++ === 0);
    let next = firstChild[stack];
    for (; !next && stack; stack = parentOf[stack]) {
      active[functionOf[stack]]--;
      next = nextSibling[stack];
    }
    stack = next;
  }
  return outermost;
}

export const isOutermostCall = findOutermostCalls();

/**
 * Marks the stacks that hold a function which passes the test.
 * @param {(fn: number) => unknown} test
 */
export function stacksThrough(test) {
  const passes = new Uint8Array(stackCount);
  for (let stack = 1; stack < stackCount; stack++)
    passes[stack] = passes[parentOf[stack]] || Number(Boolean(test(functionOf[stack])));
  return passes;
}

/** @param {number} fn -1 stands for the root. */
export function nameOf(fn) {
  return fn < 0 ? "all" : data.functions.name[fn];
}

/** Short enough for a table, and unlike any other. @param {number} fn */
export function briefNameOf(fn) {
  return data.functions.brief[fn] ?? nameOf(fn);
}

/**
 * The fullest form of the name that fits. Outer scopes go first, and at last its end.
 * @param {number} fn @param {number} room In characters.
 */
export function fittedNameOf(fn, room) {
  const gist = data.functions.gist[fn] ?? nameOf(fn);
  let label = [nameOf(fn), briefNameOf(fn), gist].find(({ length }) => length <= room) ??
    gist.replace(/(?<=\w)(?<!operator)<[^<>]*>|\[abi:\w+\]/g, "");
  while (label.length > room && label.includes("::"))
    label = label.slice(label.indexOf("::") + 2);
  return label.length > room ? `${label.slice(0, room - 1)}…` : label;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * "file:line", or the library if there is no line.
 * @param {number} frame
 */
export function placeOf(frame) {
  const { file, line, library } = data.frames;
  const path = data.paths[file[frame]];
  if (!path)
    return data.paths[library[frame]];
  return line[frame] ? `${path}:${line[frame]}` : path;
}
