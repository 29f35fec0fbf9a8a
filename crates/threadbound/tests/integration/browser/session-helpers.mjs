// Helpers for the scenarios of the session page, each of which runs at desktop and at phone width.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

import { callHarness, clickButton, DESKTOP, PHONE, runInConsole, waitForText } from "./fixture.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** Runs the scenario that the first argument names, as `SCENARIO:DEVICE`.
 * @param {Record<string, (page: Page, link: string) => Promise<void>>} scenarios */
export async function runOnDevice(scenarios) {
  const [name, device] = process.argv[2].split(":");
  await runInConsole({ ...(device === "phone" ? PHONE : DESKTOP), locale: "en-US" }, async (page, link) => {
    try {
      await scenarios[name](page, link);
    } catch (error) {
      console.error(await page.locator("body").innerText());
      throw error;
    }
  });
  process.stdin.destroy();
}

/** Restarts the gateway with `settings`. @param {Record<string, unknown>} settings by config key */
export async function reconfigureGateway(settings) {
  for (const [key, value] of Object.entries(settings)) await callHarness("configure", key, JSON.stringify(value));
  await callHarness("kill");
  await callHarness("serve");
}

/** @param {string} directory @param {Record<string, string | Uint8Array>} files */
export function writeFiles(directory, files) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(`${directory}/${path}`), { recursive: true });
    writeFileSync(`${directory}/${path}`, text);
  }
}

/** Makes the workspace a repository. @param {Record<string, string>} files @returns {Promise<string>} its path */
export async function createRepository(files = { "app.txt": "first\n" }) {
  const workspace = await callHarness("workspace");
  writeFiles(workspace, files);
  const steps = [
    "init -qb main",
    "config user.name Owner",
    "config user.email owner@example.org",
    "add .",
    "commit -qm First",
  ];
  for (const step of steps) execFileSync("git", step.split(" "), { cwd: workspace });
  return workspace;
}

/** @param {Page} page */
export async function openSpawnDialog(page) {
  if (!(await page.getByRole("navigation").isVisible())) await page.getByLabel("Back to the sessions").click();
  await clickButton(page.getByRole("navigation"), "New session");
}

/** @param {Page} page @param {string} prompt @param {Record<string, string>} [fields] by label */
export async function startSession(page, prompt, fields = {}) {
  await openSpawnDialog(page);
  await submitDialog(page, "Start", { Prompt: prompt, ...fields });
  await page.getByRole("log").waitFor();
}

/** Fills in the open dialog, submits it, and waits until it has closed.
 * @param {Page} page @param {string} button @param {Record<string, string>} [fields] by label */
export async function submitDialog(page, button, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) {
    const control = dialog.locator(`.field > span:text-is("${label}") + *`);
    if (await control.evaluate((element) => element.matches("select"))) await control.selectOption(value);
    else await control.fill(value);
  }
  await assertNoOverflow(page);
  await clickButton(dialog, button);
  await dialog.waitFor({ state: "detached" });
}

/** @param {Page} page @param {string} label */
export async function chooseAction(page, label) {
  await clickButton(page, "Actions");
  await page.locator(`.action-menu button:has(strong:text-is("${label}"))`).click();
}

/** @param {Page} page @param {string} name the header's chip @param {string | RegExp} value */
export async function changeOption(page, name, value) {
  await page.getByRole("button", { name: new RegExp(`^${name} `) }).click();
  await page.getByRole("radio", { name: value }).first().check();
  await submitDialog(page, "Apply");
}

/** Returns once the gateway has confirmed it. @param {Page} page @param {string} text */
export async function sendMessage(page, text, button = "Send") {
  await page.locator("#message").fill(text);
  await clickButton(page, button);
  await page.waitForFunction(() => document.querySelector("textarea")?.value === "");
}

/** Dispatches a paste or a drop of one file on `selector`.
 * @param {Page} page @param {"paste" | "drop"} type @param {string} name @param {Uint8Array} bytes */
export function transferFile(page, type, name, bytes, selector = "#message") {
  return page.locator(selector).evaluate(
    (element, { type, name, bytes }) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      const options = { bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer };
      element.dispatchEvent(type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options));
    },
    { type, name, bytes: [...bytes] },
  );
}

/** @param {Page} page @param {string} state */
export function waitForState(page, state) {
  return waitForText(page, ".session-facts .state", state);
}

/** @param {Page} page @param {number} turn */
export function waitForTurn(page, turn, outcome = "finished") {
  return waitForText(page, ".run-end", `Turn ${turn} ${outcome}`);
}

/** Returns each answer block's text, with whitespace normalized. @param {Page} page */
export async function getAnswers(page) {
  return (await page.locator(".answer").allTextContents()).map((text) => text.trim().replace(/\s+/g, " "));
}

/** @param {Page} page */
export async function assertNoOverflow(page) {
  const overflowing = await page
    .locator("body, dialog, .transcript, .panels, .page, .diff-files")
    .evaluateAll((elements) =>
      elements.filter((element) => element.scrollWidth > element.clientWidth).map((element) => element.className),
    );
  assert.deepEqual(overflowing, []);
}

/** @returns {Promise<any[]>} */
export async function listSessions() {
  return JSON.parse(await callHarness("threadbound", "sessions", "--all", "--json"));
}
