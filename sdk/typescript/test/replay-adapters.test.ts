/** Replays agents that use each adapter, with the real engine. */

import { beforeAll, describe, expect, test, type TestContext } from "vitest";
import { listen } from "./support/http.js";
import { FINAL_ANSWER, startScriptedModel, type ModelScript } from "./support/model.js";
import { attemptedWrites, recordApp, selectStoppedActions, STRICT_POLICY, type RecordedApp } from "./support/replay.js";

const ONE_ROLLOUT = ["--rollouts", "1"];

/** The second step has two writes at once, one of which needs approval. */
const SCRIPT: ModelScript = [{ find_charge: {} }, { issue_refund: { amount: 149 }, issue_credit: { amount: 9 } }];
/** What the model does when it is asked afresh. */
const LIVE: ModelScript = [{ find_charge: {} }, { issue_refund: { amount: 60 }, issue_credit: { amount: 6 } }];

/** Records a run, and then shuts down the model that it used, so that a replay cannot call that model. */
async function recordWithModel(target: string, script: ModelScript, env = {}) {
  const closers: (() => void)[] = [];
  const { url } = await startScriptedModel({ onTestFinished: (close) => closers.push(close) }, script);
  try {
    return await recordApp(target, ["I was charged twice"], { MODEL: url, ...env });
  } finally {
    for (const close of closers) close();
  }
}

/** Gives the app another model for its replays. */
async function withLiveModel(test: TestContext, app: RecordedApp) {
  const { url, bodies } = await startScriptedModel(test, LIVE);
  const replay = (flags: string[] = [], env = {}, entry?: string) => app.replay(flags, { MODEL: url, ...env }, entry);
  return { replay, live: bodies };
}

function unsupported(why: string) {
  return { end: { unsupported: expect.stringContaining(why) as unknown } };
}

/** One of each adapter takes the interventions that do not depend on how a reply is delivered. */
const ONE_PER_ADAPTER = ["vercel.mjs:generateText", "openai.mjs:responses", "anthropic.mjs:messages"];

describe.for([
  ...ONE_PER_ADAPTER,
  "vercel.mjs:streamText",
  "vercel.mjs:agentGenerate",
  "vercel.mjs:agentStream",
  "openai.mjs:chat",
  "openai.mjs:streamedChat",
  "openai.mjs:streamedResponses",
  "anthropic.mjs:streamedMessages",
])("%s", (target) => {
  let app: RecordedApp;
  beforeAll(async () => {
    app = await recordWithModel(target, SCRIPT);
  });

  test("rebuilds the model's replies with no model running", async () => {
    expect(await app.replay()).toMatchObject({ follows_record: true, end: { finished: "success" }, model_calls: 0 });
    const [live, replayed] = app.notes("output");
    expect(JSON.stringify(live)).toContain(FINAL_ANSWER);
    expect(replayed).toEqual(live);
    expect(app.ran()).toEqual([]);
  });

  test("takes a substitute, another model and other instructions", async (test) => {
    const { replay, live } = await withLiveModel(test, app);
    const substitute = ["--substitute", 'choose_tool#2=issue_credit:{"amount":3}', "--stub", "issue_credit=1"];
    const report = await replay([
      ...substitute,
      "--model",
      "other",
      "--context",
      "instructions=Be strict.",
      ...ONE_ROLLOUT,
    ]);
    expect(report).toMatchObject({ follows_record: true, end: { finished: "success" }, leak: null });
    // The model is called live with no flag, streamed or not.
    expect(report).toMatchObject({ held_back: [], comparison: { intervention: { good: 1 } } });
    expect(attemptedWrites(report)).toMatch(/^issue_credit.*"amount":3}$/);
    const swapped = live.filter((body) => body.includes('"model":"other"'));
    expect(swapped.map((body) => body.match(/Be \w+\./g))).toEqual([["Be strict."], ["Be strict."]]);
    expect(app.ran()).toEqual([]);
  });

  test("departs when its prompt is edited, and then refuses a hosted tool", async (test) => {
    const { replay, live } = await withLiveModel(test, app);
    const report = await replay(["--model-calls", "5"], { PROMPT: "Be generous.", HOSTED: "1" });
    expect(report).toMatchObject({
      departure: { how: "the instructions changed" },
      ...unsupported("the provider run"),
    });
    expect(live).toEqual([]);
  });

  test("exports the call at which it was stopped", async (test) => {
    const { url } = await startScriptedModel(test, [{ find_charge: {} }, { issue_refund: { amount: 60 } }]);
    const runs = await app.exported(["--substitute", 'choose_tool#2=issue_credit:{"amount":3}', ...ONE_ROLLOUT], {
      MODEL: url,
    });
    expect(await selectStoppedActions(runs, "name, args")).toContainEqual(["issue_credit", '{"amount":3}']);
    expect(app.ran()).toEqual([]);
  });

  test("applies every kind of edit to a live request", async (test) => {
    const { url, bodies } = await startScriptedModel(test, [{ find_charge: {} }]);
    const edits = [
      { op: "text", old: "fair", new: "$& brief" },
      { op: "text", old: "I was charged twice gold", new: "Hello", nth: 0 },
      { op: "result", call_id: "call_0_0", content: "Nothing." },
      { op: "description", tool: "issue_refund", text: "A tool." },
      { op: "text", old: "absent", new: "present" },
    ];
    expect(await app.resampleWithEdits("choose_tool#2", edits, { MODEL: url })).toEqual(new Set([4]));
    for (const text of ["Be $& brief.", "Hello", "Nothing.", "A tool."]) expect(bodies.at(-1)).toContain(text);
    expect(bodies.at(-1)).not.toMatch(/charged twice|149/);
  });

  if (!ONE_PER_ADAPTER.includes(target)) return;
  test.for([
    [["--resample", "choose_tool#2"], '"amount":60'],
    [["--observe", "find_charge=error:transient"], '"amount":60'],
    [["--drop", "tier"], '"amount":60'],
    [["--policy", STRICT_POLICY], '"amount":5}'],
  ] as const)("attempts a write and makes none with %j", async ([flags, write], test) => {
    const { replay } = await withLiveModel(test, app);
    expect(attemptedWrites(await replay([...flags, ...ONE_ROLLOUT]))).toContain(write);
    expect(app.ran()).toEqual([]);
  });
});

