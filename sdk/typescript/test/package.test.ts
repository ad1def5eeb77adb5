/** Packs the package, installs it outside the checkout, and runs the manual's programs as they are printed. */

import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { FINAL_ANSWER, REFUND_SCRIPT, startScriptedModel } from "./support/model.js";
import { manifest, runNode, packageRoot } from "./support/process.js";
import { selectFromRun, showRun, sql } from "./support/store.js";

const app = mkdtempSync(join(tmpdir(), "untaken-app-"));
const manual = readFileSync(join(packageRoot, "../../docs/typescript.md"), "utf8");
const npm = (cwd: string, ...args: string[]) => promisify(execFile)("npm", [...args, "--ignore-scripts"], { cwd });

const INSTALL = ["install", "--prefer-offline", "--no-audit", "--no-fund"];
const version6App = mkdtempSync(join(tmpdir(), "untaken-app-"));
let archive: string;

/** The release that this checkout has installed in the folder `name`. */
function pinnedVersion(name: string): string {
  const installed = readFileSync(join(packageRoot, "node_modules", name, "package.json"), "utf8");
  const { name: published, version } = JSON.parse(installed) as { name: string; version: string };
  return `${published}@${version}`;
}

async function install(folder: string, ...packages: string[]): Promise<void> {
  for (const [, text, name] of manual.matchAll(/```\w+\n((?:\/\/|#) (\w+\.\w+)\n.*?)```/gs))
    writeFileSync(join(folder, name!), text!);
  writeFileSync(join(folder, "package.json"), "{}");
  await npm(folder, ...INSTALL, archive, ...packages);
}

beforeAll(async () => {
  const packed = (await npm(packageRoot, "pack", "--pack-destination", app)).stdout.trim();
  expect(manual).toContain(packed);
  archive = join(app, packed);
  await install(app, ...["ai", "@ai-sdk/openai", "zod", "openai", "@anthropic-ai/sdk"].map(pinnedVersion));
}, 240_000);
afterAll(() => {
  for (const folder of [app, version6App]) rmSync(folder, { recursive: true });
});

async function runQuickStart(name: string, expectedOutput: string, env: Record<string, string> = {}): Promise<string> {
  const exit = await runNode([`${name}.mjs`], { ...env, OTEL_SERVICE_NAME: `start-${name}` }, app);
  expect(exit).toEqual({ code: 0, stderr: "", stdout: expect.stringContaining(expectedOutput) as unknown });
  const runs = await sql(`SELECT run_id, status FROM runs WHERE service = 'start-${name}'`);
  expect(runs).toEqual([[expect.any(String), "success"]]);
  return runs[0]![0] as string;
}

test.for([
  ["vercel", "gpt-4.1-mini"],
  ["openai", "gpt-4.1-mini"],
  ["anthropic", "claude-haiku-4-5"],
] as const)("the %s quick start gives a refund with all fourteen parts", async ([name, model], test) => {
  const { url } = await startScriptedModel(test, REFUND_SCRIPT);
  const env = { OPENAI_BASE_URL: url, OPENAI_API_KEY: "none", ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "none" };
  const run = await runQuickStart(name, FINAL_ANSWER, env);
  const text: unknown = expect.stringMatching(/./);
  const number: unknown = expect.any(Number);
  const parts = {
    run_id: run,
    span_id: text,
    parent_span_id: text,
    plan_position: "2/2",
    name: "issue_refund",
    args: '{"charge_id":"ch_3PqB94zDup","amount":149}',
    entities: ["billing:ch_3PqB94zDup"],
    rationale: "It is time for issue_refund",
    rationale_author: "model",
    state_summary: text,
    policy_outcome: "approve",
    approval_ref: text,
    approver: "role:billing-lead",
    status: "success",
    result_summary: text,
    decision_ms: number,
    upstream_ms: number,
    error_class: null,
    decision_id: text,
  };
  const refunds = await selectFromRun(run, Object.keys(parts).join(), "actions", "AND position = 2");
  expect(refunds).toEqual([Object.values(parts)]);
  const chosen = `AND decision_id = '${refunds[0]!.at(-1) as string}'`;
  const decisions = await selectFromRun(run, "state_ref, iteration, policy_version, model", "decisions", chosen);
  expect(decisions).toEqual([[text, 2, "support-v1", model]]);
  const state = await showRun(run, "--state", decisions[0]![0] as string);
  expect(state).toContain("I was charged twice for INV-20931.");
  expect(state).toContain("ch_3PqB94zDup");
});

