// What a plan would change.

/** @import { Cluster, Plan, Share } from "./answers.js" */
/** @import { Column } from "./widgets.js" */
import { groupCells } from "./cells.js";
import { html, span } from "./dom.js";
import * as format from "./format.js";
import { owners, ownersAfter, slotCount, sum } from "./slots.js";
import { groupLabel, table } from "./widgets.js";

/** @typedef {Plan["groups"][number]} GroupChange */

/** @param {Plan} plan */
export const changesNothing = (plan) => plan.groups.length + plan.moves.length === 0;

/** @param {Plan} plan @param {Cluster} cluster */
export function describePlan(plan, cluster) {
  const nodes = table(NODE_COLUMNS, plan.nodes);
  if (changesNothing(plan)) {
    return [html("p", { class: "gist" }, "The cluster is even. There is nothing to move."), nodes];
  }
  const steps = [...plan.groups.map(groupStep), ...plan.moves.map(moveStep)];
  return [
    html("p", { class: "gist" }, gist(plan)),
    plan.moves.length > 0 && maps(plan, cluster),
    nodes,
    html(
      "details",
      {},
      html("summary", {}, format.plural(steps.length, "step")),
      html("ul", {}, ...steps),
    ),
  ];
}

/** @param {Plan} plan */
function gist({ groups, moves }) {
  const slots = sum(moves.map((move) => slotCount(move.slots)));
  const kept = groups.filter(({ before, after }) => before.length > 0 && after.length > 0);
  const copies = sum(kept.map((change) => newcomers(change).length));
  const bytes = sum([
    ...moves.map((move) => move.bytes),
    ...kept.map((change) => change.bytes * newcomers(change).length),
  ]);
  /** @type {[string, number, string][]} */
  const deeds = [
    ["creates", groups.filter(({ before }) => before.length === 0).length, "group"],
    ["merges", groups.filter(({ after }) => after.length === 0).length, "group"],
    ["moves", slots, "slot"],
    ["copies", copies, "replica"],
    ["drops", sum(kept.map((change) => leavers(change).length)), "replica"],
    ["changes", kept.filter(({ before, after }) => before[0] !== after[0]).length, "leader"],
  ];
  const words = deeds
    .filter(([, count]) => count > 0)
    .map(([verb, count, noun]) => `${verb} ${format.plural(count, noun)}`);
  const size = bytes > 0 ? ` About ${format.bytes(bytes)} of data changes place.` : "";
  return `This ${new Intl.ListFormat("en-GB").format(words)}.${size}`;
}

/** @param {Plan} plan @param {Cluster} cluster */
function maps(plan, { groups, ranges }) {
  const before = owners(groups, "slots");
  /** @param {string} title @param {Int32Array} slots */
  const figure = (title, slots) =>
    html(
      "figure",
      {},
      html("figcaption", {}, title),
      html("div", { class: "map", "aria-hidden": "true" }, ...groupCells(ranges, slots, slots)),
    );
  const after = ownersAfter(before, plan);
  return html("div", { class: "maps" }, figure("Slots now", before), figure("Afterwards", after));
}

/** @type {Column<Plan["nodes"][number]>[]} */
const NODE_COLUMNS = [
  { title: "Node", isWide: true, cell: ({ node }) => html("strong", {}, `Node ${node}`) },
  shareColumn("Slots led", "led_slots", format.count),
  shareColumn("Replicas", "replicas", format.count),
  shareColumn("Data", "bytes", format.bytes),
];

/**
 * @param {string} title @param {keyof Share} field @param {(value: number) => string} text
 * @returns {Column<Plan["nodes"][number]>}
 */
function shareColumn(title, field, text) {
  return {
    title,
    isNumber: true,
    cell: ({ before, after }) => {
      const [from, to] = [text(before[field]), text(after[field])];
      return span("", from !== to && span("former", `${from} → `), to);
    },
  };
}

/** @param {GroupChange} change */
function groupStep({ group, before, after }) {
  const place = `${after.length === 1 ? "node" : "nodes"} ${after.join(", ")}, led by ${after[0]}`;
  const step = before.length === 0 ? `is created on ${place}` : `will be on ${place}`;
  return html("li", {}, groupLabel(group), ` ${after.length === 0 ? "is merged away" : step}`);
}

/** @param {Plan["moves"][number]} move */
function moveStep({ from, to, slots, bytes }) {
  const gives = ` gives ${format.plural(slotCount(slots), "slot")} to `;
  const which = html("small", {}, ` ${format.ranges(slots)} · ${format.bytes(bytes)}`);
  return html("li", {}, groupLabel(from), gives, groupLabel(to), which);
}

/** @param {GroupChange} change */
const newcomers = ({ before, after }) => after.filter((node) => !before.includes(node));

/** @param {GroupChange} change */
const leavers = ({ before, after }) => before.filter((node) => !after.includes(node));
