// Ties the parts together: after each change of state, it redoes what depends on the change.
import { comparisonSource } from "./comparison.js";
import { connectControls, prefersDark, showCards, showFilters, showRemarks, showSwitches }
  from "./controls.js";
import { data } from "./data.js";
import { showDetails } from "./details.js";
import { byId } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { showOwners } from "./owners.js";
import { recordingSource } from "./recording.js";
import { runSearch } from "./search.js";
import { state, watchState } from "./state.js";
import { showFunctions, sumFunctions } from "./table.js";
import { Timeline } from "./timeline.js";
import { growTree } from "./tree.js";

/**
 * Returns a function that calls `work` only when its arguments differ from the last ones.
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} work
 * @returns {(...inputs: [...Inputs, ...unknown[]]) => Result}
 */
function remembered(work) {
  /** @type {{inputs: unknown[], result: Result} | undefined} */
  let last;
  return (...inputs) => {
    if (!last || inputs.some((input, index) => input !== last?.inputs[index]))
      last = { inputs, result: work(.../** @type {any} */ (inputs)) };
    return last.result;
  };
}

function startPage() {
  const { recording } = data;
  const source = recording ? recordingSource(recording) : comparisonSource(data.comparisons ?? []);
  const timeline = recording && new Timeline(recording);
  const flame = new FlameGraph();
  const cardsFor = remembered(() => {
    if (recording)
      showFilters(recording);
    timeline?.show();
    return source.cards();
  });
  const weightsFor = remembered(() => {
    const weights = source.weights();
    showRemarks(source.remarks(weights));
    byId("nothing").textContent = weights.total.size ? "" : source.whyEmpty();
    if (recording)
      showOwners(recording, weights);
    return weights;
  });
  const treeFor = remembered(growTree);
  const matchesFor = remembered(runSearch);
  const rowsFor = remembered(sumFunctions);
  const chosenFor = remembered(showFunctions);
  const detailsFor = remembered(showDetails);

  function render() {
    if (!source.metrics.includes(state.metric))
      state.metric = source.metrics[0];
    showSwitches();
    const cards = cardsFor(state.heap, state.process, state.thread, state.from, state.to);
    showCards(cards);
    const weights = weightsFor(cards, state.metric, state.count, state.width, state.allocators);
    const matches = matchesFor(weights, state.search);
    flame.show(weights, treeFor(weights, state.direction === "bottom-up"), matches);
    detailsFor(weights, chosenFor(weights, rowsFor(weights), matches, state.sort, state.chosen));
  }

  document.title = `${data.title} · cairn`;
  byId("title").textContent = byId("title").title = data.title;
  byId("facts").textContent = data.facts.join(" · ");
  connectControls(source.metrics);
  prefersDark.addEventListener("change", render);
  watchState(render);
}

startPage();
