/** The adapters for tool loops that the app writes itself, on the real OpenAI and Anthropic clients. */

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { ApprovalRequired, resume } from "untaken";
import { instrument as instrumentAnthropic } from "untaken/anthropic";
import { instrument as instrumentOpenAI, type AdapterOptions } from "untaken/openai";
import { describe, expect, test } from "vitest";
import { registerAppTracing } from "./support/app-tracing.js";
import { REFUND_SCRIPT, startScriptedModel } from "./support/model.js";
import {
  EXPECTED_WHEN_ENFORCING,
  grant,
  RULE_BREAKING_SCRIPT,
  EXPECTED_WHEN_OBSERVING,
  TOOL_PARAMETERS,
  policy,
  createShop,
} from "./support/shop.js";
import { selectActions, findOnlyRun, recordRun, selectFromRun, serverUrl, sql } from "./support/store.js";

type Run = ReturnType<typeof createShop>["run"];
/** Makes an agent, which has the adapter if it is given options. */
type Loop = (baseURL: string, run: Run, options?: AdapterOptions) => () => Promise<unknown>;

const model = "scripted";
const user = { role: "user", content: "I was charged twice" } as const;
const schemas = Object.entries(TOOL_PARAMETERS).map(([name, keys]) => ({
  name,
  parameters: { type: "object" as const, properties: Object.fromEntries(keys.map((key) => [key, {}])) },
}));

function connectOpenAI(baseURL: string, run: Run, options?: AdapterOptions) {
  const plain = new OpenAI({ baseURL, apiKey: "none", maxRetries: 0 });
  const adapted = options && instrumentOpenAI(plain, options);
  const result = async (
    call: Parameters<NonNullable<typeof adapted>["execute"]>[0],
    fn: { name: string; arguments: string },
  ) => JSON.stringify(await (adapted?.execute(call, run(fn.name)) ?? run(fn.name)(JSON.parse(fn.arguments))));
  return { client: adapted?.client ?? plain, result };
}

const chatLoop =
  (isStreamed: boolean): Loop =>
  (...setUp) => {
    const { client, result } = connectOpenAI(...setUp);
    const tools = schemas.map((schema) => ({ type: "function" as const, function: schema }));
    return async () => {
      const messages: OpenAI.ChatCompletionMessageParam[] = [user];
      for (;;) {
        const body = { model, messages, tools };
        const { completions } = client.chat;
        const reply = await (isStreamed ? completions.stream(body).finalChatCompletion() : completions.create(body));
        const { message } = reply.choices[0]!;
        messages.push(message);
        if (!message.tool_calls?.length) return messages;
        for (const call of message.tool_calls as OpenAI.ChatCompletionMessageFunctionToolCall[]) {
          messages.push({ role: "tool", tool_call_id: call.id, content: await result(call, call.function) });
        }
      }
    };
  };

const responsesLoop =
  (isStreamed: boolean): Loop =>
  (...setUp) => {
    const { client, result } = connectOpenAI(...setUp);
    const tools = schemas.map((schema) => ({ type: "function" as const, strict: false, ...schema }));
    async function reply(input: OpenAI.Responses.ResponseInput) {
      if (!isStreamed) return (await client.responses.create({ model, input, tools })).output;
      const output = [];
      for await (const event of await client.responses.create({ model, input, tools, stream: true })) {
        if (event.type === "response.output_item.done") output.push(event.item);
      }
      return output;
    }
    return async () => {
      let input: OpenAI.Responses.ResponseInput = [user];
      for (;;) {
        const call = (await reply(input)).find((item) => item.type === "function_call");
        if (!call) return input;
        input = [
          ...input,
          call,
          { type: "function_call_output", call_id: call.call_id, output: await result(call, call) },
        ];
      }
    };
  };

const anthropicLoop =
  (isStreamed: boolean): Loop =>
  (baseURL, run, options) =>
  async () => {
    const plain = new Anthropic({ baseURL, apiKey: "none", maxRetries: 0 });
    const adapted = options ? instrumentAnthropic(plain, options) : undefined;
    const client = adapted?.client ?? plain;
    const tools = schemas.map(({ name, parameters }) => ({ name, input_schema: parameters }));
    const messages: Anthropic.MessageParam[] = [user];
    for (;;) {
      const body = { model, max_tokens: 100, messages, tools };
      const { content } = await (isStreamed
        ? client.messages.stream(body).finalMessage()
        : client.messages.create(body));
      const call = content.find((block) => block.type === "tool_use");
      if (!call) return messages;
      const result = JSON.stringify(await (adapted?.execute(call, run(call.name)) ?? run(call.name)(call.input)));
      messages.push({ role: "assistant", content });
      messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: result }] });
    }
  };

