import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { EMAIL, long, RAW, refund } from "../support/runs.mjs";
import { BIN, serve } from "../support/untaken.mjs";

const MOST_BYTES = 25_000;

const server = await serve();
const [refunded, credited, longRun] = [refund(), refund("issue_credit", "2.0"), long(10_000)];
await server.send(refunded, credited, longRun);
await server.api("maintain", {});
await server.stop();

const client = new Client({ name: "untaken-web-test", version: "0" });
await client.connect(new StdioClientTransport({ command: BIN, args: ["mcp", "--data", server.data] }));
after(() => client.close());
const { tools } = await client.listTools();

/** Every answer is held to the bound, and searched for raw values. */
async function call(name, args, { isError = false } = {}) {
  const result = await client.callTool({ name, arguments: args });
  const text = result.content.map((it) => it.text).join("\n");
  assert.equal(Boolean(result.isError), isError, text);
  assert.ok(Buffer.byteLength(text) <= MOST_BYTES, `${name} gave ${Buffer.byteLength(text)} bytes`);
  for (const raw of [RAW, EMAIL]) assert.ok(!JSON.stringify(result).includes(raw), `${name} gave a raw value`);
  return text;
}

const policy = `version = "hurried"
[[constraint]]
name = "sla"
reason = "too_slow"
field = "expected_latency_ms"
max = 10000`;

const CASES = {
  list_findings: [{}, /runs were checked/],
  explain_runs: [{ selector: "action=issue_refund" }, /noise/],
  find_runs: [{ find: EMAIL, action: "issue_credit" }, new RegExp(`^[^\n]*"${credited.id}"[^\n]*\n?$`)],
  show_run: [{ run: refunded.id }, /query_warehouse.*too slow.*issue_refund.*point of commitment/s],
  diff_runs: [{ a: refunded.id, b: credited.id }, /diverge.*issue_refund.*issue_credit/is],
  diff_cohorts: [{ a: "workflow=refunds,release=1.0", b: "release=2.0" }, /issue_credit/],
  describe_tables: [{ table: "candidates" }, /^constraint_name \(/m],
  query: [{ sql: "SELECT name FROM actions WHERE name LIKE 'issue%' ORDER BY name" }, /^\["name"\]\n\["issue_credit"\]\n\["issue_refund"\]/],
  what_if: [{ policy, workflow: "refunds" }, /Under hurried, 2 of 6 decisions flip.*query_warehouse/s],
};

test("every tool has a case here, is described, and says that it only reads", () => {
  assert.deepEqual(tools.map((it) => it.name).sort(), Object.keys(CASES).sort());
  for (const { name, description, annotations } of tools) assert.ok(description && annotations.readOnlyHint, name);
});

for (const [name, [args, expected]] of Object.entries(CASES)) {
  test(`${name} answers`, async () => assert.match(await call(name, args), expected));
}

test("a run of 10,000 spans comes in parts", async () => {
  const first = await call("show_run", { run: longRun.id });
  const line = Number(first.match(/Pass from_line (\d+)/)[1]);
  const second = await call("show_run", { run: longRun.id, from_line: line });
  assert.ok(Number(second.match(/Pass from_line (\d+)/)[1]) > line);
  assert.match(await call("diff_runs", { a: longRun.id, b: refunded.id }), /Cut at the limit/);
});

test("a large query is cut, and says so", async () => {
  for (const sql of ["SELECT * FROM spans", "SELECT 1 FROM spans", `SELECT '${"x".repeat(30_000)}' AS wide`]) {
    assert.match(await call("query", { sql }), /Cut at the limit/, sql);
  }
});

test("no table holds a raw value", async () => {
  const tables = [...(await call("describe_tables", {})).matchAll(/^(\w+): /gm)].map((it) => it[1]);
  assert.ok(tables.includes("actions"));
  for (const table of tables.filter((it) => !["aggregates", "findings"].includes(it))) {
    assert.match(await call("query", { sql: `SELECT * FROM ${table} WHERE run_id = '${refunded.id}'` }), /"run_id"/);
  }
  assert.match(await call("query", { sql: "SELECT * FROM findings" }), /"title"/);
});

test("a write and an unknown run are errors of the tool", async () => {
  assert.match(await call("query", { sql: "DELETE FROM runs" }, { isError: true }), /read|support/i);
  assert.match(await call("show_run", { run: "f".repeat(32) }, { isError: true }), /run/);
});
