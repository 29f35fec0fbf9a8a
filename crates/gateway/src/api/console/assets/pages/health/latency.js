// Plots the latency histograms of `/metrics`.

import { formatDuration } from "../../lib/format.js";
import { h } from "../../lib/view.js";
import { renderBarChart } from "../common/chart.js";

const HISTOGRAMS = { queue_wait_seconds: "Queue wait", turn_seconds: "Turn", delivery_lag_seconds: "Delivery" };

/** @param {string} metrics in the Prometheus text format */
export function renderLatencyCharts(metrics) {
  const cards = Object.entries(HISTOGRAMS).map(([name, label]) => renderHistogram(metrics, name, label));
  return h("div", "grid wide", cards);
}

/** @param {string} metrics @param {string} name @param {string} label */
function renderHistogram(metrics, name, label) {
  const buckets = [...metrics.matchAll(new RegExp(`^threadbound_${name}_bucket\\{le="(.*)"\\} (\\d+)$`, "gm"))];
  const totalSeconds = Number(new RegExp(`^threadbound_${name}_sum (.*)$`, "m").exec(metrics)?.[1]);
  const count = Number(buckets.at(-1)?.[2]);
  const summary = count > 0 ? `mean ${formatDuration(totalSeconds / count)}` : "none yet";
  const labels = buckets.map(([, limit]) => (Number(limit) ? `≤ ${formatDuration(Number(limit))}` : "longer"));
  // The buckets are cumulative.
  const values = buckets.map((bucket, index) => Number(bucket[2]) - Number(buckets[index - 1]?.[2] ?? 0));
  const series = [{ name: "Count", color: "--series-1", values }];
  return h(
    "figure",
    "card small-chart",
    h("figcaption", {}, h("span", "muted", label), h("strong", {}, summary)),
    renderBarChart({ summary: `${label}: ${summary}`, labels, series, formatValue: String }),
  );
}
