// The cluster's health and totals.

/** @import { Cluster } from "./answers.js" */
import { byId, html, show } from "./dom.js";
import * as format from "./format.js";
import { sum } from "./slots.js";
import { status } from "./widgets.js";

/** @param {Cluster} cluster */
export function showSummary(cluster) {
  const { nodes, groups, health } = cluster;
  const ready = nodes.filter((node) => node.health === "ready").length;
  const led = groups.filter((group) => group.leader !== null).length;
  const clients = sum(nodes.map((node) => node.usage?.clients ?? 0));

  document.title = `Quorate: ${health}`;
  show(byId("health"), status(health));
  show(
    byId("identity"),
    `Cluster ${cluster.id.slice(0, 8)}, seen from node ${cluster.answered_by}`,
  );
  show(
    byId("totals"),
    total("Nodes ready", `${ready} of ${nodes.length}`, ready < nodes.length),
    total("Groups led", `${led} of ${groups.length}`, led < groups.length),
    total("Keys", format.count(cluster.keys)),
    total("Data", format.bytes(cluster.bytes)),
    total("Clients", format.count(clients)),
    total("Leader balancing", cluster.balancing_paused ? "Paused" : "On"),
  );
}

/** @param {string} title @param {string} value */
const total = (title, value, isShort = false) =>
  html("div", {}, html("dt", {}, title), html("dd", { class: isShort && "warning" }, value));
