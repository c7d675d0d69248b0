// Builds the page. Text from a recording only ever becomes text nodes, never markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className)
    made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} className @param {() => void} action @param {(Node | string)[]} children */
export function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

/**
 * Replaces an element's children, and keeps the keyboard on the button with the same `data-key`.
 * @param {Element} parent @param {Node[]} children
 */
export function refill(parent, children) {
  const key = parent.contains(document.activeElement) &&
    document.activeElement?.getAttribute("data-key");
  parent.replaceChildren();
  for (const child of children)
    parent.append(child);
  for (const candidate of key ? parent.querySelectorAll("button") : []) {
    if (candidate.dataset.key === key)
      candidate.focus({ preventScroll: true });
  }
}

/**
 * Shows or hides a control with its label, and sets its value.
 * @param {string} id @param {boolean} shown @param {string} value
 * @param {[value: string, text: string][]} [options]
 */
export function setControl(id, shown, value, options) {
  const control = inputById(id);
  /** @type {HTMLElement} */ (control.parentElement).hidden = !shown;
  if (options)
    refill(control, options.map(([key, text]) => new Option(text, key)));
  control.value = value;
}

/** @param {string} text @param {string} className @param {string} [color] */
export function swatch(text, className, color) {
  const made = element("span", `swatch ${className}`, text);
  if (color)
    made.style.setProperty("--part", color);
  return made;
}

/** @param {number} x @param {number} y @param {Node[]} content */
export function showTooltip(x, y, content) {
  const gap = 14;
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const right = document.documentElement.clientWidth - width - gap;
  tooltip.style.left = `${Math.max(0, Math.min(x + gap, right))}px`;
  tooltip.style.top = `${y + gap + height > innerHeight ? y - gap - height : y + gap}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
