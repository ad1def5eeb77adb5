import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after } from "node:test";
import { button, download, follow, pageTest } from "../support/browser.mjs";
import { refund, wide } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
await server.send(refund("=1+1"), wide(50));

const editor = (page) => page.getByLabel("One statement that reads");

pageTest("CSV keeps a formula inert, and a negative number a number", server, async (page) => {
  await page.goto("/sql");
  await editor(page).fill(`SELECT name AS "@name", -1 AS amount FROM actions WHERE effect = 'irreversible'`);
  const file = await download(button(page, "Download CSV"));
  assert.deepEqual((await readFile(await file.path(), "utf8")).trim().split(/\r?\n/), ["'@name,amount", "'=1+1,-1"]);
});

pageTest("an answer that is cut says so", server, async (page) => {
  await page.goto("/sql");
  await editor(page).fill("SELECT a.name FROM candidates a CROSS JOIN candidates b");
  await follow(button(page, "Run"));
  assert.equal(await page.locator("#rows tbody tr").count(), 1000);
  assert.match(await page.locator("#rows").textContent(), /stopped at its limit/);
});

pageTest("every example runs", server, async (page) => {
  await page.goto("/sql");
  const examples = await page.locator("a[href^='/sql?q=']").evaluateAll((links) => links.map((it) => it.href));
  assert.ok(examples.length);
  for (const example of examples) {
    await page.goto(example);
    assert.equal(await page.locator("#rows").count(), 1, example);
  }
});
