// The changed files, as a tree of directories.

import { escapeInvisible } from "../../lib/format.js";
import { h } from "../../lib/view.js";
import { renderButton } from "../../ui/components.js";

/** @typedef {{file: DiffFile, names: string[]}} TreeEntry `names` is the rest of the file's path. */

/** @param {DiffFile} file */
export function renderLineCounts({ added, removed }) {
  return h(
    "span",
    "line-counts",
    added > 0 && h("span", "added", `+${added}`),
    removed > 0 && h("span", "removed", `−${removed}`),
  );
}

/** @param {DiffFile[]} files @param {(file: DiffFile) => unknown} onSelect */
export function renderFileTree(files, onSelect) {
  /** @param {TreeEntry} entry */
  const renderFile = ({ file, names }) => {
    const label = [h("span", `file-name file-${file.status}`, escapeInvisible(names[0])), renderLineCounts(file)];
    return h(
      "li",
      { key: file.index },
      renderButton(label, () => onSelect(file), { title: escapeInvisible(file.path) }),
    );
  };

  /** A chain of directories with one child each is one node. @param {string} name @param {TreeEntry[]} entries @returns {VirtualNode} */
  const renderDirectory = (name, entries) => {
    const children = entries.map(({ file, names }) => ({ file, names: names.slice(1) }));
    const [firstName] = children[0].names;
    if (children.every(({ names }) => names.length > 1 && names[0] === firstName)) {
      return renderDirectory(`${name}/${firstName}`, children);
    }
    const summary = h("summary", {}, escapeInvisible(name));
    return h("li", { key: `${name}/` }, h("details", { open: true }, summary, renderEntries(children)));
  };

  /** @param {TreeEntry[]} entries */
  const renderEntries = (entries) => {
    // The diff's order is kept, so that the tree and the files read in the same sequence.
    const groups = Map.groupBy(entries, ({ file, names }) => (names.length > 1 ? names[0] : file));
    const nodes = [...groups].map(([name, group]) =>
      typeof name === "string" ? renderDirectory(name, group) : renderFile(group[0]),
    );
    return h("ul", {}, nodes);
  };

  return renderEntries(files.map((file) => ({ file, names: file.path.split("/") })));
}