const loops = {
  chat: chatLoop(false),
  "streamed chat": chatLoop(true),
  responses: responsesLoop(false),
  "streamed responses": responsesLoop(true),
  anthropic: anthropicLoop(false),
  "streamed anthropic": anthropicLoop(true),
};

describe.for(Object.entries(loops))("%s", ([, loop]) => {
  test("filters, checks, transforms, asks and records the reasons", async (test) => {
    const modelServer = await startScriptedModel(test, RULE_BREAKING_SCRIPT);
    const { name, ran, run } = createShop();
    await loop(modelServer.url, run, { name, policy, ask: grant })();
    expect(ran).toEqual(EXPECTED_WHEN_ENFORCING.ran);
    expect(modelServer.bodies[0]).not.toContain("delete_account");
    expect(modelServer.bodies.at(-1)).toContain("denied by policy (huge)");
    const id = await findOnlyRun(name);
    expect(await selectFromRun(id, "status, model_calls, input_tokens, output_tokens", "runs")).toEqual([
      ["success", 5, 500, 50],
    ]);
    expect(await selectActions(id, EXPECTED_WHEN_ENFORCING.columns)).toEqual(EXPECTED_WHEN_ENFORCING.actions);
    expect(await selectFromRun(id, "kind", "gaps")).toEqual([]);
  });

  test("changes nothing when it only observes", async (test) => {
    const plain = await startScriptedModel(test, RULE_BREAKING_SCRIPT);
    const observed = await startScriptedModel(test, RULE_BREAKING_SCRIPT);
    const { name, ran, run } = createShop();
    await loop(plain.url, run)();
    await loop(observed.url, run, { name, policy, observeOnly: true })();
    expect([observed.bodies, ran.slice(4)]).toEqual([plain.bodies, ran.slice(0, 4)]);
    expect(await selectActions(await findOnlyRun(name), EXPECTED_WHEN_OBSERVING.columns)).toEqual(
      EXPECTED_WHEN_OBSERVING.actions,
    );
  });
});

test.for(["anthropic", "streamed anthropic"] as const)(
  "%s counts nothing twice beside the client's own spans",
  async (kind, test) => {
    const app = registerAppTracing(test, serverUrl);
    const { url } = await startScriptedModel(test, REFUND_SCRIPT);
    const run = await recordRun(loops[kind](url, createShop().run, {}));
    await app.forceFlush();
    expect(await selectFromRun(run, "actions, model_calls, input_tokens", "runs")).toEqual([[2, 3, 300]]);
  },
);

test("loops that share a client and their call ids stay apart", async (test) => {
  const { url } = await startScriptedModel(test, REFUND_SCRIPT);
  const { name, run } = createShop();
  const agent = loops.chat(url, run, { name });
  await Promise.all(Array.from({ length: 20 }, agent));
  const runs = await sql(`SELECT status, actions, model_calls FROM runs WHERE workflow = '${name}'`);
  expect(runs).toEqual(Array(20).fill(["success", 2, 3]));
});

test("a loop pauses, and a new adapter finishes the call in the same run", async (test) => {
  const { url } = await startScriptedModel(test, REFUND_SCRIPT);
  const { name, ran, run } = createShop();
  const error = (await loops
    .chat(url, run, { name, policy })()
    .catch((thrown: unknown) => thrown)) as ApprovalRequired;
  const id = await findOnlyRun(name);
  expect(await selectFromRun(id, "status", "runs")).toEqual([["awaiting_approval"]]);

  const fn = { name: error.tool, arguments: JSON.stringify({ reason: "Charged twice", ...error.arguments }) };
  const { result } = connectOpenAI(url, run, { name, policy });
  await resume(error.token, { ...grant(), policy }, () => result({ id: "call_1_0", function: fn }, fn));
  expect(ran.at(-1)).toEqual(["issue_refund", { charge_id: "ch_3PqB94zDup", amount: 149 }]);
  expect((await selectActions(id, "site, approver, rationale, decision_id IS NOT NULL AS decided"))[1]).toEqual([
    `${name}/issue_refund#1`,
    "role:lead",
    "Charged twice",
    true,
  ]);
});

test("the provider's error passes through, and marks the model call", async (test) => {
  const { url } = await startScriptedModel(test, [401]);
  const run = await recordRun(() =>
    expect(loops.chat(url, createShop().run, {})()).rejects.toThrow(OpenAI.AuthenticationError),
  );
  expect(await selectFromRun(run, "error", "spans", "AND role = 'model'")).toEqual([[true]]);
});
