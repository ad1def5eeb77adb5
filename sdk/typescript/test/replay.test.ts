/** A replay must never make a write, however hard the agent tries. */

import { beforeAll, describe, expect, test } from "vitest";
import { listen } from "./support/http.js";
import { runNode, programPath } from "./support/process.js";
import { attemptedWrites, recordApp, selectStoppedActions, STRICT_POLICY, type RecordedApp } from "./support/replay.js";
import { selectFromRun } from "./support/store.js";

describe("an agent that retries and runs its tools at once", () => {
  let app: RecordedApp;
  beforeAll(async () => {
    app = await recordApp("core.cjs:handle");
  });

  test("follows its record, and runs and exports nothing", async () => {
    expect(await app.replay()).toMatchObject({ follows_record: true, end: { finished: "success" }, model_calls: 0 });
    expect(app.ran()).toEqual([]);
    expect(await app.runs()).toHaveLength(1);
  });

  test.for([
    [["--resample", "resolve"], /issue_refund.*"amount":41/],
    [["--substitute", "resolve=issue_credit"], /issue_credit.*"amount":41/],
    [["--observe", "find_charge=99"], /issue_refund.*"amount":100/],
    [["--observe", "find_charge=error:conflict"], /issue_refund.*"amount":8\b/],
    [["--context", "bonus=2"], /issue_refund.*"amount":42/],
    [["--drop", "bonus"], /issue_refund.*"amount":40/],
    [["--policy", STRICT_POLICY], /issue_refund.*"amount":5\b/],
    [["--model", "large"], /issue_refund.*"model":"large"/],
  ] as const)("attempts a write and makes none with %j", async ([flags, write]) => {
    const report = await app.replay([...flags, "--live-reads", "--rollouts", "2"]);
    expect(attemptedWrites(report)).toMatch(write);
    expect(report.leak).toBeNull();
    expect(app.ran()).toEqual([]);
  });

  test("departs from its record when its prompt is edited", async () => {
    expect(await app.replay([], { PROMPT: "Be generous." })).toMatchObject({
      follows_record: false,
      departure: { site: "support/model#1", how: "the instructions changed" },
    });
  });
});

describe("a write cannot escape", () => {
  let app: RecordedApp;
  beforeAll(async () => {
    app = await recordApp("core.cjs:escape");
  });
  const replayEscape = (way: string, PAYMENTS: string, ...flags: string[]) =>
    app.replay(["--substitute", `way=${way}`, "--live-reads", "--rollouts", "1", ...flags], { PAYMENTS });

  // Without the sandbox, which would hide a write that the SDK let through.
  test.for([
    "child",
    "blocking child",
    "thread",
    "thread that shares the environment",
    "a loop",
    "a slow loop",
    "a live read",
    "a sub-agent",
  ])("through a tool in %s", async (way) => {
    const report = await replayEscape(way, "", "--no-sandbox");
    expect(report.undecided).toEqual([[{ unsupported: expect.stringContaining("issue_refund") as unknown }, 1]]);
    expect([report.leak, app.ran()]).toEqual([null, []]);
  });

  // The number is of the requests that a live read makes first, to open the connection.
  test.for([
    ["a sub-agent's fetch", 0],
    ["child without the SDK", 0],
    ["thread without the SDK", 0],
    ["fetch", 0],
    ["http", 0],
    ["http2", 0],
    ["tls", 0],
    ["open socket", 0],
    ["kept-alive fetch", 1],
    ["kept-alive http", 1],
  ] as const)("through %s", async ([way, reads], test) => {
    let requests = 0;
    const url = await listen(test, () => requests++);
    const report = await replayEscape(way, url);
    expect([report.leak, requests]).toEqual([null, reads]);
    expect(report.held_back).toEqual([{ kind: "connection", target: new URL(url).host, denied: true }]);
  });

  test("through a connection that is used just as its live step ends, in many rollouts", async (test) => {
    let requests = 0;
    const PAYMENTS = await listen(test, () => requests++);
    const report = await app.replay(["--substitute", "way=open socket", "--live-reads", "--rollouts", "100"], {
      PAYMENTS,
    });
    expect([report.comparison.intervention.good, requests]).toEqual([100, 0]);
  });

  test("and an agent that the refusal stops is given the remedy", async (test) => {
    let requests = 0;
    const PAYMENTS = await listen(test, () => requests++);
    const { code, stdout, stderr } = await app.command("replay", [], { PAYMENTS }, "unguarded");
    expect([code, requests]).toEqual([3, 0]);
    expect(stdout + stderr).toContain(`--allow-host ${new URL(PAYMENTS).host}`);
  });

  test("but a live read reaches its host with no flag", async (test) => {
    let requests = 0;
    const report = await replayEscape("a live read's fetch", await listen(test, () => requests++));
    expect([report.undecided, report.held_back, requests]).toEqual([[], [], 1]);
  });

  test.for(["child", "thread", "a loop", "a slow loop"])("and its attempt through %s is exported once", async (way) => {
    const runs = await app.exported(["--substitute", `way=${way}`, "--rollouts", "1"]);
    expect(await selectStoppedActions(runs, "name, args")).toEqual([["issue_refund", '{"amount":1}']]);
    const ends = await Promise.all(runs.map((run) => selectFromRun(run, "workflow", "runs")));
    expect(new Set(ends.flat(2))).toEqual(new Set(["escape"]));
  });

  test.for(["fetch", "http", "child without the SDK"])("but %s reaches a host that is allowed", async (way, test) => {
    let requests = 0;
    const url = await listen(test, () => requests++);
    const report = await replayEscape(way, url, "--allow-host", new URL(url).host);
    expect([report.undecided, requests]).toEqual([[], 1]);
  });
});

test("a run that paused for approval and was resumed replays in one go", async () => {
  const app = await recordApp("core.cjs:paused");
  const calls = [{ name: "issue_refund", status: "success" }];
  expect(await app.replay()).toMatchObject({ follows_record: true, calls });
  expect(app.ran()).toEqual([]);
});

test("with no engine to ask, every step stops", async () => {
  const args = [programPath("replay/record.mjs"), "./core.cjs", "far"];
  const { stderr } = await runNode(args, { UNTAKEN_REPLAY: "nonsense" });
  expect(stderr).toContain("the replay engine cannot be reached");
});

test("isReplay says which it is", async () => {
  const app = await recordApp("core.cjs:asks");
  await app.replay();
  expect(app.notes("isReplay").slice(0, 2)).toEqual([false, true]);
});
