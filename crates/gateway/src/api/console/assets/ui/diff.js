// Renders a short unified diff, such as that of an approval or a tool call.

import { escapeInvisible } from "../lib/format.js";
import { h, memoize } from "../lib/view.js";

/** Lines beyond this limit are rendered as plain text. */
const MAX_HIGHLIGHTED_LINES = 5000;
const HUNK_HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

/** @param {string} diff */
export function renderDiff(diff) {
  return memoize("diff", [diff], () => {
    const lines = escapeInvisible(diff).replace(/\n$/, "").split("\n");
    const plainTail = lines.slice(MAX_HIGHLIGHTED_LINES).join("\n");
    const content = [renderLines(lines.slice(0, MAX_HIGHLIGHTED_LINES)), plainTail && h("div", {}, plainTail)];
    return h("div", { class: "diff", tabindex: 0 }, h("div", {}, content));
  });
}

/** @param {string[]} lines */
function renderLines(lines) {
  // The hunk's line counts distinguish a removed line that starts with dashes from a file header.
  let [oldRemaining, newRemaining, lineNumber] = [0, 0, 0];
  return lines.map((line) => {
    const hunk = HUNK_HEADER.exec(line);
    if (hunk) {
      [oldRemaining, newRemaining, lineNumber] = [Number(hunk[2] ?? 1), Number(hunk[4] ?? 1), Number(hunk[3])];
      return h("div", "hunk", line);
    }
    const isInHunk = oldRemaining > 0 || newRemaining > 0;
    if (!isInHunk && /^(diff |index )/.test(line)) return h("div", "preamble", line);
    if (!isInHunk && /^(--- |\+\+\+ )/.test(line)) return h("div", "file", line);
    const tag = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "div";
    const isCounted = isInHunk && !line.startsWith("\\");
    if (isCounted && tag !== "ins") oldRemaining--;
    if (isCounted && tag !== "del") newRemaining--;
    return h(tag, { "data-number": isCounted && tag !== "del" && lineNumber++ }, line || " ");
  });
}
