// The small parts that the panels share.

/** @import { Child } from "./dom.js" */
import { html, span } from "./dom.js";
import { CATALOG, NOBODY } from "./slots.js";

/** Keeps the hues of neighbouring ids far apart, however many there are. */
const GOLDEN_ANGLE = 137.5;

/** @type {Record<string, string>} */
const TONES = {
  healthy: "good",
  ready: "good",
  done: "good",
  running: "busy",
  degraded: "warning",
  catching_up: "warning",
  unavailable: "bad",
  unreachable: "bad",
  disk_full: "bad",
  failed: "bad",
};

/** @param {number} group */
export function groupColour(group) {
  if (group === CATALOG || group === NOBODY) return "var(--no-group)";
  const lightness = group % 2 === 0 ? 0.79 : 0.72;
  return `oklch(${lightness} 0.115 ${(120 + group * GOLDEN_ANGLE) % 360})`;
}

/** @param {number} group */
export const groupName = (group) => (group === CATALOG ? "Catalog" : `Group ${group}`);

/** @param {string} colour @param {string} text */
export const swatch = (colour, text) =>
  html("span", { class: "swatch", style: `--colour: ${colour}` }, text);

/** @param {number} group */
export const groupLabel = (group) => swatch(groupColour(group), groupName(group));

/** A health or a state, in the API's own word. @param {string} word */
export const status = (word) => span(`status ${TONES[word] ?? ""}`, word.replace("_", " "));

/** @param {number} fraction */
export const bar = (fraction) =>
  html("span", { class: "bar", style: `--fraction: ${Math.min(1, fraction || 0)}` });

/** A value above a remark. @param {Child} value @param {Child} remark */
export const noted = (value, remark) => span("noted", span("", value), html("small", {}, remark));

/**
 * @template Row
 * @typedef {{ title: string, isNumber?: boolean, isWide?: boolean, cell: (row: Row) => Child }} Column
 */

/**
 * On a narrow screen each row becomes a card, in which a wide cell has a line to itself.
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows
 */
export function table(columns, rows) {
  /** @param {Column<Row>} column */
  const style = (column) => ({ class: column.isNumber ? "number" : column.isWide && "wide" });
  const titles = columns.map((it) => html("th", { scope: "col", ...style(it) }, it.title));
  const body = rows.map((row) =>
    html(
      "tr",
      {},
      ...columns.map((it) => html("td", { "data-title": it.title, ...style(it) }, it.cell(row))),
    ),
  );
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, ...titles)),
    html("tbody", {}, ...body),
  );
}
