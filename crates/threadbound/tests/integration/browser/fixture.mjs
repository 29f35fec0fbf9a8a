// Test helpers: opens the console in a browser, and calls the harness in `main.rs` over stdin and stdout.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

/** @typedef {import("playwright-core").Page} Page */

/** @type {typeof import("playwright-core")} */
const { chromium } = createRequire(`${process.env.REAL_PLAYWRIGHT}/`)("playwright-core");
const responseLines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const TIMEOUT_MS = Number(process.env.BROWSER_TIMEOUT_MS ?? 60_000);

export const DESKTOP = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

/** @param {string[]} command */
export async function callHarness(...command) {
  console.log(JSON.stringify(command));
  return JSON.parse(String((await responseLines.next()).value));
}

/**
 * Runs `scenario`. Fails on an uncaught page error, a Content Security Policy violation or a cross-origin request.
 * @param {import("playwright-core").BrowserContextOptions} device
 * @param {(page: Page, link: string) => Promise<void>} scenario
 */
export async function runInConsole(device, scenario) {
  const link = await callHarness("threadbound", "console");
  const browser = await chromium.launch({
    executablePath: process.env.REAL_CHROMIUM,
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    // Without a GPU, an endless animation occupies a core.
    const context = await browser.newContext({ ...device, reducedMotion: "reduce" });
    if (process.env.BROWSER_ASSETS) await serveAssets(context, process.env.BROWSER_ASSETS);
    const page = await context.newPage();
    /** @type {unknown[]} */
    const errors = [];
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => errors.push(error));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && errors.push(message.text()),
    );
    page.on(
      "request",
      (request) => new URL(request.url()).origin === new URL(link).origin || errors.push(request.url()),
    );
    await page.goto(link);
    await page.getByRole("navigation").waitFor();
    await scenario(page, link);
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}

/**
 * Serves the console's files from `directory` instead of from the binary, so that a change needs no build.
 * @param {import("playwright-core").BrowserContext} context @param {string} directory
 */
async function serveAssets(context, directory) {
  await context.route(/\/console\/.*\.(js|css|svg)$/, (route) =>
    route.fulfill({ path: directory + new URL(route.request().url()).pathname.slice("/console".length) }),
  );
}

/** Runs the scenario that the first argument names. @param {Record<string, () => Promise<void>>} scenarios */
export async function runNamedScenario(scenarios) {
  await scenarios[process.argv[2]]();
  process.stdin.destroy();
}

/** @param {Page | import("playwright-core").Locator} container @param {string} name */
export function clickButton(container, name) {
  return clickUntilAccepted(container.getByRole("button", { name, exact: true }));
}

/**
 * A render can move `button` between Playwright's checks and its click, which the console then ignores.
 * @param {import("playwright-core").Locator} button
 */
export async function clickUntilAccepted(button) {
  const page = button.page();
  do {
    await page.evaluate(() => {
      // This runs after the console's guard, which cancels an ignored click.
      const recordClick = (/** @type {Event} */ { defaultPrevented, target }) => {
        const isMissed = target instanceof Element && !target.closest("button, [role=button]");
        Reflect.set(window, "wasClickIgnored", defaultPrevented || isMissed);
      };
      addEventListener("click", recordClick, { capture: true, once: true });
    });
    await button.click();
  } while (await page.evaluate(() => Reflect.get(window, "wasClickIgnored")));
}

/** @param {Page} page @param {string} prompt */
export async function spawnSession(page, prompt) {
  await clickButton(page, "New session");
  await page.getByLabel("Prompt").fill(prompt);
  await clickButton(page, "Start");
}

/**
 * Waits until an element matching `selector` contains `text`.
 * @param {Page} page
 * @param {string} selector
 * @param {string} text
 */
export function waitForText(page, selector, text) {
  return page.locator(selector, { hasText: text }).first().waitFor();
}

/** Returns the agent's text in the transcript, with whitespace normalized. @param {Page} page */
export async function getAnswerText(page) {
  return (await page.locator(".blocks > .prose").allTextContents()).join(" ").split(/\s+/).filter(Boolean).join(" ");
}
