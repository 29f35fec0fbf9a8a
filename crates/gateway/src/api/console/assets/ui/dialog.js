// The modal dialog. At most one is open.

import { runAction } from "../lib/actions.js";
import { ApiError } from "../lib/api.js";
import { h, redraw } from "../lib/view.js";
import { renderButton, renderError, renderIconButton } from "./components.js";

/** @typedef {import("../lib/actions.js").Action} Action */
/** @typedef {{close: () => void, signal: AbortSignal}} Dialog `signal` is aborted when it closes. */

/** @type {{id: number, title: string, className: string, view: View, close: () => void} | undefined} */
let currentDialog;
let lastId = 0;

/**
 * Keep a form's state in `getDraft`, so that it survives Escape.
 * @param {string} title @param {(dialog: Dialog) => View} createView @param {string} [className]
 */
export function openDialog(title, createView, className = "") {
  closeDialog();
  const controller = new AbortController();
  const close = () => {
    if (controller.signal.aborted) return;
    controller.abort();
    // The browser returns the focus to the opener.
    document.querySelector("dialog")?.close();
    currentDialog = undefined;
    redraw();
  };
  currentDialog = { id: ++lastId, title, className, close, view: createView({ close, signal: controller.signal }) };
  redraw();
}

export function closeDialog() {
  currentDialog?.close();
}

export function isDialogOpen() {
  return currentDialog !== undefined;
}

/** Everything outside a modal dialog is inert, so it contains the `overlays`. @param {Child} overlays */
export function renderDialog(overlays) {
  if (!currentDialog) return overlays;
  const { id, title, className, view, close } = currentDialog;
  return h(
    "dialog",
    { key: id, class: className, "aria-label": title, onmount: (element) => element.showModal(), onclose: close },
    h("header", {}, h("h2", {}, title), renderIconButton("close", "Dismiss", close)),
    view(),
    overlays,
  );
}

/**
 * Opens a form that runs one action. The gateway's error is shown in the form, and dismissing it withdraws the action.
 * @param {object} form
 * @param {string} form.title
 * @param {string} form.submitLabel
 * @param {View} form.renderFields
 * @param {() => Action | Promise<Action>} form.getAction
 * @param {(result: any) => unknown} [form.onResult]
 * @param {boolean} [form.isDestructive]
 */
export function openActionDialog({ title, submitLabel, renderFields, getAction, onResult, isDestructive = false }) {
  openDialog(title, ({ close, signal }) => {
    /** @type {UserError | undefined} */
    let fault;
    let isPending = false;

    /** @param {Event} event */
    async function submit(event) {
      event.preventDefault();
      if (isPending) return;
      [isPending, fault] = [true, undefined];
      try {
        const result = await runAction({ ...(await getAction()), signal });
        close();
        await onResult?.(result);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        fault = error.fault;
      } finally {
        isPending = false;
      }
    }

    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event);
    const submitAttributes = { class: isDestructive ? "danger" : "primary", "data-guard": isDestructive };
    return () =>
      h(
        "form",
        { class: "form", onsubmit: submit, onkeydown },
        renderFields(),
        fault && h("div", { role: "alert" }, renderError(fault)),
        h(
          "div",
          "row end",
          renderButton("Go back", close, { autofocus: isDestructive }),
          h("button", { ...submitAttributes, "aria-busy": isPending || undefined }, submitLabel),
        ),
      );
  });
}

/**
 * Asks before a destructive action.
 * @param {string} title @param {string} consequences @param {string} submitLabel
 * @param {Action} action @param {(result: any) => unknown} [onResult]
 */
export function confirmAction(title, consequences, submitLabel, action, onResult) {
  const renderFields = () => h("p", {}, consequences);
  openActionDialog({ title, submitLabel, renderFields, getAction: () => action, onResult, isDestructive: true });
}
