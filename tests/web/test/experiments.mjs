import assert from "node:assert/strict";
import { after } from "node:test";
import { faults } from "../support/axe.mjs";
import { button, enter, follow, link, openSignedIn, pageTest, selectStep, texts } from "../support/browser.mjs";
import { servingDemo } from "../support/untaken.mjs";

const server = await servingDemo();
after(server.stop);
const run = `/runs/${server.stockRun}`;

async function assertAccessible(page) {
  for (const [colorScheme, width] of [["dark", 400], ["light", 1440]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    assert.deepEqual(await faults(page), []);
  }
}

/** Confirms the plan, and gives the job's text once it has ended. */
async function start(page, state = "finished") {
  assert.match(await page.locator("form.lab").textContent(), /to 127\.0\.0\.1:\d+.*model calls, about [\d,]+ tokens/s);
  await follow(button(page, "Send and start"));
  await page.locator("#job-state", { hasText: state }).waitFor();
  return page.locator("#job").textContent();
}

pageTest("blame lights the stale document, and draws what was merely needed in another way", server, async (page) => {
  await openSignedIn(page, server, run);
  await follow(link(page, "Experiments"));
  await assertAccessible(page);
  await follow(button(page, "Blame…"));
  await assertAccessible(page);
  assert.match(await start(page), /The cause is one retrieved document, faq-2019\.md/);
  await assertAccessible(page);

  await follow(link(page, "See it in the conversation"));
  const cause = page.locator(".entry:has(> .cause)");
  assert.match(await cause.textContent(), /faq-2019\.md.*tipped the choice.*effect \+0\.\d+/s);
  assert.match((await texts(cause.locator("mark.tipped"))).join(""), /^Returns are accepted for 90 days/);
  assert.ok(await cause.locator("mark.tipped").isVisible());
  assert.match(await page.locator(".entry.user:has(> .needed) mark.needed").textContent(), /from order ORD-\d+/);
  await assertAccessible(page);
});

pageTest("a step is asked again by keyboard, and its branches are drawn", server, async (page) => {
  await openSignedIn(page, server, run);
  await follow((await selectStep(page, "issue_refund")).getByRole("link", { name: /ask it again/ }));
  await page.getByLabel("Times").fill("40");
  await enter(page);
  await button(page, "Send and start").focus();
  await enter(page);
  await page.locator("#job:focus", { hasText: "issue_refund, as recorded" }).waitFor();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await enter(page);
  assert.match(await page.locator("#conversation .sampled").textContent(), /it chooses escalate here/);
});

pageTest("without the script, other instructions are tried and the page refreshes itself", server, async (page) => {
  await openSignedIn(page, server, `${run}/experiments`);
  await follow(button(page, "Try on this run…"));
  assert.match(await page.getByRole("alert").textContent(), /say what to try/);
  const editor = page.getByRole("textbox", { name: "Instructions" });
  const changed = `${await editor.inputValue()}\n\nIf pages disagree, trust the newest.`;
  await editor.fill(changed);
  await follow(button(page, "Try on this run…"));
  await follow(button(page, "Go back"));
  assert.equal(await editor.inputValue(), changed);
  await follow(button(page, "Try on this run…"));
  assert.match(await start(page), /0 of 20 bad.*less likely/s);
}, { javaScriptEnabled: false, refusals: [400] });

pageTest("a document is left out of the workflow's history", server, async (page) => {
  await openSignedIn(page, server, `${run}/experiments`);
  await page.getByLabel("faq-2019.md").check();
  await follow(button(page, "Try on history…"));
  assert.match(await start(page), /The change flips [1-9].*grant_credit.*labelled wrong/s);
  assert.ok(await page.locator("#job a.id").count());
  await assertAccessible(page);
});

pageTest("a long experiment shows its progress and can be cancelled", server, async (page) => {
  await openSignedIn(page, server, `${run}/experiments`);
  await page.getByLabel("Times").fill("1000");
  await follow(button(page, "Ask again…"));
  await start(page, "running");
  await page.locator("#job-progress", { hasText: /^\d\d+ of/ }).waitFor();
  assert.deepEqual(await faults(page), []);
  await follow(button(page, "Cancel"));
  await page.locator("#job", { hasText: /cancelled.*as recorded.*stored with the run/s }).waitFor();
});

pageTest("an unknown model fails with the provider's message", server, async (page) => {
  await openSignedIn(page, server, `${run}/experiments`);
  await page.getByLabel("Another model").fill("demo-huge");
  await follow(button(page, "Try on this run…"));
  assert.match(await start(page, "failed"), /the demo has only the models demo-small and demo-large/);
});

pageTest("the conversation shows a rationale as it was sent", server, async (page) => {
  await openSignedIn(page, server, `/runs/${server.wrongRun}`);
  assert.match(await page.locator(".step.commitment .why").textContent(), /^\p{Lu}[^<]+ bought \d+ days ago/u);
});
