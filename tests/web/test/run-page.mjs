import assert from "node:assert/strict";
import { after } from "node:test";
import { button, follow, listedRuns, pageTest, selectStep } from "../support/browser.mjs";
import { delegating, EMAIL, RAW, refund } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
const [run, team] = [refund(), delegating("lead", ["researcher", "writer"])];
await server.send(run, team);

pageTest("each sub-agent has a lane, whose bars select its steps", server, async (page) => {
  await page.goto(`/runs/${team.id}`);
  assert.deepEqual(await page.locator(".timeline .lane").allTextContents(), ["lead", "researcher", "writer"]);
  await page.getByRole("img", { name: "When writer decided" }).locator("[data-step]").last().click();
  assert.match(await page.locator("#panel .fourteen dd").first().textContent(), /search.*by writer/);
});

pageTest("a run that is marked wrong on its page is found by that label", server, async (page) => {
  await page.goto(`/runs/${run.id}`);
  const notes = page.locator("#notes");
  await notes.getByLabel("Note", { exact: true }).fill("Outside the window");
  await follow(button(notes, "Mark wrong"));
  assert.match(await notes.locator("li").textContent(), /wrong.*Outside the window/s);
  await page.goto("/runs?label=wrong");
  assert.deepEqual(await listedRuns(page), [run.id]);
});

pageTest("from the summary, a raw payload reaches the browser only when it is asked for", server, async (page) => {
  await page.goto(server.link);
  // What the list of runs still has in flight could not be read once it is left.
  await page.goto("about:blank");
  const bodies = [];
  const keep = (response) => bodies.push(response.text());
  page.on("response", keep);
  await page.goto(`/runs/${run.id}/summary`);
  const panel = await selectStep(page, "find_order");
  // A body that is still being read when the page closes would fail the file.
  page.off("response", keep);
  const received = (await Promise.all(bodies)).join();
  assert.ok(received.includes("find_order") && !received.includes(RAW) && !received.includes(EMAIL));
  await button(panel, "Open it").click();
  const payload = await panel.locator(".payloads").textContent();
  assert.ok(payload.includes(RAW) && payload.includes(EMAIL), payload);
});
