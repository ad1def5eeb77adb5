// Content that is hostile, binary or huge.
import assert from "node:assert/strict";
import { after } from "node:test";
import { button, follow, link, openSignedIn, pageTest, texts } from "../support/browser.mjs";
import { Chat, longChat } from "../support/chat.mjs";
import { serve } from "../support/untaken.mjs";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const SVG = Buffer.from('<svg xmlns="http://www.w3.org/2000/svg"><script>document.title = "planted"</script></svg>').toString("base64");
const blob = (content) => ({ type: "blob", modality: "image", mime_type: "image/png", content });

const MARKUP = `<x-planted onclick="x()">\n\n<script>x()</script> <style>* { display: none }</style>\n\n[bad](javascript:x()) [good](https://shop.example/help) ![pixel](https://shop.example/p.png) \u202Egpj.exe`;
const hostile = new Chat().user(MARKUP).call("get_order", { [MARKUP]: MARKUP }, { [MARKUP]: [MARKUP] }).reply(MARKUP);
const files = new Chat()
  .user("Here it is", blob(PNG), blob(SVG), { type: "uri", modality: "image", uri: "https://shop.example/photo.png" })
  .call("get_order", {}, "\u0000\u0001\u0002\u0003".repeat(512))
  .reply("Thank you.");

const LINES = 60_000;
const log = Array.from({ length: LINES }, (_, at) => `line ${at} of the log é`).join("\n");
const rows = Array.from({ length: 5000 }, (_, at) => ({ row: `ROW-${10_000 + at}` }));
const huge = Object.assign(new Chat(), { window: 1 }).user(`${log}\nThe code is ZX-99120045.`).call("get_order", { code: "ZX-99120045" }, rows).reply("Done.");
const long = longChat(2000, { window: 2 });
const turns = Array.from({ length: 52 }, (_, at) => {
  const turn = new Chat({ session: "ticket-9" });
  turn.delay(at * 1000);
  return turn.user(`Question ${at}`).reply(`Answer ${at}`);
});

const server = await serve();
after(server.stop);
await server.send(hostile, files, huge, long, ...turns);
const open = (page, trace, rest = "") => openSignedIn(page, server, `/runs/${trace.id}${rest}`);

async function loadAll(scope) {
  while (await scope.locator("a.rest").count()) {
    const next = await scope.locator("a.rest").first().elementHandle();
    await next.click();
    await next.waitForElementState("hidden");
  }
}

pageTest("no markup, unsafe link or remote image in a message is active", server, async (page) => {
  await open(page, hostile);
  await link(page, "model call 2").click();
  await page.locator("#panel .saw").waitFor();
  assert.equal(await page.locator("main :is(x-planted, script, style, img, [onclick])").count(), 0);
  const links = await page.locator(".content a:not(.origin)").evaluateAll((all) => all.map(({ href, rel }) => `${href} ${rel}`));
  assert.deepEqual(new Set(links), new Set(["https://shop.example/help noopener noreferrer"]));
  const shown = await page.locator(".reply .content").textContent();
  for (const text of ['<x-planted onclick="x()">', "<script>x()</script>", "javascript:x()", "https://shop.example/p.png", "\\u{202e}gpj.exe"]) {
    assert.ok(shown.includes(text), text);
  }
  assert.ok(!(await page.content()).includes("\u202E"));
});

pageTest("an image loads only on request, and only if its bytes are a raster image", server, async (page) => {
  await open(page, files);
  assert.ok(!(await page.content()).includes(PNG));
  const described = (await texts(page.locator(".entry .attachment"))).join("|");
  assert.match(described, /^Image \(image\/png\), 70 B\|Binary data.*\|A file at this address, not loaded\|Binary data, 2\.00 KiB$/);

  const url = await link(page, "Show the image").getAttribute("href");
  await link(page, "Show the image").click();
  assert.equal(await page.locator(".user img").evaluate((image) => image.decode().then(() => image.naturalWidth)), 1);
  const headers = (await page.request.get(url)).headers();
  assert.deepEqual([headers["content-type"], headers["cache-control"]], ["image/png", "no-store"]);
  assert.equal((await page.request.get(url.replace("path=1", "path=2"))).status(), 404, "an SVG is never served");
});

pageTest("a message of over a megabyte says how much is left, and loads whole", server, async (page) => {
  const response = await open(page, huge);
  assert.ok((await response.body()).length < 300_000);
  const message = page.locator(".user");
  await message.locator("summary").click();
  assert.match(await message.locator("a.rest").textContent(), /1\.\d+ MiB more/);
  await loadAll(message);
  assert.ok((await message.locator(".content").textContent()) === `${log}\nThe code is ZX-99120045.`);
});

pageTest("a long list stays a tree as it loads", server, async (page) => {
  await open(page, huge);
  await page.locator(".result summary").first().click();
  await loadAll(page.locator(".result"));
  assert.deepEqual(await texts(page.locator(".result .string")), rows.map(({ row }) => row));
});

pageTest("following a value loads a long message as far as the value", server, async (page) => {
  await open(page, huge);
  await page.locator(".argument").click();
  await page.locator(".user.lit mark", { hasText: "ZX-99120045" }).waitFor();
});

pageTest("a long run loads in parts, which a step's address and a value's source load by themselves", server, async (page) => {
  await open(page, long, `#step-${long.lastCall.spanId}`);
  await page.locator("#panel h2", { hasText: "escalate" }).waitFor();
  const unloaded = page.locator("a.unloaded");
  const before = await unloaded.count();
  await page.locator(".step.selected .argument").click();
  await page.locator(".result.lit mark").waitFor();
  assert.equal(await unloaded.count(), before - 1);

  for (let left = before - 1; left > 0; left--) {
    await unloaded.first().press("Enter");
    await unloaded.nth(left - 1).waitFor({ state: "detached" });
  }
  const positions = await texts(page.locator(".entry.call .node"));
  assert.deepEqual(positions, Array.from({ length: long.calls }, (_, at) => String(at + 1)));
});

pageTest("a part that fails to load says so, and can be tried again", server, async (page) => {
  await open(page, long);
  await page.route("**/entries?*", (route) => route.continue({ url: route.request().url().replace(/of=\d+/, "of=1") }), { times: 1 });
  await page.locator("#part-1 a").click();
  assert.match(await page.getByRole("alert").textContent(), /has changed/);
  await page.locator("#part-1 a").click();
  await page.locator("#part-1 .entry").first().waitFor();
}, { refusals: [400] });

pageTest("a session of many runs opens on the page that has the run, and links to the others", server, async (page) => {
  await open(page, turns.at(-1), "/session");
  assert.deepEqual(await texts(page.locator(".user .content")), ["Question 50", "Question 51"]);
  await follow(link(page, "Earlier runs").first());
  assert.equal(await page.locator(".run-start").count(), 50);
  assert.match(await page.locator(".paging").first().textContent(), /Runs 1 to 50 of 52.*Later runs/);
});

pageTest("raw payloads are folded, and come a page at a time", server, async (page) => {
  await open(page, long, "/spans");
  await button(page, "Open the raw payloads").click();
  const records = page.locator(".payloads .fold");
  await records.first().waitFor();
  const shown = await records.count();
  assert.ok(shown <= 100 && (await page.locator(".payloads .fold[open]").count()) === 0);
  await page.locator(".folds > a.rest").click();
  await records.nth(shown).waitFor();
});
