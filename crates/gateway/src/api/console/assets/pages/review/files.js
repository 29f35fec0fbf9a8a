// The lines of the changed files, with their comments. Files and rows are rendered as they approach the viewport, so
// the size of a diff hardly affects the time to show it.

import { escapeInvisible } from "../../lib/format.js";
import { h, memoize, redraw } from "../../lib/view.js";
import { bindValue, renderButton } from "../../ui/components.js";
import { renderIcon } from "../../ui/icons.js";
import { deleteComment, formatLineRange, getAnchor } from "./comments.js";
import { tokenizeLines } from "./syntax.js";
import { renderLineCounts } from "./tree.js";

const CHUNK_ROW_COUNT = 50;
/** The height of a file's header, in rows. */
const HEADER_ROW_COUNT = 2;
/** A diff up to this size is rendered whole, so that the browser's search covers it. */
const MAX_EAGER_ROW_COUNT = 1000;
const MAX_EAGER_FILE_COUNT = 30;
const MAX_COMMENT_ROWS = 500;
/** @type {Record<string, string>} */
const CODE_TAGS = { added: "ins", removed: "del" };

/** @typedef {{header?: string, rows: DiffRow[], isVisible: boolean}} Chunk */
/** @typedef {{file: DiffFile, chunks: Chunk[], isCollapsed: boolean, isVisible: boolean}} FileState */

export class FileList {
  /** @type {FileState[]} */
  #states;
  #draft;
  #source;
  /** @type {WeakMap<Element, {isVisible: boolean}>} */
  #itemsByPlaceholder = new WeakMap();
  /** @type {IntersectionObserver | undefined} */
  #observer;
  /** @type {{file: DiffFile, row: DiffRow} | undefined} Where a click with Shift starts its range. */
  #rangeStart;

