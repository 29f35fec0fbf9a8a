// Short reports of results and errors. `ui/overlays.js` renders them.

import { redraw } from "./view.js";

const DISPLAY_DURATION_MS = 8000;
const MAX_TOASTS = 3;

/** @typedef {{id: number, content: string | UserError}} Toast */

/** @type {Set<Toast>} */
export const toasts = new Set();
let lastId = 0;

/** An error stays until it is dismissed. @param {string | UserError} content plain text, or an error */
export function showToast(content) {
  const toast = { id: ++lastId, content };
  for (const other of toasts) {
    if (toasts.size >= MAX_TOASTS || JSON.stringify(other.content) === JSON.stringify(content)) toasts.delete(other);
  }
  toasts.add(toast);
  if (typeof content === "string") setTimeout(() => dismissToast(toast), DISPLAY_DURATION_MS);
  redraw();
}

/** @param {Toast} toast */
export function dismissToast(toast) {
  toasts.delete(toast);
  redraw();
}
