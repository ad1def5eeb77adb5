/** Replays each kind of step, with the real engine. */

import { beforeAll, describe, expect, test } from "vitest";
import { recordApp, selectStoppedActions, type RecordedApp } from "./support/replay.js";
import { selectActions, selectFromRun } from "./support/store.js";

describe("an agent with every kind of boundary", () => {
  let app: RecordedApp;
  beforeAll(async () => {
    app = await recordApp("boundaries.cjs:all");
  });

  test("is given each recorded value and error, in a child too, and only its check runs", async () => {
    expect(await app.replay()).toMatchObject({ follows_record: true, end: { finished: "success" } });
    const [live, replayed] = app.notes("output") as unknown[][];
    expect(live!.slice(0, -2)).toEqual(["b", "said", "found", "found", "done", "RangeError: too many", "found"]);
    expect(replayed).toEqual(live);
    expect(app.ran()).toEqual([]);
    expect(app.notes("check")).toHaveLength(app.notes("output").length);
  });

  test("has a site for each, and an observation is the parent of those inside it", () => {
    expect(app.sites()).toEqual(
      [
        "route#1",
        "model#1",
        "kb#1",
        "kb#1/look_up#1",
        "look_up#1",
        "pay.approval#1",
        "pay#1",
        "overflow#1",
        "hop#1/look_up#1",
        "now#1",
        "random#1",
      ].map((site) => `job/${site}`),
    );
  });

  test("exports a rollout as a run when the start says so, with its child's steps", async () => {
    const [run] = await app.exported();
    expect(await selectFromRun(run!, "workflow, status", "runs")).toEqual([["job", "success"]]);
    const [, ...outside] = await selectActions(app.run, "name, args, status, result_summary");
    expect(outside).toHaveLength(4);
    expect(await selectActions(run!, "name, args, status, result_summary")).toEqual(outside);
    expect(await selectFromRun(run!, "kind", "gaps")).toEqual(await selectFromRun(app.run, "kind", "gaps"));
    expect(app.ran()).toEqual([]);
  });

  test("exports nothing otherwise", async () => {
    expect(await app.exported([], { EXPORT: "false" })).toEqual([]);
  });
});

test("an export may be larger than one value", async () => {
  const [run] = await (await recordApp("boundaries.cjs:large")).exported();
  expect(await selectActions(run!, "name, status")).toEqual([["echo", "success"]]);
});

test("once a rollout is stopped, every later step of it is, and the export ends with the attempt", async () => {
  const app = await recordApp("boundaries.cjs:stubborn");
  const runs = await app.exported(["--context", "amount=2", "--rollouts", "1"]);
  expect(app.notes("output")).toContainEqual(["Stopped", "Stopped", "Stopped", "Stopped"]);
  expect(await selectStoppedActions(runs, "name, args")).toEqual([["pay", '{"amount":2}']]);
  expect(app.ran()).toEqual([]);
});

test("simulators stand in for an observation and a write, in one process for all rollouts", async () => {
  const app = await recordApp("boundaries.cjs:simulated");
  const report = await app.replay(["--resample", "amount", "--rollouts", "20"]);
  expect(report.comparison.intervention).toMatchObject({ good: 20 });
  expect(app.notes("output").filter((output) => output === "would pay 2")).toHaveLength(20);
  // The first made the recording.
  expect(app.notes("process")).toHaveLength(2);
  expect(app.ran()).toEqual([]);
});
