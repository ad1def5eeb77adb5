/** An adapter beside a version of its framework that it cannot follow. */

import * as oldAi from "ai-v5";
import OpenAI from "openai";
import { workflow } from "untaken";
import { instrument as instrumentOpenAI } from "untaken/openai";
import { instrument, type VercelOptions } from "untaken/vercel";
import { expect, test, vi, type TestContext } from "vitest";
import { FINAL_ANSWER, startScriptedModel } from "./support/model.js";
import { policy } from "./support/shop.js";

const allow = () => ({ outcome: "allow" as const });
const ENFORCING: VercelOptions[] = [{ policy }, { check: allow }, { tools: { issue_refund: { policy } } }];

function captureWarnings({ onTestFinished }: TestContext): () => string {
  const spy = vi.spyOn(console, "warn").mockImplementation(() => undefined);
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.join("\n");
}

const oldModel = {
  specificationVersion: "v2",
  provider: "scripted",
  modelId: "scripted",
  supportedUrls: {},
  doGenerate: () =>
    Promise.resolve({ content: [{ type: "text", text: FINAL_ANSWER }], finishReason: "stop", usage: {} }),
};

test("on ai 5, an adapter that only records warns and steps aside", async (test) => {
  const printedWarnings = captureWarnings(test);
  const { generateText } = instrument(oldAi as never, { policy, observeOnly: true });
  expect((await generateText({ model: oldModel as never, prompt: "Hello" })).text).toBe(FINAL_ANSWER);
  expect(printedWarnings()).toContain("this version of ai is not supported, so it is not recorded");
});

test.for(ENFORCING)("on ai 5, one that enforces refuses at start: %#", (options) => {
  expect(() => instrument(oldAi as never, options)).toThrow(/cannot be enforced. Use ai 6 or 7/);
});

test("on ai 5, a call is refused inside a workflow that has a policy", async (test) => {
  captureWarnings(test);
  const { generateText } = instrument(oldAi as never);
  const agent = workflow("job", { policy }, () => generateText({ model: oldModel as never, prompt: "Hello" }));
  await expect(agent()).rejects.toThrow(/cannot be enforced/);
});

function clientThatCannotBeCopied() {
  return Object.assign(new OpenAI({ apiKey: "none" }), { withOptions: undefined });
}

test("a client that cannot be copied is refused if there is a policy", () => {
  const plain = clientThatCannotBeCopied();
  expect(() => instrumentOpenAI(plain, { policy })).toThrow(/has no withOptions, so the policy cannot be enforced/);
});

test("a client that cannot be copied is returned as it is if there is no policy", async (test) => {
  const printedWarnings = captureWarnings(test);
  const plain = clientThatCannotBeCopied();
  const { client, execute } = instrumentOpenAI(plain);
  expect(client).toBe(plain);
  expect(printedWarnings()).toContain("has no withOptions");
  const call = { id: "call_1", function: { name: "issue_credit", arguments: '{"reason":"goodwill"}' } };
  expect(await execute(call, (args: object) => args)).toEqual({ reason: "goodwill" });
});

test("a request in an unknown form is sent as it is", async (test) => {
  const printedWarnings = captureWarnings(test);
  const modelServer = await startScriptedModel(test, []);
  const { client } = instrumentOpenAI(new OpenAI({ baseURL: modelServer.url, apiKey: "none" }), { policy });
  const body = { model: "scripted", messages: [{ role: "user" as const, content: { novel: true } as never }] };
  expect((await client.chat.completions.create(body)).choices[0]!.message.content).toBe(FINAL_ANSWER);
  expect(modelServer.requests()).toEqual([body]);
  expect(printedWarnings()).toContain("could not be read");
});
