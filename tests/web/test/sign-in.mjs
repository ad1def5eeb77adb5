import assert from "node:assert/strict";
import { after } from "node:test";
import { button, follow, mainText, pageTest, selectStep } from "../support/browser.mjs";
import { RAW, refund } from "../support/runs.mjs";
import { makeToken, serve } from "../support/untaken.mjs";

const server = await serve();
after(server.stop);
const run = refund();
await server.send(run);
const [reader, opener] = [await makeToken(server.data, "read"), await makeToken(server.data, "read,raw")];
const path = `/runs/${run.id}`;
const options = { refusals: [401] };

async function signIn(page, token) {
  assert.equal((await page.goto(path)).status(), 401);
  await page.getByLabel("Access token").fill(token);
  await follow(button(page, "Sign in"));
}

pageTest("a token signs in by a protected cookie, and signing out drops it", server, async (page) => {
  await signIn(page, reader);
  assert.equal(page.url(), server.url + path);
  const cookies = await page.context().cookies();
  assert.deepEqual(cookies.map(({ httpOnly, sameSite }) => ({ httpOnly, sameSite })), [{ httpOnly: true, sameSite: "Lax" }]);
  assert.ok(!(await page.content()).includes(reader));
  await follow(button(page, "Sign out"));
  assert.deepEqual(await page.context().cookies(), []);
  assert.equal((await page.goto(path)).status(), 401);
}, options);

pageTest("a wrong token is refused, with a reason", server, async (page) => {
  await signIn(page, `untaken_${"0".repeat(64)}`);
  assert.match(await page.getByRole("alert").textContent(), /token/);
  assert.doesNotMatch(await mainText(page), /find_order/);
  assert.deepEqual(await page.context().cookies(), []);
}, options);

pageTest("a token that only reads can open no payload and leave no note", server, async (page) => {
  await signIn(page, reader);
  await selectStep(page, "find_order");
  assert.equal(await button(page, "Open it").or(button(page, "Mark wrong")).count(), 0);
  for (const [form, fields] of [["payloads", {}], ["notes", { label: "wrong" }]]) {
    assert.equal((await page.request.post(`${path}/${form}`, { form: fields })).status(), 403);
  }
}, options);

pageTest("a token with the scope raw opens a payload", server, async (page) => {
  await signIn(page, opener);
  await button(await selectStep(page, "find_order"), "Open it").click();
  assert.ok((await page.locator(".payloads").textContent()).includes(RAW));
}, options);
