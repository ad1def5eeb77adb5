import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after } from "node:test";
import { button, follow, link, listedRuns, pageTest, selectStep } from "../support/browser.mjs";
import { demo, folder, serve, untaken } from "../support/untaken.mjs";

const { data, wrongRun, wrongRuns, blame } = await demo();
const server = await serve(data);
after(server.stop);

pageTest("the demo's list leads to the wrong refund, its cause, a diff and a what-if", server, async (page) => {
  await page.goto("/runs");
  await page.getByLabel("Marked").fill("wrong");
  await follow(button(page, "Filter"));
  assert.equal((await listedRuns(page)).length, wrongRuns);
  const row = page.locator("tbody.runs tr", { has: page.getByTitle(wrongRun) });
  assert.match(await row.textContent(), /marked wrong/);
  await follow(row.getByTitle(wrongRun));
  assert.match(await page.locator(".step.commitment").textContent(), /issue_refund.*Point of commitment/s);
  assert.ok(await page.locator(".branches li").count(), "no closed alternative is drawn");
  assert.equal(await page.locator("#measured").count(), 0);

  const [, leverage] = (await blame()).match(/^Leverage +(.*) at support\/refund_rules/m);
  await page.reload();
  assert.match(await page.locator(".step", { hasText: "the cause" }).locator(".head").textContent(), /refund_rules/);
  assert.match(await page.locator("#measured svg.risk").getAttribute("aria-label"), /refund_rules\S*: \d+% to \d+%/);
  const cause = page.locator("#measured tbody tr", { hasText: "the cause" });
  assert.ok((await cause.textContent()).includes(leverage), `the page lacks the leverage ${leverage}`);
  await cause.getByRole("link").click();
  await page.locator("#panel h2", { hasText: "refund_rules" }).waitFor();
  assert.match(await (await selectStep(page, "issue_refund")).textContent(), /irreversible/);

  await follow(link(page.getByRole("navigation", { name: "This run" }), "Compare"));
  const other = page.locator("tbody.runs tr", { hasNotText: "issue_refund" }).locator("a.id").first();
  const otherRun = await other.getAttribute("title");
  await follow(other);
  const diff = await server.api(`runs/${wrongRun}/diff/${otherRun}`);
  // The look-up differs only in whom it looked up, so the page leads with a later difference.
  const differing = diff.steps.filter(({ changes }) => changes.length > 0).map(({ a, b }) => (a ?? b).name);
  assert.ok(differing.includes("lookup_customer"));
  const leading = await page.locator(".sides", { hasText: "First divergence" }).textContent();
  assert.ok(differing.some((name) => leading.includes(name)));
  assert.doesNotMatch(leading, /lookup_customer/);
  assert.match(await page.locator("tr", { hasText: "issue_refund" }).textContent(), /only in A/);

  await follow(link(page, "What-if"));
  const editor = page.getByLabel("Policy, in TOML");
  const policy = (await editor.inputValue()).replace("max = 5000", "max = 10000");
  await editor.fill(policy);
  await follow(button(page, "Try it"));
  const file = join(folder(), "policy.toml");
  await writeFile(file, policy);
  const { flipped, decisions } = JSON.parse(await untaken("whatif", "--data", data, "--policy", file, "--json"));
  assert.ok(flipped > 0);
  assert.match(await page.locator("#flips h2").textContent(), new RegExp(` ${flipped} of ${decisions} decisions flip`));
  await follow(page.locator("#flips tr", { hasText: "→ query_warehouse" }).getByRole("link").first());
  assert.match(await page.locator(".branches li", { hasText: "query_warehouse" }).textContent(), /too slow/);
});
