// A server with no tokens shows summaries to anyone on its machine, and payloads only to whoever has its link.
import assert from "node:assert/strict";
import { after } from "node:test";
import { button, listedRuns, pageTest, selectStep } from "../support/browser.mjs";
import { EMAIL, RAW, refund } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
const run = refund();
await server.send(run);
const path = `/runs/${run.id}`;
const secret = new URL(server.link).searchParams.get("token");

async function assertRefused(page) {
  await page.goto(path);
  const panel = await selectStep(page, "find_order");
  assert.equal(await button(panel, "Open it").count(), 0);
  assert.match(await panel.textContent(), /untaken open/);
  const responses = [
    await page.request.post(`${path}/payloads`, { form: {} }),
    await page.request.get(`/api/v1${path}/raw`),
    await page.request.get(`/api/v1${path}/fixture`),
  ];
  for (const response of responses) {
    const text = await response.text();
    assert.equal(response.status(), 403, response.url());
    assert.match(text, /untaken open/);
    assert.ok(!text.includes(RAW) && !text.includes(EMAIL));
  }
}

pageTest("the link signs in by a protected cookie, leaves the address bar, and opens payloads", server, async (page) => {
  await page.goto(server.link);
  assert.equal(page.url(), `${server.url}/findings`);
  await page.goto("/runs");
  assert.deepEqual(await listedRuns(page), [run.id]);
  const cookies = await page.context().cookies();
  assert.deepEqual(cookies.map(({ httpOnly, sameSite }) => ({ httpOnly, sameSite })), [{ httpOnly: true, sameSite: "Lax" }]);
  await page.goto(path);
  await button(await selectStep(page, "find_order"), "Open it").click();
  assert.ok((await page.locator(".payloads").textContent()).includes(RAW));
  assert.ok(!(await page.content()).includes(secret));
});

pageTest("without the link a run can be read, and its payloads are refused with the remedy", server, assertRefused);

pageTest("a link with another token opens no payload", server, async (page) => {
  await page.goto(server.link.replace(secret, "0".repeat(secret.length)));
  await assertRefused(page);
}, { refusals: [401, 403] });
