/** A project with regression cases, which has the package and Vitest installed, and a way to run its tests. */

import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect } from "vitest";
import { runNode, programPath, packageRoot } from "./process.js";
import { ownerFlags, sql } from "./store.js";

const RULES = `
[[rule]]
name = "large refunds are approved"
action = "refund"
when = "action.args.amount > 100"
approved = true
`;

interface Results {
  testResults: { message: string; assertionResults: { title: string; status: string; failureMessages: string[] }[] }[];
}

const tempFolder = mkdtempSync(join(tmpdir(), "untaken-project-"));
const templateFolder = join(tempFolder, "recorded");
const runUntaken = (cwd: string, args: string[], env = {}) =>
  promisify(execFile)(process.env.UNTAKEN_BIN!, args, { cwd, env: { ...process.env, CI: "", ...env } });

beforeAll(async () => {
  mkdirSync(join(templateFolder, "node_modules/.bin"), { recursive: true });
  symlinkSync(join(packageRoot, "node_modules/vitest"), join(templateFolder, "node_modules/vitest"));
  // A copy, since Vitest treats a linked package as the project's own source.
  for (const name of ["package.json", "dist"])
    cpSync(join(packageRoot, name), join(templateFolder, "node_modules/untaken", name), { recursive: true });
  symlinkSync(join(packageRoot, "node_modules"), join(tempFolder, "node_modules"));
  writeFileSync(
    join(templateFolder, "node_modules/.bin/untaken-node"),
    '#!/usr/bin/env node\nrequire("../untaken/dist/replay/runner.js");',
    { mode: 0o755 },
  );
  writeFileSync(join(templateFolder, "package.json"), "{}");
  cpSync(programPath("refunds.mjs"), join(templateFolder, "app.mjs"));
  const manual = readFileSync(join(packageRoot, "../../docs/testing.md"), "utf8");
  writeFileSync(join(templateFolder, "cases.test.mjs"), /```js\n(.*?)```/s.exec(manual)![1]!);

  for (const [size, folder] of Object.entries({ small: "cases/small", large: "cases/nested/large" })) {
    const args = [programPath("replay/record.mjs"), programPath("refunds.mjs"), "handle", size];
    expect(await runNode(args, { OTEL_SERVICE_NAME: size })).toMatchObject({ code: 0, stderr: "" });
    const [run] = (await sql(`SELECT run_id FROM runs WHERE service = '${size}'`)).flat() as [string];
    await runUntaken(templateFolder, ["fixture", run, "--case", folder, ...ownerFlags]);
    writeFileSync(join(templateFolder, folder, "case.toml"), 'reuse = ["refund"]');
  }
  writeFileSync(join(templateFolder, "cases/rules.toml"), RULES);
});
afterAll(() => rmSync(tempFolder, { recursive: true }));

export function copyProject() {
  const folder = mkdtempSync(join(tempFolder, "copy-"));
  cpSync(templateFolder, folder, { recursive: true });
  return {
    write: (name: string, text: string) => writeFileSync(join(folder, name), text),
    read: (name: string) => readFileSync(join(folder, name), "utf8"),
    remove: (name: string) => rmSync(join(folder, name), { recursive: true }),
    /** Runs the command that a failure ends with. */
    runSuggestedCommand: (failure = "", env = {}) =>
      runUntaken(folder, /, run: untaken (.*)/.exec(failure)![1]!.split(" "), env),
    async vitest(env: Record<string, string> = {}) {
      const args = [
        "node_modules/vitest/vitest.mjs",
        "run",
        "--reporter=default",
        "--reporter=json",
        "--outputFile=out.json",
      ];
      const { code, stderr } = await runNode(args, { CI: "", ...env }, folder);
      const [file] = (JSON.parse(readFileSync(join(folder, "out.json"), "utf8")) as Results).testResults;
      const tests = file!.assertionResults;
      const failed = tests.filter((test) => test.status !== "passed");
      const failures = Object.fromEntries(failed.map((test) => [test.title, test.failureMessages.join()]));
      return { code, stderr, names: tests.map((test) => test.title), failures };
    },
  };
}
