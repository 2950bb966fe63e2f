// The dialog that shows a rebalance's plan, and only then lets it start.

import * as api from "./api.js";
import { byId, find, html, show } from "./dom.js";
import { changesNothing, describePlan } from "./plan.js";

const opener = find("rebalance", HTMLButtonElement);
const dialog = find("rebalance-dialog", HTMLDialogElement);
const weights = find("weights", HTMLFormElement);
const start = find("start", HTMLButtonElement);
const view = byId("plan");
const trouble = byId("plan-trouble");

/** Counts the plans asked for, so that a late answer cannot replace a newer one. */
let asked = 0;

const weight = () => String(new FormData(weights).get("by"));

/** @param {string | undefined} obstacle Why no rebalance can start now. */
export function offerRebalance(obstacle) {
  opener.disabled = obstacle !== undefined;
  opener.title = obstacle ?? "";
}

export const closeRebalance = () => dialog.close();

async function preview() {
  const turn = ++asked;
  start.disabled = true;
  show(trouble);
  show(view, html("p", { class: "gist" }, "Planning…"));
  try {
    const [plan, cluster] = await Promise.all([api.planRebalance(weight()), api.cluster()]);
    if (turn !== asked) return;
    show(view, ...describePlan(plan, cluster));
    start.disabled = changesNothing(plan);
  } catch (error) {
    if (turn !== asked) return;
    show(view);
    show(trouble, `There is no plan: ${api.explain(error)}.`);
  }
}

opener.addEventListener("click", () => {
  dialog.showModal();
  preview();
});
weights.addEventListener("change", preview);
byId("close").addEventListener("click", closeRebalance);
start.addEventListener("click", async () => {
  start.disabled = true;
  try {
    await api.rebalance(weight());
    dialog.close();
    byId("operations-title").focus();
  } catch (error) {
    const isCertain = error instanceof api.Refusal && error.status < 500;
    const outcome = isCertain ? "It has not started" : "It may have started";
    show(trouble, `${outcome}: ${api.explain(error)}.`);
    start.disabled = false;
  }
});
