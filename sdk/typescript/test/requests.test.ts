/** What the adapter changes in a request leaves it valid, and the app may read the reply in any way. */

import { zodFunction, zodResponsesFunction } from "openai/helpers/zod";
import { expect, test, type TestContext } from "vitest";
import { z } from "zod";
import { BASE_REQUEST, createClients } from "./support/clients.js";
import { FINAL_ANSWER } from "./support/model.js";
import { HUGE_REFUND, SMALL_REFUND } from "./support/shop.js";
import { findOnlyRun, selectFromRun } from "./support/store.js";

const { model, messages } = BASE_REQUEST;
const schema = { type: "object" as const, properties: { amount: { type: "number" } }, required: ["amount"] };
const NAMES = ["find_charge", "issue_refund", "delete_account"];
const chatTool = (name: string) => ({ type: "function" as const, function: { name, parameters: schema } });
const responsesTool = (name: string) => ({ type: "function" as const, name, parameters: schema, strict: false });

test("the client's parsers accept a call that has a reason", async (test) => {
  const { modelServer, openai } = await createClients(test, [SMALL_REFUND]);
  const definition = {
    name: "issue_refund",
    parameters: z.strictObject({ charge_id: z.string(), amount: z.number() }),
  };
  const { completions } = openai.client.chat;
  const body = { model, messages, tools: [zodFunction(definition)] };
  const parsed = { parsed_arguments: SMALL_REFUND.issue_refund };
  for (const reply of [await completions.parse(body), await completions.stream(body).finalChatCompletion()]) {
    expect(reply.choices[0]!.message.tool_calls).toMatchObject([{ function: parsed }]);
  }
  const tools = [zodResponsesFunction(definition)];
  expect((await openai.client.responses.parse({ model, input: messages, tools })).output).toMatchObject([parsed]);
  expect(modelServer.bodies.filter((sent) => sent.includes("One sentence"))).toHaveLength(3);
});

const CACHE_MARK = { type: "ephemeral" as const };

/** Sends Anthropic three tools, of which the policy rules out the last. */
async function sendAnthropicTools(test: TestContext) {
  const { modelServer, anthropic } = await createClients(test, []);
  const appTools = [
    { name: "issue_refund", input_schema: schema, input_examples: [{ amount: 5 }] },
    { name: "find_charge", input_schema: schema, defer_loading: true },
    { name: "delete_account", input_schema: schema, cache_control: CACHE_MARK },
  ];
  const appToolsBefore = structuredClone(appTools);
  await anthropic.client.messages.create({ ...BASE_REQUEST, tools: appTools });
  return { appTools, appToolsBefore, sentTools: modelServer.requests()[0]!.tools as typeof appTools };
}

test("the cache mark of a tool that is not offered moves to an earlier tool", async (test) => {
  const { sentTools } = await sendAnthropicTools(test);
  expect(sentTools.map((tool) => tool.cache_control)).toEqual([CACHE_MARK, undefined]);
});

test("a tool's examples fit its amended schema", async (test) => {
  const { sentTools } = await sendAnthropicTools(test);
  const { input_schema: amendedSchema, input_examples: examples } = sentTools[0]!;
  const accepted = z.array(z.fromJSONSchema(amendedSchema as never)).parse(examples);
  expect(accepted).toEqual([{ reason: expect.any(String) as unknown, amount: 5 }]);
});

test("amending a request does not change the app's own tools", async (test) => {
  const { appTools, appToolsBefore } = await sendAnthropicTools(test);
  expect(appTools).toEqual(appToolsBefore);
});

test.for([
  [["find_charge", "delete_account"], ["find_charge"]],
  [["delete_account"], []],
])("allowed_tools of %j names only those that are offered", async ([allowed, expectedAllowed], test) => {
  const { modelServer, openai } = await createClients(test, []);
  const type = "allowed_tools" as const;
  const mode = "required" as const;
  const forChat = (names: string[]) => ({
    type,
    allowed_tools: { mode, tools: names.map((name) => ({ type: "function", function: { name } })) },
  });
  const forResponses = (names: string[]) => ({ type, mode, tools: names.map((name) => ({ type: "function", name })) });
  const { chat, responses } = openai.client;
  await chat.completions.create({ model, messages, tools: NAMES.map(chatTool), tool_choice: forChat(allowed!) });
  await responses.create({
    model,
    input: messages,
    tools: NAMES.map(responsesTool),
    tool_choice: forResponses(allowed!),
  });
  const choices =
    expectedAllowed!.length > 0 ? [forChat(expectedAllowed!), forResponses(expectedAllowed!)] : ["none", "none"];
  expect(modelServer.requests()).toMatchObject(choices.map((tool_choice) => ({ tool_choice })));
});

