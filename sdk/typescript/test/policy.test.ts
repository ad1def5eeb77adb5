/** Reading policy files, and applying their constraints and checks. */

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { decide, Denied, Policy, PolicyError, tool, type Candidate } from "untaken";
import { expect, test } from "vitest";
import { readCases } from "./support/cases.js";
import { selectActions, recordRun, selectFromRun } from "./support/store.js";

type Case<T> = T & { name: string; policy: string[] };
const cases = readCases("policy") as {
  decisions: Case<{ decision: string; candidates: Candidate[]; ranking: unknown[][] }>[];
  calls: Case<{
    tool: string;
    arguments: Record<string, unknown>;
    outcome: string;
    fired: unknown[];
    becomes?: object;
  }>[];
  errors: Case<{ line: number; says: string }>[];
};
const parse = (lines: string[]) => Policy.parse(lines.join("\n"));
const toMap = (fields: object) => new Map(Object.entries(fields));

test.for(cases.decisions)("decision: $name", async ({ policy, decision, candidates, ranking }) => {
  const run = await recordRun(() => {
    const { names, rejections } = decide(decision, candidates, { policy: parse(policy) });
    expect(names).toEqual(ranking.filter((row) => row[1] === "selected").map(([name]) => name));
    const rows = rejections.map(({ name, reason, constraint }) =>
      constraint ? [name, reason, constraint.name, constraint.actual] : [name, reason],
    );
    expect(rows).toEqual(ranking.filter((row) => row[1] !== "selected"));
  });
  const stored = await selectFromRun(
    run,
    "name, coalesce(reason, 'selected') AS verdict, constraint_name",
    "candidates",
    "ORDER BY rank",
  );
  expect(stored).toEqual(ranking.map(([name, verdict, constraint = null]) => [name, verdict, constraint]));
});

test.for(cases.calls)(
  "call: $name",
  async ({ policy: lines, tool: name, arguments: args, outcome, fired, becomes }) => {
    const policy = parse(lines);
    const before = structuredClone(args);
    expect(policy.check(name, args).checks.map((check) => [check.name, check.actual])).toEqual(fired);
    const call = () => tool(name, (given: object) => given)(args);
    const play = () => (outcome === "deny" ? expect(call).toThrow(Denied) : expect(call()).toEqual(becomes ?? args));
    expect(await selectActions(await recordRun(play, { policy, ask: () => true }), "policy_outcome")).toEqual([
      [outcome],
    ]);
    expect(args).toEqual(before);
  },
);

test.for(cases.errors)("error: $name", ({ policy, line, says }) => {
  expect(() => parse(policy)).toThrow(PolicyError);
  expect(() => parse(policy)).toThrow(new RegExp(`line ${line}: .*${says}`));
});

test.for(["has_invoice", "hasInvoice"])("a constraint on %s reaches a field in camel case", (field) => {
  const policy = Policy.parse(
    `version = "v"\nconstraint = [{ name = "n", reason = "missing_dependency", field = "${field}", equals = true }]`,
  );
  expect(decide("d", [{ name: "a", hasInvoice: false }, { name: "b" }], { policy }).name).toBe("b");
});

test("a file that is not UTF-8 fails at its line", ({ onTestFinished }) => {
  const file = join(mkdtempSync(join(tmpdir(), "untaken-policy-")), "latin.toml");
  onTestFinished(() => rmSync(join(file, ".."), { recursive: true }));
  writeFileSync(file, '# rules\nversion = "café"\n', "latin1");
  expect(() => Policy.load(file)).toThrow(/latin\.toml, line 2: .*UTF-8/);
});

