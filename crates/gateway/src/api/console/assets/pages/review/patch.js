// Parses git's unified diff, which the gateway produces without renames.

const FILE_HEADER = "diff --git ";
const HUNK_HEADER = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;
/** @type {Record<string, string>} */
const ESCAPES = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** `header` is `a/NAME b/NAME`. Git quotes both halves if the name has a special character. @param {string} header */
function parsePath(header) {
  const firstHalf = header.slice(0, Math.floor(header.length / 2));
  if (!firstHalf.startsWith('"')) return firstHalf.slice("a/".length);
  return firstHalf.slice('"a/'.length, -1).replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, octals, character) => {
    if (!octals) return ESCAPES[character] ?? character;
    const bytes = octals
      .split("\\")
      .slice(1)
      .map((/** @type {string} */ digits) => parseInt(digits, 8));
    return new TextDecoder().decode(new Uint8Array(bytes));
  });
}

/** @param {DiffFile} file @param {string} line a line between a file's header and its first hunk */
function parseExtendedHeader(file, line) {
  if (line.startsWith("new file mode")) file.status = "added";
  else if (line.startsWith("deleted file mode")) file.status = "deleted";
  else if (line.startsWith("Binary files")) file.notes.push("Binary file");
  else if (!/^(index|---|\+\+\+) /.test(line)) file.notes.push(line);
}

/**
 * `notes` are the lines that belong to no file, such as the notice of a truncated diff.
 * @param {string} patch @returns {{files: DiffFile[], notes: string[]}}
 */
export function parsePatch(patch) {
  /** @type {{files: DiffFile[], notes: string[]}} */
  const { files, notes } = { files: [], notes: [] };
  let [oldNumber, newNumber] = [0, 0];
  for (const line of patch.split(/\r?\n/)) {
    const file = files.at(-1);
    const [rows, text, hunkHeader] = [file?.hunks.at(-1)?.rows, line.slice(1), HUNK_HEADER.exec(line)];
    if (line.startsWith(FILE_HEADER)) {
      const path = parsePath(line.slice(FILE_HEADER.length));
      files.push({ index: files.length, path, status: "modified", added: 0, removed: 0, notes: [], hunks: [] });
    } else if (file && hunkHeader) {
      [oldNumber, newNumber] = [Number(hunkHeader[1]), Number(hunkHeader[2])];
      file.hunks.push({ header: line, rows: [] });
    } else if (file && rows && line[0] === "+") {
      file.added++;
      rows.push({ kind: "added", text, newNumber: newNumber++ });
    } else if (file && rows && line[0] === "-") {
      file.removed++;
      rows.push({ kind: "removed", text, oldNumber: oldNumber++ });
    } else if (rows && line[0] === " ") {
      rows.push({ kind: "context", text, oldNumber: oldNumber++, newNumber: newNumber++ });
    } else if (rows && line[0] === "\\") {
      rows.push({ kind: "note", text: text.trim() });
    } else if (file && !rows && /^[^[]/.test(line)) {
      parseExtendedHeader(file, line);
    } else if (line) {
      notes.push(line);
    }
  }
  return { files, notes };
}