test.for([
  { maxProperties: 1 },
  { propertyNames: { enum: ["amount"] } },
  { properties: { next: { $ref: "#" } } },
  { required: ["reason", "untaken_reason"] },
])("a schema with %j gets no reason", async (more, test) => {
  const { modelServer, openai } = await createClients(test, []);
  const tools = [{ type: "function" as const, function: { name: "issue_refund", parameters: { ...schema, ...more } } }];
  await openai.client.chat.completions.create({ model, messages, tools });
  expect(modelServer.requests()[0]!.tools).toEqual(tools);
});

test("a thread, whose later requests have no tools, is asked for no reason", async (test) => {
  const { modelServer, anthropic } = await createClients(test, []);
  const tools = NAMES.map((name) => ({ name, input_schema: schema }));
  await anthropic.client.beta.messages.thread({ ...BASE_REQUEST, tools }).send();
  expect(modelServer.requests()[0]!.tools).toEqual(tools.slice(0, 2));
});

test("a body among the request's options is filtered too", async (test) => {
  const { modelServer, openai } = await createClients(test, []);
  const body = { model, messages, tools: NAMES.map(chatTool) };
  await openai.client.chat.completions.create({ model, messages }, { body });
  expect(modelServer.requests()[0]!.tools!.map((tool) => tool.function!.name)).toEqual(NAMES.slice(0, 2));
});

test("a custom tool's call is checked", async (test) => {
  const { openai, ran, run } = await createClients(test, []);
  const call = { type: "custom_tool_call", call_id: "call_1", input: JSON.stringify(HUGE_REFUND.issue_refund) };
  expect(await openai.execute({ ...call, name: "issue_refund" }, run("issue_refund"))).toContain("denied by policy");
  await openai.execute({ ...call, name: "find_charge" }, run("find_charge"));
  expect(ran).toEqual([["find_charge", { input: call.input }]]);
});

test.for([
  ["openai", false],
  ["openai", true],
  ["anthropic", false],
  ["anthropic", true],
] as const)("a reply that is read as a raw response is recorded: %s, stream %s", async ([provider, stream], test) => {
  const { name, openai, anthropic } = await createClients(test, []);
  const request =
    provider === "openai"
      ? openai.client.chat.completions.create({ ...BASE_REQUEST, stream })
      : anthropic.client.messages.create({ ...BASE_REQUEST, stream });
  const response = await request.asResponse();
  expect(response.url).toContain("127.0.0.1");
  expect(await response.text()).toContain(FINAL_ANSWER.slice(5));
  expect(await selectFromRun(await findOnlyRun(name), "status, input_tokens", "runs")).toEqual([["success", 100]]);
});

test("withResponse still gives a stream that can be read", async (test) => {
  const { name, openai } = await createClients(test, []);
  const { data } = await openai.client.chat.completions.create({ ...BASE_REQUEST, stream: true }).withResponse();
  let text = "";
  for await (const chunk of data) text += chunk.choices[0]?.delta.content ?? "";
  expect(text).toBe(FINAL_ANSWER);
  expect(await selectFromRun(await findOnlyRun(name), "status, input_tokens", "runs")).toEqual([["success", 100]]);
});

test("a stream that is split in two is recorded once", async (test) => {
  const { name, openai } = await createClients(test, []);
  for (const branch of (await openai.client.chat.completions.create({ ...BASE_REQUEST, stream: true })).tee()) {
    let text = "";
    for await (const chunk of branch) text += chunk.choices[0]?.delta.content ?? "";
    expect(text).toBe(FINAL_ANSWER);
  }
  expect(await selectFromRun(await findOnlyRun(name), "status, input_tokens", "runs")).toEqual([["success", 100]]);
});
