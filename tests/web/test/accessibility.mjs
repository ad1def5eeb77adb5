import assert from "node:assert/strict";
import { after } from "node:test";
import { faults } from "../support/axe.mjs";
import { button, follow, link, openSignedIn, pageTest, selectStep } from "../support/browser.mjs";
import { Chat, refundChat } from "../support/chat.mjs";
import { demo, makeToken, serve } from "../support/untaken.mjs";

const { data, wrongRun, blame } = await demo();
await blame();
const servers = { full: await serve(data), empty: await serve(), locked: await serve(), chats: await serve() };
after(() => Promise.all(Object.values(servers).map((server) => server.stop())));
await makeToken(servers.locked.data, "read");
const [failed] = await servers.full.api("runs?status=failed&limit=1");
const { commitment_span_id: commitment } = (await servers.full.api("runs?label=wrong")).find((it) => it.run_id === wrongRun);

const chat = refundChat({ session: "ticket-7" });
const nextTurn = new Chat({ session: "ticket-7", earlier: chat }).user("Thanks").reply("# Sizes\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n1. See [the terms](https://shop.example)\n\n```\ncode\n```");
await servers.chats.send(chat, nextTurn);

/** Clicks, and waits for the panel to show what was selected. */
const select = (locate, shows) => async (page) => {
  await locate(page).click();
  await page.locator(shows).first().waitFor();
};

async function tryAnotherLimit(page) {
  const editor = page.getByLabel("Policy, in TOML");
  await editor.fill((await editor.inputValue()).replace("max = 5000", "max = 10000"));
  await follow(button(page, "Try it"));
}

const sql = (q) => `/sql?${new URLSearchParams({ q })}`;
const PAGES = {
  "runs": { path: "/runs", shows: "tbody.runs" },
  "conversations": { path: "/runs?view=conversations", shows: "tbody" },
  "a run": { path: `/runs/${wrongRun}`, shows: "#measured" },
  "a selected step": { path: `/runs/${wrongRun}`, act: (page) => selectStep(page, "issue_refund"), shows: ".fourteen" },
  "a failed run": { path: `/runs/${failed.run_id}`, shows: ".taken.failed" },
  "a conversation with decisions": { path: `/runs/${wrongRun}`, isSignedIn: true, shows: "#conversation .cause" },
  "a conversation": { path: `/runs/${chat.id}`, server: servers.chats, isSignedIn: true, shows: ".unsourced" },
  "a whole session": { path: `/runs/${chat.id}/session`, server: servers.chats, isSignedIn: true, shows: ".prose table" },
  "a followed value": { path: `/runs/${chat.id}`, server: servers.chats, isSignedIn: true, act: select((page) => page.locator("[data-argument=payment]").last(), ".lit mark"), shows: ".sources" },
  "a model call": { path: `/runs/${chat.id}`, server: servers.chats, isSignedIn: true, act: select((page) => link(page, "model call 3"), ".saw"), shows: ".textdiff" },
  "raw payloads": { path: `/runs/${chat.id}/payloads`, server: servers.chats, isSignedIn: true, shows: ".payloads .fold" },
  "a step's page": { path: `/runs/${wrongRun}/steps/${commitment}`, shows: ".fourteen" },
  "spans": { path: `/runs/${wrongRun}/spans`, shows: ".spans" },
  "the overview": { path: "/overview", shows: ".figures" },
  "the start of a comparison": { path: "/compare", shows: "a[data-stop]" },
  "two runs": { path: `/compare?a=${wrongRun}&b=${failed.run_id}`, shows: ".diff" },
  "two cohorts": { path: "/compare?a=status%3Dsuccess&b=status%3Dpartial", shows: "table" },
  "a what-if": { path: "/whatif", act: tryAnotherLimit, shows: "#flips table" },
  "SQL rows": { path: sql("SELECT * FROM actions LIMIT 5"), shows: "#rows" },
  "an SQL error": { path: sql("SELECT nothing FROM nowhere"), status: 400, shows: "[role=alert]" },
  "verified evidence": { path: "/evidence", act: (page) => follow(button(page, "Verify now")), shows: "#verified" },
  "an empty store": { path: "/runs", server: servers.empty, shows: "text=Send your first run" },
  "signing in": { path: "/runs", server: servers.locked, status: 401, shows: "[name=token]" },
  "a missing page": { path: "/nowhere", status: 404, shows: "text=Not found" },
};

// Each page is seen in both schemes and at both widths. The pairing alternates, which halves the time.
for (const [at, [name, { path, server = servers.full, status = 200, isSignedIn, act, shows }]] of Object.entries(PAGES).entries()) {
  const widths = at % 2 ? [400, 1440] : [1440, 400];
  const check = async (page) => {
    const response = await (isSignedIn ? openSignedIn(page, server, path) : page.goto(path));
    assert.equal(response.status(), status);
    await act?.(page);
    assert.ok(await page.locator(shows).count(), `the page lacks ${shows}`);
    const found = [];
    for (const [colorScheme, width] of [["light", widths[0]], ["dark", widths[1]]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 900 });
      found.push(...(await faults(page)).map((fault) => `${colorScheme}, ${width} px: ${fault}`));
    }
    assert.deepEqual(found, []);
  };
  pageTest(`accessible, and no wider than the window: ${name}`, server, check, { refusals: [status], reducedMotion: "reduce" });
}
