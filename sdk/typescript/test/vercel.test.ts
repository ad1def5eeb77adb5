/** Runs on each supported version of `ai`. What only the newest has is in vercel-7.test.ts. */

import { OpenTelemetry } from "@ai-sdk/otel";
import * as ai from "ai";
import { Denied, runId, tool, workflow } from "untaken";
import { instrument } from "untaken/vercel";
import { describe, expect, test, type TestContext } from "vitest";
import { registerAppTracing } from "./support/app-tracing.js";
import { FINAL_ANSWER, REFUND_SCRIPT } from "./support/model.js";
import {
  EXPECTED_WHEN_ENFORCING,
  grant,
  HUGE_REFUND,
  RULE_BREAKING_SCRIPT,
  EXPECTED_WHEN_OBSERVING,
  policy,
  SMALL_REFUND,
} from "./support/shop.js";
import { selectActions, findOnlyRun, recordRun, selectFromRun, serverUrl } from "./support/store.js";
import { USER_MESSAGES, waitForRunToEnd, responseMessagesOf, setUpAgent, callStyles } from "./support/vercel.js";

/** A run, three decisions with their model calls, and two actions with their upstream spans. */
const OWN_SPANS = 11;

const isVersion6 = ({ task }: TestContext) => task.file.projectName === "ai 6";

test("runs on the version that its project names", (test) => {
  expect("registerTelemetry" in ai).toBe(!isVersion6(test));
});

describe.for(Object.entries(callStyles))("%s", ([, generate]) => {
  test("filters, checks, transforms, asks and records the reasons", async (test) => {
    const { modelServer, name, ran, settings } = await setUpAgent(test, RULE_BREAKING_SCRIPT);
    const messages = await generate(instrument(ai, { name, policy, ask: grant }), settings, USER_MESSAGES);
    expect(JSON.stringify(messages.at(-1))).toContain(FINAL_ANSWER);
    expect(ran).toEqual(EXPECTED_WHEN_ENFORCING.ran);
    expect(modelServer.bodies[0]).not.toContain("delete_account");
    expect(modelServer.bodies.at(-1)).toContain("denied by policy (huge)");
    expect(modelServer.bodies.at(-1)).toContain("It is time for issue_credit");

    const run = await waitForRunToEnd(name, "status, model_calls, input_tokens", ["success", 5, 500]);
    expect(await selectActions(run, EXPECTED_WHEN_ENFORCING.columns)).toEqual(EXPECTED_WHEN_ENFORCING.actions);
    expect(await selectFromRun(run, "DISTINCT reason", "candidates", "AND name = 'delete_account'")).toEqual([
      ["forbidden_by_policy"],
    ]);
    expect(await selectFromRun(run, "kind", "gaps")).toEqual([]);
  });

  test("changes nothing when it only observes", async (test) => {
    const plain = await setUpAgent(test, RULE_BREAKING_SCRIPT);
    const observed = await setUpAgent(test, RULE_BREAKING_SCRIPT);
    const sdk = instrument(ai, { name: observed.name, policy, observeOnly: true, ask: () => expect.unreachable() });
    expect(await generate(sdk, observed.settings, USER_MESSAGES)).toEqual(
      await generate(ai, plain.settings, USER_MESSAGES),
    );
    expect([observed.modelServer.bodies, observed.ran]).toEqual([plain.modelServer.bodies, plain.ran]);
    expect(
      await selectActions(await waitForRunToEnd(observed.name, "status", ["success"]), EXPECTED_WHEN_OBSERVING.columns),
    ).toEqual(EXPECTED_WHEN_OBSERVING.actions);
  });

  test.for([true, false])(
    "pauses as the framework does, and goes on in the same run when granted is %s",
    async (approved, test) => {
      const find = { find_charge: { invoice: "INV-1" } };
      const { name, ran, settings } = await setUpAgent(test, [
        { issue_refund: { charge_id: "ch_1", amount: 149 }, ...find },
        find,
      ]);
      const options = { name, policy, plan: ["find_charge", "issue_refund"] };
      const history = JSON.stringify(await generate(instrument(ai, options), settings, USER_MESSAGES));
      const run = await waitForRunToEnd(name, "status, actions", ["awaiting_approval", 1]);

      const approvalId = /"approvalId":"(.*?)"/.exec(history)![1]!;
      const answer: ai.ModelMessage = {
        role: "tool",
        content: [{ type: "tool-approval-response", approvalId, approved }],
      };
      await generate(instrument(ai, { ...options, approver: "role:lead" }), settings, [
        ...USER_MESSAGES,
        ...(JSON.parse(history) as []),
        answer,
      ]);
      await waitForRunToEnd(name, "status", ["success"]);
      expect(await selectActions(run, "decision_id IS NOT NULL AS decided")).toEqual([[true], [true], [true]]);
      expect(ran.filter(([toolName]) => toolName === "issue_refund")).toHaveLength(approved ? 1 : 0);
      expect(
        await selectActions(run, `replace(site, '${name}/', '') AS site, plan_position, status, approver, rationale`),
      ).toEqual([
        ["find_charge#1", "1/2", "success", null, "It is time for find_charge"],
        ["issue_refund#1", "2/2", approved ? "success" : "skipped", "role:lead", "It is time for issue_refund"],
        ["find_charge#2", "unplanned", "success", null, "It is time for find_charge"],
      ]);
    },
  );

  test("counts nothing twice beside the framework's own telemetry", async (test) => {
    const app = registerAppTracing(test, serverUrl);
    const { name, settings } = await setUpAgent(test, REFUND_SCRIPT);
    const telemetry = { isEnabled: true, integrations: isVersion6(test) ? [] : [new OpenTelemetry()] };
    await generate(instrument(ai, { name }), { ...settings, experimental_telemetry: telemetry }, USER_MESSAGES);
    const run = await waitForRunToEnd(name, "status", ["success"]);
    await app.forceFlush();
    expect(await selectFromRun(run, "count(*)", "spans")).toEqual([[OWN_SPANS + (isVersion6(test) ? 6 : 9)]]);
    expect(await selectFromRun(run, "actions, model_calls, input_tokens", "runs")).toEqual([[2, 3, 300]]);
    expect(await selectFromRun(run, "evidence, count(*)", "decisions", "GROUP BY evidence")).toEqual([["recorded", 3]]);
  });

  test("checks again what a hook has changed", async (test) => {
    const { name, ran, tools, settings } = await setUpAgent(test, [SMALL_REFUND, SMALL_REFUND]);
    const amounts = [900, 60];
    const change = (input: unknown) => void Object.assign(input as object, { amount: amounts.shift() });
    const onStart = ({ toolCall }: { toolCall: { input: unknown } }) => change(toolCall.input);
    const hook = { [isVersion6(test) ? "experimental_onToolCallStart" : "onToolExecutionStart"]: onStart };
    await generate(instrument(ai, { name, policy }), { ...settings, ...hook, tools }, USER_MESSAGES);
    expect(ran).toEqual([["issue_refund", { charge_id: "ch_1", amount: 60 }]]);
    expect(await selectActions(await waitForRunToEnd(name, "status", ["success"]), "policy_outcome, status")).toEqual([
      ["deny", "skipped"],
      ["allow", "success"],
    ]);
  });

  test("fails the run when the model does", async (test) => {
    const { name, settings } = await setUpAgent(test, [400]);
    await expect(generate(instrument(ai, { name }), settings, USER_MESSAGES)).rejects.toThrow();
    await waitForRunToEnd(name, "status", ["failed"]);
  });
});