test("the vercel quick start runs on ai 6", { timeout: 240_000 }, async (test) => {
  await install(version6App, ...["ai-v6", "ai-v6-openai", "zod"].map(pinnedVersion));
  const { url } = await startScriptedModel(test, REFUND_SCRIPT);
  const exit = await runNode(["vercel.mjs"], { OPENAI_BASE_URL: url, OPENAI_API_KEY: "none" }, version6App);
  expect(exit).toEqual({ code: 0, stderr: "", stdout: FINAL_ANSWER });
});

test("it asks for no particular version of a framework", () => {
  expect(new Set(Object.values(manifest.peerDependencies))).toEqual(new Set(["*"]));
});

test("it works beside a newer OpenTelemetry than its own", { timeout: 240_000 }, async (test) => {
  const folder = mkdtempSync(join(tmpdir(), "untaken-app-"));
  test.onTestFinished(() => rmSync(folder, { recursive: true }));
  await install(folder, "--strict-peer-deps", "@opentelemetry/api@1.10.0", "@opentelemetry/sdk-trace@3.1.2");
  const script = `
    const { trace } = require("@opentelemetry/api");
    const { TracerProvider } = require("@opentelemetry/sdk-trace");
    const processor = { onStart() {}, onEnd: (span) => console.log(span.name) };
    trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [processor] }));
    require("untaken").workflow("beside", () => {})();`;
  expect(await runNode(["-e", script], {}, folder)).toEqual({ code: 0, stderr: "", stdout: "beside" });
  expect(await sql("SELECT status FROM runs WHERE workflow = 'beside'")).toEqual([["success"]]);
});

test("the router's quick start records its rejection and its refund", async () => {
  const run = await runQuickStart("router", "re_77TgH2m");
  expect(await selectFromRun(run, "name", "candidates", "AND reason = 'too_slow'")).toEqual([["query_warehouse"]]);
  expect(await selectFromRun(run, "approver, mutation_id", "actions", "AND position = 2")).toEqual([
    ["role:billing-lead", "re_77TgH2m"],
  ]);
});

const installed = join(app, "node_modules/untaken");

test("the package has every file that was built", () => {
  const files = (folder: string) => readdirSync(join(folder, "dist"), { recursive: true }).sort();
  expect(files(installed)).toEqual(files(packageRoot));
});

test("the package has each entry point and command", () => {
  const exported = Object.values(manifest.exports).flatMap((target) =>
    typeof target === "string" ? target : Object.values(target),
  );
  const commands = Object.keys(manifest.bin).map((name) => `../.bin/${name}`);
  expect([...exported, ...commands].filter((path) => !existsSync(join(installed, path)))).toEqual([]);
});

test("the package has the licence", () => {
  expect(readFileSync(join(installed, "LICENSE"), "utf8")).toBe(
    readFileSync(join(packageRoot, "../../LICENSE"), "utf8"),
  );
});

test("an install from git, which reads the manifest at the repository's root, gives the same package", () => {
  const atRoot = JSON.parse(readFileSync(join(packageRoot, "../../package.json"), "utf8")) as typeof manifest;
  const own = { "//": undefined, private: undefined, scripts: undefined, devDependencies: undefined };
  expect({ ...atRoot, ...own }).toEqual({ ...manifest, ...own });
  expect(manifest.devDependencies).toMatchObject(atRoot.devDependencies);
});

test("import and require share one state", async () => {
  const script = `import("untaken").then(({ workflow }) => console.log(workflow("both", require("untaken").runId)()))`;
  expect((await runNode(["-e", script], {}, app)).stdout).toMatch(/^[\da-f]{32}$/);
});
