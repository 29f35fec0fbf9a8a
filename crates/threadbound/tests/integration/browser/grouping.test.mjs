// Unit tests of `groupByRun`. Run with `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

const { groupByRun } = await import(
  new URL("../../../../gateway/src/api/console/assets/session/grouping.js", import.meta.url).href
);

/** @typedef {[run: string | null, kind: string, fields?: object]} EventSpec */

/** @param {EventSpec[]} specs the first has `seq` 1 */
function buildTranscript(...specs) {
  return groupByRun(
    specs.map(([run, kind, fields], index) => ({ seq: index + 1, at: index + 1, run, kind, ...fields })),
  );
}

/** @param {any[]} groups */
function listBlocks(groups) {
  return groups.map(({ blocks }) => blocks.map((/** @type {any} */ block) => block.text ?? block.status ?? block.kind));
}

/** @param {string} run @returns {EventSpec} */
const queueRun = (run) => [run, "run_queued", { text: run, by: "user" }];
/** @param {string} run @returns {EventSpec[]} */
const startRun = (run) => [queueRun(run), [run, "run_started"]];
/** @param {string} run @returns {EventSpec} */
const endRun = (run, state = "completed") => [run, "run_ended", { outcome: { state } }];
/** @param {string} run @param {string} text @returns {EventSpec} */
const sendText = (run, text) => [run, "text", { text }];
/** @param {string} id @param {string} status @param {string} [parent] @returns {EventSpec} */
const reportTool = (id, status, parent) => ["a", "tool", { tool: { id, status, parent } }];

test("a dropped prompt, a notice and a command do not split an answer", () => {
  const { groups, queued } = buildTranscript(
    ...startRun("a"),
    sendText("a", "one "),
    queueRun("b"),
    endRun("b", "cancelled"),
    sendText("a", "two "),
    [null, "notice", { text: "session" }],
    ["a", "notice", { text: "run" }],
    [null, "tuned", { text: "option", by: "user" }],
    queueRun("c"),
    ["c", "run_edited", { text: "edited" }],
    sendText("a", "three"),
  );
  assert.deepEqual(listBlocks(groups), [["a", "one two three", "run"], ["b"], ["session"], ["option (user)"]]);
  assert.deepEqual(listBlocks(queued), [["edited"]]);
});

test("a tool call or a steer splits an answer, unless its code fence is open", () => {
  for (const [before, blockCount] of /** @type {const} */ ([
    ["```js\nlet", 4],
    ["````\n```\n", 4],
    ["~~~\n```\n", 4],
    ["```js\nlet\n```\n", 5],
    ["```inline```\n", 5],
  ])) {
    const steer = /** @type {EventSpec} */ (["a", "steered", { text: "steer", by: "user" }]);
    const { groups } = buildTranscript(
      ...startRun("a"),
      sendText("a", before),
      reportTool("1", "pending"),
      steer,
      sendText("a", "after"),
    );
    assert.equal(groups[0].blocks.length, blockCount, before);
  }
});

test("changes that are reported after the next run started belong to their own run", () => {
  const changes = { files: 1 };
  const { groups } = buildTranscript(...startRun("a"), endRun("a"), ...startRun("b"), ["a", "changed", { changes }]);
  assert.deepEqual([groups[0].changes, groups[1].changes], [changes, undefined]);
});

test("nothing stays in progress after its run ends", () => {
  const [{ blocks }] = buildTranscript(
    ...startRun("a"),
    reportTool("1", "completed"),
    reportTool("2", "in_progress"),
    ["a", "plan", { steps: [{ status: "in_progress" }, { status: "pending" }] }],
    ["a", "approval_asked", { approval: { id: "q" } }],
    endRun("a", "cancelled"),
  ).groups;
  assert.deepEqual([blocks[1].status, blocks[2].status], ["completed", "unfinished"]);
  assert.deepEqual(blocks[3].steps, [{ status: "unfinished" }, { status: "pending" }]);
  assert.equal(blocks[4].resolution.by, null);
});

test("a subagent's output is nested in its tool call", () => {
  const { groups } = buildTranscript(
    ...startRun("a"),
    reportTool("1", "in_progress"),
    sendText("a", "one "),
    ["a", "subagent_text", { parent: "1", text: "nested" }],
    reportTool("2", "completed", "1"),
    sendText("a", "two"),
  );
  assert.deepEqual(listBlocks(groups), [["a", "in_progress", "one two"]]);
  assert.deepEqual(listBlocks([{ blocks: groups[0].blocks[1].children }]), [["nested", "completed"]]);
});

test("undo toggles the last changes, and undoing a rewind restores its runs", () => {
  /** @type {EventSpec} */
  const undo = [null, "notice", { text: "", undo: "applied" }];
  /** @param {number} seq @returns {EventSpec[]} */
  const rewindTo = (seq) => [[null, "rewound", { position: { seq } }], undo];
  /** @type {EventSpec[]} */
  const history = [...startRun("a"), endRun("a"), ...startRun("b"), endRun("b"), ["b", "changed", { changes: {} }]];
  const getMarks = (/** @type {EventSpec[]} */ ...specs) => {
    const [first, second] = buildTranscript(...history, ...specs).groups;
    return [first.isRewound, second.isRewound, second.isUndone].map(Boolean);
  };
  assert.deepEqual(getMarks(undo), [false, false, true]);
  assert.deepEqual(getMarks(undo, undo), [false, false, false]);
  assert.deepEqual(getMarks(...rewindTo(3)), [false, true, false]);
  assert.deepEqual(getMarks(...rewindTo(3), ...rewindTo(history.length)), [false, false, false]);
});