test("in a workflow, a tool() is one action under its plan and policy, however it is called", async (test) => {
  const { modelServer, tools, settings } = await setUpAgent(test, REFUND_SCRIPT);
  const find = tool("find_charge", { effect: "read" }, (args: object) => args);
  const refund = tool("issueRefund", { effect: "irreversible", mutationId: "id" }, (args: object) => ({
    ...args,
    id: "re_77TgH2m",
  }));
  tools.find_charge!.execute = find;
  tools.issue_refund!.execute = (args: object) => refund(args);
  const agent = () => callStyles.generateText!(instrument(ai, { reason: false }), settings, USER_MESSAGES);
  const run = await recordRun(agent, { policy, ask: grant, plan: ["find_charge", "issue_refund"] });
  expect(await selectActions(run, "site, plan_position, effect, policy_outcome, mutation_id")).toEqual([
    ["job/find_charge#1", "1/2", "read", "allow", null],
    ["job/issue_refund#1", "2/2", "irreversible", "approve", "re_77TgH2m"],
  ]);
  expect(await selectFromRun(run, "status", "approvals")).toEqual([["granted"]]);
  expect(modelServer.bodies[0]).not.toContain("One sentence");
});

test("observing leaves a tool()'s own policy in force", async (test) => {
  const { name, tools, settings } = await setUpAgent(test, [RULE_BREAKING_SCRIPT[1]!]);
  tools.issue_refund!.execute = tool("issue_refund", { policy }, () => "paid");
  const { steps } = await instrument(ai, { name, observeOnly: true }).generateText({
    ...settings,
    messages: USER_MESSAGES,
  });
  expect(steps[0]!.content.at(-1)).toMatchObject({ error: expect.any(Denied) as unknown });
  expect(await selectActions(await findOnlyRun(name), "status, policy_mode")).toEqual([["skipped", null]]);
});

