// Counts slots, and finds their owners.

/** @import { Group, Plan, Range } from "./answers.js" */

const SLOT_COUNT = 16384;

/** Stands for a slot that no group reports, as while it is handed over. */
export const NOBODY = -1;

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {Range[]} slots */
export const slotCount = (slots) => sum(slots.map(([first, last]) => last - first + 1));

/** The group of each slot. @param {Group[]} groups @param {"slots" | "wanted_slots"} which */
export function owners(groups, which) {
  const bySlot = new Int32Array(SLOT_COUNT).fill(NOBODY);
  for (const group of groups) assign(bySlot, group[which], group.id);
  return bySlot;
}

/** @param {Int32Array} before @param {Plan} plan */
export function ownersAfter(before, plan) {
  const bySlot = before.slice();
  for (const move of plan.moves) assign(bySlot, move.slots, move.to);
  return bySlot;
}

/** @param {Int32Array} bySlot @param {Range[]} slots @param {number} group */
function assign(bySlot, slots, group) {
  for (const [first, last] of slots) bySlot.fill(group, first, last + 1);
}
