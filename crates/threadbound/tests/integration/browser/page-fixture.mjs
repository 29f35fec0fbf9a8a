// Helpers for the tests of the pages other than a session's.

import assert from "node:assert/strict";

import { callHarness, DESKTOP, PHONE, runInConsole } from "./fixture.mjs";
import { writeFiles } from "./session-helpers.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** Opens the console at desktop and at phone width. @param {(pages: Page[]) => Promise<void>} scenario */
export function runOnBothDevices(scenario) {
  const locale = "en-US";
  return runInConsole({ ...DESKTOP, locale }, (desktop) =>
    runInConsole({ ...PHONE, locale }, (phone) =>
      scenario([desktop, phone]).catch(async (error) => {
        for (const page of [desktop, phone]) console.error((await page.locator("body").ariaSnapshot()).slice(0, 3000));
        throw error;
      }),
    ),
  );
}

/** @param {Page} page @param {string} name the start of a sidebar link's name */
export async function navigateTo(page, name) {
  const sidebar = page.getByRole("navigation");
  if (!(await sidebar.isVisible())) await page.getByLabel("Back to the sessions").click();
  await sidebar.getByRole("link", { name: new RegExp(`^${name}`) }).click();
  await page.locator("main h1", { hasText: name }).waitFor();
}

/** @param {Page} page @param {string} route */
export function openRoute(page, route) {
  return page.evaluate((hash) => {
    if (location.hash === hash) return;
    location.hash = hash;
    return new Promise((resolve) => addEventListener("hashchange", () => resolve(undefined), { once: true }));
  }, `#/${route}`);
}

/**
 * Returns the key of the new session, without waiting for its turn.
 * @param {string} label @param {string} [prompt] @param {string[]} options
 */
export async function spawnLabelledSession(label, prompt, ...options) {
  const { session } = JSON.parse(
    (await callHarness("threadbound", "spawn", "--json", "--label", label, ...options)).split("\n")[0],
  );
  assert.ok(session, `session ${label} did not start`);
  if (prompt) await callHarness("threadbound", "prompt", session, "--no-wait", prompt);
  return String(session);
}

/** Runs a turn that writes `files`. @param {string} session @param {Record<string, string>} files */
export async function runEditingTurn(session, files) {
  const directory = `${await callHarness("directory")}/edits-${crypto.randomUUID()}`;
  writeFiles(directory, files);
  await callHarness("threadbound", "prompt", session, `do: pause 20; shell cp -R ${directory}/. .`);
  // It waits for the turn's snapshot, which must not see the next turn's files.
  await callHarness("threadbound", "diff", session);
}

/** Adds 30 days of usage by three agents, and two budgets. */
export async function addUsage() {
  await callHarness(
    "sql",
    `WITH RECURSIVE days(age) AS (SELECT 0 UNION ALL SELECT age + 1 FROM days WHERE age < 29),
       spenders(user_id, project, agent, weight) AS (
         VALUES ('discord:1', 'shop', 'claude', 3), ('discord:2', 'docs', 'codex', 2), ('local', '', 'gemini', 1))
     INSERT INTO acp_ledger
     SELECT date('now', -age || ' days'), user_id, project, agent, 'USD', '', weight * 100000 * (1 + age * 7 % 5),
       weight * 1000000 * (1 + age * 7 % 5)
     FROM days, spenders`,
  );
  const budgets = { team: { cost: 1000 }, codex: { agent: "codex", period: "day", cost: 2 } };
  await callHarness("configure", "acp.budgets", JSON.stringify(budgets));
  await callHarness("threadbound", "reload");
}

/** A fleet needs PostgreSQL, so the nodes page gets these responses instead. @param {Page} page */
export async function mockFleet(page) {
  const common = { capacity: 8, version: "0.1.0", draining: false };
  const nodes = [
    { ...common, name: "east", present: true, lapsedMs: 0, liveSessions: 5, duties: ["discord", "schedules"] },
    { ...common, name: "west", present: false, lapsedMs: 300_000, liveSessions: 1, duties: [] },
  ];
  await page.route("**/v1/nodes", (route) => route.fulfill({ json: { nodes } }));
  await page.route("**/v1/nodes/*/*", (route) => {
    const [name, verb] = route.request().url().split("/").slice(-2);
    const index = nodes.findIndex((node) => node.name === name);
    if (verb === "forget") nodes.splice(index, 1);
    else nodes[index].draining = verb === "drain";
    return route.fulfill({ json: { text: `Applied ${verb} to ${name}.` } });
  });
}
