// Asks the node about the cluster once a second, and hands the answers to the panels.

/** @import { Cluster, Operation } from "./answers.js" */
import * as api from "./api.js";
import { askForPassword, offerSignOut } from "./login.js";
import { showMap } from "./map.js";
import { showMembers } from "./members.js";
import { showOperations } from "./operations.js";
import { showOutage } from "./outage.js";
import { closeRebalance, offerRebalance } from "./rebalance.js";
import { showSummary } from "./summary.js";
import { showTraffic } from "./traffic.js";

const REFRESH_MS = 1000;
const UNAUTHORIZED = 401;

/** @type {{ cluster: Cluster, timeMs: number } | undefined} */
let last;

/** @param {[Cluster, Operation[]]} answers */
function showAnswers([cluster, operations]) {
  const isBusy = operations.some(({ state }) => state === "running");
  last = { cluster, timeMs: Date.now() };
  document.body.dataset.view = "live";
  offerSignOut();
  offerRebalance(isBusy ? "An operation is running" : undefined);
  showSummary(cluster);
  showTraffic(cluster, isBusy);
  showMap(cluster);
  showOperations(operations);
  showMembers(cluster);
}

/** @param {unknown} error */
async function showFailure(error) {
  if (error instanceof api.Refusal && error.status === UNAUTHORIZED) {
    closeRebalance();
    await askForPassword();
  } else {
    offerRebalance("The node gives no figures");
    showOutage(error, last);
  }
}

/** @type {(reason: unknown) => void} */
let endPause;
api.changes.addEventListener("change", (event) => endPause(event));

for (;;) {
  const pause = new Promise((resolve) => {
    setTimeout(resolve, REFRESH_MS);
    endPause = resolve;
  });
  await Promise.all([api.cluster(), api.operations()])
    .then(showAnswers, showFailure)
    .catch(reportError);
  await pause;
}
