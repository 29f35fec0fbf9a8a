// Scenarios for the pages other than a session's. Each runs at desktop and at phone width.

import assert from "node:assert/strict";

import { callHarness, clickButton, clickUntilAccepted, runNamedScenario, waitForText } from "./fixture.mjs";
import {
  addUsage,
  mockFleet,
  navigateTo,
  openRoute,
  runEditingTurn,
  runOnBothDevices,
  spawnLabelledSession,
} from "./page-fixture.mjs";
import { assertNoOverflow, createRepository } from "./session-helpers.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** The gateway waits for the result only briefly, which a busy machine may exceed. */
const RETRY_RESULT = /\d+ messages? (rejected again|still queued)/;

/** @param {Page} page @param {string} selector @param {number} count */
function waitForCount(page, selector, count) {
  return page.waitForFunction(
    ([query, expected]) => document.querySelectorAll(`${query}`).length === expected,
    [selector, count],
  );
}

/**
 * Clicks `button`, and clicks the same position again as part of a double click once the list has changed.
 * @param {import("playwright-core").Locator} button @param {() => Promise<unknown>} waitForChange
 */
async function doubleClickSlowly(button, waitForChange) {
  const { mouse } = button.page();
  await clickUntilAccepted(button);
  await waitForChange();
  await mouse.down({ clickCount: 2 });
  await mouse.up({ clickCount: 2 });
}

/** @param {Page[]} pages */
async function checkHealth(pages) {
  /** @param {string} subject @param {string} state @param {string} [cause] */
  async function waitForCheck(subject, state, cause = "") {
    for (const page of pages) {
      await page.locator(".check", { hasText: new RegExp(`^${subject}${state}.*${cause}`, "s") }).waitFor();
    }
  }
  const waitForSummary = (/** @type {string} */ text) => waitForText(pages[0], ".health-summary", text);
  const session = await spawnLabelledSession("work", "do: gate first", "--to", await callHarness("channel"));
  const run = await callHarness("threadbound", "prompt", session, "--no-wait", "dropped");
  await pages[0].evaluate(
    async ([module, path, id]) => (await import(module)).post(path, { run: id }),
    ["/console/lib/api.js", `/v1/sessions/${session}/cancel`, run],
  );
  await callHarness("open", "first");
  await callHarness("threadbound", "prompt", session, "do: fail out of order");
  await callHarness("kill");
  await callHarness("serve");
  for (const page of pages) {
    await navigateTo(page, "Health");
    await waitForText(
      page,
      ".section:has(.turns)",
      "in the last 24 hours2 turns ended1 completed, 1 failed, 0 cancelled",
    );
    await page.getByRole("img", { name: /^Turn: / }).waitFor();
  }
  await waitForSummary("All components ok");

  await callHarness("fail sends", "503");
  await callHarness("threadbound", "prompt", session, "do: say delayed");
  await waitForCheck("discord", "degraded", "503");
  await waitForSummary("discord: degraded");
  await callHarness("restore sends");
  await waitForCheck("discord", "connected");

  await callHarness("sql", "BEGIN IMMEDIATE");
  await waitForCheck("store", "failed", "locked by another process");
  await callHarness("sql", "ROLLBACK");
  await waitForCheck("store", "ok");

  await callHarness("freeze");
  await waitForCheck("gateway", "unknown", "not responding");
  await waitForCheck("discord", "unknown");
  for (const page of pages) await waitForText(page, ".statistic", "Open sessionsunknown");
  await callHarness("resume");
  await waitForCheck("gateway", "ok");

  await callHarness("configure", "channels.discord.allowFrom", "[]");
  await callHarness("threadbound", "reload");
  for (const page of pages) {
    await clickButton(page, "Run diagnostics");
    await page.getByText(/checks? passed/).waitFor();
    const firstCheck = page.locator(".check").first();
    assert.equal(await firstCheck.locator(".state").textContent(), "fault");
    await firstCheck.locator(".fix code").first().waitFor();
    await assertNoOverflow(page);
  }

  // The gateway exits when its only token is rejected.
  await callHarness("fail sends", "401");
  await callHarness("threadbound", "prompt", session, "--no-wait", "do: say rejected");
  await waitForCheck("gateway", "unknown", "unreachable");
  await waitForCheck("discord", "failed", "token");
}

