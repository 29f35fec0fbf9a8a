// Small views that every page uses.

import { getPendingAction, runAction } from "../lib/actions.js";
import { connection } from "../lib/connection.js";
import { formatCount, formatTimestamp } from "../lib/format.js";
import { h } from "../lib/view.js";
import { renderIcon } from "./icons.js";
import { renderMarkdown } from "./markdown.js";

/**
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Attributes} [attributes] `class` is one of `primary`, `danger`, `quiet` and `link`
 */
export function renderButton(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** @param {import("./icons.js").IconName} icon @param {string} label @param {(event: MouseEvent) => unknown} onclick */
export function renderIconButton(icon, label, onclick) {
  return renderButton(renderIcon(icon), onclick, { class: "quiet icon-button", "aria-label": label, title: label });
}

/**
 * A button that runs `action`. It is guarded against mistimed clicks, and busy while the action is pending.
 * @param {Child} label
 * @param {import("../lib/actions.js").Action} action
 * @param {Attributes & {onResult?: (result: any) => unknown}} [options]
 */
export function renderActionButton(label, action, { onResult, ...attributes } = {}) {
  const identify = (/** @type {typeof action=} */ { path, body } = { label: "", path: "" }) =>
    JSON.stringify([path, body]);
  const isPending = identify(getPendingAction(action.subject ?? action.path)) === identify(action);
  // The key replaces the element when its target changes, which restarts the guard.
  const defaults = { key: identify(action), "data-guard": true, "aria-busy": isPending || undefined };
  return renderButton(label, () => runAction(action).then(onResult), { ...defaults, ...attributes });
}

/** @param {string} label @param {VirtualNode} control @param {string} [className] */
export function renderField(label, control, className = "") {
  return h("label", `field ${className}`, h("span", {}, label), control);
}

/**
 * Returns the attributes that bind an `input`, `textarea` or `select` to `state[name]`.
 * @template {object} State @param {State} state @param {keyof State} name @returns {Attributes}
 */
export function bindValue(state, name) {
  const property = typeof state[name] === "boolean" ? "checked" : "value";
  return { [property]: /** @type {any} */ (state[name]), oninput: (event) => (state[name] = event.target[property]) };
}

/** @param {Attributes} attributes @param {[value: string, label: string][]} options */
export function renderSelect(attributes, options) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { key: value, value }, label)),
  );
}

/** @param {string} state @param {boolean} [isStale] */
export function renderState(state, isStale = false) {
  if (!isStale) return h("span", `state ${state}`, state);
  return h("span", { class: "state unknown", title: `Last confirmed as ${state}` }, "unknown");
}

/** @param {UserError} error */
export function renderError({ code, cause, fix, detail }) {
  return h(
    "div",
    "fault",
    code && h("span", "code", code),
    renderMarkdown(cause),
    fix && renderMarkdown(fix),
    detail && h("pre", { tabindex: 0 }, detail),
  );
}

/**
 * Renders `resource` with `renderData`, or its loading state or error. Stale data is labelled.
 * @template Data @param {import("../lib/resource.js").Resource<Data>} resource @param {(data: Data) => Child} renderData
 * @returns {Child}
 */
export function renderResource(resource, renderData) {
  const error = resource.error ?? connection.error;
  if (resource.data === undefined || resource.isMissing) {
    return error ? renderError(error) : h("p", { class: "loading", role: "status" }, "Loading…");
  }
  return [renderStaleNote(resource), renderData(resource.data)];
}

/** @param {import("../lib/resource.js").Resource<unknown>} resource */
export function renderStaleNote({ isStale, confirmedAt, error = connection.error }) {
  const cause = error?.cause ?? "The gateway is slow to respond.";
  return isStale && h("p", "stale-note", `Last confirmed at ${formatTimestamp(confirmedAt)}. ${cause}`);
}

/** @param {Child} title @param {Child[]} children */
export function renderPageHeader(title, ...children) {
  const backLink = h("a", { class: "back", href: "#/", "aria-label": "Back to the sessions" }, renderIcon("back"));
  return h("header", "page-header", backLink, h("h1", { tabindex: -1 }, title), ...children);
}

/** The scrolling body of a page. @param {Child[]} children */
export function renderPageBody(...children) {
  return h("div", { class: "page", tabindex: 0 }, h("div", "column", ...children));
}

/** @param {string} title @param {string} text @param {Child[]} children */
export function renderEmptyState(title, text, ...children) {
  return h("div", "empty", h("h2", {}, title), h("p", {}, text), ...children);
}

export function renderBrand() {
  return h("a", { class: "brand", href: "#/" }, h("img", { src: "/console/icon.svg", alt: "" }), "threadbound");
}

/** @param {{files: number, added: number, removed: number}} changes */
export function renderDiffStat({ files, added, removed }) {
  const lineCounts = [h("span", "added", `+${added}`), h("span", "removed", `−${removed}`)];
  return h("span", "diff-stat", formatCount(files, "file"), lineCounts);
}
