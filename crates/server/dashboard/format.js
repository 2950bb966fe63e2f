// Numbers as text.

/** @import { Range } from "./answers.js" */

const MAX_RANGES_SHOWN = 3;

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

export const NONE = "–";

export const count = exact.format;

/** @param {number} value */
export const compact = (value) => short.format(Math.round(value));

/** @param {number} value @param {string} noun */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, [unit, ...larger]) {
  if (value >= 999.5 && larger.length > 0) return scaled(value / step, step, larger);
  return `${rounded.format(value)} ${unit}`;
}

/** @param {number} value */
export const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @param {number | undefined} us */
export const latency = (us) => (us === undefined ? NONE : scaled(us, 1000, ["µs", "ms", "s"]));

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {Range[]} slots */
export function ranges(slots) {
  const shown = slots.slice(0, MAX_RANGES_SHOWN);
  const text = shown.map(([first, last]) => (first === last ? first : `${first}–${last}`));
  const rest = slots.length - shown.length;
  return text.join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}
