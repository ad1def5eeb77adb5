import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";
import { faults } from "../support/axe.mjs";
import { button, download, follow, link, listedRuns, mainText, pageTest, texts } from "../support/browser.mjs";
import { refund } from "../support/runs.mjs";
import { execute, folder, serve, servingDemo } from "../support/untaken.mjs";

const demo = await servingDemo();
const quiet = await serve();
after(() => Promise.all([demo.stop(), quiet.stop()]));

const WRONG = "returns-desk: runs were labelled wrong";
const RETRIED = /^returns-desk: issue_refund was retried/;

async function assertAccessible(page) {
  for (const [colorScheme, width] of [["dark", 400], ["light", 1440]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    assert.deepEqual(await faults(page), []);
  }
}

pageTest("the demo opens on its findings, which lead to the wrong refunds, their cause and a gate", demo, async (page) => {
  await page.goto(demo.link);
  assert.equal(page.url(), `${demo.url}/findings`);
  await assertAccessible(page);
  await follow(link(page, WRONG));
  assert.ok((await listedRuns(page)).includes(demo.stockRun));
  await assertAccessible(page);

  await follow(link(page, "What do these runs share?"));
  const explanation = page.url();
  const strongest = page.locator(".factor").first();
  assert.match(await strongest.textContent(), /faq-2019\.md.*These runs100%.*The others\d+%.*points \(\+\d+ to \+\d+\)/s);
  assert.match(await mainText(page), /association, not cause/);
  await assertAccessible(page);

  await follow(link(strongest, "Test it on an example"));
  await follow(button(page, "Blame…"));
  await follow(button(page, "Send and start"));
  await page.locator("#job-state", { hasText: "finished" }).waitFor();
  assert.match(await page.locator("#job").textContent(), /The cause is one retrieved document, faq-2019\.md/);

  await page.goto(explanation);
  await follow(link(page, "Make a gate"));
  assert.match(await page.locator("#drafted-rules").textContent(), /never = "issue_refund"/);
  await assertAccessible(page);
  const archive = join(folder(), "cases.tar");
  await (await download(link(page, "Download 5 cases"))).saveAs(archive);
  assert.equal((await execute("tar", ["-tf", archive])).match(/^cases\/finding-\w{12}\/\w{32}\/(case\.toml|fixture\.json)$/gm).length, 10);
});

pageTest("an example opens at its step, and leads back to its finding", demo, async (page) => {
  await page.goto("/");
  await follow(page.getByRole("link", { name: RETRIED }));
  const finding = page.url();
  const examples = await listedRuns(page);
  await follow(page.locator("a.at-step").first());
  assert.match(await page.locator(".step.selected .head").textContent(), /issue_refund/);

  await follow(page.getByRole("list", { name: "Its findings" }).getByRole("link", { name: RETRIED }));
  assert.equal(page.url(), finding);
  await follow(link(page, "List 3 runs"));
  assert.deepEqual(await listedRuns(page), examples);
});

pageTest("a finding is dismissed, reopened and resolved", demo, async (page) => {
  const title = "support: issue_credit ran outside the plan";
  await page.goto("/findings?workflow=support");
  await follow(link(page, title));
  for (const [action, state] of [["Dismiss", /dismissed/], ["Reopen", /open/], ["Resolve", /resolved/]]) {
    await follow(button(page, action));
    assert.match(await page.locator("#state").textContent(), state);
  }
  await follow(link(page, "Findings"));
  assert.equal(await link(page, title).count(), 0);
  await follow(link(page, "Resolved 1"));
  assert.deepEqual(await texts(page.locator(".statement > a")), [title]);
});

pageTest("a filtered list of runs can be explained, and a mistake in a selector is shown beside it", demo, async (page) => {
  await page.goto("/runs?workflow=support&label=wrong");
  await follow(link(page, "What do these runs share?"));
  assert.match(await page.locator(".factor h2").first().textContent(), /refund_rules/);

  await page.getByLabel("Runs to explain").fill("lables=wrong");
  await follow(button(page, "Explain"));
  assert.match(await page.getByRole("alert").textContent(), /no column `lables`/);
}, { refusals: [400] });

pageTest("with no finding, the page counts the runs, promises nothing, and leads on", quiet, async (page) => {
  await page.goto("/");
  assert.match(await mainText(page), /Send your first run/);
  const run = refund();
  await quiet.send(run);
  await page.locator("#no-findings").waitFor();
  await quiet.api("maintain", {});
  await page.reload();
  assert.match(await page.locator("#no-findings").textContent(), /1 run was checked.*can still be wrong/s);
  await assertAccessible(page);
  await follow(link(page, "Go to the runs"));
  assert.deepEqual(await listedRuns(page), [run.id]);
});
