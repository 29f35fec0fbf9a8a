// Renders one block of a transcript.

import { escapeInvisible, formatTimestamp } from "../lib/format.js";
import { getSessionLink } from "../lib/router.js";
import { h, memoize } from "../lib/view.js";
import { renderApproval } from "../ui/approval.js";
import { renderError } from "../ui/components.js";
import { renderDiff } from "../ui/diff.js";
import { renderMarkdown } from "../ui/markdown.js";
import { renderFileChip, renderSentFile } from "./files.js";

/** How the gateway lists a saved file at the end of a prompt. The group is the file's name. */
const ATTACHED_FILE = /(?:^|\n\n)Attached file: \/.*\/\d+-([^/\n]+)$/;
const UNIFIED_DIFF = /^--- .*\n\+\+\+ /;

/** @param {Block} block @param {string} sessionPath @returns {VirtualNode} */
export function renderBlock(block, sessionPath) {
  // An open approval also depends on its pending answer.
  if (block.kind === "approval" && !block.resolution) return { ...renderApproval(block.approval), key: block.id };
  return memoize(block.id, [block.version], () => renderContent(block, sessionPath));
}

/** @param {Block} block @param {string} sessionPath @returns {VirtualNode} */
function renderContent(block, sessionPath) {
  switch (block.kind) {
    case "prompt": {
      const { text, fileNames } = splitAttachments(block.text);
      return h(
        "div",
        "prompt",
        h("header", {}, `${block.by} · ${block.isSteer ? "steering" : formatTimestamp(block.at)}`),
        text && h("p", { tabindex: 0 }, text),
        fileNames.length > 0 &&
          h(
            "div",
            "row",
            fileNames.map((name) => renderFileChip(name)),
          ),
      );
    }
    case "text":
      return h("div", "answer", renderMarkdown(block.text));
    case "thought":
      return h("details", "thought", h("summary", {}, "Thinking"), renderMarkdown(block.text));
    case "tool":
      return renderTool(block, sessionPath);
    case "plan": {
      const steps = block.steps.map(({ status, text }) => h("li", status, renderStatusIcon(status), text));
      const completedCount = block.steps.filter((step) => step.status === "completed").length;
      return h("div", "plan", h("header", {}, `Plan · ${completedCount} of ${steps.length} done`), h("ol", {}, steps));
    }
    case "approval":
      return renderApproval(block.approval, block.resolution);
    case "file":
      return renderSentFile(block, sessionPath);
    case "notice":
      return h("div", "session-notice", renderMarkdown(block.text));
    case "fault":
      return renderError(block.fault);
    case "fork":
      return h("div", "status-line", h("a", { href: getSessionLink(block.session) }, "Forked from another session"));
    case "status":
      return h("div", "status-line", h("span", {}, block.text));
  }
}

/** @param {string} text */
export function splitAttachments(text) {
  const fileNames = [];
  for (let match; (match = ATTACHED_FILE.exec(text)); text = text.slice(0, match.index)) fileNames.unshift(match[1]);
  return { text, fileNames };
}

/** @param {Block & {kind: "tool"}} block @param {string} sessionPath */
function renderTool({ tool, status, children }, sessionPath) {
  const { title, command, input, output, exit_code: exitCode } = tool;
  const heading = [
    renderStatusIcon(status),
    h("span", "tool-title", escapeInvisible(title)),
    Boolean(exitCode) && h("span", "removed", `exit ${exitCode}`),
    status === "unfinished" && h("span", {}, "unfinished"),
  ];
  if (!command && !input && !output && children.length === 0)
    return h("div", "tool", h("div", "tool-heading", heading));
  /** @param {string} className @param {string} [text] */
  const renderText = (className, text) => text && h("pre", { class: className, tabindex: 0 }, escapeInvisible(text));
  return h(
    "details",
    "tool",
    h("summary", "tool-heading", heading),
    h(
      "div",
      "tool-body",
      renderText("command", command),
      input && UNIFIED_DIFF.test(input) ? renderDiff(input) : renderText("input", input),
      children.map((child) => renderContent(child, sessionPath)),
      renderText("output", output),
    ),
  );
}

/** @param {DisplayStatus} status */
function renderStatusIcon(status) {
  return h("span", { class: `mark ${status}`, role: "img", "aria-label": status.replace("_", " ") });
}