test.for([
  ["readsPrompt", 1],
  ["ignoresPrompt", 0],
] as const)("an edit counts only if the app reads what it changed: %s", async ([entry, applied]) => {
  const app = await recordApp(`prompts.mjs:${entry}`);
  expect(await app.resampleWithEdits("model", [{ op: "text", old: "twice", new: "once" }])).toEqual(new Set([applied]));
});

test.for([
  ["openai.mjs:chat", "runTools", "runTools"],
  ["openai.mjs:chat", "runToolsOfCopy", "runTools"],
  ["anthropic.mjs:messages", "threadRunner", "a thread's toolRunner"],
  ["anthropic.mjs:messages", "toolRunner", "toolRunner"],
  ["vercel.mjs:noExecute", "noExecute", "has no execute"],
] as const)("%s refuses %s", async ([target, entry, why], test) => {
  const { replay, live } = await withLiveModel(test, await recordWithModel(target, SCRIPT));
  expect(await replay([], {}, entry)).toMatchObject(unsupported(why));
  expect(live).toEqual([]);
});

test.for([
  ["openai.mjs:chat", "otherMethod"],
  ["vercel.mjs:generateText", "paysInCallback"],
] as const)("on %s, the request of %s is held back", async ([target, entry], test) => {
  let requests = 0;
  const url = await listen(test, () => requests++);
  const report = await (await recordWithModel(target, SCRIPT)).replay([], { MODEL: url, PAYMENTS: url }, entry);
  expect(report.held_back).toEqual([{ kind: "connection", target: new URL(url).host, denied: true }]);
  expect(requests).toBe(0);
});

test.for([
  ["a run that paused and resumed", "vercel.mjs:paused", SCRIPT],
  ["a run from stock instrumentation", "vercel.mjs:stock", SCRIPT],
  ["a loop with no workflow", "openai.mjs:bare", LIVE],
] as const)("%s follows its record", async ([, target, script]) => {
  const app = await recordWithModel(target, script);
  const report = await app.replay();
  expect(report).toMatchObject({ follows_record: true, departure: null, end: { finished: "success" }, model_calls: 0 });
  expect(report.calls.map(({ status }) => status)).toEqual(["success", "success", "success"]);
  expect(app.ran()).toEqual([]);
});

test.for(["vercel.mjs", "openai.mjs"])("a conversation on %s replays turn by turn", async (file) => {
  const app = await recordWithModel(`${file}:conversation`, [
    { find_charge: {} },
    {},
    { issue_refund: { amount: 60 } },
  ]);
  const calls = ["find_charge", "issue_refund"].map((name) => ({ name, status: "success" }));
  expect(await app.replay([], {}, "turn")).toMatchObject({ follows_record: true, model_calls: 0, calls });
  const outputs = app.notes("output");
  expect(outputs.slice(2, 4)).toEqual(outputs.slice(0, 2));
  expect(app.ran()).toEqual([]);
});

test.for([
  ["openai.mjs:responses", ["additionalTools", "storedPrompt", "bodyInOptions", "betaOfCopy"]],
  ["anthropic.mjs:messages", ["toolAddition", "withCredentials"]],
  ["vercel.mjs:generateText", ["storedConversation"]],
] as const)("%s hands the provider no tool through %j", async ([target, entries], test) => {
  const { replay, live } = await withLiveModel(test, await recordWithModel(target, SCRIPT));
  for (const entry of entries) {
    const report = await replay(["--model-calls", "5"], { PROMPT: "Be generous." }, entry);
    expect(report, entry).toMatchObject(unsupported("the provider run"));
  }
  expect(live).toEqual([]);
});

test.for(["vercel.mjs", "openai.mjs", "anthropic.mjs"])(
  "a fixture from %s has no credential of a hosted tool, and replays",
  async (file) => {
    const app = await recordWithModel(`${file}:withCredentials`, SCRIPT);
    expect(app.fixture()).toContain("crm");
    expect(app.fixture()).not.toContain("hush");
    expect(await app.replay()).toMatchObject({ follows_record: true, end: { finished: "success" }, model_calls: 0 });
  },
);

test.for(["generateText", "agentStream", "stock"])("on ai 6, %s follows its record", async (entry) => {
  const app = await recordWithModel(`vercel.mjs:${entry}`, SCRIPT, { AI: "6" });
  expect(await app.replay()).toMatchObject({ follows_record: true, end: { finished: "success" }, model_calls: 0 });
  expect(app.ran()).toEqual([]);
});
