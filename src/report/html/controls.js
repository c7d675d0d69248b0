// The switches around the graphs, the metric cards and the remarks under them.
import { data } from "./data.js";
import { button, byId, element, inputById, refill, setControl } from "./dom.js";
import { BY_NAME, Scope, groupLabel, processLabel, threadLabel } from "./recording.js";
import { changeState, state } from "./state.js";

/** @typedef {[value: string, text: string]} Choice */

export const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function isDark() {
  return state.theme ? state.theme === "dark" : prefersDark.matches;
}

/** @param {import("./types").Card[]} cards */
export function showCards(cards) {
  refill(byId("metrics"), cards.map(({ metric, title, figure, tone, detail, notes }) => {
    const card = button("", () => changeState({ metric }), element("span", "muted", title),
      element("span", `figure ${tone ?? ""}`, figure), element("span", "muted", detail));
    const flag = element("span", "flag", "!");
    flag.title = notes.flatMap(({ level, text }) => level === "warning" ? text : []).join("\n");
    if (flag.title)
      card.prepend(flag);
    card.dataset.key = metric;
    card.setAttribute("aria-pressed", String(metric === state.metric));
    return card;
  }));
}

/** @param {import("./types").Remark[]} remarks */
export function showRemarks(remarks) {
  refill(byId("remarks"), remarks.map(({ text, hint, level }) => {
    const advice = hint ? element("span", "code", hint) : "";
    return advice && level === "info"
      ? element("details", level, element("summary", "", text), advice)
      : element("p", level, text, advice);
  }));
}

/** @param {import("./types").Recording} recording */
export function showFilters(recording) {
  const scope = new Scope(recording);
  const { heapNames, sites, cpu } = recording;
  const active = new Set([...new Set(sites.thread), ...new Set(cpu?.rows.thread)]);
  const owners = new Set([...active].map((thread) => recording.threads[thread].process));
  /** @type {Choice[]} */
  const processes = recording.processes.flatMap((process, index) =>
    owners.has(index) ? [[String(index), processLabel(process)]] : []);
  /** @type {Map<string, number>} */
  const namesakes = new Map();
  for (const { name } of recording.processes.filter((_, process) => owners.has(process)))
    namesakes.set(name, (namesakes.get(name) ?? 0) + 1);
  /** @type {Choice[]} */
  const groups = [...namesakes].flatMap(([name, count]) =>
    count > 1 && namesakes.size > 1 ? [[BY_NAME + name, groupLabel(name, count)]] : []);
  /** @type {Choice[]} */
  const threads = recording.threads.flatMap((thread, index) =>
    thread.tid && active.has(index) && scope.isChosen[thread.process]
      ? [[String(index), threadLabel(thread)]] : []);

  setControl("heap", heapNames.length > 1, scope.heapName?.name ?? "",
    heapNames.map(({ name }) => [name, name]));
  setControl("process", processes.length > 1, scope.isChosen.every(Boolean) ? "" : state.process,
    [["", `all ${processes.length}`], ...groups, ...processes]);
  setControl("thread", threads.length > 1 || scope.thread >= 0,
    scope.thread < 0 ? "" : state.thread, [["", `all ${threads.length}`], ...threads]);
}

export function showSwitches() {
  const isHeap = state.metric !== "cpu";
  document.documentElement.classList.toggle("dark", isDark());
  byId("theme").textContent = isDark() ? "Light" : "Dark";
  for (const direction of ["top-down", "bottom-up"])
    byId(direction).setAttribute("aria-pressed", String(state.direction === direction));
  setControl("count", isHeap && !data.comparisons, state.count);
  setControl("width", Boolean(data.comparisons), state.width);
  setControl("allocators", isHeap && data.stacks.blame.some(Boolean), "on");
  inputById("allocators").checked = Boolean(state.allocators);
}

function toggleTheme() {
  changeState({ theme: isDark() ? "light" : "dark" }, false);
}

/** Undoes one narrowing of the view at a time. */
function backOut() {
  if (document.activeElement === byId("timeline"))
    changeState({ from: "", to: "" });
  else
    changeState(state.zoom ? { zoom: "" } : state.search ? { search: "" } : { from: "", to: "" });
}

/** @param {KeyboardEvent} event @param {string[]} metrics */
function onShortcut(event, metrics) {
  const isTyping = event.target === byId("search") || event.target instanceof HTMLSelectElement;
  /** @type {Record<string, () => void>} */
  const actions = event.target === byId("search") ? { Enter: () => byId("flame").focus() }
    : isTyping ? {} : {
      "/": () => inputById("search").select(),
      "f": () => byId("flame").focus(),
      "b": () => byId(state.direction === "bottom-up" ? "top-down" : "bottom-up").click(),
      "m": () => changeState(
        { metric: metrics[(metrics.indexOf(state.metric) + 1) % metrics.length] }),
      "t": toggleTheme,
      "Escape": backOut,
    };
  if (Object.hasOwn(actions, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    actions[event.key]();
  }
}

/** @param {string[]} metrics */
export function connectControls(metrics) {
  for (const key of ["heap", "thread", "count", "width"])
    byId(key).addEventListener("change", () => changeState({ [key]: inputById(key).value }));
  byId("process").addEventListener("change",
    () => changeState({ process: inputById("process").value, thread: "" }));
  byId("allocators").addEventListener("change",
    () => changeState({ allocators: inputById("allocators").checked ? "shown" : "" }));
  byId("search").addEventListener("input",
    () => changeState({ search: inputById("search").value }, false));
  for (const direction of ["top-down", "bottom-up"])
    byId(direction).addEventListener("click", () => changeState({ direction, zoom: "" }));
  byId("unzoom").addEventListener("click", () => changeState({ zoom: "" }));
  byId("theme").addEventListener("click", toggleTheme);
  addEventListener("keydown", (event) => onShortcut(event, metrics));
}
