// Says that the page's node gives no figures, and where else to look.

/** @import { Cluster } from "./answers.js" */
import { explain, Refusal } from "./api.js";
import { byId, html, show } from "./dom.js";
import * as format from "./format.js";
import { status } from "./widgets.js";

const MAX_OTHERS_OFFERED = 4;

/** @param {unknown} error @param {{ cluster: Cluster, timeMs: number } | undefined} last */
export function showOutage(error, last) {
  const isReached = error instanceof Refusal;
  const headline = isReached
    ? `${location.host} gives no figures: ${explain(error)}.`
    : `Cannot reach ${location.host}.`;
  const age = last && `The figures below are ${format.duration(Date.now() - last.timeMs)} old. `;

  document.title = "Quorate: no contact";
  document.body.dataset.view = last ? "stale" : "empty";
  show(byId("health"), status("unknown"));
  show(byId("outage-headline"), headline);
  show(byId("outage-age"), age, "Trying again.");
  show(byId("outage-others"), ...(last ? others(last.cluster) : []));
}

/** @param {Cluster} cluster */
function others({ nodes, answered_by }) {
  return nodes
    .filter(({ id, health }) => id !== answered_by && health !== "unreachable")
    .slice(0, MAX_OTHERS_OFFERED)
    .map((node) => html("a", { href: `http://${node.admin_address}/` }, `Open node ${node.id}`));
}
