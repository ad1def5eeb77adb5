import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { mainText, pageTest, selectStep } from "../support/browser.mjs";
import { demo, folder, untaken } from "../support/untaken.mjs";

const { data, wrongRun, blame } = await demo();
const [{ run_id: failedRun }] = JSON.parse(await untaken("sql", "--data", data, "--format", "json", "SELECT run_id FROM runs WHERE status = 'failed'"));

function fileTest(name, write, check) {
  pageTest(name, {}, async (page) => {
    const file = join(folder(), "saved.html");
    await write(file);
    const requests = [];
    page.on("request", (request) => requests.push(request.url()));
    await page.goto(pathToFileURL(file).href);
    await check(page);
    assert.deepEqual(requests, [pathToFileURL(file).href]);
    assert.equal(await page.locator("form, a[href]:not([href^='#'])").count(), 0, "a form or a link has nowhere to lead");
  });
}

async function assertSelectable(page) {
  assert.equal(await (await selectStep(page, "issue_refund")).locator(".fourteen dt").count(), 14);
}

fileTest("show --html stands alone", (file) => untaken("show", wrongRun, "--data", data, "--html", file), assertSelectable);

fileTest("diff --html stands alone", (file) => untaken("diff", wrongRun, failedRun, "--data", data, "--html", file), async (page) => {
  assert.match(await mainText(page), /First divergence/);
});

fileTest("blame --html stands alone", (file) => blame(`--html '${file}'`), async (page) => {
  assert.ok(await page.locator("svg.risk").isVisible());
  assert.match(await page.locator("#measured tbody tr", { hasText: "the cause" }).textContent(), /refund_rules/);
  await assertSelectable(page);
});
