import assert from "node:assert/strict";
import { after } from "node:test";
import { button, enter, follow, link, listedRuns, mainText, pageTest } from "../support/browser.mjs";
import { EMAIL, ENTITY, refund } from "../support/runs.mjs";
import { demo, serve } from "../support/untaken.mjs";

const [server, empty] = [await serve((await demo()).data), await serve()];
after(() => Promise.all([server.stop(), empty.stop()]));
const sought = refund();
await server.send(sought);
await server.api("maintain", {});

const stored = async (condition) => (await server.api("sql", { sql: `SELECT run_id FROM runs WHERE ${condition}` })).map((it) => it.run_id).sort();

async function everyPage(page) {
  const runs = await listedRuns(page);
  const next = page.locator("a[rel=next]");
  if (!(await next.count())) return runs;
  await follow(next);
  return [...runs, ...(await everyPage(page))];
}

pageTest("filters stay in the address, which gives the same list again", server, async (page) => {
  await page.goto("/runs");
  await page.locator("input[name=workflow]").fill("support");
  await page.locator("select[name=status]").selectOption("failed");
  await follow(button(page, "Filter"));
  assert.equal(new URL(page.url()).search, "?workflow=support&status=failed");
  await page.goto(page.url());
  assert.equal(await page.locator("select[name=status]").inputValue(), "failed");
  const expected = await stored("status = 'failed'");
  assert.ok(expected.length);
  assert.deepEqual((await listedRuns(page)).sort(), expected);
});

pageTest("paging keeps the filter and gives each run once", server, async (page) => {
  await page.goto("/runs?workflow=support");
  const first = await listedRuns(page);
  await follow(page.locator("a[rel=next]"));
  await follow(page.locator("a[rel=prev]"));
  assert.deepEqual(await listedRuns(page), first);
  assert.deepEqual((await everyPage(page)).sort(), await stored("workflow = 'support'"));
});

for (const [name, value, runs] of [["an email", EMAIL, [sought.id]], ["an entity", ENTITY, [sought.id]], ["another email", "nobody@example.com", []]]) {
  pageTest(`a search for ${name} finds the runs that hold it`, server, async (page) => {
    await page.goto("/runs");
    await page.locator("#search").fill(value);
    await enter(page);
    assert.deepEqual(await listedRuns(page), runs);
    assert.equal(/Nothing matches/.test(await mainText(page)), runs.length === 0);
  });
}

pageTest("a conversation leads to its turns", server, async (page) => {
  await page.goto("/runs?workflow=refunds");
  await follow(link(page, "Conversations"));
  await follow(link(page, "ticket-1"));
  assert.deepEqual(await listedRuns(page), [sought.id]);
});

pageTest("each figure of the overview that counts runs leads to that many", server, async (page) => {
  await page.goto("/overview?workflow=support");
  const read = (links) => links.map((it) => [it.href, Number(it.textContent.match(/\d[\d,]*/)[0].replaceAll(",", ""))]);
  const totals = await page.locator(".figures a", { hasText: /^(Runs|Succeeded|Finished|Failed|Partial|Awaiting approval)\s*\d/ }).evaluateAll(read);
  const routes = await page.locator("td.num a[href*='route=']").evaluateAll(read);
  assert.equal(totals.length, 5);
  assert.ok(routes.length);
  for (const [address, figure] of [...totals, ...routes]) {
    await page.goto(address);
    assert.equal((await everyPage(page)).length, figure, address);
  }
});

pageTest("an empty store gives way to the list, whose live tail shows a new run with no reload", empty, async (page) => {
  const [first, second] = [refund(), refund()];
  await page.goto("/runs");
  assert.ok((await mainText(page)).includes(`OTEL_EXPORTER_OTLP_ENDPOINT=${empty.url}`));
  await empty.send(first);
  await page.getByTitle(first.id).waitFor();
  await page.waitForLoadState();
  await follow(link(page, "Live tail"));
  await page.evaluate(() => (window.isSameDocument = true));
  await empty.send(second);
  await page.getByTitle(second.id).waitFor();
  assert.ok(await page.evaluate(() => window.isSameDocument));
});