  /** @param {DiffFile[]} files @param {import("./comments.js").ReviewDraft} draft @param {string} source */
  constructor(files, draft, source) {
    this.#states = files.map((file) => ({
      file,
      chunks: file.hunks.flatMap(splitHunk),
      isCollapsed: false,
      isVisible: false,
    }));
    const chunks = this.#states.flatMap((state) => state.chunks);
    const isSmall = chunks.reduce((sum, { rows }) => sum + rows.length, 0) <= MAX_EAGER_ROW_COUNT;
    for (const chunk of isSmall ? chunks : chunks.slice(0, 1)) chunk.isVisible = true;
    for (const state of isSmall ? this.#states : this.#states.slice(0, MAX_EAGER_FILE_COUNT)) state.isVisible = true;
    this.#draft = draft;
    this.#source = source;
  }

  /** @param {DiffFile} file */
  reveal(file) {
    Object.assign(this.#states[file.index], { isCollapsed: false, isVisible: true });
    redraw(() => {
      const section = document.getElementById(`file-${file.index}`);
      section?.scrollIntoView();
      section?.querySelector("button")?.focus({ preventScroll: true });
    });
  }

  /** @param {DiffFile[]} files those that pass the filter */
  render(files) {
    const commentsByPath = Map.groupBy(this.#draft.comments, ({ path }) => path);
    return files.map((file) => {
      const [state, comments] = [this.#states[file.index], commentsByPath.get(file.path) ?? []];
      const commentsKey = comments.map(({ anchor, rows }) => anchor + rows.length).join();
      const visibleCount = state.chunks.filter(({ isVisible }) => isVisible).length;
      return memoize(file.index, [state, state.isVisible, state.isCollapsed, commentsKey, visibleCount], () =>
        this.#renderFile(state, comments, commentsKey),
      );
    });
  }

  /** @param {FileState} state @param {ReviewComment[]} comments @param {string} commentsKey */
  #renderFile(state, comments, commentsKey) {
    const { file, chunks, isCollapsed } = state;
    if (!state.isVisible)
      return this.#renderPlaceholder(
        state,
        chunks.reduce((sum, chunk) => sum + countRows(chunk), HEADER_ROW_COUNT),
      );
    const toggle = renderButton(
      [renderIcon("expand"), h("code", {}, escapeInvisible(file.path))],
      () => (state.isCollapsed = !isCollapsed),
      { "aria-expanded": !isCollapsed },
    );
    const notes = file.notes.length + chunks.length > 0 ? file.notes : ["Empty file"];
    return h(
      "section",
      { id: `file-${file.index}`, class: "diff-file", onkeydown: moveLineFocus },
      h(
        "header",
        {},
        h("h2", {}, toggle),
        file.status !== "modified" && h("span", "muted", file.status),
        renderLineCounts(file),
      ),
      !isCollapsed && [
        notes.map((note) => h("p", "hunk-header", escapeInvisible(note))),
        chunks.map((chunk, index) =>
          memoize(index, [chunk, chunk.isVisible && commentsKey], () => this.#renderChunk(file, chunk, comments)),
        ),
      ],
    );
  }

  /** @param {DiffFile} file @param {Chunk} chunk @param {ReviewComment[]} comments */
  #renderChunk(file, chunk, comments) {
    const { header, rows, isVisible } = chunk;
    if (!isVisible) return this.#renderPlaceholder(chunk, countRows(chunk));
    const tokens = tokenizeRows(file.path, rows);
    const commentedAnchors = new Set(
      comments.flatMap((comment) => comment.rows.map((row) => getAnchor(file.path, row))),
    );
    const renderedRows = rows.map((row) => {
      if (row.kind === "note") return h("p", "hunk-header", row.text);
      const anchor = comments.length > 0 ? getAnchor(file.path, row) : "";
      const comment = comments.find((candidate) => candidate.anchor === anchor);
      const code = tokens.get(row)?.map(({ text, kind }) => (kind ? h("span", `token-${kind}`, text) : text));
      const className = `line line-${row.kind}${commentedAnchors.has(anchor) ? " commented" : ""}`;
      return [
        h("div", className, this.#renderGutter(file, row), h(CODE_TAGS[row.kind] ?? "span", "code", code)),
        comment && this.#renderComment(comment),
      ];
    });
    return h("div", "chunk", header && h("p", "hunk-header", escapeInvisible(header)), renderedRows);
  }

  /** Each file has one tab stop, and the arrow keys move between its lines. @param {DiffFile} file @param {DiffRow} row */
  #renderGutter(file, row) {
    return renderButton(undefined, (click) => this.#addComment(file, row, click.shiftKey), {
      class: "gutter",
      tabindex: row === file.hunks[0].rows[0] ? 0 : -1,
      "aria-label": `Comment on ${formatLineRange([row])}`,
      "data-old": row.oldNumber,
      "data-new": row.newNumber,
    });
  }

  /** @param {ReviewComment} comment */
  #renderComment(comment) {
    const label = `Your comment on ${formatLineRange(comment.rows)}`;
    /** @param {KeyboardEvent & {currentTarget: Element}} event */
    const onkeydown = (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      event.currentTarget.previousElementSibling?.querySelector("button")?.focus();
      if (!comment.text.trim()) deleteComment(this.#draft, comment);
    };
    const editor = h("textarea", { "aria-label": label, "data-anchor": comment.anchor, ...bindValue(comment, "text") });
    const deleteButton = renderButton("Delete", (click) => click.detail < 2 && deleteComment(this.#draft, comment), {
      class: "link",
    });
    return h(
      "div",
      { class: "line-comment", onkeydown },
      h("div", "spread", h("span", "muted", label), deleteButton),
      editor,
    );
  }

  /** @param {DiffFile} file @param {DiffRow} row @param {boolean} extendsRange */
  #addComment(file, row, extendsRange) {
    const start = extendsRange && this.#rangeStart?.file === file ? this.#rangeStart.row : row;
    const hunkRows = file.hunks.find(({ rows }) => rows.includes(row))?.rows ?? [];
    const [first, last] = [hunkRows.includes(start) ? start : row, row]
      .map((end) => hunkRows.indexOf(end))
      .toSorted((left, right) => left - right);
    const rows = hunkRows.slice(Math.max(first, last + 1 - MAX_COMMENT_ROWS), last + 1);
    const anchor = getAnchor(file.path, hunkRows[last]);
    // The range takes over the comments that it covers, with their text.
    const coveredAnchors = new Set(rows.map((covered) => getAnchor(file.path, covered)));
    const covered = this.#draft.comments.filter((comment) => coveredAnchors.has(comment.anchor));
    if (extendsRange || covered.length === 0) {
      const text = covered
        .map((comment) => comment.text)
        .filter(Boolean)
        .join("\n");
      const others = this.#draft.comments.filter((comment) => !covered.includes(comment));
      this.#draft.comments = [...others, { anchor, path: file.path, source: this.#source, rows, text }];
    }
    this.#rangeStart = { file, row: start };
    redraw(() => [...document.querySelectorAll("textarea")].find(({ dataset }) => dataset.anchor === anchor)?.focus());
  }

  /** @param {{isVisible: boolean}} item a file or a chunk @param {number} rowCount */
  #renderPlaceholder(item, rowCount) {
    const onmount = (/** @type {Element} */ element) => this.#observe(element, item);
    return h("div", { class: "diff-placeholder", style: `--row-count: ${rowCount}`, onmount });
  }

  /** @param {Element} placeholder @param {{isVisible: boolean}} item */
  #observe(placeholder, item) {
    const options = { root: placeholder.closest(".diff-files"), rootMargin: "100% 0px" };
    this.#observer ??= new IntersectionObserver((entries, observer) => {
      for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
        Object.assign(this.#itemsByPlaceholder.get(target) ?? {}, { isVisible: true });
        observer.unobserve(target);
        redraw();
      }
    }, options);
    this.#itemsByPlaceholder.set(placeholder, item);
    this.#observer.observe(placeholder);
  }
}

/** @param {Chunk} chunk */
function countRows({ header, rows }) {
  return rows.length + (header ? 1 : 0);
}

/** @param {DiffFile["hunks"][number]} hunk @returns {Chunk[]} */
function splitHunk({ header, rows }) {
  return Array.from({ length: Math.ceil(rows.length / CHUNK_ROW_COUNT) }, (_, index) => ({
    header: index === 0 ? header : undefined,
    rows: rows.slice(index * CHUNK_ROW_COUNT, (index + 1) * CHUNK_ROW_COUNT),
    isVisible: false,
  }));
}

/** Tokenizes the old and the new version separately, since only each by itself is valid code.
 * @param {string} path @param {DiffRow[]} rows */
function tokenizeRows(path, rows) {
  const versions = [
    rows.filter((row) => row.oldNumber !== undefined),
    rows.filter((row) => row.newNumber !== undefined),
  ];
  const entries = versions.flatMap((version) => {
    const tokensByLine = tokenizeLines(
      path,
      version.map(({ text }) => escapeInvisible(text)),
    );
    return version.map((row, index) => /** @type {const} */ ([row, tokensByLine[index]]));
  });
  return new Map(entries);
}

/** @param {KeyboardEvent & {currentTarget: Element}} event */
function moveLineFocus(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || !(event.target instanceof Element) || !event.target.matches(".gutter")) return;
  event.preventDefault();
  const gutters = [...event.currentTarget.querySelectorAll(".gutter")];
  const next = gutters[gutters.indexOf(event.target) + step];
  if (next instanceof HTMLElement) next.focus();
}
