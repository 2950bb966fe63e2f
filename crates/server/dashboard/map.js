// The slot map, by group or by heat. The pointer or the arrow keys pick a range to describe.

/** @import { Cluster, Heat } from "./answers.js" */
import { groupCells, heatCells } from "./cells.js";
import { byId, find, html, show, span } from "./dom.js";
import * as format from "./format.js";
import { owners, slotCount, sum } from "./slots.js";
import { groupLabel, groupName } from "./widgets.js";

const MAX_GROUPS_IN_KEY = 16;

/** @type {Record<string, { of: (range: Heat) => number, text: (value: number) => string }>} */
const HEATS = {
  requests: {
    of: (range) => range.requests_per_second,
    text: (value) => `${format.compact(value)} requests a second`,
  },
  memory: { of: (range) => range.bytes, text: format.bytes },
};

const map = byId("map");
const modes = find("map-modes", HTMLFormElement);

/** @type {Cluster | undefined} */
let shown;
/** @type {number | undefined} */
let picked;

/** @param {Cluster} cluster */
export function showMap(cluster) {
  shown = cluster;
  const { groups, ranges } = cluster;
  const [now, wanted] = [owners(groups, "slots"), owners(groups, "wanted_slots")];
  const heat = HEATS[String(new FormData(modes).get("mode"))];
  const values = heat ? ranges.map(heat.of) : [];
  // An even spread lies in the middle of the scale, so that only outliers look hot.
  const most = Math.max(0, ...values, (2 * sum(values)) / ranges.length);

  const cells = heat ? heatCells(values, most) : groupCells(ranges, now, wanted);
  cells.forEach((cell, index) => {
    cell.setAttribute("data-range", String(index));
    cell.classList.toggle("picked", index === picked);
  });
  show(map, ...cells);

  const key = heat ? [span("", "0"), span("ramp"), span("", heat.text(most))] : groupKey(cluster);
  const moving = now.filter((group, slot) => group !== wanted[slot]).length;
  const toMove = !heat && moving > 0 && `${format.plural(moving, "slot")} to move`;
  show(byId("map-key"), ...key, toMove && span("swatch moving", toMove));

  const range = picked === undefined ? undefined : ranges[picked];
  const hint = `Each square is ${now.length / ranges.length} slots. Point at one to see more.`;
  const text = range ? describe(range, now, wanted) : hint;
  show(byId("map-detail"), text);
  map.setAttribute("aria-valuenow", String(picked ?? 0));
  map.setAttribute("aria-valuetext", text);
}

/** @param {Cluster} cluster */
function groupKey({ groups }) {
  const owning = groups.filter((it) => slotCount(it.slots) + slotCount(it.wanted_slots) > 0);
  if (owning.length > MAX_GROUPS_IN_KEY) return [html("span", {}, `${owning.length} groups`)];
  return owning.map((group) => groupLabel(group.id));
}

/** @param {Heat} range @param {Int32Array} now @param {Int32Array} wanted */
function describe(range, now, wanted) {
  const { first, last } = range;
  const here = now.subarray(first, last + 1);
  const next = wanted.subarray(first, last + 1).filter((group, slot) => group !== here[slot]);
  const place = names(here) + (next.length > 0 ? ` → ${names(next)}` : "");
  const heats = Object.values(HEATS).map((heat) => heat.text(heat.of(range)));
  return [`Slots ${first}–${last}`, place, ...heats].join(" · ");
}

/** @param {Int32Array} groups */
const names = (groups) => [...new Set(groups)].map(groupName).join(", ");

/** @param {number | undefined} index */
function pick(index) {
  picked = index;
  if (shown) showMap(shown);
}

modes.addEventListener("change", () => pick(undefined));
map.addEventListener("focus", () => pick(picked ?? 0));
map.addEventListener("blur", () => pick(undefined));
map.addEventListener("pointerleave", () => map.matches(":focus") || pick(undefined));
map.addEventListener("pointerover", ({ target }) => {
  if (target instanceof HTMLElement && target.dataset.range) pick(Number(target.dataset.range));
});
map.addEventListener("keydown", (event) => {
  const row = getComputedStyle(map).gridTemplateColumns.split(" ").length;
  const [at, end] = [picked ?? 0, map.childElementCount - 1];
  /** @type {Record<string, number>} */
  const targets = {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - row,
    ArrowDown: at + row,
    Home: 0,
    End: end,
  };
  const target = targets[event.key];
  if (target === undefined) return;
  event.preventDefault();
  if (target >= 0 && target <= end) pick(target);
});
