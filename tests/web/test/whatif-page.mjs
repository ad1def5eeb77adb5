import assert from "node:assert/strict";
import { after } from "node:test";
import { button, follow, pageTest } from "../support/browser.mjs";
import { tooSlow } from "../support/runs.mjs";
import { Trace } from "../support/trace.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);

const editor = (page) => page.getByLabel("Policy, in TOML");

for (const [name, policy] of [["a policy version", "v1"], ["no policy version", undefined]]) {
  pageTest(`with ${name}, the draft holds the limit that fired, and flips nothing as it stands`, server, async (page) => {
    const run = new Trace(name);
    run.action("search", { policy, closed: [tooSlow("query_warehouse", 2, "patience")] });
    await server.send(run);
    await page.goto(`/whatif?${new URLSearchParams({ workflow: name })}`);
    assert.match(await editor(page).inputValue(), /name = "patience".*max = 5000/s);
    await follow(button(page, "Try it"));
    assert.match(await page.locator("#flips h2").textContent(), / 0 of 1 decision/);
  });
}

pageTest("a policy that does not parse is kept for mending, beside the reason", server, async (page) => {
  await page.goto("/whatif");
  await editor(page).fill("version = ");
  await follow(button(page, "Try it"));
  assert.equal(await editor(page).inputValue(), "version = ");
  assert.match(await page.getByRole("alert").textContent(), /line 1/);
}, { refusals: [400] });

pageTest("going back from an example shows the result again", server, async (page) => {
  const run = new Trace("returning");
  run.action("search", { closed: [tooSlow("query_warehouse", 2, "patience")] });
  await server.send(run);
  await page.goto("/whatif?workflow=returning");
  await editor(page).fill('version = "none"');
  await follow(button(page, "Try it"));
  await follow(page.locator("#flips a.id").first());
  await page.goBack();
  assert.match(await page.locator("#flips h2").textContent(), / 1 of 1 decision/);
});
