import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after } from "node:test";
import { button, download, follow, link, mainText, openSignedIn, pageTest, selectStep, texts } from "../support/browser.mjs";
import { Chat, refundChat } from "../support/chat.mjs";
import { delegating, refund } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
const run = refundChat({ session: "ticket-7" });
const nextTurn = new Chat({ session: "ticket-7", earlier: run }).user("And the lid?").call("escalate", { sku: "KETTLE-2210" }, "queued").reply("A colleague will write.");
const [counted, routed, silent] = [refundChat(), refund(), delegating("lead", ["writer"])];
const spanless = new Chat().user("Where is W-9001234?").call("get_order", { order_id: "W-9001234" }, "on its way", { hasSpan: false }).reply("It is on its way.");
await server.send(run, nextTurn, counted, routed, silent, spanless);
await server.api("notes", { run: run.id, span_id: run.lastCall.spanId, label: "wrong", text: "Outside the window" });

const open = (page, trace, rest = "") => openSignedIn(page, server, `/runs/${trace.id}${rest}`);
const argument = (page, name) => page.locator(`.argument[data-argument="${name}"]`).last();
const focusedText = (page) => page.evaluate(() => document.activeElement.textContent);

pageTest("a run opens on what was said and done, each thing once and in order", server, async (page) => {
  await open(page, run);
  const titles = await page.locator(".entry").evaluateAll((entries) => entries.map((entry) => entry.dataset.title));
  assert.deepEqual(titles.filter((title) => title !== "The instructions"), [
    "The user’s message",
    ...["get_order (step 1)", "refund_order (step 2)", "refund_order (step 3)"].flatMap((name) => [`The call of ${name}`, `The result of ${name}`]),
    "The agent’s reply",
  ]);
  assert.equal(await page.locator(".reply strong").textContent(), "$1,249.50");
  assert.ok(await page.locator(".result").getByText("The amount is more than was paid").isVisible());
  assert.ok(await page.getByText("Refund an order only within 30 days").isHidden(), "the instructions start folded");
  assert.ok(await page.locator(".result").getByText("KETTLE-2210").isHidden(), "a long result starts folded");
});

pageTest("the outline says what was asked, what wrote and what failed, and leads there", server, async (page) => {
  await open(page, run);
  const outline = page.getByRole("navigation", { name: "At a glance" });
  assert.match(await outline.textContent(), /Please refund order W-4471902.*I have refunded/s);
  const [read, failed, written] = await texts(outline.locator(".calls li"));
  assert.doesNotMatch(read, /write|failed/);
  assert.match(failed, /refund_order.*write.*failed.*more than was paid/);
  assert.match(written, /refund_order.*write.*◆/);
  await link(outline, "get_order").click();
  assert.match(await focusedText(page), /Step 1: get_order/);
});

pageTest("the commitment and a note sit at their step, and the same unchosen tools are listed once", server, async (page) => {
  await open(page, run);
  assert.match(await page.locator(".step.commitment").textContent(), /SORRY-55017.*Point of commitment.*wrong.*Outside the window/s);
  const steps = await texts(page.locator(".step"));
  assert.deepEqual(steps.map((step) => step.includes("not chosen")), [true, false, true], "the third call was offered other tools");
});

pageTest("closed alternatives and steps with no content sit among the entries", server, async (page) => {
  await open(page, routed);
  const steps = await texts(page.locator("#conversation .step"));
  assert.match(steps[0], /query_warehouse too slow: 8,000 ms against 5,000.*find_order.*maria\.keller@example\.com.*The warehouse is too slow/s);
  assert.match(steps[2], /issue_refund.*Point of commitment/s);
});

pageTest("selecting an argument lights up its value in a folded result", server, async (page) => {
  await open(page, run);
  await argument(page, "payment").locator(".string").click();
  const mark = page.locator(".entry.lit mark").first();
  await mark.waitFor();
  assert.equal(await mark.textContent(), "pay_88213407");
  assert.match(await page.locator(".sources li").first().textContent(), /The result of get_order \(step 1\).*reference: pay_88213407/s);

  await argument(page, "order_id").click();
  await page.locator(".user.lit mark", { hasText: "W-4471902" }).waitFor();
  assert.equal(await page.locator(".result.lit, .result mark").count(), 0);
});

pageTest("a value with no source is marked", server, async (page) => {
  await open(page, run);
  assert.match(await argument(page, "coupon").textContent(), /no source/);
  assert.doesNotMatch(await argument(page, "amount").textContent(), /no source/);
  await argument(page, "coupon").click();
  assert.match(await page.locator("#panel").textContent(), /Nothing the model had seen holds this value/);
  assert.equal(await page.locator(".lit").count(), 0);
});

