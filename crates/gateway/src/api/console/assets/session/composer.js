// The message input. Its draft, and a message that the gateway has not confirmed, survive a reload.

import { runAction } from "../lib/actions.js";
import { generateIdempotencyKey } from "../lib/api.js";
import { getDraft } from "../lib/drafts.js";
import { h, redraw } from "../lib/view.js";
import { bindValue, renderActionButton, renderButton, renderIconButton } from "../ui/components.js";
import { renderMarkdown } from "../ui/markdown.js";
import { getFileSelection, uploadFiles } from "./files.js";

const GATEWAY_COMMAND = /^\s*\/acp\b/i;

/** @typedef {import("../lib/actions.js").Action} Action */

/** @type {Set<string>} The sessions that this tab is sending a message to. */
const sendingSessions = new Set();

/** @param {SessionContext} context @param {() => void} onSend */
export function createComposer(context, onSend) {
  const { key: sessionKey } = context.session;
  const draft = getDraft(`message.${sessionKey}`, { text: "", unconfirmed: /** @type {Action | null} */ (null) });
  const selection = getFileSelection(sessionKey);
  let reply = "";

  /** @param {() => Promise<Action>} getAction @param {File[]} files */
  async function sendMessage(getAction, files) {
    if (sendingSessions.has(sessionKey)) return;
    sendingSessions.add(sessionKey);
    onSend();
    try {
      draft.unconfirmed = await getAction();
      const result = await runAction(draft.unconfirmed);
      draft.text = "";
      selection.removeFiles(files);
      context.showResult(result);
    } finally {
      draft.unconfirmed = null;
      sendingSessions.delete(sessionKey);
      redraw();
    }
  }

  /** @param {boolean} isSteer */
  function sendDraft(isSteer) {
    const { text } = draft;
    const files = GATEWAY_COMMAND.test(text) ? [] : [...selection.files];
    document.getElementById("message")?.focus();
    if (!text.trim() && files.length === 0) return;
    // `messages` also accepts commands, but no files.
    const route = isSteer && !GATEWAY_COMMAND.test(text) ? "steer" : files.length > 0 ? "prompt" : "messages";
    const getAction = async () => ({
      label: `Send “${text}”`,
      path: `${context.path}/${route}`,
      body: files.length > 0 ? { text, files: await uploadFiles(files) } : { text },
      subject: `message ${sessionKey}`,
      key: generateIdempotencyKey(),
    });
    return sendMessage(getAction, files);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    // On a touch keyboard, Enter is the only way to insert a newline.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    return sendDraft(context.session.activeRun !== null && (event.ctrlKey || event.metaKey));
  }

  function renderInput() {
    const { agent, activeRun } = context.session;
    const isSending = sendingSessions.has(sessionKey);
    const placeholder = activeRun ? "Queue a prompt, or steer this turn" : `Message ${agent}, or /acp help`;
    const attributes = { id: "message", rows: 1, "aria-label": "Message", placeholder, readonly: isSending, onkeydown };
    const cancel = {
      label: "Cancel the turn",
      path: `${context.path}/cancel`,
      body: { run: activeRun },
      subject: `run ${activeRun}`,
    };
    return h(
      "div",
      { class: "composer", "aria-busy": isSending },
      selection.renderList(),
      h("textarea", { ...attributes, ...bindValue(draft, "text") }),
      h(
        "div",
        "row",
        selection.renderPicker(),
        activeRun && renderActionButton("Cancel", cancel, { class: "danger" }),
        activeRun && renderButton("Steer", () => sendDraft(true), { title: "Redirect the running turn (Ctrl+Enter)" }),
        renderButton("Send", () => sendDraft(false), { class: "primary" }),
      ),
    );
  }

  function render() {
    const dismissButton = renderIconButton("close", "Dismiss the reply", () => (reply = ""));
    return [
      h(
        "div",
        { role: "status" },
        reply && h("div", { class: "panel reply", tabindex: 0 }, renderMarkdown(reply), dismissButton),
      ),
      context.session.state !== "closed" && renderInput(),
    ];
  }

  const { unconfirmed } = draft;
  if (unconfirmed) sendMessage(async () => unconfirmed, []);
  return {
    render,
    dropAttributes: selection.dropAttributes,
    showReply: (/** @type {string} */ text) => (reply = text),
  };
}
