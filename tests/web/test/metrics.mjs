import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { demo, execute, makeToken, serve } from "../support/untaken.mjs";

const cwd = fileURLToPath(new URL("../../../examples/prometheus/", import.meta.url));
const promtool = (args, input) => execute(process.env.PROMTOOL, args, { cwd, input });

const { data } = await demo();
await writeFile(`${data}/watched.toml`, '[[rule]]\nname = "rare"\nnever = "escalate"\nmax_rate = 0.2\n');
await writeFile(`${data}/untaken.toml`, '\n[watch]\nrules = ["watched.toml"]\n', { flag: "a" });
const server = await serve(data);
const headers = { authorization: `Bearer ${await makeToken(server.data, "read")}` };
const metrics = await (await fetch(`${server.url}/metrics`, { headers })).text();
const anonymous = await fetch(`${server.url}/metrics`);
await server.stop();
const series = metrics.split("\n").filter((line) => line.startsWith("untaken_"));

test("/metrics needs a token once there is one", () => assert.equal(anonymous.status, 401));

test("/metrics passes promtool, and counts each of the demo's 408 runs", async () => {
  await promtool(["check", "metrics"], metrics);
  const runs = series.filter((line) => /^untaken_runs_(total|unfinished)/.test(line));
  assert.equal(runs.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0), 408);
});

test("no label names a tool or a user", () => {
  const labels = new Set(series.flatMap((line) => [...line.matchAll(/(\w+)="/g)].map((it) => it[1])));
  assert.deepEqual(
    [...labels].sort(),
    ["error_class", "for", "kind", "le", "operation", "outcome", "rank", "reason", "rule", "status", "task", "version", "work", "workflow"],
  );
});

test("the example alerts pass promtool and their own tests", async () => {
  assert.match(await promtool(["check", "rules", "alerts.yml"]), /SUCCESS/);
  assert.match(await promtool(["test", "rules", "alerts.test.yml"]), /SUCCESS/);
});

test("each series that an alert selects is in /metrics", async () => {
  const selectors = [...(await readFile(`${cwd}/alerts.yml`, "utf8")).matchAll(/\b(untaken_\w+)(\{[^}]*\})?/g)];
  assert.ok(selectors.length);
  for (const [selector, name, labels = ""] of selectors) {
    const matchers = labels.match(/\w+="[^"]*"/g) ?? [];
    assert.ok(series.some((line) => line.split(/[{ ]/)[0] === name && matchers.every((it) => line.includes(it))), selector);
  }
});
