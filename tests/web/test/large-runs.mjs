import assert from "node:assert/strict";
import { after } from "node:test";
import { pageTest, selectStep } from "../support/browser.mjs";
import { long, wide } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
const [longRun, wideRun] = [long(10_000), wide(500)];
await server.send(longRun, wideRun);
await server.api("maintain", {});

pageTest("a run of 10,000 spans is whole, and its last step can be selected", server, async (page) => {
  await page.goto(`/runs/${longRun.id}`);
  assert.equal(await page.locator(".step").count(), longRun.actions);
  assert.equal(await page.locator(".step .branches li").count(), 2 * longRun.actions - 1);
  const panel = await selectStep(page, "last_tool");
  assert.deepEqual(await panel.locator(".candidates td > code").allTextContents(), ["last_tool", "last_alternative"]);
  await page.keyboard.press("k");
  await panel.locator(".candidates code", { hasText: "query_warehouse" }).waitFor();
  assert.equal(await page.locator(".step.selected").getAttribute("data-row"), String(longRun.actions - 1));
});

pageTest("all 10,000 spans are listed", server, async (page) => {
  await page.goto(`/runs/${longRun.id}/spans`);
  assert.equal(await page.locator(".spans summary").count(), 10_000);
});

pageTest("a decision of 500 candidates is whole, in the route and in its envelope", server, async (page) => {
  await page.goto(`/runs/${wideRun.id}`);
  assert.equal(await page.locator(".branches li").count(), 499);
  const last = page.locator(".branches li", { hasText: "loser_500" });
  assert.ok(await last.isHidden());
  await page.locator(".fork summary").click();
  assert.ok(await last.isVisible());
  const candidates = (await selectStep(page, "winner")).locator(".candidates tr");
  assert.equal(await candidates.count(), 500);
  await candidates.last().click({ trial: true });
  assert.match(await candidates.last().textContent(), /loser_500.*too slow/);
});
