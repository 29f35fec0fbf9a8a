// Files that a user attaches to a prompt, and files that an agent sent.

import { sendRequest } from "../lib/api.js";
import { formatBytes } from "../lib/format.js";
import { showToast } from "../lib/toasts.js";
import { h } from "../lib/view.js";
import { renderButton, renderIconButton } from "../ui/components.js";
import { renderIcon } from "../ui/icons.js";

// The gateway's limits.
const MAX_FILE_COUNT = 10;
const MAX_FILE_BYTES = 20 << 20;
const TRANSFER_TIMEOUT_MS = 120_000;
const OBJECT_URL_TTL_MS = 60_000;
const RASTER_IMAGE_NAME = /\.(png|jpe?g|gif|webp)$/i;

/** @type {Map<string, FileSelection>} */
const selections = new Map();

/** Returns the files attached to the draft called `name`. They are kept until the tab is reloaded. @param {string} name */
export function getFileSelection(name) {
  const selection = selections.get(name) ?? new FileSelection();
  selections.set(name, selection);
  return selection;
}

class FileSelection {
  /** @type {File[]} */
  files = [];

  /** Makes an element accept pasted and dropped files. @type {Attributes} */
  dropAttributes = {
    onpaste: (/** @type {ClipboardEvent} */ event) => {
      // Office programs copy text together with a picture of it.
      if (!event.clipboardData?.types.includes("text/rtf")) this.#receiveFiles(event, event.clipboardData);
    },
    ondrop: (/** @type {DragEvent} */ event) => this.#receiveFiles(event, event.dataTransfer),
    ondragover: (/** @type {DragEvent} */ event) =>
      event.dataTransfer?.types.includes("Files") && event.preventDefault(),
  };

  /** @param {Event} event @param {DataTransfer | null} transfer */
  #receiveFiles(event, transfer) {
    if (!transfer?.files.length) return;
    event.preventDefault();
    this.#addFiles(transfer.files);
  }

  /** @param {Iterable<File>} files */
  #addFiles(files) {
    for (const file of files) {
      const reason =
        (file.size === 0 && "It is empty.") ||
        (file.size > MAX_FILE_BYTES && `It is larger than ${formatBytes(MAX_FILE_BYTES)}.`) ||
        (this.files.length === MAX_FILE_COUNT && `A prompt can have at most ${MAX_FILE_COUNT} files.`);
      if (reason) showToast(`${file.name} was not attached. ${reason}`);
      else this.files.push(file);
    }
  }

  /** @param {File[]} files */
  removeFiles(files) {
    this.files = this.files.filter((file) => !files.includes(file));
  }

  renderPicker() {
    /** @param {{target: HTMLInputElement}} event */
    const onchange = ({ target }) => {
      this.#addFiles(target.files ?? []);
      target.value = "";
    };
    const input = h("input", {
      type: "file",
      multiple: true,
      class: "visually-hidden",
      "aria-label": "Attach files",
      onchange,
    });
    return h(
      "label",
      { class: "file-picker", title: "Attach files. You can also paste or drop them" },
      renderIcon("plus"),
      input,
    );
  }

  renderList() {
    const renderFile = (/** @type {File} */ file) =>
      renderFileChip(
        file.name,
        h("span", "muted", formatBytes(file.size)),
        renderIconButton("close", `Remove ${file.name}`, (click) => click.detail > 1 || this.removeFiles([file])),
      );
    return this.files.length > 0 && h("div", "row attachments", this.files.map(renderFile));
  }
}

/** One at a time, since the gateway bounds the request bodies that it buffers.
 * @param {File[]} files @returns {Promise<UploadedFile[]>} */
export async function uploadFiles(files) {
  const uploads = [];
  for (const file of files) {
    const request = { method: "POST", body: file, timeoutMs: TRANSFER_TIMEOUT_MS };
    const path = `/v1/files?${new URLSearchParams({ name: file.name })}`;
    uploads.push(await sendRequest(path, request, (response) => response.json()));
  }
  return uploads;
}

/** @param {string} name @param {Child[]} children */
export function renderFileChip(name, ...children) {
  return h("span", "file-chip", renderIcon("file"), h("span", "chip-name", name), ...children);
}

/** @param {Block & {kind: "file"}} block @param {string} sessionPath */
export function renderSentFile({ path, bytes, fileId }, sessionPath) {
  const name = path.split("/").at(-1) ?? path;
  // A plain link cannot send the token. The blob's type is `application/octet-stream`, so it never runs as a page.
  async function fetchObjectUrl() {
    const options = { timeoutMs: TRANSFER_TIMEOUT_MS };
    const url = URL.createObjectURL(
      await sendRequest(`${sessionPath}/files/${fileId}`, options, (response) => response.blob()),
    );
    setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_TTL_MS);
    return url;
  }
  const download = async () =>
    Object.assign(document.createElement("a"), { href: await fetchObjectUrl(), download: name }).click();
  /** @param {HTMLImageElement} image */
  const loadPreview = (image) =>
    fetchObjectUrl().then(
      (url) => (image.src = url),
      () => (image.hidden = true),
    );
  const downloadButton = renderButton(renderIcon("download"), download, {
    class: "quiet icon-button",
    "aria-label": `Download ${name}`,
  });
  return h(
    "div",
    "sent-file",
    fileId && RASTER_IMAGE_NAME.test(name) && h("img", { alt: name, onmount: loadPreview }),
    renderFileChip(name, h("span", "muted", formatBytes(bytes)), fileId && downloadButton),
  );
}