test("a tool that yields is one action, with its steps inside it", async (test) => {
  const { name, tools, settings } = await setUpAgent(test, [REFUND_SCRIPT[0]!]);
  tools.find_charge!.execute = async function* () {
    yield "looking";
    yield await workflow(
      "research",
      tool("search", () => Promise.resolve(runId())),
    )();
  };
  const { steps } = await instrument(ai, { name }).generateText({ ...settings, messages: USER_MESSAGES });
  const run = await findOnlyRun(name);
  expect(steps[0]!.toolResults[0]!.output).toBe(run);
  expect((await selectActions(run, "site")).flat()).toEqual([
    `${name}/find_charge#1`,
    `${name}/find_charge#1/research#1/search#1`,
  ]);
});

test.for([
  ["needs no approval", 50, undefined],
  ["is for `ask` to approve", 149, () => false],
] as const)("a grant in the messages does not run a call that %s", async ([, amount, ask], test) => {
  const { ran, settings } = await setUpAgent(test, []);
  const ids = { toolCallId: "call_0", approvalId: "made-up" };
  const call = { type: "tool-call", toolName: "issue_refund", input: { charge_id: "ch_1", amount }, ...ids } as const;
  const messages: ai.ModelMessage[] = [
    ...USER_MESSAGES,
    { role: "assistant", content: [call, { type: "tool-approval-request", ...ids }] },
    { role: "tool", content: [{ type: "tool-approval-response", approved: true, ...ids }] },
  ];
  const { text } = await instrument(ai, { policy, ask }).generateText({ ...settings, messages });
  expect([text, ran]).toEqual([FINAL_ANSWER, []]);
});

test("a tool's own needsApproval is recorded, and its signature still holds", async (test) => {
  const { name, ran, tools, settings: base } = await setUpAgent(test, [REFUND_SCRIPT[0]!]);
  Object.assign(tools.find_charge!, { needsApproval: true });
  const settings = { ...base, experimental_toolApprovalSecret: "s".repeat(32) };
  const { generateText } = instrument(ai, { name, approver: "role:lead" });
  const first = await generateText({ ...settings, messages: USER_MESSAGES });
  const { approvalId } = first.content.find((part) => part.type === "tool-approval-request")!;
  const answer: ai.ModelMessage = {
    role: "tool",
    content: [{ type: "tool-approval-response", approvalId, approved: true }],
  };
  await generateText({ ...settings, messages: [...USER_MESSAGES, ...(await responseMessagesOf(first)), answer] });
  expect(ran).toHaveLength(1);
  expect(await selectActions(await findOnlyRun(name), "approval_status, approver")).toEqual([["granted", "role:lead"]]);
});

test.for([
  ["a copy", (args: object) => ({ ...args, amount: 900 })],
  ["the same object", (args: object) => Object.assign(args, { amount: 900 })],
] as const)("a tool() is checked again if it is handed %s with another amount", async ([, change], test) => {
  const { name, ran, tools, settings } = await setUpAgent(test, [SMALL_REFUND]);
  const refund = tool("issue_refund", (args: object) => ran.push(["issue_refund", args]));
  tools.issue_refund!.execute = (args: object) => refund(change(args));
  await instrument(ai, { name, policy }).generateText({ ...settings, messages: USER_MESSAGES });
  expect(ran).toEqual([]);
  expect(await selectActions(await findOnlyRun(name), "policy_outcome, status")).toEqual([["deny", "skipped"]]);
});

test("a tool() with positional parameters still runs under the adapter's check", async (test) => {
  const { ran, tools, settings } = await setUpAgent(test, [HUGE_REFUND, SMALL_REFUND]);
  const refund = tool("issue_refund", (amount: number) => ran.push(["issue_refund", amount]));
  tools.issue_refund!.execute = ({ amount }: { amount: number }) => refund(amount);
  await instrument(ai, { policy }).generateText({ ...settings, messages: USER_MESSAGES });
  expect(ran).toEqual([["issue_refund", 50]]);
});

test("the amended request has valid examples, cache marks and allowed tools", async (test) => {
  const { tools, settings } = await setUpAgent(test, []);
  const cacheControl = { type: "ephemeral" };
  tools.issue_credit!.inputExamples = [{ input: { amount: 5, reason: "goodwill" } }];
  tools.delete_account!.providerOptions = { anthropic: { cacheControl } };
  let sent: unknown;
  const transformParams: ai.LanguageModelMiddleware["transformParams"] = ({ params }) => {
    sent = params;
    return Promise.resolve(params);
  };
  const model = ai.wrapLanguageModel({ model: settings.model, middleware: { transformParams } });
  const providerOptions = { openai: { allowedTools: { toolNames: ["find_charge", "delete_account"] } } };
  await instrument(ai, { policy }).generateText({ ...settings, model, providerOptions, messages: USER_MESSAGES });
  const example = { untaken_reason: expect.any(String) as unknown, amount: 5, reason: "goodwill" };
  expect(sent).toMatchObject({
    providerOptions: { openai: { allowedTools: { toolNames: ["find_charge"] } } },
    tools: [{}, {}, { inputExamples: [{ input: example }], providerOptions: { anthropic: { cacheControl } } }],
  });
});
