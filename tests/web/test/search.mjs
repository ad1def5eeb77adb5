// Searching the text, the first words in the lists, and stepping through a list while marking its runs.
import assert from "node:assert/strict";
import { after } from "node:test";
import axe from "axe-core";
import { enter, follow, link, listedRuns, mainText, pageTest } from "../support/browser.mjs";
import { Trace } from "../support/trace.mjs";
import { serve } from "../support/untaken.mjs";

const HOSTILE = "<img src=x onerror=alert(1)> <!--rows--> <!--end--> marzipan";

function chat(workflow, number, words) {
  const trace = new Trace(workflow, { "session.id": `chat-${workflow}-${number}` });
  const message = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);
  trace.span(trace.root, "chat", undefined, {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": message("user", words),
    "gen_ai.output.messages": message("assistant", "Let me look."),
  });
  return trace;
}

const server = await serve();
after(server.stop);
const parcels = Array.from({ length: 55 }, (_, number) => chat("parcels", number, `Where is parcel number ${number}?`));
const odd = chat("other", 1, HOSTILE);
await server.send(...parcels, odd);
await server.api("maintain", {});

const idsOf = async (filter) => (await server.api(`runs?${filter}`)).map((run) => run.run_id);
const inOrder = await idsOf("workflow=parcels");
const ledgerCount = async (kind) => (await server.api("sql", { sql: `SELECT count(*) AS n FROM ledger WHERE kind = '${kind}'` }))[0].n;
const shownRun = (page) => new URL(page.url()).pathname.split("/")[2];

async function press(page, key) {
  await Promise.all([page.waitForEvent("load"), page.keyboard.press(key)]);
}

async function search(page, words) {
  await page.goto(server.link);
  await page.keyboard.press("/");
  await page.keyboard.type(words);
  await enter(page);
}

async function assertAccessible(page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [["light", 1440], ["dark", 400]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    const grave = violations.filter((violation) => ["serious", "critical"].includes(violation.impact));
    assert.deepEqual(grave.map(({ id, nodes }) => `${id}: ${nodes[0].target}`), []);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= document.documentElement.clientWidth));
  }
}

pageTest("the search box finds words, marks them, and goes further back", server, async (page) => {
  const before = await ledgerCount("text_search");
  await search(page, '"where is" PARCEL');
  assert.deepEqual(await listedRuns(page), inOrder.slice(0, 50));
  assert.deepEqual(await page.locator(".snippet").first().locator("mark").allTextContents(), ["Where is", "parcel"]);
  assert.ok(await page.getByText("Searching, newest first").isHidden());
  assert.equal(await ledgerCount("text_search"), before + 1);
  await assertAccessible(page);

  await follow(page.locator("a[rel=next]"));
  assert.deepEqual(await listedRuns(page), inOrder.slice(50));
  assert.match(await mainText(page), /5 runs found\. Searched \d runs, back to 20/);
});

pageTest("a message stays text in a snippet and as first words", server, async (page) => {
  await search(page, "img marzipan");
  assert.equal(await page.locator(".snippet bdi").textContent(), HOSTILE);
  await page.goto("/runs?workflow=other");
  assert.equal(await page.locator(".first-words bdi").textContent(), HOSTILE);
  assert.equal(await page.locator("main img").count(), 0);
});

pageTest("first words load for the rows in view, in batches, and move nothing", server, async (page) => {
  await page.goto(server.link);
  await page.goto("/runs");
  await page.locator(".first-words bdi").first().waitFor();
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const batches = [];
  await page.route("**/first-words", async (route) => {
    batches.push(new URLSearchParams(route.request().postData()).getAll("run"));
    await released;
    await route.continue();
  });
  await page.goto("/runs?workflow=parcels");
  const layout = () => page.locator("tbody td").evaluateAll((cells) => cells.map((cell) => JSON.stringify(cell.getBoundingClientRect())));
  const before = await layout();
  release();
  await page.getByText(/^Where is parcel/).first().waitFor();
  assert.deepEqual(await layout(), before);
  assert.equal(batches.length, 1);
  assert.ok(batches[0].length < 25, `${batches[0].length} rows were asked for`);

  const lastSlot = page.locator(".first-words").last();
  await lastSlot.scrollIntoViewIfNeeded();
  await lastSlot.locator("bdi").waitFor();
  assert.equal(new Set(batches.flat()).size, batches.flat().length);
  assert.equal(await ledgerCount("first_words_read"), 1);
  await assertAccessible(page);

  await page.goto("/runs?workflow=parcels&view=conversations");
  await page.getByText(/^Where is parcel/).first().waitFor();
  await assertAccessible(page);
});

