import { decide, modelCall, now, observe, random, tool } from "untaken";
import { expect, test, vi } from "vitest";
import { answering } from "./support/replay.js";
import { actions, record } from "./support/store.js";

test("every boundary asks before the app's code runs, and takes the value that it is given", async (test) => {
  const values = {
    decision: "b",
    model: "said",
    observation: "seen",
    check: { outcome: "approve" },
    approval: { granted: true },
    tool: "done",
    now: "2001-01-01T00:00:00.000Z",
    random: 0.5,
  };
  const asked = answering(test, ({ kind }) => ({ do: "use", value: values[kind] }));
  const app = vi.fn<() => never>();
  const body = () => {
    const results = [
      decide("route", ["a", "b"], { choose: app }).name,
      modelCall("m", {}, app),
      observe("kb", app),
      tool("pay", { check: app }, app)(),
      now(),
      random(),
    ];
    expect(results).toEqual(["b", "said", "seen", "done", new Date(values.now), 0.5]);
  };
  await record(body, { ask: app });
  expect(app).not.toHaveBeenCalled();
  expect(asked).toEqual([
    "decision job/route#1",
    "model job/model#1",
    "observation job/kb#1",
    "check job/pay.check#1",
    "approval job/pay.approval#1",
    "tool job/pay#1",
    "now job/now#1",
    "random job/random#1",
  ]);
});

test("a boundary can be told to raise or to stop", async (test) => {
  const error = new RangeError("recorded");
  answering(test, ({ site }) => (site.endsWith("#1") ? { do: "raise", error } : { do: "stop", reason: "a write" }));
  const app = vi.fn();
  const run = await record(() => {
    expect(tool("pay", app)).toThrow(error);
    expect(tool("pay", app)).toThrow("job/pay#2: a write");
  });
  expect(app).not.toHaveBeenCalled();
  expect(await actions(run, "status")).toEqual([["failed"], ["failed"]]);
});
