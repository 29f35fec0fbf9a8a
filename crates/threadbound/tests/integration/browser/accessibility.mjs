// Checks every page and dialog with axe-core, in both themes and at both widths, and tabs through its controls.
// With BROWSER_SCREENSHOTS set to a directory, it also saves a screenshot of each.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

import { callHarness, clickButton, DESKTOP, PHONE, runInConsole, runNamedScenario, waitForText } from "./fixture.mjs";
import { addUsage, mockFleet, openRoute, runEditingTurn, spawnLabelledSession } from "./page-fixture.mjs";
import { assertNoOverflow, createRepository } from "./session-helpers.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** @type {typeof import("axe-core")} */
const { source: axeSource } = createRequire(`${process.env.REAL_PLAYWRIGHT}/`)("axe-core");
const CONTROL_SELECTOR = ":is(a[href], button, input, select, textarea, summary):not(:disabled, [tabindex='-1'])";
const MAX_TAB_PRESSES = 150;
const VARIANTS = /** @type {const} */ ([
  ["phone", PHONE, "light"],
  ["dark", DESKTOP, "dark"],
  ["light", DESKTOP, "light"],
]);

const OLD_CODE = `import { Item } from "./item";

/** Returns the price of all items, in cents. */
export function getTotal(items: Item[]): number {
  let total = 0;
  for (const item of items) total += item.price;
  return total;
}
`;
const NEW_CODE = OLD_CODE.replace(
  "item.price;",
  'item.price * item.quantity;\n  // Shipping is free from $50.\n  if (total < 5000) total += getShippingCost("standard");',
);

/** Gives every page something to show. Returns the key of the session with a worktree. */
async function populateGateway() {
  await createRepository({ "src/cart/total.ts": OLD_CODE, "README.md": "# Shop\n" });
  await addUsage();
  const session = await spawnLabelledSession("cart", "", "--worktree");
  await callHarness("threadbound", "rename", session, "Fix the cart total");
  await runEditingTurn(session, {
    "src/cart/total.ts": NEW_CODE,
    "src/cart/shipping.json": '{\n  "standard": 499,\n  "express": 1299\n}\n',
    "tests/test_total.py": "def test_quantity_counts():\n    assert get_total([Item(price=250, quantity=4)]) == 1499\n",
  });
  const steps =
    "plan Read the code, Run the tests; think The total ignores quantities.; tool Read total.ts; tool-done; usage 0.42; code 3; table 2; ask-edit README.md";
  await callHarness("threadbound", "prompt", session, "--no-wait", `do: ${steps}`);
  await callHarness("block", "password");
  await spawnLabelledSession(
    "deploy",
    "do: say The staging password has expired.",
    "--to",
    await callHarness("channel"),
  );
  await spawnLabelledSession("flaky-test", "do: fail The model is overloaded.");
  await spawnLabelledSession("migration", "do: ask npm run migrate");
  await spawnLabelledSession("old-docs");
  await callHarness("threadbound", "close", "old-docs");
  await callHarness("threadbound", "schedule", "add", "0 9 1 1 *", "Update the dependencies.", "--session", session);
  return session;
}

/** @param {Page} page @param {string} scope a selector @returns {Promise<string[]>} */
function findSeriousViolations(page, scope) {
  return page.evaluate(async (context) => {
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await Reflect.get(window, "axe").run(context, {
      resultTypes: ["violations"],
      preload: false,
    });
    return violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) =>
        nodes.map(({ html, failureSummary }) => `${id}: ${html.slice(0, 120)} ${failureSummary}`),
      );
  }, scope);
}

/** Presses Tab until each visible control in `scope` has had the focus. Returns the others.
 * @param {Page} page @param {string} scope */
async function findUnreachableControls(page, scope) {
  const remaining = await page.evaluateHandle((selector) => {
    const controls = new Set([...document.querySelectorAll(selector)].filter((control) => control.checkVisibility()));
    addEventListener("keyup", () => document.activeElement && controls.delete(document.activeElement), {
      capture: true,
    });
    return controls;
  }, `${scope} ${CONTROL_SELECTOR}`);
  const listRemaining = () =>
    remaining.evaluate((controls) =>
      [...controls].filter((control) => control.isConnected).map((control) => control.outerHTML.slice(0, 120)),
    );
  for (let pressCount = 0; pressCount < MAX_TAB_PRESSES;) {
    const { length } = await listRemaining();
    if (length === 0) break;
    for (const end = pressCount + length; pressCount < end; pressCount++) await page.keyboard.press("Tab");
  }
  return listRemaining();
}

/** @param {Page} page */
async function checkAllPages(page) {
  const session = await populateGateway();
  await mockFleet(page);
  await page.evaluate(axeSource);
  /** @type {string[]} */
  const failures = [];

  /** @param {string} name @param {string} readySelector @param {string} [scope] */
  async function checkView(name, readySelector, scope = "main") {
    await page.locator(readySelector).first().waitFor();
    for (const [variant, { viewport }, colorScheme] of VARIANTS) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      const directory = process.env.BROWSER_SCREENSHOTS;
      if (directory) await page.screenshot({ path: `${directory}/${name}-${variant}.png` });
      await assertNoOverflow(page);
      failures.push(
        ...(await findSeriousViolations(page, scope)).map((violation) => `${name}, ${variant}: ${violation}`),
      );
    }
    failures.push(...(await findUnreachableControls(page, scope)).map((control) => `${name}: unreachable: ${control}`));
  }

  /** @param {string} name @param {string | RegExp} buttonName */
  async function checkDialog(name, buttonName) {
    await page.getByRole("button", { name: buttonName }).first().press("Enter");
    await checkView(name, "dialog[open]", "dialog");
    await page.keyboard.press("Escape");
    await page.locator("dialog").waitFor({ state: "detached" });
  }

  await waitForText(page, ".page-links a[href='#/inbox'] .count", "2");
  await checkView("home", ".sessions .attention", "html");
  await checkDialog("spawn", "New session");
  await openRoute(page, `session/${session}`);
  await checkView("session", ".approval.open");
  await checkDialog("actions", /^Actions$/);
  for (const [route, readySelector] of [
    ["inbox", ".approval.open"],
    ["parked", "article"],
    ["sessions?state=all", ".item"],
    ["usage", ".chart"],
    ["worktrees", ".item"],
    ["nodes", "article"],
    ["schedules", "article"],
  ]) {
    await openRoute(page, route);
    await checkView(route.split(/[/?]/)[0], readySelector);
  }
  await checkDialog("new-schedule", "New schedule");

  await openRoute(page, "health");
  await clickButton(page, "Run diagnostics");
  await checkView("health", ".passed");

  await openRoute(page, `review/${session}`);
  await page.locator(".diff-file", { hasText: "total.ts" }).locator(".gutter").first().focus();
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await page.locator("textarea:focus").fill("A quantity can be missing in old carts. Default it to 1.");
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(":focus").getAttribute("aria-label"), "Comment on line 6");
  await checkView("review", ".line-comment");
  await checkDialog("send-review", /^Send review/);

  await page.getByRole("button", { name: "Log out" }).press("Enter");
  await checkView("login", "main.login");
  assert.equal(failures.length, 0, failures.join("\n"));
}

await runNamedScenario({
  every_page_passes_axe_and_works_by_keyboard: () => runInConsole({ ...DESKTOP, locale: "en-US" }, checkAllPages),
});
