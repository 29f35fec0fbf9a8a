// Markdown, rendered and sanitised by the gateway. This is the only module that inserts a string as HTML.

import { post, sleep } from "../lib/api.js";
import { connectionEvents } from "../lib/connection.js";
import { h, redraw } from "../lib/view.js";

/** In characters. A longer text is shown as plain text. */
const MAX_BATCH_LENGTH = 1_000_000;
const MIN_RENDER_INTERVAL_MS = 40;
const MAX_RENDER_INTERVAL_MS = 1000;

const passthroughPolicy = { createHTML: (/** @type {string} */ html) => html };
const policy = globalThis.trustedTypes?.createPolicy("markdown", passthroughPolicy) ?? passthroughPolicy;

/** @type {WeakMap<Element, string>} */
const requestedTexts = new WeakMap();
/** @type {Map<Element, string>} */
const pendingTexts = new Map();
let isRendering = false;

/** Shows `text` as plain text until its HTML arrives. @param {string} text */
export function renderMarkdown(text) {
  // The key keeps the element from being reused for a `div` with virtual children.
  return h("div", "prose", h("div", { key: "markdown", onrender: (element) => requestHtml(element, text) }));
}

/** @param {Element} element @param {string} text */
function requestHtml(element, text) {
  const previousText = requestedTexts.get(element);
  if (previousText === text) return;
  requestedTexts.set(element, text);
  const isTooLong = text.length > MAX_BATCH_LENGTH;
  const isAppended = previousText !== undefined && text.startsWith(previousText);
  if (isTooLong || !isAppended || element.classList.contains("plain")) showPlainText(element, text);
  if (isTooLong) pendingTexts.delete(element);
  else pendingTexts.set(element, text);
  queueMicrotask(renderPendingTexts);
}

async function renderPendingTexts() {
  if (isRendering) return;
  isRendering = true;
  for (let isAvailable = true; isAvailable && pendingTexts.size > 0;) {
    const startedAt = performance.now();
    isAvailable = await renderBatch();
    // A streaming answer is rendered in full on each update, so throttle by the duration of the last render.
    await sleep(Math.min(Math.max(MIN_RENDER_INTERVAL_MS, performance.now() - startedAt), MAX_RENDER_INTERVAL_MS));
  }
  isRendering = false;
}

/** Returns `false` if the request failed. Its texts then stay pending. */
async function renderBatch() {
  let length = 0;
  for (const element of pendingTexts.keys()) if (!element.isConnected) pendingTexts.delete(element);
  const batch = [...pendingTexts].filter(([, text]) => (length += text.length) <= MAX_BATCH_LENGTH);
  const response = await post("/console/markdown", { texts: batch.map(([, text]) => text) }).catch(() => null);
  redraw(() =>
    batch.forEach(([element, text], index) => {
      const currentText = requestedTexts.get(element) ?? "";
      if (!response) showPlainText(element, currentText);
      else if (currentText.startsWith(text) && currentText.length <= MAX_BATCH_LENGTH) {
        showHtml(element, response.texts[index]);
      }
    }),
  );
  for (const [element, text] of batch) if (response && pendingTexts.get(element) === text) pendingTexts.delete(element);
  return response !== null;
}

/** @param {Element} element @param {string} text */
function showPlainText(element, text) {
  element.classList.add("plain");
  element.textContent = text;
}

/** @param {Element} element @param {string} html */
function showHtml(element, html) {
  element.innerHTML = policy.createHTML(html);
  element.classList.remove("plain");
  // A block that scrolls must be reachable by keyboard.
  for (const block of element.querySelectorAll("pre, table")) block.setAttribute("tabindex", "0");
  for (const code of element.querySelectorAll("code.language-diff")) {
    const lines = code.textContent.split(/(?<=\n)/).map((line) => {
      const className = { "+": "added", "-": "removed" }[line[0]] ?? "";
      return Object.assign(document.createElement("span"), { className, textContent: line });
    });
    code.textContent = "";
    for (const line of lines) code.append(line);
  }
}

connectionEvents.addEventListener("response", renderPendingTexts);
