// Measures the time from opening each page to its content being painted, with 10,000 sessions, a 10,000-event transcript
// and a 20,000-line diff. It prints the median of three cold loads, with the CPU time of the page's main thread.
// docs/testing.md has the command.

import { callHarness, DESKTOP, runInConsole, runNamedScenario } from "./fixture.mjs";
import { addUsage, openRoute, runEditingTurn, spawnLabelledSession } from "./page-fixture.mjs";
import { createRepository } from "./session-helpers.mjs";

const SESSION_COUNT = 10_000;
const LOAD_COUNT = 3;
const COPIED_COLUMNS = {
  acp_sessions:
    "backend, agent, mode, cwd, owner, state, last_seq, created_at, updated_at, active_at, expires_at, runtime_handle, profile_json, memory_json",
  acp_events: "seq, kind, payload_json, created_at",
  acp_search_sessions: "indexed_seq, partial_word, active_at",
};

/** Copies one sleeping session, with its events and its search terms. All copies are open, which is the slowest case for a list. */
async function addSessions() {
  const original = await spawnLabelledSession("original");
  await callHarness("threadbound", "prompt", original, "do: say The aardvark is asleep.");
  await callHarness("threadbound", "sleep", original);
  await callHarness("threadbound", "search", "aardvark");
  await callHarness("kill");
  for (const [table, columns] of Object.entries(COPIED_COLUMNS)) {
    await callHarness(
      "sql",
      `WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < ${SESSION_COUNT})
       INSERT INTO ${table} (session_key, ${columns})
       SELECT printf('%012x', number), ${columns} FROM copies, ${table} WHERE session_key = '${original}'`,
    );
  }
  await callHarness(
    "sql",
    `INSERT INTO acp_search_documents
     SELECT (session_id << 32) + (document_id & 0xffffffff), after_seq, last_seq, terms
     FROM acp_search_sessions, acp_search_documents
     WHERE session_key LIKE '00000000%'
       AND document_id >> 32 = (SELECT session_id FROM acp_search_sessions WHERE session_key = '${original}');
     INSERT INTO search_index (search_index) VALUES ('rebuild');
     UPDATE acp_sessions SET dormant = 1, needs_indexing = 0 WHERE session_key LIKE '00000000%'`,
  );
  await callHarness("serve");
}

/** @param {number} fileCount @param {number} lineCount */
function generateFiles(fileCount, lineCount) {
  const lines = Array.from(
    { length: lineCount },
    (_, index) => `export const value${index} = compute("item", ${index}); // A comment.\n`,
  );
  return Object.fromEntries(
    Array.from({ length: fileCount }, (_, index) => [
      `src${fileCount}/module${index % 20}/file${index}.ts`,
      lines.join(""),
    ]),
  );
}

/** @param {import("playwright-core").Page} page @param {string} route @param {string} selector */
async function measureLoad(page, route, selector) {
  await openRoute(page, route);
  const devTools = await page.context().newCDPSession(page);
  /** @type {number[][]} */
  const [durations, cpuTimes] = [[], []];
  for (let index = 0; index < LOAD_COUNT; index++) {
    await devTools.send("Performance.enable", { timeDomain: "threadTicks" });
    await page.reload({ waitUntil: "commit" });
    await page.waitForFunction((query) => document.querySelector(query), selector);
    // `performance.now` counts from the start of the navigation.
    const measurePaint = () =>
      new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
    durations.push(Math.round(await page.evaluate(measurePaint)));
    const { metrics } = await devTools.send("Performance.getMetrics");
    cpuTimes.push(Math.round(1000 * Number(metrics.find(({ name }) => name === "TaskDuration")?.value)));
    await devTools.send("Performance.disable");
  }
  const [duration, cpuTime] = [durations, cpuTimes].map(
    (values) => values.toSorted((left, right) => left - right)[Math.floor(LOAD_COUNT / 2)],
  );
  return `${duration} ms, ${cpuTime} ms of CPU`;
}

async function runBenchmark() {
  await addUsage();
  await createRepository({ "README.md": "# Shop\n" });
  const session = await spawnLabelledSession("large", "", "--worktree");
  await runEditingTurn(session, generateFiles(1, 20_000));
  await runEditingTurn(session, generateFiles(1000, 20));
  const steps = Array.from({ length: 3400 }, (_, index) => `tool Read ${index};tool-done;say Step.`);
  await callHarness("threadbound", "prompt", session, `do: ${steps.join(";")}`);
  await addSessions();
  await runInConsole(DESKTOP, async (page) => {
    for (const [name, route, selector] of [
      ["Sidebar", "", ".sessions a"],
      ["Sessions", "sessions?state=all", ".item"],
      ["Sessions, last page", `sessions?offset=${SESSION_COUNT - 50}`, ".item"],
      ["Search that every session matches", "sessions?text=aardvark", ".item"],
      ["Transcript", `session/${session}`, "main .tool"],
      ["Review, 1 file of 20,000 lines", `review/${session}?run=1`, ".line"],
      ["Review, 1,000 files of 20 lines", `review/${session}?run=2`, ".line"],
      ["Usage", "usage", ".chart"],
      ["Health", "health", ".turns"],
      ["Worktrees", "worktrees", ".item"],
      ...["inbox", "parked", "schedules", "nodes"].map((emptyPage) => [emptyPage, emptyPage, "main .empty"]),
    ]) {
      console.error(`${name}: ${await measureLoad(page, route, selector)}`);
    }
  });
}

await runNamedScenario({ page_loads: runBenchmark });
