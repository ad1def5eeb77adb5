// Tests that drive a page. Each fails on a console error, a broken security policy or a request to another host.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch } from "./chromium.mjs";

const browser = await launch();
after(() => browser.close());

/** `refusals` are the statuses of the pages that the test opens although they are errors. Chromium logs each. */
export function pageTest(name, server, body, { refusals = [], ...options } = {}) {
  test(name, async (t) => {
    const context = await browser.newContext({ baseURL: server.url, viewport: { width: 1440, height: 900 }, ...options });
    t.after(() => context.close());
    context.setDefaultTimeout(60_000);
    const faults = [];
    context.on("weberror", (event) => faults.push(String(event.error())));
    context.on("request", (request) => {
      const { protocol, origin } = new URL(request.url());
      if (!["file:", "data:"].includes(protocol) && origin !== server.url) faults.push(`a request to ${request.url()}`);
    });
    context.on("console", (message) => {
      const status = Number(message.text().match(/^Failed to load resource: the server responded with a status of (\d+)/)?.[1]);
      const isExpected = refusals.includes(status) && !message.location().url.includes("/assets/");
      if (message.type() === "error" && !isExpected) faults.push(`${message.text()} at ${message.location().url}`);
    });
    await context.addInitScript(() => document.addEventListener("securitypolicyviolation", (event) => console.error(`${event.violatedDirective} was violated`)));
    await body(await context.newPage(), t);
    assert.deepEqual(faults, []);
  });
}

/** Clicks a link or a button, and waits for the page that it leads to. */
export async function follow(locator) {
  await Promise.all([locator.page().waitForEvent("load"), locator.click()]);
}

/** Presses a key, and waits for the page that it leads to. */
export async function enter(page) {
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

/** Opens a page as the holder of the server's link, who may open payloads. */
export async function openSignedIn(page, server, path) {
  await page.request.get(server.link, { maxRedirects: 0 });
  return page.goto(path);
}

export const texts = async (locator) => (await locator.allTextContents()).map((text) => text.trim());
export const link = (scope, name) => scope.getByRole("link", { name, exact: true });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const mainText = (page) => page.locator("main").textContent();
export const listedRuns = (page) => page.locator("tbody.runs a.id").evaluateAll((links) => links.map((it) => it.title));

/** Selects the step that calls `name`, and gives the panel once that shows it. */
export async function selectStep(page, name) {
  await page.locator(".step .head", { hasText: name }).first().click();
  await page.locator("#panel h2", { hasText: name }).waitFor();
  return page.locator("#panel");
}

export async function download(locator) {
  const [file] = await Promise.all([locator.page().waitForEvent("download"), locator.click()]);
  return file;
}
