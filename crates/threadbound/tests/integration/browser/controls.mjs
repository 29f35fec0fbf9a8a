// Scenarios of a session's controls.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { callHarness, clickButton, clickUntilAccepted, waitForText } from "./fixture.mjs";
import {
  assertNoOverflow,
  changeOption,
  chooseAction,
  createRepository,
  listSessions,
  openSpawnDialog,
  reconfigureGateway,
  runOnDevice,
  sendMessage,
  startSession,
  submitDialog,
  transferFile,
  waitForState,
  waitForTurn,
  writeFiles,
} from "./session-helpers.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** One white pixel. */
const PNG_IMAGE = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==",
  "base64",
);

/** Adds the agent `other`, and the project `shop`, whose check passes only for that agent's `$NAME`. @param {Page} page */
async function configureSecondAgent(page) {
  const project = { cwd: await createRepository(), worktree: true, checkCommand: "grep other app.txt" };
  const agent = { ...(await callHarness("agent config")), env: { NAME: "other" } };
  await reconfigureGateway({ "acp.projects.shop": project, "acp.agents.other": agent });
  await page.reload();
  await page.getByRole("navigation").waitFor();
}

/** @param {string} [key] @returns {Promise<string>} */
async function readAppFile(key) {
  const session = (await listSessions()).find((session) => !key || session.key === key);
  return readFileSync(`${session.cwd}/app.txt`, "utf8").trim();
}

/** @param {Page} page */
function getOpenSessionKey(page) {
  return page.url().split("/").at(-1);
}

/** @param {Page} page @param {string} prompt */
async function startRace(page, prompt) {
  await chooseAction(page, "Race");
  for (const name of ["scripted", "other"]) await page.getByRole("checkbox", { name }).check();
  await submitDialog(page, "Start race", { Prompt: prompt });
}

