// Scenarios of the console's shell and of the transcript.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { callHarness, clickButton, clickUntilAccepted, waitForText } from "./fixture.mjs";
import {
  assertNoOverflow,
  chooseAction,
  createRepository,
  getAnswers,
  listSessions,
  openSpawnDialog,
  runOnDevice,
  sendMessage,
  startSession,
  submitDialog,
  waitForState,
  waitForTurn,
} from "./session-helpers.mjs";

/** @typedef {import("playwright-core").Page} Page */

const MARKUP_SAMPLES = [
  "<script>window.ran = true</script>",
  "A <img src=/drawn onerror='window.ran = true'> and <svg onload='window.ran = true'>",
  "<iframe src='https://elsewhere.test/'></iframe><style>body { display: none }</style>",
  "![tracker](https://elsewhere.test/pixel.png)",
  "[run me](javascript:window.ran=true) [inside](/v1/gateway) [fine](https://elsewhere.test/page)",
];

/** Sends the second click of a double click to `button`, once it accepts clicks.
 * @param {Page} page @param {import("playwright-core").Locator} button */
async function sendSecondClick(page, button) {
  await button.click({ trial: true });
  await button.hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
}

/** @param {Page} page @param {string} selector */
function waitForFocus(page, selector) {
  return page.locator(`${selector}:focus`).waitFor();
}