pageTest("a reader who may not open payloads gets neither first words nor a search of the text", server, async (page) => {
  await page.goto("/runs");
  assert.equal(await page.locator(".first-words, input[name=text]").count(), 0);
  await page.goto("/runs?q=zeppelin");
  assert.match(await mainText(page), /Nothing matches.*scope raw/s);
});

pageTest("the brackets step through the filtered list, across its pages, and stop at its end", server, async (page) => {
  await page.goto(server.link);
  await page.goto("/runs?workflow=parcels&page=2");
  await page.keyboard.press("j");
  await enter(page);
  assert.equal(shownRun(page), inOrder[50]);
  await press(page, "[");
  assert.equal(shownRun(page), inOrder[49]);
  await assertAccessible(page);

  await follow(link(page, "Summary"));
  for (const id of [...inOrder.slice(50), inOrder.at(-1)]) {
    await press(page, "]");
    assert.equal(new URL(page.url()).pathname, `/runs/${id}/summary`);
  }
  assert.match(await mainText(page), /The list has no older run/);
  await follow(link(page, "Runs with workflow: parcels"));
  assert.deepEqual(await listedRuns(page), inOrder.slice(50));
});

pageTest("the brackets step through a search's results", server, async (page) => {
  await search(page, "number 5");
  const found = await listedRuns(page);
  assert.equal(found.length, 6);
  await follow(page.getByTitle(found[1]));
  for (const [key, id] of [["]", found[2]], ["[", found[1]], ["[", found[0]]]) {
    await press(page, key);
    assert.equal(shownRun(page), id);
  }
});

pageTest("a key marks the run, and stepping goes on when that takes it out of the filter", server, async (page) => {
  const marked = [inOrder[3], inOrder[10], inOrder[20]];
  for (const run of marked) await server.api("notes", { run, label: "wrong" });
  await page.goto(server.link);
  await page.goto("/runs?label=wrong");
  await follow(page.getByTitle(marked[0]));

  await page.keyboard.press("r");
  await press(page, "]");
  assert.equal(shownRun(page), marked[1]);
  assert.deepEqual(await idsOf("label=wrong"), marked.slice(1));

  await page.keyboard.press("r");
  await page.getByText("Marked right.").waitFor();
  assert.doesNotMatch(await page.locator("#labels").textContent(), /wrong/);
  await page.keyboard.press("w");
  await page.locator("#labels", { hasText: "marked wrong" }).waitFor();
  await follow(link(page, "Older"));
  assert.equal(shownRun(page), marked[2]);
});

pageTest("the keys do nothing while the reader types", server, async (page) => {
  await page.goto(`/runs/${odd.id}`);
  await page.locator("#notes input[name=text]").focus();
  await page.keyboard.type("w[r]");
  assert.equal(await page.locator("#notes input[name=text]").inputValue(), "w[r]");
  assert.equal(shownRun(page), odd.id);
  assert.deepEqual((await server.api(`runs/${odd.id}`)).notes, []);
});

pageTest("a filter's field suggests the names that runs have", server, async (page) => {
  await page.goto("/runs");
  await page.locator("input[name=workflow]").focus();
  await page.locator("#workflow-names option[value=parcels]").waitFor({ state: "attached" });
  await page.keyboard.type("Parcel");
  await enter(page);
  await follow(link(page, "parcels"));
  assert.match(await mainText(page), /55 runs\./);
});

const empty = await serve();
after(empty.stop);

pageTest("the empty page listens on past a span that is no agent's, and says when the server is away", empty, async (page) => {
  await page.goto("/runs");
  const plain = new Trace("web");
  plain.root.attributes = [];
  await empty.send(plain);
  await link(page, "1 trace").waitFor();
  assert.ok(await page.getByText("Listening.").isVisible());

  const goAway = () => page.evaluate(() => (window.fetch = () => Promise.reject(new TypeError())));
  await goAway();
  await page.getByText("The server does not answer.").waitFor();
  assert.ok(await page.getByText("Listening.").isHidden());

  await page.reload();
  const run = chat("first", 1, "Hello");
  await empty.send(run);
  await page.getByTitle(run.id).waitFor();
  await page.goto("/runs?live=on");
  await goAway();
  await link(page, "Offline: stop").waitFor();
  assert.ok(await page.locator(".pulse").isHidden());
});