test.for([
  ["max = 1e20", 10n ** 20n, "allow"],
  ["max = 1e20", 10n ** 20n + 1n, "deny"],
  ["min = -1e20", -(10n ** 20n) - 1n, "deny"],
  ["max = 9007199254740992", 9007199254740993n, "deny"],
  ["max = 9007199254740993", 9007199254740993n, "allow"],
  ["max = 9007199254740995", 9007199254740996, "deny"],
  ["min = 9007199254740993", 9007199254740992, "deny"],
  ["max = 1e23", 10n ** 23n, "allow"],
  ["min = 1e23", 10n ** 23n - 1n, "deny"],
  ["max = 100000000000000000000000", 1e23, "allow"],
  ["max = 1.000_000_000_000_000_000_01e20", 10n ** 20n + 1n, "allow"],
  ["max = 9007199254740993.0", 9007199254740993n, "allow"],
  ["equals = 1152921504606846976", 2n ** 60n, "allow"],
  ["max = 100.5", 101n, "deny"],
  ["equals = 1.0", 1n, "allow"],
  ["equals = true", 1n, "deny"],
  ['equals = "1"', 1n, "deny"],
  ["equals = 9007199254740993", 9007199254740992n, "deny"],
  ["one_of = [0x20000000000001]", 9007199254740993n, "allow"],
  ["one_of = [9007199254740993]", 9007199254740992, "deny"],
  ["none_of = [9007199254740993]", 9007199254740993n, "deny"],
  ["none_of = [9007199254740993]", 9007199254740992n, "allow"],
] as const)("numbers are exact: %s, with %s", ([limit, amount, outcome]) => {
  const policy = parse([
    'version = "v"',
    "[[check]]",
    'name = "n"',
    'tool = "*"',
    'field = "amount"',
    'outcome = "deny"',
    limit,
  ]);
  expect(policy.check("pay", { amount }).outcome).toBe(outcome);
});

test("a long integer keeps its digits in a transform, a constraint and the record", async () => {
  const limit = 'field = "amount", max = 9007199254740993';
  const policy = parse([
    'version = "v"',
    `check = [{ name = "cap", tool = "pay", outcome = "transform", ${limit} }]`,
    `constraint = [{ name = "budget", reason = "over_budget", ${limit} }]`,
  ]);
  const amount = 9007199254740994n;
  const run = await recordRun(
    () => {
      expect(decide("d", [{ name: "a", amount }, { name: "b" }]).name).toBe("b");
      expect(tool("pay", { safe: ["amount"] }, (args: object) => args)({ amount })).toEqual({ amount: amount - 1n });
    },
    { policy },
  );
  expect(await selectFromRun(run, "kind", "gaps")).toEqual([]);
  expect(await selectFromRun(run, "constraint_name", "candidates", "AND name = 'a'")).toEqual([["budget"]]);
  expect(await selectActions(run, "policy_outcome, args")).toEqual([
    ["transform", expect.stringContaining("9007199254740993")],
  ]);
});

function capAt25(field: string): Policy {
  return parse([
    'version = "v"',
    `check = [{ name = "cap", tool = "pay", field = "${field}", max = 25, outcome = "transform" }]`,
  ]);
}

test.for<[name: string, field: string, proposed: unknown, transformed: unknown]>([
  ["a Set of numbers", "order", new Set([10, 40]), new Set([10, 25])],
  ["a Set in an array", "order", [new Set([40]), 40], [new Set([25]), 25]],
  ["a Set of objects", "order.price", new Set([{ price: 10 }, { price: 40 }]), new Set([{ price: 10 }, { price: 25 }])],
  ["a Map", "order.price", toMap({ id: 7, price: 40 }), toMap({ id: 7, price: 25 })],
  ["a Set in a Map", "order.prices", toMap({ prices: new Set([10, 40]) }), toMap({ prices: new Set([10, 25]) })],
])("a transform changes only the values over the limit in %s", ([, field, proposed, transformed]) => {
  const before = structuredClone(proposed);
  const verdict = capAt25(field).check("pay", { order: proposed });
  expect(verdict.outcome).toBe("transform");
  expect(verdict.arguments).toStrictEqual({ order: transformed });
  expect(proposed).toStrictEqual(before);
});

test("a transform denies a call whose collection it cannot bring within the limit", () => {
  const containsItself = new Set<unknown>();
  containsItself.add(containsItself);
  expect(capAt25("order").check("pay", { order: containsItself }).outcome).toBe("deny");

  const thirtyEntries = new Map(Array.from({ length: 30 }).entries());
  expect(capAt25("order.size").check("pay", { order: thirtyEntries }).outcome).toBe("deny");
});
