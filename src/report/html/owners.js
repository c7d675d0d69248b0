// Which processes and threads the graph is made of. Choosing one narrows the view to it.
import { button, byId, element, refill } from "./dom.js";
import { formatCount } from "./figures.js";
import { BY_NAME, groupLabel, processLabel, threadLabel } from "./recording.js";
import { changeState } from "./state.js";
import { shareCell, valueCell } from "./table.js";
import { Tally } from "./weights.js";

/** @typedef {import("./types").Weights} Weights */

const MAX_OWNER_ROWS = 50;

/**
 * @param {"process" | "thread"} kind @param {Weights} weights
 * @param {Tally<string>} tally By the value that chooses the row.
 * @param {(value: string) => string} labelOf
 */
function showOwnerTable(kind, weights, tally, labelOf) {
  const ranked = tally.ranked();
  byId(`${kind}-panel`).hidden = ranked.length < 2;
  byId(`${kind}-count`).textContent = ranked.length > MAX_OWNER_ROWS
    ? `the largest ${MAX_OWNER_ROWS} of ${formatCount(ranked.length)}` : "";
  refill(byId(`${kind}-rows`), ranked.slice(0, MAX_OWNER_ROWS).map(([value, amount]) => {
    const link = button("clip", () => changeState({ thread: "", [kind]: value }), labelOf(value));
    return element("tr", "", element("td", "", link), valueCell(weights, amount),
      shareCell(amount.size, weights.total.size));
  }));
}

/**
 * Processes that share a name are one row, until that name is chosen.
 * @param {import("./types").Recording} recording @param {Weights} weights
 */
export function showOwners(recording, weights) {
  const { byThread } = weights;
  if (!byThread)
    return;
  const { processes, threads } = recording;
  const active = [...threads.keys()].filter((thread) => byThread.size[thread]);
  /** @type {Map<string, Set<number>>} */
  const namesakes = new Map();
  for (const thread of active) {
    const { process } = threads[thread], { name } = processes[process];
    namesakes.set(name, (namesakes.get(name) ?? new Set()).add(process));
  }

  /** @type {[Tally<string>, Tally<string>]} */
  const [processTally, threadTally] = [new Tally(), new Tally()];
  for (const thread of active) {
    const { process } = threads[thread], { name } = processes[process];
    const isGroup = namesakes.size > 1 && namesakes.get(name)?.size !== 1;
    processTally.add(isGroup ? BY_NAME + name : String(process), byThread, thread);
    threadTally.add(String(thread), byThread, thread);
  }
  showOwnerTable("process", weights, processTally, (value) => {
    const name = value.slice(BY_NAME.length);
    return value.startsWith(BY_NAME) ? groupLabel(name, namesakes.get(name)?.size ?? 0)
      : processLabel(processes[Number(value)]);
  });
  showOwnerTable("thread", weights, threadTally, (value) => threadLabel(threads[Number(value)]));
  // With one thread in each process, the second table would only repeat the first.
  const owners = new Set(active.map((thread) => threads[thread].process));
  byId("thread-panel").hidden = active.length === owners.size;
}