/** @param {Page[]} pages */
async function checkParkedAndInbox(pages) {
  await callHarness("block", "top secret", "ACP_DELIVERY_FAILED");
  await spawnLabelledSession("build", String.raw`do: say top\ssecret`, "--to", await callHarness("channel"));
  await waitForText(pages[0], ".page-links .count", "1");
  // 119 copies of that message, as a missing permission would leave them.
  await callHarness(
    "sql",
    `WITH RECURSIVE copies(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copies WHERE number < 119)
     INSERT INTO acp_outbox (part_key, account_id, conversation_id, session_key, state, is_final, reason, queued_at, content_json)
     SELECT 'copy/' || number, account_id, conversation_id, session_key, state, 1, reason, queued_at,
       json_object('text', 'top secret ' || number)
     FROM copies, (SELECT * FROM acp_outbox WHERE state = 'parked' LIMIT 1)`,
  );
  let parkedCount = 120;
  for (const [index, page] of pages.entries()) {
    await navigateTo(page, "Parked");
    await waitForText(page, ".pager", `Page 1 · ${parkedCount} messages`);
    await waitForText(page, "article .session-name", "build");
    await assertNoOverflow(page);
    const [retried, discarded] = [1, 3].map((number) =>
      page.locator(`article:has(pre:text-is("top secret ${number + index}"))`),
    );
    await clickButton(retried, "Retry");
    await page.locator(".result-bar", { hasText: RETRY_RESULT }).waitFor();
    await retried.waitFor({ state: "detached" });

    let discardCount = 0;
    page.on("request", (request) => (discardCount += Number(request.url().endsWith("/discard"))));
    await doubleClickSlowly(discarded.getByRole("button", { name: "Discard" }), () =>
      discarded.waitFor({ state: "detached" }),
    );
    await waitForText(page, ".result-bar", "The message is discarded.");
    await waitForText(page, ".pager", `${--parkedCount} messages`);
    await clickButton(page, "Next");
    await waitForText(page, ".pager", "Page 2");
    assert.equal(discardCount, 1);
  }
  await clickButton(pages[1], "Retry all");
  await pages[1].locator(".result-bar", { hasText: RETRY_RESULT }).waitFor();
  await callHarness("sql", "DELETE FROM acp_outbox WHERE part_key LIKE 'copy/%' AND state IN ('parked', 'pending')");
  await waitForCount(pages[0], "article", 1);
  await callHarness("block");
  await clickButton(pages[0], "Retry all");
  await callHarness("wait for thread message", "top secret");
  for (const page of pages) await page.getByText("Nothing is parked").waitFor();

  for (const [index, page] of pages.entries()) {
    await navigateTo(page, "Inbox");
    await spawnLabelledSession(`first${index}`, `do: ask make ${"all".repeat(99)}`);
    await waitForCount(page, ".approval", 1);
    await spawnLabelledSession(`second${index}`, `do: ask rm ${"all".repeat(99)}`);
    await waitForText(page, "article .session-name", `second${index}`);
    await assertNoOverflow(page);
    await doubleClickSlowly(page.getByRole("button", { name: "Allow", exact: true }).first(), () =>
      waitForCount(page, ".approval", 1),
    );
    await clickButton(page, "Reject");
    await page.getByText("No pending approvals").waitFor();
    await openRoute(page, `session/second${index}`);
    await waitForText(page, ".prose", "Outcome: reject.");
  }
}

