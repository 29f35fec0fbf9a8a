// Views that several pages use.

import { h } from "../../lib/view.js";
import { renderButton, renderIconButton } from "../../ui/components.js";
import { renderMarkdown } from "../../ui/markdown.js";

/** @param {Child} title @param {Child} caption @param {Child[]} children */
export function renderSection(title, caption, ...children) {
  return h("section", "section", h("header", {}, h("h2", {}, title), h("span", "muted", caption)), ...children);
}

/** @param {string} label @param {Child} value @param {Child} [caption] */
export function renderStatistic(label, value, caption) {
  return h("div", "card statistic", h("span", "muted", label), h("b", {}, value), h("small", "muted", caption));
}

/** Joins the `parts` that are not empty with dots. @param {Child[]} parts */
export function renderDetails(...parts) {
  return h(
    "span",
    "details muted",
    parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]),
  );
}

/**
 * @param {string} label @param {[value: string, label: string][]} options @param {string} selected
 * @param {(value: string) => unknown} onSelect
 */
export function renderSegments(label, options, selected, onSelect) {
  const buttons = options.map(([value, text]) =>
    renderButton(text, () => onSelect(value), { key: value, "aria-pressed": value === selected }),
  );
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/**
 * A handler is absent if there is no such page.
 * @param {string} summary @param {(() => unknown) | false} onPrevious @param {(() => unknown) | false} onNext
 */
export function renderPager(summary, onPrevious, onNext) {
  /** @param {string} label @param {(() => unknown) | false} onclick */
  const renderPageButton = (label, onclick) => {
    const changePage = () => {
      document.querySelector(".page")?.scrollTo(0, 0);
      return onclick && onclick();
    };
    return renderButton(label, changePage, { disabled: !onclick });
  };
  const buttons = (onPrevious || onNext) && [
    renderPageButton("Previous", onPrevious),
    renderPageButton("Next", onNext),
  ];
  return h("div", "pager", h("span", { class: "muted", role: "status" }, summary), buttons);
}

/** @param {string} label @param {number} value @param {number} max */
export function renderMeter(label, value, max) {
  const ratio = max > 0 ? Math.min(value / max, 1) : 1;
  const level = ratio >= 1 ? "full" : ratio >= 0.8 ? "high" : "";
  const attributes = { role: "meter", "aria-label": label, "aria-valuenow": Math.round(ratio * 100) };
  return h("div", { class: `meter ${level}`, ...attributes }, h("span", { style: `width: ${ratio * 100}%` }));
}

/** Shows the gateway's response to the last action until it is dismissed. It goes above the page's scrolling body. */
export function createResultBar() {
  let text = "";
  const dismiss = () => (text = "");
  return {
    show: (/** @type {RequestResult} */ result) => (text = result.text),
    render: () =>
      h(
        "div",
        { class: "result-bar", role: "status" },
        text && [renderMarkdown(text), renderIconButton("close", "Dismiss the result", dismiss)],
      ),
  };
}
