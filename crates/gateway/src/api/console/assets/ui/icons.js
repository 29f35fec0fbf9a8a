// Line icons on a 16 by 16 grid.

import { h } from "../lib/view.js";

const PATHS = {
  back: "M10 3 5 8l5 5",
  notification: "M3 11.5h10l-1.25-2V6.25a3.75 3.75 0 0 0-7.5 0V9.5zM6.75 13.75h2.5",
  branch: "M4.5 2v8.5m0 0a1.75 1.75 0 1 0 .01 0M11.5 2a1.75 1.75 0 1 0 .01 0m-.01 3.5C11.5 8.5 4.5 7 4.5 10.5",
  chart: "M3 13V8m5 5V3m5 10V6",
  check: "m3 8.5 3.5 3.5L13 4.5",
  clock: "M8 2a6 6 0 1 0 .01 0M8 5v3l2 1.5",
  close: "m4 4 8 8m0-8-8 8",
  down: "M8 3v10M4 9l4 4 4-4",
  download: "M8 2v8M5 7l3 3 3-3M3 13.5h10",
  expand: "m4 6 4 4 4-4",
  file: "M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  list: "M5.5 4H14M5.5 8H14M5.5 12H14M2.5 4h.01M2.5 8h.01M2.5 12h.01",
  logout: "M6 2.5H3v11h3M7 8h7m-3-3 3 3-3 3",
  more: "M3 7.5a.5.5 0 1 0 .01 0M8 7.5a.5.5 0 1 0 .01 0M13 7.5a.5.5 0 1 0 .01 0",
  plus: "M8 3v10M3 8h10",
  pulse: "M1.5 8h3l2-5 3 10 2-5h3",
  search: "M7 2.5a4.5 4.5 0 1 0 .01 0M10.5 10.5 14 14",
  server: "M2.5 3h11v4h-11zM2.5 9h11v4h-11zM5 5h.01M5 11h.01",
  warning: "M8 2.5 14 13H2zM8 6.5v3M8 11.25h.01",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function renderIcon(name) {
  return h("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));
}
