// The plots of throughput and latency, whose history starts when the page is opened.

/** @import { Cluster } from "./answers.js" */
/** @import { Sample } from "./plot.js" */
import { byId } from "./dom.js";
import * as format from "./format.js";
import { Plot } from "./plot.js";

const HISTORY_MS = 5 * 60 * 1000;

const plots = [
  new Plot(byId("throughput"), [{ key: "rate", title: "requests a second" }], format.compact),
  new Plot(
    byId("latency"),
    [
      { key: "p99", title: "p99" },
      { key: "p50", title: "median" },
    ],
    format.latency,
  ),
];

/** @type {Sample[]} */
let samples = [];

/** @param {Cluster} cluster @param {boolean} isBusy Whether an operation is running. */
export function showTraffic({ requests_per_second, latency }, isBusy) {
  const timeMs = Date.now();
  const values = { rate: requests_per_second, p50: latency?.p50_us, p99: latency?.p99_us };
  samples = samples.filter((it) => it.timeMs < timeMs && timeMs - it.timeMs <= HISTORY_MS);
  samples.push({ timeMs, isBusy, values });
  for (const plot of plots) plot.show(samples);
}
