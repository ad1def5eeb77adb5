/** Runs `untaken/vitest` in a separate project that has regression cases. */

import { expect, test } from "vitest";
import { listen } from "./support/http.js";
import { copyProject } from "./support/project.js";

const ALL_TEST_NAMES = ["nested/large", "small", "rules.toml"];
const textMatching = (text: string | RegExp): unknown =>
  typeof text === "string" ? expect.stringContaining(text) : expect.stringMatching(text);

test("each case is a test", async () => {
  expect(await copyProject().vitest()).toEqual({ code: 0, stderr: "", names: ALL_TEST_NAMES, failures: {} });
});

test("a rule fails the case that broke it, with its step and values", async () => {
  const app = copyProject();
  app.write("cases/small/case.toml", '[[rule]]\nnever = "refund"');
  const { code, failures } = await app.vitest({ LIMIT: "1000" });
  expect(code).toBe(1);
  expect(failures).toEqual({
    "nested/large": textMatching(
      /Broken: large refunds are approved\n.*\n {2}at refund \(step 1\): approval_status = null/,
    ),
    small: textMatching("Broken: refund never runs"),
  });
});

test.for([
  [{ SMALL: "19" }, ["small"], /Changed: .*\n {2}at refund.*20.*19.*--accept/s],
  [{ PROMPT: "Answer briefly." }, ["nested/large", "small"], /Undetermined: .*the instructions changed.*--record/s],
] as const)("with %j a case fails until the command that it gives is run", async ([edit, failed, expectedFailure]) => {
  const app = copyProject();
  const { failures } = await app.vitest(edit);
  expect(failures).toEqual(Object.fromEntries(failed.map((name) => [name, textMatching(expectedFailure)])));
  await app.runSuggestedCommand(failures.small, edit);
  expect((await app.vitest(edit)).code).toBe(0);
});

test.for([
  ["0.5", {}],
  ["0.4", { "rules.toml": textMatching(/Broken: few are large.*broken in 1 of 2 runs.*cases\/nested\/large, at/s) }],
  ["0.5\nconfident = true", { "rules.toml": textMatching("Undetermined: few are large") }],
] as const)("a shared rate of %j is a share of all the cases, and fails none of them", async ([limit, failures]) => {
  const app = copyProject();
  const rule = '[[rule]]\nname = "few are large"\naction = "refund"\nrequire = "action.args.amount < 100"';
  app.write("cases/rules.toml", `${rule}\nmax_rate = ${limit}`);
  expect((await app.vitest()).failures).toEqual(failures);
});

test("a rate from a folder above fails the cases", async () => {
  const app = copyProject();
  app.write("cases/rules.toml", '[[rule]]\nnever = "refund"\nmax_rate = 0.5');
  const command = '["npx", "untaken-node", "app.mjs:handle"]';
  app.write("cases.test.mjs", `import { testCases } from "untaken/vitest"; testCases("cases/nested", ${command});`);
  expect((await app.vitest()).failures).toEqual({ large: textMatching("broken in 1 of 1 runs") });
});

test.for([
  ["no option", () => ({}), 1, false],
  ["allowHost", (host: string) => ({ allowHost: [host] }), 0, false],
  ["allowHost and allowWrite", (host: string) => ({ allowHost: [host], allowWrite: ["audit.log"] }), 0, true],
  ["noSandbox", () => ({ noSandbox: true }), 0, true],
] as const)("an agent's own write and request, with %s", async ([, options, exit, isWritten], test) => {
  let mails = 0;
  const MAIL = await listen(test, () => mails++);
  const app = copyProject();
  const args = ["cases", ["npx", "untaken-node", "app.mjs:careless"], options(new URL(MAIL).host)];
  app.write("cases.test.mjs", `import { testCases } from "untaken/vitest"; testCases(...${JSON.stringify(args)});`);
  app.write("audit.log", "");
  const { code, failures } = await app.vitest({ AUDIT: "audit.log", MAIL });
  expect([code, mails > 0, app.read("audit.log") !== ""], JSON.stringify(failures)).toEqual([
    exit,
    exit === 0,
    isWritten,
  ]);
  if (exit !== 0) expect(failures.small).toContain("--allow-host");
});

test("a rule that checks nothing is a warning", async () => {
  const app = copyProject();
  app.write("cases/rules.toml", '[[rule]]\nname = "idle"\nnever = "delete_account"');
  const stderr = textMatching("idle: `delete_account` never matched");
  expect(await app.vitest()).toEqual({ code: 0, stderr, names: ALL_TEST_NAMES, failures: {} });
});

test("a rule with a misspelt name fails, and says what was meant", async () => {
  const app = copyProject();
  app.write("cases/rules.toml", '[[rule]]\nname = "misspelt"\nnever = "refnud"');
  const { code, failures } = await app.vitest();
  expect(code).toBe(1);
  expect(failures).toEqual({ "rules.toml": textMatching(/Undetermined: misspelt\n.*did you mean `refund`\?/s) });
});

function allFailingWith(text: string) {
  return Object.fromEntries(ALL_TEST_NAMES.map((name) => [name, textMatching(text)]));
}

test("a missing binary fails every test", async () => {
  const { failures } = await copyProject().vitest({ UNTAKEN_BIN: "./absent" });
  expect(failures).toEqual(allFailingWith("or name it in UNTAKEN_BIN"));
});

test("a damaged case fails every test", async () => {
  const app = copyProject();
  app.remove("cases/small/case.toml");
  expect((await app.vitest()).failures).toEqual(allFailingWith("cases/small/case.toml"));
});

test("a folder with no case is an error", async () => {
  const app = copyProject();
  for (const name of ["cases/small", "cases/nested"]) app.remove(name);
  expect(await app.vitest()).toMatchObject({ code: 1, stderr: textMatching("cases has no case") });
});
