import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { ApprovalRequired, resume } from "untaken";
import { instrument as instrumentAnthropic } from "untaken/anthropic";
import { instrument as instrumentOpenAI, type AdapterOptions } from "untaken/openai";
import { describe, expect, test } from "vitest";
import { appTracing } from "./support/app-tracing.js";
import { REFUND, scriptedModel } from "./support/model.js";
import { ENFORCED, grant, MISCHIEF, OBSERVED, PARAMETERS, policy, shop } from "./support/shop.js";
import { actions, onlyRun, record, select, server, sql } from "./support/store.js";

type Run = ReturnType<typeof shop>["run"];
/** Makes an agent, which has the adapter if it is given options. */
type Loop = (baseURL: string, run: Run, options?: AdapterOptions) => () => Promise<unknown>;

const model = "scripted";
const user = { role: "user", content: "I was charged twice" } as const;
const schemas = Object.entries(PARAMETERS).map(([name, keys]) => ({
  name,
  parameters: { type: "object" as const, properties: Object.fromEntries(keys.map((key) => [key, {}])) },
}));

function openai(baseURL: string, run: Run, options?: AdapterOptions) {
  const plain = new OpenAI({ baseURL, apiKey: "none", maxRetries: 0 });
  const adapted = options && instrumentOpenAI(plain, options);
  const result = async (
    call: Parameters<NonNullable<typeof adapted>["execute"]>[0],
    fn: { name: string; arguments: string },
  ) => JSON.stringify(await (adapted?.execute(call, run(fn.name)) ?? run(fn.name)(JSON.parse(fn.arguments))));
  return { client: adapted?.client ?? plain, result };
}

const chat =
  (isStreamed: boolean): Loop =>
  (...setUp) => {
    const { client, result } = openai(...setUp);
    const tools = schemas.map((schema) => ({ type: "function" as const, function: schema }));
    return async () => {
      for (const messages: OpenAI.ChatCompletionMessageParam[] = [user]; ;) {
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

const responses =
  (isStreamed: boolean): Loop =>
  (...setUp) => {
    const { client, result } = openai(...setUp);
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
      for (let input: OpenAI.Responses.ResponseInput = [user]; ;) {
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

const anthropic =
  (isStreamed: boolean): Loop =>
  (baseURL, run, options) =>
  async () => {
    const plain = new Anthropic({ baseURL, apiKey: "none", maxRetries: 0 });
    const { client = plain, execute } = { ...(options && instrumentAnthropic(plain, options)) };
    const tools = schemas.map(({ name, parameters }) => ({ name, input_schema: parameters }));
    for (const messages: Anthropic.MessageParam[] = [user]; ;) {
      const body = { model, max_tokens: 100, messages, tools };
      const { content } = await (isStreamed
        ? client.messages.stream(body).finalMessage()
        : client.messages.create(body));
      const call = content.find((block) => block.type === "tool_use");
      if (!call) return messages;
      const result = JSON.stringify(await (execute?.(call, run(call.name)) ?? run(call.name)(call.input)));
      messages.push({ role: "assistant", content });
      messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: result }] });
    }
  };

const loops = {
  chat: chat(false),
  "streamed chat": chat(true),
  responses: responses(false),
  "streamed responses": responses(true),
  anthropic: anthropic(false),
  "streamed anthropic": anthropic(true),
};

describe.for(Object.entries(loops))("%s", ([, loop]) => {
  test("filters, checks, transforms, asks and records the reasons", async (test) => {
    const [hosted, { name, ran, run }] = [await scriptedModel(test, MISCHIEF), shop()];
    await loop(hosted.url, run, { name, policy, ask: grant })();
    expect(ran).toEqual(ENFORCED.ran);
    expect(hosted.bodies[0]).not.toContain("delete_account");
    expect(hosted.bodies.at(-1)).toContain("denied by policy (huge)");
    const id = await onlyRun(name);
    expect(await select(id, "status, model_calls, input_tokens, output_tokens", "runs")).toEqual([
      ["success", 5, 500, 50],
    ]);
    expect(await actions(id, ENFORCED.columns)).toEqual(ENFORCED.actions);
    expect(await select(id, "kind", "gaps")).toEqual([]);
  });

  test("changes nothing when it only observes", async (test) => {
    const [plain, watched] = [await scriptedModel(test, MISCHIEF), await scriptedModel(test, MISCHIEF)];
    const { name, ran, run } = shop();
    await loop(plain.url, run)();
    await loop(watched.url, run, { name, policy, observeOnly: true })();
    expect([watched.bodies, ran.slice(4)]).toEqual([plain.bodies, ran.slice(0, 4)]);
    expect(await actions(await onlyRun(name), OBSERVED.columns)).toEqual(OBSERVED.actions);
  });
});

test.for(["anthropic", "streamed anthropic"] as const)(
  "%s counts nothing twice beside the client's own spans",
  async (kind, test) => {
    const app = appTracing(test, server);
    const { url } = await scriptedModel(test, REFUND);
    const run = await record(loops[kind](url, shop().run, {}));
    await app.forceFlush();
    expect(await select(run, "actions, model_calls, input_tokens", "runs")).toEqual([[2, 3, 300]]);
  },
);

test("loops that share a client and their call ids stay apart", async (test) => {
  const [{ url }, { name, run }] = [await scriptedModel(test, REFUND), shop()];
  const agent = loops.chat(url, run, { name });
  await Promise.all(Array.from({ length: 20 }, agent));
  const runs = await sql(`SELECT status, actions, model_calls FROM runs WHERE workflow = '${name}'`);
  expect(runs).toEqual(Array(20).fill(["success", 2, 3]));
});

test("a loop pauses, and a new adapter finishes the call in the same run", async (test) => {
  const [{ url }, { name, ran, run }] = [await scriptedModel(test, REFUND), shop()];
  const error = (await loops
    .chat(url, run, { name, policy })()
    .catch((it: unknown) => it)) as ApprovalRequired;
  const id = await onlyRun(name);
  expect(await select(id, "status", "runs")).toEqual([["awaiting_approval"]]);

  const fn = { name: error.tool, arguments: JSON.stringify({ reason: "Charged twice", ...error.arguments }) };
  const { result } = openai(url, run, { name, policy });
  await resume(error.token, { ...grant(), policy }, () => result({ id: "call_1_0", function: fn }, fn));
  expect(ran.at(-1)).toEqual(["issue_refund", { charge_id: "ch_3PqB94zDup", amount: 149 }]);
  expect((await actions(id, "site, approver, rationale, decision_id IS NOT NULL AS decided"))[1]).toEqual([
    `${name}/issue_refund#1`,
    "role:lead",
    "Charged twice",
    true,
  ]);
});

test("the provider's error passes through, and marks the model call", async (test) => {
  const { url } = await scriptedModel(test, [401]);
  const run = await record(() => expect(loops.chat(url, shop().run, {})()).rejects.toThrow(OpenAI.AuthenticationError));
  expect(await select(run, "error", "spans", "AND role = 'model'")).toEqual([[true]]);
});
