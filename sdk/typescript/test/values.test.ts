/** Recording values that are hard to serialise or must be redacted. */

import { decide, observe, tool, workflow } from "untaken";
import { expect, test } from "vitest";
import { serialise } from "../src/values/serialise.js";
import { registerAppTracing } from "./support/app-tracing.js";
import { startOtherBackend } from "./support/http.js";
import { policy } from "./support/shop.js";
import { selectActions, recordRun, selectFromRun } from "./support/store.js";

const throwError = () => {
  throw new Error("boom");
};
const cycle: Record<string, unknown> = {};
cycle.self = cycle;
const revoked = Proxy.revocable({}, {});
revoked.revoke();
const nest = (depth: number, wrap: (inner: unknown) => unknown) => Array.from({ length: depth }).reduce(wrap, 1);

/** The value, how its JSON starts, and whether that counts as cut. */
const values: Record<string, [unknown, string, boolean]> = {
  cycle: [cycle, '{"self":"<unserialisable Object>"}', true],
  bigint: [[7n, 2n ** 64n], '[7,"18446744073709551616"]', false],
  getter: [
    Object.defineProperty({ a: 1 }, "b", { get: throwError, enumerable: true }),
    '{"a":1,"b":"<unserialisable',
    true,
  ],
  toJSON: [{ toJSON: throwError }, '"<unserialisable Object>"', true],
  proxy: [revoked.proxy, '"<unserialisable Object>"', true],
  surrogate: [{ "\ud800": "a\udc00" }, '{"\ufffd":"a\ufffd"}', true],
  collections: [[new Map([["a", new Set([1])]]), new Map([[1, 2]])], '[{"a":[1]},[[1,2]]]', false],
  date: [new Date(0), '"1970-01-01T00:00:00.000Z"', false],
  bytes: [[Buffer.from("x"), NaN], '["<unserialisable Buffer>","<unserialisable number>"]', true],
  proto: [JSON.parse('{"__proto__":{"a":1}}'), '{"__proto__":{"a":1}}', false],
  deep: [nest(100_000, (inner) => [inner]), `${"[".repeat(64)}"<unserialisable Array>"`, true],
  huge: ["é".repeat(3_000_000), '"\\"éé', true],
};

test.for(Object.keys(values))("%s is recorded, and reaches the app untouched", async (name) => {
  const [value, start, isCut] = values[name]!;
  const json = serialise(value);
  expect([json.text.slice(0, start.length), json.isCut]).toEqual([start, isCut]);
  expect(Buffer.byteLength(json.text)).toBeLessThan(70_000);

  const echo = tool("echo", { safe: ["value"], entities: { value: "crm" } }, (args: { value: unknown }) => args.value);
  const body = () => {
    decide("d", [{ name: "echo", value }], { state: value });
    const seen = workflow("inner", (given: unknown) => observe("kb", echo({ value: given })))(value);
    expect(seen === value).toBe(true);
  };
  const run = await recordRun(body, { policy });
  expect(await selectActions(run, "status")).toEqual([["success"]]);
  expect(await selectFromRun(run, "DISTINCT kind", "gaps")).toEqual(isCut ? [["cut_by_sdk"]] : []);
});

test("shared references that unfold without end are cut", () => {
  expect(serialise(nest(60, (inner) => [inner, inner])).isCut).toBe(true);
});

test("recording an iterator does not consume it", async () => {
  const list = tool("list", () => [1, 2].values());
  await recordRun(() => expect([...list()]).toEqual([1, 2]));
});

test("arguments are recorded as they were before the tool changed them", async () => {
  const pay = tool("pay", { effect: "irreversible" }, (args: { amount: number }) => {
    args.amount = 0;
  });
  const run = await recordRun(() => pay({ amount: 5 }));
  expect(await selectActions(run, "args")).toEqual([['{"amount":5}']]);
});

test("past 10,000 candidates, the selected one is kept", async () => {
  const names = Array.from({ length: 10_050 }, (_, index) => `c${index}`);
  const run = await recordRun(() => decide("d", names, { choose: (eligible) => eligible.at(-1) }));
  expect(await selectFromRun(run, "count(*), max(CASE WHEN selected THEN rank END) AS chosen", "candidates")).toEqual([
    [10_000, 10_050],
  ]);
});

test.for(["dana@example.com", "Dana Whitfield", "4111111111111111", "415-555-0132", "王小明"])(
  "the key %s reaches Untaken alone",
  async (key, context) => {
    const backend = await startOtherBackend(context);
    const app = registerAppTracing(context, backend.url);
    const refund = tool("issue_refund", { safe: ["amount"] }, (args: object) => args);
    const body = () => {
      decide("d", [{ name: "issue_refund", [key]: 5 }]);
      refund({ amount: 149, [key]: 5 });
      tool("pay", { safe: ["größe"] }, (args: object) => args)({ größe: 3, charge_id: "ch_1" });
    };
    const run = await recordRun(body, { policy, ask: () => true });
    expect(await selectActions(run, "args LIKE '%149%' AS kept")).toEqual([[true], [false]]);
    await app.forceFlush();
    expect(backend.text()).toContain("<object 2>");
    expect(backend.text()).toContain("charge_id");
    expect(backend.text().toLowerCase()).not.toContain(key.toLowerCase());
  },
);
