import assert from "node:assert/strict";
import { after } from "node:test";
import { enter, listedRuns, pageTest } from "../support/browser.mjs";
import { refund } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
const run = refund();
await server.send(run, refund(), refund());

const focused = (page, attribute) => page.evaluate((name) => document.activeElement.getAttribute(name), attribute);

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

pageTest("j and k walk the list and stop at its ends, and Enter opens a run", server, async (page) => {
  await page.goto("/runs");
  const runs = await listedRuns(page);
  for (const [keys, at] of [["j", 0], ["jjj", 2], ["k", 1], ["kk", 0]]) {
    await press(page, ...keys);
    assert.equal(await focused(page, "title"), runs[at]);
  }
  await enter(page);
  assert.equal(page.url(), `${server.url}/runs/${runs[0]}`);
});

for (const [name, path] of [["the list", "/runs"], ["a run", `/runs/${run.id}`]]) {
  pageTest(`on ${name}, / goes to the search box, where j and k are letters, and Escape leaves it`, server, async (page) => {
    await page.goto(path);
    await press(page, "/", "j", "k");
    assert.equal(await page.locator("#search").inputValue(), "jk");
    await press(page, "Escape");
    assert.notEqual(await focused(page, "id"), "search");
  });
}

pageTest("j and k select steps, the address keeps the choice, and Escape closes it", server, async (page) => {
  await page.goto(`/runs/${run.id}`);
  const title = page.locator("#panel h2");
  for (const [keys, name] of [["j", /find_order/], ["jj", /issue_refund/], ["k", /read_terms/]]) {
    await press(page, ...keys);
    assert.match(await title.textContent(), name);
  }
  await page.reload();
  assert.match(await title.textContent(), /read_terms/);
  await press(page, "Escape");
  assert.ok(await page.locator("#panel").isHidden());
  assert.equal(new URL(page.url()).hash, "");
  await press(page, "j");
  assert.match(await title.textContent(), /issue_refund/);
});

pageTest("a selected action shows fourteen parts and every candidate", server, async (page) => {
  await page.goto(`/runs/${run.id}`);
  await press(page, "j");
  assert.equal(new Set(await page.locator("#panel .fourteen dt").allTextContents()).size, 14);
  assert.equal(await page.locator("#panel .fourteen dd").count(), 14);
  assert.deepEqual(await page.locator("#panel .candidates td > code").allTextContents(), ["find_order", "query_warehouse", "ask_courier"]);
  assert.match(await page.locator(".branches li").first().textContent(), /too slow: 8,000 ms against 5,000/);
});