/** @param {Page[]} pages */
async function checkReview(pages) {
  const original = "// Sums prices.\nexport function sum(items) {\n  return 0;\n}\n-- not a header\n";
  await createRepository({ "src/cart/total.js": original });
  const session = await spawnLabelledSession("cart", "", "--worktree");
  await runEditingTurn(session, {
    "src/cart/total.js": original.replace("0", '"```" + <img src=x>\u202e').replace(/--.*\n/, ""),
  });
  const longFile = Array.from({ length: 3000 }, (_, index) => `value_${index} = ${index}\n`).join("");
  await runEditingTurn(session, { "data/values.py": longFile, 'say "héllo".txt': "hello\n" });

  for (const [index, page] of pages.entries()) {
    const selectDiff = (/** @type {string} */ value) => page.getByLabel("Changes to show").selectOption(value);
    await openRoute(page, `review/${session}`);
    await waitForText(page, ".diff-stat", "3 files");
    assert.ok((await page.locator(".line").count()) < 500, "a large diff is rendered as it is scrolled");
    if (await page.getByRole("button", { name: "Files", exact: true }).isVisible()) await clickButton(page, "Files");
    await waitForText(page, ".file-tree summary", "src/cart");
    await page.locator(".file-tree").getByRole("button", { name: 'say "héllo".txt' }).click();
    await waitForText(page, ".line ins", "value_2999");

    await selectDiff(`${session}.1`);
    await waitForText(page, ".diff-stat", "1 file+1−2");
    await waitForText(page, ".line del", "-- not a header");
    await waitForText(page, ".line ins", "<img src=x><U+202E>");
    const colors = await page
      .locator(".token-keyword, .token-string, .token-comment")
      .evaluateAll((tokens) => tokens.map((token) => getComputedStyle(token).color));
    assert.equal(new Set(colors).size, 3);
    await clickButton(page, "Comment on line 2");
    await page.getByRole("button", { name: "Comment on line 3" }).click({ modifiers: ["Shift"] });
    await page.getByLabel("Your comment on lines 2-3").fill("Return a number.");
    await assertNoOverflow(page);

    await selectDiff("base");
    await waitForText(page, ".diff-stat", "3 files");
    await clickButton(page.locator(".diff-file").first(), "Comment on line 1");
    await page.getByLabel("Your comment on line 1").fill("Is this used?");
    await page.reload();
    await page.getByRole("button", { name: /^Send review\s*2$/ }).click();
    await page.getByLabel("Overall comment").fill("Nearly there.");
    await clickButton(page, "Send to agent");
    await page.locator(".answer", { hasText: "You said: Address this review" }).nth(index).waitFor();
  }
  const expectedPrompt = [
    "Address this review of your changes.\n\nNearly there.\n",
    "Comment 1, on `src/cart/total.js`, lines 2-3 (as of turn 1):",
    '````diff\n export function sum(items) {\n-  return 0;\n+  return "```" + <img src=x>\u202e;\n````\nReturn a number.\n',
    "Comment 2, on `data/values.py`, line 1 (in the branch's diff):",
    "```diff\n+value_0 = 0\n```\nIs this used?",
  ].join("\n");
  /** @type {string[]} */
  const prompts = await callHarness("prompts");
  assert.deepEqual(
    prompts.slice(2).map((prompt) => prompt.slice(-expectedPrompt.length)),
    [expectedPrompt, expectedPrompt],
  );
}

/** @param {Page[]} pages */
async function checkSessions(pages) {
  for (const page of pages) {
    // Headless Chromium shows no notifications, so they are recorded instead.
    await page.evaluate(() => {
      class RecordedNotification extends EventTarget {
        static permission = "granted";
        static requestPermission = async () => "granted";
        /** @param {string} title */
        constructor(title) {
          super();
          document.documentElement.dataset.notifications += `|${title}`;
        }
      }
      Object.assign(window, { Notification: RecordedNotification });
    });
    await page.waitForResponse("**/v1/approvals");
    const isPolling = page.waitForResponse("**/v1/turns");
    await clickButton(page, "Notifications");
    await isPolling;
  }
  await spawnLabelledSession("blocked", "do: ask make");
  for (const index of pages.keys()) {
    await spawnLabelledSession(`old${index}`);
    await callHarness("threadbound", "prompt", `old${index}`, `do: say The aardvark${index} is asleep.`);
    await callHarness("threadbound", "close", `old${index}`);
  }
  await spawnLabelledSession("recent");

  for (const [index, page] of pages.entries()) {
    for (const title of ["Approval needed: blocked", "Turn finished: old1"]) {
      await page.locator(`html[data-notifications*="${title}"]`).waitFor();
    }
    await navigateTo(page, "Sessions");
    await waitForText(page, ".item:first-child", "blockedneeds an answer");
    await clickButton(page, "Attention");
    await waitForText(page, ".pager", "1 session");
    await clickButton(page, "Closed");
    await page.getByLabel("Agent", { exact: true }).selectOption("scripted");
    await page.getByLabel("Search", { exact: true }).fill(`AARDVARK${index}`);
    await waitForText(page, ".item:only-child .excerpt", "is asleep");
    await assertNoOverflow(page);
    await clickButton(page, "Reopen");
    await page.getByLabel("Message", { exact: true }).waitFor();

    if (!(await page.getByRole("navigation").isVisible())) await page.getByLabel("Back to the sessions").click();
    await page.getByLabel("Search all sessions").fill(`aardvark${index}`);
    await page.keyboard.press("Enter");
    await clickButton(page, "Rename");
    await page.getByLabel("Title").fill(`<b>Zoo</b> ${index}`);
    await clickButton(page, "Save");
    await waitForText(page, ".item .session-name", `<b>Zoo</b> ${index}`);
    await page.getByLabel("Search", { exact: true }).fill("???");
    await waitForText(page, ".fault", "no letter or digit");
  }
}