pageTest("a model call shows what it saw, and what changed since the one before", server, async (page) => {
  await open(page, run);
  await link(page, "model call 3").click();
  const panel = page.locator("#panel");
  await panel.getByText("Since the call before").waitFor();
  const changes = await panel.locator(".changes").textContent();
  for (const change of [/2 messages added, 0 dropped/, /temperature was 1\.0, and is 0\.0/, /Tools dropped: send_coupon/, /more than was paid/]) {
    assert.match(changes, change);
  }
  assert.deepEqual(await texts(panel.locator(".textdiff :is(del, ins) b")), ["30", "90"]);
  assert.deepEqual(await texts(panel.locator(".saw .fold > summary b")), ["system", "user", "assistant", "tool", "assistant", "tool"]);
  assert.deepEqual(await texts(panel.locator(".tools .fold > summary")), ["get_order", "refund_order", "escalate"]);
  assert.equal(await page.locator(".user.seen").count(), 1);
  assert.equal(await page.locator(".reply.seen").count(), 0);
});

pageTest("by keyboard, j and k move, Enter follows a value or opens a row, and Escape returns", server, async (page) => {
  await open(page, run);
  const visited = [];
  for (const key of "jjjjjk") {
    await page.keyboard.press(key);
    visited.push(await focusedText(page));
  }
  assert.match(visited.join("|"), /^Instructions.*\|User\|model call 1\|Step 1: get_order\|result\|Step 1: get_order$/);

  await page.keyboard.press("Enter");
  await page.locator("#panel .fourteen").waitFor();
  await page.keyboard.press("Escape");
  assert.ok(await page.locator("#panel").isHidden());
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.locator(".user.lit mark").waitFor();
  await page.keyboard.press("Escape");
  assert.equal(await focusedText(page), "user");
  assert.equal(await page.locator("mark:visible").count(), 0);

  for (const key of ["k", "k", "Enter"]) await page.keyboard.press(key);
  await page.locator("#panel h2", { hasText: "Model call 1" }).waitFor();
});

pageTest("a step's address selects it in the conversation", server, async (page) => {
  await open(page, run, `#step-${run.lastCall.spanId}`);
  await page.locator("#panel h2", { hasText: "refund_order (step 3)" }).waitFor();
  assert.match(await page.locator(".step.selected").textContent(), /SORRY-55017/);
});

pageTest("a later turn folds what came before, and the whole session reads as one page", server, async (page) => {
  await open(page, nextTurn);
  assert.ok(await page.locator(".history").getByText("The kettle leaks").isHidden());
  await follow(link(page, "Whole session"));
  assert.deepEqual(await texts(page.locator(".user .content")), ["Please refund order W-4471902. The kettle leaks.", "And the lid?"]);
  assert.equal(await page.locator(".run-start").count(), 2);
  await argument(page, "sku").click();
  await page.locator(".result.lit mark", { hasText: "KETTLE-2210" }).waitFor();
  assert.match(await (await selectStep(page, "get_order")).textContent(), new RegExp(run.id));
});

pageTest("the summary is one click away, and neither it nor a saved copy holds what was said", server, async (page) => {
  await open(page, run);
  const saved = await readFile(await (await download(link(page, "Save as HTML"))).path(), "utf8");
  assert.match(saved, /A saved copy never holds what was said/);
  await follow(link(page, "Summary"));
  assert.equal(await page.locator(".answers").count(), 1);
  assert.doesNotMatch(saved + (await page.content()), /kettle leaks/);
  await follow(link(page, "Conversation"));
  assert.match(await mainText(page), /kettle leaks/);
});

pageTest("a visitor who may not open payloads gets the summary, the reason, and no content", server, async (page) => {
  await page.goto(`/runs/${run.id}`);
  assert.match(await page.locator("#summary-only").textContent(), /untaken open.*raw/);
  assert.doesNotMatch(await page.content(), /kettle leaks/);
  for (const path of ["session", "entries?part=0", "entries?entry=1", `model-calls/${run.spans[1].spanId}`, "payloads"]) {
    assert.equal((await page.request.get(`/runs/${run.id}/${path}`)).status(), 403, path);
  }
});

pageTest("a run with no content opens on the summary, and names the setting", server, async (page) => {
  await open(page, silent);
  assert.match(await page.locator("#summary-only").textContent(), /not recorded.*CAPTURE_MESSAGE_CONTENT/);
});

pageTest("a reading is not cached, and is one entry of the ledger however many parts it loads", server, async (page) => {
  const response = await open(page, counted);
  assert.equal(response.headers()["cache-control"], "no-store");
  await selectStep(page, "get_order");
  const part = await page.request.get(`${await page.locator("#conversation").getAttribute("data-parts")}&part=0`);
  assert.deepEqual([part.status(), part.headers()["cache-control"]], [200, "no-store"]);
  const entries = await server.sql("SELECT * FROM ledger WHERE kind = 'raw_read'");
  assert.equal(entries.filter((entry) => JSON.stringify(entry).includes(counted.id)).length, 1);
});

pageTest("the payload of a call that was seen only in messages is those messages", server, async (page) => {
  await open(page, spanless, "/summary");
  await button(await selectStep(page, "get_order"), "Open it").click();
  assert.match(await page.locator(".payloads").textContent(), /no span of its own.*W-9001234.*on its way/s);
  await follow(link(page, "Read it in the conversation"));
  await page.locator(".step.selected", { hasText: "W-9001234" }).waitFor();
});