await runOnDevice({
  async options_files_undo_and_pull_request(page) {
    await openSpawnDialog(page);
    await transferFile(page, "drop", "task.txt", Buffer.from("from a file"), "dialog textarea");
    const options = {
      Project: "shop",
      Worktree: "New worktree",
      Base: "origin/main",
      Model: "large",
      Mode: "read-only",
      Permissions: "allow",
    };
    await submitDialog(page, "Start", { Prompt: "Read this", ...options });
    await waitForText(page, ".answer", "from a file");
    await waitForText(page, ".session-facts", "from origin/main");
    await sendMessage(page, "do: model; mode; ask make");
    await page.locator(".answer", { hasText: /Model: large.\s*Mode: read-only./ }).waitFor();
    await waitForText(page, ".answer", "Outcome: allow.");

    for (const [name, value] of [
      ["model", "small"],
      ["mode", "default"],
      ["permissions", "deny"],
    ]) {
      await changeOption(page, name, new RegExp(`^${value}`, "i"));
      await waitForText(page, ".chip", `${name} ${value}`);
    }
    await sendMessage(page, "do: model; mode; ask make");
    await page.locator(".answer", { hasText: /Model: small.\s*Mode: default./ }).waitFor();
    await waitForText(page, ".answer", "Outcome: reject.");

    await transferFile(page, "paste", "shot.png", PNG_IMAGE);
    await transferFile(page, "drop", "removed.bin", PNG_IMAGE, ".transcript");
    await page
      .getByLabel("Attach files", { exact: true })
      .setInputFiles({ name: "data.bin", mimeType: "", buffer: Buffer.from([0, 1]) });
    await clickButton(page, "Remove removed.bin");
    await sendMessage(page, "Look");
    await waitForTurn(page, 4);
    assert.deepEqual(await page.locator(".chip-name").allTextContents(), ["shot.png", "data.bin"]);

    await sendMessage(page, 'do: write app.txt second; mcp threadbound send_file {"path": "app.txt"}');
    await clickButton(page, "Undo");
    await waitForText(page, ".changes", "Undone");
    const [download] = await Promise.all([page.waitForEvent("download"), clickButton(page, "Download app.txt")]);
    assert.deepEqual(
      [download.suggestedFilename(), readFileSync(await download.path(), "utf8")],
      ["app.txt", "second\n"],
    );
    await clickButton(page, "Redo");
    await page.getByRole("button", { name: "Undo" }).waitFor();
    assert.equal(await readAppFile(), "second");
    await assertNoOverflow(page);

    await chooseAction(page, "Pull request");
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("Title").fill("Change the app");
    await clickButton(dialog, "Open a draft");
    await dialog.getByRole("link", { name: /Change the app ↗/ }).waitFor();
    await clickButton(dialog, "Stop watching");
    await dialog.getByRole("button", { name: "Watch", exact: true }).waitFor();
    const head = await dialog.getByText(/^on [0-9a-f]{7}$/).innerText();
    writeFiles((await listSessions())[0].cwd, { "app.txt": "third\n" });
    await clickButton(dialog, "Push");
    await dialog.getByText(head).waitFor({ state: "detached" });
    await callHarness("pass check");
    await clickButton(dialog, "Refresh");
    await waitForText(page, "dialog .check-count", "1 passed");
    await clickButton(dialog, "Watch");
    await dialog.getByRole("button", { name: "Stop watching" }).waitFor();
    await clickButton(dialog, "Mark as ready");
    await clickButton(dialog, "Merge");
    await clickButton(page.getByRole("dialog", { name: /^Merge #/ }), "Merge");
    await waitForText(page, ".chip", "merged");
  },

  async rewind_fork_held_queue_and_agent_switch(page) {
    await configureSecondAgent(page);
    await startSession(page, "do: write app.txt second", { Project: "shop" });
    await sendMessage(page, "do: write app.txt third");
    await page.locator(".changes").nth(1).waitFor();
    await clickButton(page, "Rewind to turn 1");
    await submitDialog(page, "Rewind");
    await waitForText(page, ".rewound", "Turn 2");
    assert.equal(await readAppFile(), "second");

    await clickButton(page, "Fork from turn 1");
    await submitDialog(page, "Fork", { Prompt: "do: shell cat app.txt" });
    await page.getByRole("link", { name: "Forked from another session" }).waitFor();
    await waitForText(page, ".answer", "second");
    await changeOption(page, "agent", "other");
    await waitForText(page, ".chip", "agent other");
    await sendMessage(page, "do: shell echo by $NAME");
    await waitForText(page, ".answer", "by other");

    await sendMessage(page, "do: gate limit; fail You've hit your usage limit");
    await sendMessage(page, "do: say resumed");
    await callHarness("open", "limit");
    const hold = page.getByRole("region", { name: "Held queue" });
    await hold.getByText("other has reached its usage limit").waitFor();
    await waitForText(page, ".queue", "resumed");
    await clickButton(hold, "Wait");
    await hold.getByText("It resumes at").waitFor();
    await assertNoOverflow(page);
    await clickButton(hold, "Switch to scripted");
    await waitForText(page, ".chip", "agent scripted");

    await chooseAction(page, "Rename");
    await submitDialog(page, "Rename", { Title: "The fork" });
    await waitForText(page, "h1", "The fork");
    await chooseAction(page, "Delete");
    await submitDialog(page, "Delete session");
    await page.getByText("This session was deleted").waitFor();
  },

  async review_and_race(page) {
    await configureSecondAgent(page);
    await startSession(page, "do: write app.txt second", { Project: "shop" });
    await page.locator(".changes").waitFor();
    await chooseAction(page, "Review");
    await submitDialog(page, "Start review", { Instructions: "do: say The line is wrong.; think", Agent: "other" });
    await waitForText(page, ".session-notice", "The line is wrong.");
    await clickButton(page, "Apply findings");
    await waitForText(page, ".prompt", "The line is wrong.");
    await waitForTurn(page, 2);
    await waitForState(page, "idle");

    await startRace(page, "do: shell echo by $NAME > app.txt; think");
    await page.locator(".race li", { hasText: "scripted" }).getByText("check failed").waitFor();
    await page.locator(".race li", { hasText: "other" }).getByText("check passed").waitFor();
    await assertNoOverflow(page);
    await clickButton(page, "Keep other");
    await submitDialog(page, "Keep");
    await page.getByRole("link", { name: "other's session" }).click();
    await waitForText(page, ".chip", "agent other");
    assert.equal(await readAppFile(getOpenSessionKey(page)), "by other");
  },

  async check_sleep_reset_retry_and_stopped_delegations(page) {
    await configureSecondAgent(page);
    await startSession(page, "do: remember otter; write app.txt other", { Project: "shop" });
    await page.locator(".changes").waitFor();
    await chooseAction(page, "Check");
    await waitForText(page, ".session-notice", "passed");

    writeFiles((await listSessions())[0].cwd, { "dot.png": PNG_IMAGE });
    await sendMessage(page, 'do: mcp threadbound send_file {"path": "dot.png"}');
    await waitForTurn(page, 2);
    await page.waitForFunction(() => [...document.images].find((image) => image.alt === "dot.png")?.naturalWidth === 1);
    await chooseAction(page, "Clear context");
    await submitDialog(page, "Clear context");
    await sendMessage(page, "do: recall");
    await waitForText(page, ".answer", "I remember: nothing.");
    await waitForState(page, "idle");
    await chooseAction(page, "Sleep");
    await waitForState(page, "asleep");

    await sendMessage(page, "do: gate limit; fail You've hit your usage limit");
    await sendMessage(page, "do: say resumed");
    await callHarness("open", "limit");
    await clickButton(page.getByRole("region", { name: "Held queue" }), "Retry now");
    await waitForText(page, ".answer", "resumed");
    await waitForState(page, "idle");

    await chooseAction(page, "Review");
    await submitDialog(page, "Start review", { Instructions: "do: hang; think", Agent: "other" });
    await clickButton(page, "Stop review");
    await page.getByRole("region", { name: "Review" }).waitFor({ state: "detached" });

    await startRace(page, "do: hang; think");
    await clickButton(page, "Stop race");
    await waitForText(page, ".session-notice", "No contender has a result to keep.");
    await page.locator(".race").waitFor({ state: "detached" });
    await startRace(page, "do: shell echo by $NAME > app.txt; think");
    await clickButton(page, "Discard all");
    await submitDialog(page, "Discard");
    await page.locator(".race").waitFor({ state: "detached" });
  },

  async real_agent_edits_is_steered_changes_its_model_and_sees_an_image(page) {
    const workspace = await createRepository();
    await startSession(page, `mock:write ${workspace}/new.txt`, { Agent: "claude" });
    await waitForText(page, ".approval.open ins", "written by the mock model");
    await clickUntilAccepted(page.locator(".approval.open button.primary"));
    await waitForText(page, ".changes", "new.txt");
    assert.equal(readFileSync(`${workspace}/new.txt`, "utf8"), "written by the mock model\n");

    // The turn lasts until its approval is answered, so the steer cannot miss it.
    await sendMessage(page, "mock:shell touch steered.txt");
    await page.locator(".approval.open").waitFor();
    await sendMessage(page, "mock:say turnip", "Steer");
    await waitForText(page, ".prompt", "steering");
    await clickUntilAccepted(page.locator(".approval.open button.primary"));
    await waitForText(page, ".answer", "You said turnip.");
    await waitForState(page, "idle");

    await changeOption(page, "model", /haiku/i);
    await waitForText(page, ".chip", "haiku");
    await sendMessage(page, "mock:model");
    await waitForText(page, ".answer", "claude-haiku");
    await transferFile(page, "paste", "shot.png", PNG_IMAGE);
    await sendMessage(page, "mock:images");
    await waitForText(page, ".answer", "I see 1 image(s).");
  },
});
