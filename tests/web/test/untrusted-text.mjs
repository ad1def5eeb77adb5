import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { button, download, follow, link, mainText, pageTest, selectStep } from "../support/browser.mjs";
import { delegating, tooSlow } from "../support/runs.mjs";
import { Trace } from "../support/trace.mjs";
import { folder, serve } from "../support/untaken.mjs";

// Out of an attribute, a text area, a title or an SVG, it would leave an element or an attribute that can be found.
const marked = (field) => `${field}" x-planted='</textarea></title></svg><x-planted>&lt;`;
const FIELDS = ["workflow", "tool", "candidate", "constraint", "agent", "session", "rationale", "note", "span", "result", "policy"];
const text = Object.fromEntries(FIELDS.map((field) => [field, marked(field)]));

function markedRun(extraStep) {
  const trace = new Trace(text.workflow, { "session.id": text.session, "untaken.plan": [text.tool] });
  const action = trace.action(text.tool, {
    closed: [tooSlow(text.candidate, 2, text.constraint)],
    rationale: text.rationale,
    policy: text.policy,
    payload: { args: { [text.result]: 1 }, result: text.result },
    attributes: { "gen_ai.agent.name": text.agent, "untaken.effect": "irreversible" },
  });
  trace.span(action, text.span);
  if (extraStep) trace.action(extraStep);
  return Object.assign(trace, { step: action.spanId });
}

const server = await serve();
after(server.stop);
const [run, other, team] = [markedRun(), markedRun("extra"), delegating("lead", [text.agent])];
await server.send(run, other, team);
await server.api("notes", { run: run.id, text: text.note });
await server.api("notes", { run: other.id, label: "wrong", span_id: other.step });
await server.api("maintain", {});
const finding = (await server.api("findings")).find(({ kind }) => kind === "labelled_wrong");

async function assertInert(page, fields) {
  const planted = await page.evaluate(() =>
    [document, ...[...document.querySelectorAll("template")].map((it) => it.content)].flatMap((root) => [...root.querySelectorAll("x-planted, [x-planted]")].map((it) => it.outerHTML)),
  );
  assert.deepEqual(planted, []);
  const shown = await mainText(page);
  assert.deepEqual(fields.filter((field) => !shown.includes(text[field])), [], "these are not shown as they were sent");
}

const at = (path, fields) => `${path}?${new URLSearchParams(fields)}`;
const OF_A_RUN = ["workflow", "tool", "candidate", "constraint", "session", "rationale", "note"];
const PAGES = [
  ["the findings", "/findings", ["workflow"]],
  ["a finding", `/findings/${finding.id}`, ["workflow", "tool", "session"]],
  ["an explanation", at("/explain", { selector: finding.id, workflow: text.workflow }), ["workflow"]],
  ["the list", "/runs", ["workflow", "tool", "session"]],
  ["a filtered list", at("/runs", { workflow: text.workflow, session: text.session }), ["workflow", "session"]],
  ["conversations", "/runs?view=conversations", ["workflow", "session"]],
  ["a run", `/runs/${run.id}`, OF_A_RUN],
  ["the lanes of a run", `/runs/${team.id}`, ["agent"]],
  ["a step's page", `/runs/${run.id}/steps/${run.step}`, ["tool", "candidate", "constraint", "rationale"]],
  ["spans", `/runs/${run.id}/spans`, ["span", "tool"]],
  ["the overview", "/overview", ["workflow", "tool", "candidate", "constraint"]],
  ["a workflow's overview", at("/overview", { workflow: text.workflow }), ["workflow", "tool"]],
  ["two runs", at("/compare", { a: run.id, b: other.id }), ["workflow", "tool"]],
  ["two cohorts", at("/compare", { a: "workflow=workflow*", b: "workflow=delegating" }), ["tool"]],
  ["SQL rows", at("/sql", { q: "SELECT name, constraint_name FROM candidates" }), ["candidate", "constraint"]],
  ["an SQL statement", at("/sql", { q: `SELECT 1 -- ${text.note}` }), ["note"]],
];

for (const [name, path, fields] of PAGES) {
  pageTest(`markup stays text in ${name}`, server, async (page) => {
    await page.goto(path);
    await assertInert(page, fields);
  });
}

pageTest("markup stays text in a selected step and its raw payload", server, async (page) => {
  await page.goto(server.link);
  await page.goto(`/runs/${run.id}`);
  await button(await selectStep(page, text.tool), "Open it").click();
  await page.locator(".payloads").waitFor();
  await assertInert(page, [...OF_A_RUN, "result"]);
});

pageTest("markup stays text in a drafted gate", server, async (page) => {
  await page.goto(server.link);
  await page.goto(at("/gate", { selector: finding.id }));
  await assertInert(page, ["workflow", "tool"]);
});

pageTest("markup stays text in a drafted policy, which can be tried", server, async (page) => {
  await page.goto(at("/whatif", { workflow: text.workflow }));
  const editor = page.getByLabel("Policy, in TOML");
  await editor.fill((await editor.inputValue()).replace("max = 5000", "max = 10000"));
  await follow(button(page, "Try it"));
  assert.match(await editor.inputValue(), /<\/textarea>/);
  await assertInert(page, ["candidate"]);
});

for (const [name, path, fields] of [["run", `/runs/${run.id}`, OF_A_RUN], ["comparison", at("/compare", { a: run.id, b: other.id }), ["tool"]]]) {
  pageTest(`markup stays text in a saved ${name}`, server, async (page) => {
    await page.goto(path);
    const file = join(folder(), "saved.html");
    await (await download(link(page, "Save as HTML"))).saveAs(file);
    await page.goto(pathToFileURL(file).href);
    await assertInert(page, fields);
  });
}
