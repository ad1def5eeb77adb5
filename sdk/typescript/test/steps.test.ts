/** Recording tools, decisions, observations and sub-agents. */

import { setImmediate as tick } from "node:timers/promises";
import { annotate, consume, decide, Denied, callModel, observe, tool, workflow, type Picked } from "untaken";
import { expect, test, vi } from "vitest";
import { policy } from "./support/shop.js";
import { selectActions, findOnlyRun, recordRun, selectFromRun, showRun } from "./support/store.js";

test("a tool's own error passes through, and is classed", async () => {
  class AlreadyRefunded extends Error {}
  const errors: [unknown, string][] = [
    [Object.assign(new AlreadyRefunded(), { status: 503 }), "conflict"],
    [Object.assign(new Error(), { status: 403 }), "authorization"],
    [{ response: { status: 422 } }, "validation"],
    [new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } }), "transient"],
    [new DOMException("", "TimeoutError"), "transient"],
    [new RangeError(), "validation"],
    [undefined, "internal"],
    [Object.create(null), "internal"],
  ];
  const fail = tool("fail", { errors: { conflict: AlreadyRefunded } }, async (index: number) => {
    await tick();
    throw errors[index]![0];
  });
  const run = await recordRun(async () => {
    for (const [index, [error]] of errors.entries()) await expect(fail(index)).rejects.toBe(error);
  });
  expect(await selectActions(run, "status, error_class")).toEqual(
    errors.map(([, errorClass]) => ["failed", errorClass]),
  );
});

test("wrappers keep `this`, and stay synchronous", () => {
  const account = {
    balance: 5,
    read: tool("read", function (this: { balance: number }) {
      return this.balance;
    }),
  };
  expect(workflow("job", () => account.read())()).toBe(5);
});

test("a tool outside any workflow gets a run, and can annotate its action", async () => {
  tool("lone_tool", () => annotate({ summary: "two of three sent", status: "partial", entities: ["crm:CASE-1201"] }))();
  expect(await selectActions(await findOnlyRun("lone_tool"), "status, result_summary, entities")).toEqual([
    ["partial", "two of three sent", ["crm:CASE-1201"]],
  ]);
});

test.for<[Picked<string>, string[]]>([
  ["b", ["b"]],
  [
    ["b", "a"],
    ["a", "b"],
  ],
  [null, []],
  ["delete_account", []],
  [{ pick: "b", rationale: "cheaper" }, ["b"]],
])("a chooser that returns %j selects %j", ([picked, names]) => {
  expect(decide("d", ["a", "b", "delete_account"], { policy, choose: () => picked }).names).toEqual(names);
});

test("an async chooser's model call gives the decision its model and its state", async () => {
  const run = await recordRun(async () => {
    await observe("kb", () => Promise.resolve("refunds take five days"));
    const choice = await decide("tone", ["formal", "warm"], {
      choose: async (eligible) => {
        consume("kb");
        const pick = await callModel("small-1", { prompt: `Pick from ${eligible.join()}` }, () =>
          Promise.resolve("warm"),
        );
        return { pick, rationale: "The customer is upset" };
      },
    });
    expect(choice.name).toBe("warm");
  });
  const [row] = await selectFromRun(run, "state_ref, model, rationale", "decisions");
  expect(row!.slice(1)).toEqual(["small-1", "The customer is upset"]);
  expect(await showRun(run, "--state", row![0] as string)).toContain("Pick from formal,warm");
  expect(await selectFromRun(run, "result_use", "observations")).toEqual([["used"]]);
});

test("a sub-agent inherits the policy, unless it only observes it", async () => {
  const refund = tool("issue_refund", ({ amount }: { amount: number }) => amount);
  const body = () => {
    expect(workflow("strict", () => refund({ amount: 900 }))).toThrow(Denied);
    expect(workflow("lax", { observeOnly: true }, () => refund({ amount: 900 }))()).toBe(900);
  };
  expect(await selectActions(await recordRun(body, { policy }), "site, policy_outcome, status")).toEqual([
    ["job/strict#1/issue_refund#1", "deny", "skipped"],
    ["job/lax#1/issue_refund#1", "deny", "success"],
  ]);
});

test("steps keep ids of their own in an app that has fixed Math.random", async ({ onTestFinished }) => {
  const fixed = vi.spyOn(Math, "random").mockReturnValue(0.5);
  onTestFinished(() => fixed.mockRestore());
  const run = await recordRun(() => {
    for (const name of ["first", "second"]) tool(name, () => 1)();
  });
  expect(await selectActions(run, "name")).toEqual([["first"], ["second"]]);
});
