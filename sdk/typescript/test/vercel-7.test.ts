/** What version 7 of the Vercel AI SDK added. */

import * as ai from "ai";
import { outcome } from "untaken";
import { instrument } from "untaken/vercel";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { HUGE_REFUND, policy, SMALL_REFUND } from "./support/shop.js";
import { selectActions, findOnlyRun, selectFromRun } from "./support/store.js";
import { USER_MESSAGES, waitForRunToEnd, setUpAgent, callStyles } from "./support/vercel.js";

const LARGE_REFUND = { issue_refund: { charge_id: "ch_1", amount: 149 } };

const forms = {
  "a function": (status: ai.ToolApprovalStatus) => () => status,
  "a status for the tool": (status: ai.ToolApprovalStatus) => ({ issue_refund: status }),
  "a function for the tool": (status: ai.ToolApprovalStatus) => ({ issue_refund: () => status }),
};

function withGrant(history: ai.ModelMessage[]): ai.ModelMessage[] {
  const approvalId = /"approvalId":"(.*?)"/.exec(JSON.stringify(history))![1]!;
  const answer = { type: "tool-approval-response", approvalId, approved: true } as const;
  return [...USER_MESSAGES, ...history, { role: "tool", content: [answer] }];
}

describe.for([
  ["a function", "generateText"],
  ["a status for the tool", "streamText"],
  ["a function for the tool", "agent.generate"],
] as const)("toolApproval as %s, in %s", ([form, callStyle]) => {
  const withApproval = <S>(settings: S, status: ai.ToolApprovalStatus) => ({
    ...settings,
    toolApproval: forms[form](status),
  });
  const generate = callStyles[callStyle]!;

  test.for(["approved", "not-applicable"] as const)("%s does not lift the policy", async (status, test) => {
    const { name, ran, settings } = await setUpAgent(test, [HUGE_REFUND, SMALL_REFUND, LARGE_REFUND]);
    await generate(instrument(ai, { name, policy }), withApproval(settings, status), USER_MESSAGES);
    expect(ran).toEqual([["issue_refund", SMALL_REFUND.issue_refund]]);
    const run = await waitForRunToEnd(name, "status", ["awaiting_approval"]);
    expect(await selectActions(run, "policy_outcome")).toEqual([["deny"], ["allow"]]);
  });

  test("denied is recorded", async (test) => {
    const { name, ran, settings } = await setUpAgent(test, [SMALL_REFUND]);
    await generate(instrument(ai, { name, policy }), withApproval(settings, "denied"), USER_MESSAGES);
    expect(ran).toEqual([]);
    const run = await waitForRunToEnd(name, "status", ["success"]);
    expect(await selectActions(run, "policy_outcome, status")).toEqual([["deny", "skipped"]]);
  });

  test("user-approval pauses, and goes on in the same run", async (test) => {
    const { name, ran, settings } = await setUpAgent(test, [SMALL_REFUND]);
    const sdk = instrument(ai, { name, policy, approver: "role:lead" });
    const history = await generate(sdk, withApproval(settings, "user-approval"), USER_MESSAGES);
    await waitForRunToEnd(name, "status", ["awaiting_approval"]);
    await generate(sdk, withApproval(settings, "user-approval"), withGrant(history));
    expect(ran).toHaveLength(1);
    const run = await waitForRunToEnd(name, "status", ["success"]);
    expect(await selectActions(run, "approval_status, approver")).toEqual([["granted", "role:lead"]]);
  });
});

test("the calls that one tool makes of another are checked", async (test) => {
  const { name, ran, tools, settings } = await setUpAgent(test, [{ batch: { amounts: [900, 149, 50] } }]);
  const inputSchema = z.object({ amounts: z.array(z.number()) });
  const bind = ({ issue_refund: refund }: ai.ToolSet) =>
    ai.tool({
      inputSchema,
      async execute({ amounts }, context) {
        const pay = async (amount: number): Promise<unknown> => await refund!.execute!({ amount }, context as never);
        return (await Promise.allSettled(amounts.map(pay))).map(({ status }) => status);
      },
    });
  tools.batch = ai.experimental_toolCaller(ai.tool({ inputSchema }), { type: "local", bind });
  const callers = { experimental_toolCallers: { issue_refund: ["batch"] } as never };
  await instrument(ai, { name, policy }).generateText({ ...settings, ...callers, messages: USER_MESSAGES });
  expect(ran).toEqual([["issue_refund", { amount: 50 }]]);
  expect(await selectFromRun(await findOnlyRun(name), "name, status", "actions", "ORDER BY name, status")).toEqual([
    ["batch", "success"],
    ["issue_refund", "skipped"],
    ["issue_refund", "skipped"],
    ["issue_refund", "success"],
  ]);
});

test.for(["onEnd", "onFinish"])("a stream's run ends after the app's own %s", async (key, test) => {
  const { name, settings } = await setUpAgent(test, []);
  const called: string[] = [];
  const callback = (whose: string) => ({
    async [key]() {
      await Promise.resolve(called.push(whose));
      outcome("partial");
    },
  });
  const { streamText } = instrument(ai, { name });
  await streamText({ ...settings, ...callback("text"), messages: USER_MESSAGES }).consumeStream();
  const agent = new (instrument(ai).ToolLoopAgent)({ ...settings, ...callback("agent"), id: `${name}-agent` });
  await (await agent.stream({ ...callback("call"), messages: USER_MESSAGES })).consumeStream();
  await waitForRunToEnd(name, "status", ["partial"]);
  await waitForRunToEnd(`${name}-agent`, "status", ["partial"]);
  expect(called).toEqual(["text", "agent", "call"]);
});
