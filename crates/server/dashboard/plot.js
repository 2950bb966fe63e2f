// A line plot over time. The drawing stretches, so its labels are HTML.

import { html, show, span, svg } from "./dom.js";
import * as format from "./format.js";

/** Lines break where samples lie further apart than this. */
const MAX_GAP_MS = 5000;
const MIN_SPAN_MS = 30000;
const SIZE = 1000;

/** @typedef {Record<string, number | undefined>} Values By the key of their series. */
/** @typedef {{ timeMs: number, isBusy: boolean, values: Values }} Sample */
/** @typedef {{ key: string, title: string }} Series */

export class Plot {
  /** @type {Sample[]} */
  #samples = [];
  /** How far across the plot the pointer is, from 0 to 1. @type {number | undefined} */
  #pointer;

  /** @param {HTMLElement} root @param {Series[]} series @param {(value: number) => string} text */
  constructor(root, series, text) {
    this.root = root;
    this.series = series;
    this.text = text;
    root.addEventListener("pointermove", ({ target, clientX }) => {
      const box = target instanceof Element && target.closest("svg")?.getBoundingClientRect();
      this.#point(box ? (clientX - box.left) / box.width : undefined);
    });
    root.addEventListener("pointerleave", () => this.#point(undefined));
  }

  /** @param {number | undefined} pointer */
  #point(pointer) {
    this.#pointer = pointer;
    this.show(this.#samples);
  }

  /** @param {Sample[]} samples The oldest first. */
  show(samples) {
    this.#samples = samples;
    const [oldest, newest] = [samples[0], samples.at(-1)];
    if (!oldest || !newest) return;

    const spanMs = Math.max(MIN_SPAN_MS, newest.timeMs - oldest.timeMs);
    const values = this.series.flatMap(({ key }) => samples.map((it) => it.values[key] ?? 0));
    const top = roundUp(Math.max(10, ...values));
    /** @param {Sample} sample */
    const x = (sample) => Math.round(SIZE * (1 - (newest.timeMs - sample.timeMs) / spanMs));
    /** @param {number} value */
    const y = (value) => Math.round(SIZE * (1 - value / top));
    const pointer = this.#pointer;
    const read = pointer === undefined ? newest : samples.find((it) => x(it) >= pointer * SIZE);

    const bands = runs(samples, (sample) => sample.isBusy).map((run) => band(run.map(x)));
    const lines = this.series.map(({ key }) => {
      const parts = runs(samples, (sample) => sample.values[key] !== undefined).map((run) => ({
        across: run.map(x),
        points: run.map((sample) => `${x(sample)},${y(sample.values[key] ?? 0)}`).join(" "),
      }));
      const fill = parts.map(({ across, points }) => under(across, points));
      const line = parts.map(({ points }) => `M${points}h0`);
      return svg("g", { class: key }, path("fill", fill), path("line", line));
    });
    const drawing = svg(
      "svg",
      { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      path("band", bands),
      path(
        "rules",
        [0, SIZE / 2, SIZE].map((height) => `M0,${height}H${SIZE}`),
      ),
      ...lines,
      path("cursor", read && read !== newest ? [`M${x(read)},0V${SIZE}`] : []),
    );
    const scale = [top, top / 2].map((value) => span("", this.text(value)));
    show(
      this.root,
      this.#readout(read ?? newest, newest),
      html("div", { class: "scale", "aria-hidden": "true" }, ...scale, span("", "0")),
      drawing,
      html(
        "div",
        { class: "times" },
        span("", `${format.duration(spanMs)} ago`),
        bands.length > 0 && span("swatch busy-time", "during an operation"),
        span("", "now"),
      ),
    );
  }

  /** @param {Sample} sample @param {Sample} newest */
  #readout(sample, newest) {
    const readings = this.series.map(({ key, title }) => {
      const value = sample.values[key];
      const text = value === undefined ? format.NONE : this.text(value);
      return span(`reading ${key}`, html("strong", {}, text), ` ${title}`);
    });
    const age = sample !== newest && `${format.duration(newest.timeMs - sample.timeMs)} ago`;
    return html("div", { class: "readout" }, ...readings, html("small", {}, age));
  }
}

/** @param {string} kind @param {string[]} parts */
const path = (kind, parts) => svg("path", { class: kind, d: parts.join("") });

/** The area below a line. @param {number[]} across @param {string} points */
const under = (across, points) => `M${across[0]},${SIZE} ${points} ${across.at(-1)},${SIZE}Z`;

/** @param {number[]} across */
const band = (across) => under(across, `${across[0]},0 ${across.at(-1)},0`);

/** The next round number whose half is round too. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * The unbroken stretches of samples that pass a test.
 * @param {Sample[]} samples @param {(sample: Sample) => boolean} passes
 */
function runs(samples, passes) {
  /** @type {Sample[][]} */
  const found = [];
  samples.forEach((sample, index) => {
    if (!passes(sample)) return;
    const previous = samples[index - 1];
    const continues = previous && passes(previous) && sample.timeMs - previous.timeMs <= MAX_GAP_MS;
    if (continues) found.at(-1)?.push(sample);
    else found.push([sample]);
  });
  return found;
}
