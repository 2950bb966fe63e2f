// The small parts that the panels share.

/** @import { Child } from "./dom.js" */
import { html, span } from "./dom.js";
import { NOBODY } from "./slots.js";

/** Groups take these in turn. Dark text can be read on each. */
const PALETTE =
  "#7aa7f5 #fba58a #52c7a5 #c9a6f2 #f3cf65 #f59ac2 #7fdbe8 #a9cf6b #d1a577 #b9c6ff".split(" ");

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
  return group === NOBODY ? "var(--no-group)" : PALETTE[(group - 1) % PALETTE.length];
}

/** @param {number} group */
export const groupName = (group) => (group === NOBODY ? "no group" : `Group ${group}`);

/** @param {number} group */
export const groupLabel = (group) =>
  html("span", { class: "swatch", style: `--colour: ${groupColour(group)}` }, groupName(group));

/** A health or a state, in the API's own word. @param {string} word */
export const status = (word) => span(`status ${TONES[word] ?? ""}`, word.replace("_", " "));

/** @param {number} fraction */
export const bar = (fraction) =>
  html("span", { class: "bar", style: `--fraction: ${Math.min(1, fraction || 0)}` });

/** A value above a remark. @param {Child} value @param {Child} remark */
export const noted = (value, remark) => span("noted", span("", value), html("small", {}, remark));

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {boolean} [isNumber]
 * @property {boolean} [isWide]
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