await runOnDevice({
  async transcript_is_grouped_by_run_and_shows_the_true_state(page) {
    await createRepository();
    const fence = "```";
    await startSession(
      page,
      String.raw`do: plan Look, Edit; write app.txt second; say ${fence}\nlet a\n; gate fence; say let b\n${fence}`,
    );
    await waitForText(page, ".answer", "let a");
    await sendMessage(page, "dropped");
    await clickButton(page, "Drop");
    await waitForText(page, ".run-end", "Dropped before it started");
    await sendMessage(page, "/acp timeout 2h");
    await waitForText(page, ".session-notice", "2h");
    const updatesPath = `${await callHarness("directory")}/updates.jsonl`;
    const content = [{ type: "content", content: { type: "text", text: "3 tests failed" } }];
    const call = { toolCallId: "1", title: "Run the tests", kind: "execute", status: "failed", content };
    writeFileSync(
      updatesPath,
      JSON.stringify({ sessionUpdate: "tool_call", rawInput: { command: "npm test" }, ...call }),
    );
    await sendMessage(page, `do: updates ${updatesPath}; tool Read app.txt; hang`);
    await callHarness("open", "fence");
    await page.locator(".answer pre", { hasText: /let a\s+let b/ }).waitFor();
    await page.locator(".run", { hasText: "Turn 1 finished" }).locator(".changes", { hasText: "app.txt" }).waitFor();

    await page.locator("summary", { hasText: "Run the tests" }).click();
    await waitForText(page, ".tool .command", "npm test");
    await waitForText(page, ".tool .output", "3 tests failed");
    await page.locator(".tool", { hasText: "Read app.txt" }).getByLabel("in progress").waitFor();
    await clickButton(page, "Cancel");
    await waitForTurn(page, 3, "cancelled");
    assert.equal(await page.getByLabel("in progress").count(), 0);

    await sendMessage(
      page,
      `do: ${Array.from({ length: 150 }, (_, index) => `tool Read; tool-done; say Step ${index}.`).join("; ")}`,
    );
    await waitForTurn(page, 4);
    assert.equal(await page.locator(".answer", { hasText: "Step 0." }).count(), 0);
    await clickButton(page, "Show earlier");
    await waitForText(page, ".answer", "Step 0.");
    await page.getByRole("button", { name: "Jump to latest" }).waitFor();
    await sendMessage(page, "do: fail out of memory");
    await waitForTurn(page, 5, "failed");
    await page.waitForFunction(() => {
      const [end, log] = [[...document.querySelectorAll(".run-end")].at(-1), document.querySelector(".transcript")];
      return end && log && end.getBoundingClientRect().bottom <= log.getBoundingClientRect().bottom;
    });
    await assertNoOverflow(page);

    await callHarness("threadbound", "delete", (await listSessions())[0].key);
    await page.getByText("This session was deleted").waitFor();
    let sessionRequestCount = 0;
    page.on("request", (request) => (sessionRequestCount += Number(request.url().includes("/options"))));
    for (let probeCount = 0; probeCount < 3; probeCount++) await page.waitForResponse("**/v1/gateway");
    assert.equal(sessionRequestCount, 0);
  },

  async mistimed_click_acts_on_nothing(page) {
    await startSession(page, "do: ask one; ask two; gate third; ask three; hang");
    const [allow, cancel, drop] = ["Allow", "Cancel", "Drop"].map((name) =>
      page.getByRole("button", { name, exact: true }).first(),
    );
    await clickUntilAccepted(allow);
    await waitForText(page, ".approval.open", "two");
    await sendSecondClick(page, allow);
    await clickButton(page, "Reject");
    await waitForText(page, ".answer", "Outcome: reject.");

    // A single click that lands just as the next request appears.
    await page.evaluate(() => {
      const observer = new MutationObserver(() => {
        const button = document.querySelector(".approval.open button");
        button?.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
        if (button) observer.disconnect();
      });
      observer.observe(document.body, { childList: true, subtree: true });
    });
    await callHarness("open", "third");
    await waitForText(page, ".toast", "That click was ignored");
    await clickButton(page, "Reject");

    for (const text of ["dropped", "do: say kept; gate last"]) await sendMessage(page, text);
    await waitForText(page, ".queue", "kept");
    await clickUntilAccepted(drop);
    await waitForText(page, ".run-end", "Dropped");
    await sendSecondClick(page, drop);
    await clickUntilAccepted(cancel);
    await waitForText(page, ".answer", "kept");
    await sendSecondClick(page, cancel);
    await callHarness("open", "last");
    await waitForTurn(page, 3);
    assert.deepEqual(await getAnswers(page), ["Outcome: allow.", "Outcome: reject.", "Outcome: reject.", "kept"]);
  },

  async outage_shows_stale_state_and_pending_actions(page) {
    await startSession(page, "do: say before; ask make; gate reload; say end");
    await waitForState(page, "waiting");
    await callHarness("kill");
    await waitForText(page, ".banner", "The gateway is unreachable");
    await waitForText(page, ".banner", "for a new link");
    await waitForState(page, "unknown");
    await clickButton(page, "Allow");
    await waitForText(page, ".pending-action", "Allow");
    await clickButton(page, "Reject");
    await waitForText(page, ".toast", "Withdrawn: Allow");
    await page.locator("#message").fill("withdrawn");
    await clickButton(page, "Send");
    await clickButton(page.locator(".pending-action", { hasText: "Send" }), "Withdraw");
    await page.locator("#message:not([readonly])").fill("written meanwhile");
    await clickButton(page, "Send");

    const sessionUrl = page.url();
    await openSpawnDialog(page);
    await page.getByRole("dialog").getByLabel("Prompt").fill("never started");
    await clickButton(page, "Start");
    await waitForText(page, ".pending-action", "Start a session");
    await page.keyboard.press("Escape");
    await waitForText(page, ".toast", "Withdrawn: Start a session. It was not sent.");
    await page.goto(sessionUrl.replace(/[^/]*$/, "unloaded"));
    await waitForText(page, "main .fault", "The gateway is unreachable");
    await page.goto(sessionUrl);
    await callHarness("serve");
    await waitForText(page, ".answer", "Outcome: reject.");
    await waitForText(page, ".queue", "written meanwhile");

    // The gateway accepts this prompt, but the page never receives the response.
    const accepted = new Promise((resolve) =>
      page.route("**/messages", (route) => route.fetch().then(resolve), { times: 1 }),
    );
    await page.locator("#message:not([readonly])").fill("sent once");
    await clickButton(page, "Send");
    await accepted;
    await Promise.all([page.waitForResponse("**/messages"), page.reload()]);
    await callHarness("open", "reload");
    await waitForTurn(page, 3);
    await waitForText(page, ".answer", "You said: sent once");
    assert.deepEqual((await callHarness("prompts")).slice(1), ["written meanwhile", "sent once"]);
    assert.equal((await listSessions()).length, 1);

    await callHarness("freeze");
    await waitForText(page, ".banner", "The gateway is not responding").finally(() => callHarness("resume"));
    await waitForState(page, "idle");
  },

  async drafts_and_focus_are_kept_and_text_stays_text(page) {
    await page.keyboard.press("n");
    const schema = { type: "object", properties: { count: { type: "integer" }, name: { type: "string" } } };
    const prompt = `do: usage 1.5; form ${JSON.stringify(schema)}`;
    await waitForFocus(page, "dialog textarea");
    await page.keyboard.insertText(prompt);
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await page.keyboard.press("n");
    await waitForFocus(page, "dialog textarea");
    assert.equal(await page.getByRole("dialog").getByLabel("Prompt").inputValue(), prompt);
    await page.keyboard.press("Control+Enter");

    await page.getByLabel("Your answer").fill("many");
    await page.keyboard.press("Enter");
    await waitForText(page, ".toast", "an integer");
    await page.getByLabel("Your answer").fill("7");
    await page.keyboard.press("Enter");
    await waitForText(page, ".approval:not(.open)", "7");
    await waitForFocus(page, ".approval.open input");
    await page.keyboard.insertText("plum");
    await page.keyboard.press("Enter");
    await waitForText(page, ".answer", 'Filled: {"count":7,"name":"plum"}');
    await waitForText(page, ".session-facts", "$1.50");
    await clickButton(page.locator(".toast.error"), "Dismiss this message");
    await sendMessage(page, "/acp status");
    await waitForText(page, ".reply", "scripted");

    const [, markup] = MARKUP_SAMPLES;
    await sendMessage(
      page,
      `do: title ${markup}; tool ${markup}; plan ${markup}; say ${MARKUP_SAMPLES.join("\\n\\n")}; ask echo \u202e${markup}`,
    );
    await waitForText(page, ".answer p", "run me");
    for (const selector of [".answer", ".tool", ".plan", ".approval pre", "h1"])
      await waitForText(page, selector, "<img src=/drawn");
    await waitForText(page, ".approval pre", "<U+202E>");
    await page.locator(".answer").getByText("run me").click();
    assert.equal(await page.locator("main").locator("script, img, svg:not(.icon), iframe, style").count(), 0);
    const links = await page
      .locator(".answer a[href]")
      .evaluateAll((anchors) => anchors.map((anchor) => anchor.getAttribute("href")));
    assert.deepEqual(links, ["https://elsewhere.test/page"]);
    assert.equal(await page.evaluate(() => "ran" in window), false);

    await page.locator("#message").fill("unsent");
    await page.reload();
    assert.equal(await page.locator("#message").inputValue(), "unsent");
    await chooseAction(page, "Close");
    await submitDialog(page, "Close session");
    await waitForState(page, "closed");
    await clickButton(page, "Reopen");
    await sendMessage(page, "again");
    await waitForText(page, ".answer", "You said: again");
  },

  async ended_login_asks_for_a_new_link(page, link) {
    const waitForLoginPage = (/** @type {string} */ reason) => waitForText(page, "main.login", reason);
    async function logIn() {
      await page.goto(await callHarness("threadbound", "console"));
      await page.getByRole("navigation").waitFor();
    }
    assert.ok(!page.url().includes("code"));
    const token = await page.evaluate(() => localStorage.getItem("threadbound.login"));
    await clickButton(page, "Log out");
    await waitForLoginPage("You are logged out.");
    const response = await page.request.get(new URL("/v1/gateway", link).href, {
      headers: { Authorization: `Bearer ${token}` },
    });
    assert.equal(response.status(), 401);
    await page.goto(link);
    await waitForLoginPage("This link was already used");

    await logIn();
    await callHarness("threadbound", "token", "revoke", "console");
    await waitForLoginPage("revoked");

    await logIn();
    await callHarness("kill");
    await waitForText(page, ".banner", "unreachable");
    await page.clock.setFixedTime(Date.now() + 8 * 86_400_000);
    await waitForLoginPage("Your login has expired.");
  },
});