/** @param {Page[]} pages */
async function checkManagementPages(pages) {
  await createRepository({ "app.txt": "first\n" });
  const session = await spawnLabelledSession("nightly", "", "--worktree");
  await runEditingTurn(session, { "app.txt": "second\n" });
  await addUsage();
  for (const page of pages) {
    await navigateTo(page, "Schedules");
    await clickButton(page, "New schedule");
    await page.getByLabel("Prompt").fill("Update the dependencies.");
    await page.getByLabel("When").fill("soon");
    await page.getByLabel("Send to").selectOption({ label: "nightly" });
    await clickButton(page, "Add schedule");
    await waitForText(page, "dialog .fault", "soon");
    await page.getByLabel("When").fill("0 9 1 1 *");
    await clickButton(page, "Add schedule");
    await waitForText(page, "article", "nightlyscheduledUpdate the dependencies.");
    await clickButton(page, "Pause");
    await waitForText(page, "article .state", "paused");
    await clickButton(page, "Resume");
    await waitForText(page, "article .state", "scheduled");
    await assertNoOverflow(page);
    await clickButton(page, "Delete");
    await clickButton(page, "Delete schedule");
    await page.getByText("No schedules").waitFor();

    await navigateTo(page, "Usage");
    await page.getByLabel("Period").selectOption("90d");
    await waitForText(page, ".statistic", "Cost$540.00");
    await waitForCount(page, ".bars > div", 90);
    await page.getByRole("img", { name: "Usage by agent: claude, codex, gemini" }).waitFor();
    await clickButton(page, "Project");
    await page.getByRole("img", { name: "Usage by project: shop, docs, No project" }).waitFor();
    await clickButton(page, "Tokens");
    await page.locator('.bars > div[title*="shop: 300K"]').first().waitFor({ state: "attached" });
    await waitForText(page, "tr", "claude27M$270.00");
    await waitForText(page, ".budget", "team$");
    await assertNoOverflow(page);

    await navigateTo(page, "Worktrees");
    await waitForText(page, ".item", "nightly1 uncommitted file");
    await Promise.all([page.waitForResponse(/\/v1\/worktrees$/), clickButton(page, "Refresh")]);
    await assertNoOverflow(page);
    await clickButton(page, "Prune");
    await clickButton(page, "Prune worktrees");
    await waitForText(page, ".result-bar", "Removed 0 worktrees");
    await page.getByRole("link", { name: "Review" }).click();
    await waitForText(page, ".line ins", "second");

    await navigateTo(page, "Nodes");
    await page.getByText("This gateway is standalone").waitFor();
    await mockFleet(page);
    await clickButton(page.locator("article", { hasText: "east" }), "Drain");
    await waitForText(page, "article", "eastdraining");
    await clickButton(page, "Forget");
    await clickButton(page, "Forget node");
    await waitForText(page, ".result-bar", "Applied forget to west.");
  }
}

await runNamedScenario({
  health_reports_each_fault_with_its_cause: () => runOnBothDevices(checkHealth),
  parked_messages_and_approvals_take_one_deliberate_action_each: () => runOnBothDevices(checkParkedAndInbox),
  a_review_of_any_turn_reaches_the_agent_as_one_prompt: () => runOnBothDevices(checkReview),
  sessions_are_found_renamed_and_reopened_and_notify: () => runOnBothDevices(checkSessions),
  schedules_usage_worktrees_and_nodes_are_managed: () => runOnBothDevices(checkManagementPages),
});
