// The squares of a slot map, each of which stands for a range of slots.

/** @import { Heat } from "./answers.js" */
import { html } from "./dom.js";
import { NOBODY } from "./slots.js";
import { groupColour } from "./widgets.js";

/**
 * Slots have the colour of their group, and in the lower corner that of the one they go to.
 * @param {Heat[]} ranges @param {Int32Array} now @param {Int32Array} wanted
 */
export function groupCells(ranges, now, wanted) {
  let labelled = NOBODY;
  return ranges.map(({ first, last }) => {
    const [here, next] = [now.subarray(first, last + 1), wanted.subarray(first, last + 1)];
    const isMoving = here.some((group, slot) => group !== next[slot]);
    const owner = here.reduce((left, right) => (left === right ? left : NOBODY));
    const label = owner !== labelled && owner !== NOBODY && String(owner);
    labelled = owner;
    const style = `--fill: ${paint(here)}; --wanted: ${isMoving ? paint(next) : "none"}`;
    return html("span", { class: isMoving && "moving", style }, label);
  });
}

/** @param {number[]} values @param {number} most */
export const heatCells = (values, most) =>
  values.map((value) => html("span", { class: "heat", style: `--heat: ${value / (most || 1)}` }));

/** A background with a band for each run of slots in one group. @param {Int32Array} groups */
function paint(groups) {
  /** @type {string[]} */
  const bands = [];
  groups.forEach((group, slot) => {
    if (group === groups[slot + 1]) return;
    bands.push(`${groupColour(group)} 0 ${(100 * (slot + 1)) / groups.length}%`);
  });
  return `linear-gradient(90deg, ${bands.join(", ")})`;
}
