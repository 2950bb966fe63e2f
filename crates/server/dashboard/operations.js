// The running operation, which can be cancelled, and those before it.

/** @import { Goal, Operation } from "./answers.js" */
import * as api from "./api.js";
import { byId, html, show } from "./dom.js";
import * as format from "./format.js";
import { slotCount } from "./slots.js";
import { bar, status } from "./widgets.js";

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const list = byId("operations");
const trouble = byId("operations-trouble");

/** @param {Operation[]} operations The newest first. */
export function showOperations(operations) {
  const none = "None yet. After a node has joined, a rebalance gives it its share.";
  show(
    list,
    ...operations.map(item),
    operations.length === 0 && html("li", { class: "none" }, none),
  );
}

/** @param {Operation} operation */
function item(operation) {
  const { id, goal, state, cause, started_ms, ended_ms, progress } = operation;
  const took = ended_ms !== null && `took ${format.duration(ended_ms - started_ms)}`;
  const times = [`#${id}`, clock.format(started_ms), took].filter(Boolean).join(" · ");
  const work = [
    tally(progress.slots_moved, progress.slots_total, "slot", "moved"),
    tally(progress.replicas_copied, progress.replicas_total, "replica", "copied"),
  ];
  return html(
    "li",
    { class: state },
    html("div", { class: "spread" }, html("strong", {}, describe(goal)), status(state)),
    html("small", {}, times),
    state === "running" && controls(operation),
    html("small", {}, work.filter(Boolean).join(" · ")),
    cause && html("p", { class: state === "failed" ? "bad" : "warning" }, cause),
  );
}

/** @param {Operation} operation */
function controls({ id, progress }) {
  const percent = Math.floor(progress.fraction * 100);
  const meter = { role: "progressbar", "aria-label": `Operation ${id}`, "aria-valuenow": percent };
  return html(
    "div",
    { class: "spread" },
    html("div", meter, bar(progress.fraction), `${percent}%`),
    html("button", { type: "button", "data-cancel": id }, "Cancel"),
  );
}

/** @param {number} done @param {number} total @param {string} noun @param {string} verb */
function tally(done, total, noun, verb) {
  const part = done === total ? "" : `${format.count(done)} of `;
  return total > 0 && `${part}${format.plural(total, noun)} ${verb}`;
}

/** @param {Goal} goal */
function describe(goal) {
  switch (goal.kind) {
    case "move_slots":
      return `Move ${format.plural(slotCount(goal.slots), "slot")} to group ${goal.to_group}`;
    case "rebalance":
      return `Rebalance by ${goal.by}`;
    case "remove_node":
      return `Remove node ${goal.node}`;
    case "repair":
      return "Rebuild lost replicas";
  }
}

list.addEventListener("click", async ({ target }) => {
  const id = target instanceof HTMLElement && target.dataset.cancel;
  if (!id) return;
  show(trouble);
  try {
    await api.cancel(id);
    byId("operations-title").focus();
  } catch (error) {
    show(trouble, `Cancelling #${id}: ${api.explain(error)}.`);
  }
});
