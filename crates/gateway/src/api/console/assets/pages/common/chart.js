// A stacked bar chart.

import { h } from "../../lib/view.js";

/** @typedef {{name: string, color: string, values: number[]}} Series `color` is a CSS custom property. */

/** Returns the smallest of 2, 4, 6, 8 and 10 times a power of ten that is at least `value`. @param {number} value */
function roundAxisMaximum(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / magnitude / 2) * 2 * magnitude;
}

/**
 * @param {object} chart
 * @param {string} chart.summary its accessible name
 * @param {string[]} chart.labels one per bar
 * @param {Series[]} chart.series
 * @param {(value: number) => string} chart.formatValue
 */
export function renderBarChart({ summary, labels, series, formatValue }) {
  const totals = labels.map((_, index) => series.reduce((sum, { values }) => sum + values[index], 0));
  const maximum = roundAxisMaximum(Math.max(...totals) || 1);
  const bars = labels.map((label, index) => {
    const parts = series.filter(({ values }) => values[index] > 0);
    const lines = parts.map(({ name, values }) => `${name}: ${formatValue(values[index])}`);
    const segments = parts.map(({ color, values }) =>
      h("span", { style: `height: ${(100 * values[index]) / maximum}%; background: var(${color})` }),
    );
    return h("div", { title: [label, ...lines].join("\n") }, segments);
  });
  const labelIndices = new Set([0, Math.floor((labels.length - 1) / 2), labels.length - 1]);
  const xTicks = [...labelIndices].map((index) => h("span", {}, labels[index]));
  const yTicks = [maximum, maximum / 2, 0].map((value) => h("span", {}, formatValue(value)));
  const plot = [h("div", "y-axis", yTicks), h("div", "bars", bars), h("div", "x-axis", xTicks)];
  return [
    h("div", { class: "chart", role: "img", "aria-label": summary }, plot),
    series.length > 1 && h("ul", "legend", series.map(renderLegendItem)),
  ];
}

/** @param {Series} series */
function renderLegendItem({ name, color }) {
  return h("li", {}, h("span", { class: "swatch", style: `background: var(${color})` }), name);
}
