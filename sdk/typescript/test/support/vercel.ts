/** An agent on the Vercel AI SDK, in whichever version the test's project resolves `ai` to. */

import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import type { Instrumented } from "untaken/vercel";
import { expect, type TestContext } from "vitest";
import { z } from "zod";
import { startScriptedModel, type ModelScript } from "./model.js";
import { TOOL_PARAMETERS, createShop } from "./shop.js";
import { findOnlyRun, sql } from "./store.js";

export async function setUpAgent(test: TestContext, script: ModelScript) {
  const modelServer = await startScriptedModel(test, script);
  const { name, ran, run } = createShop();
  const tools: ai.ToolSet = {};
  for (const [toolName, keys] of Object.entries(TOOL_PARAMETERS)) {
    const inputSchema = z.strictObject(Object.fromEntries(keys.map((key) => [key, z.union([z.string(), z.number()])])));
    tools[toolName] = ai.tool({ inputSchema, execute: run(toolName) });
  }
  const model = createOpenAI({ baseURL: modelServer.url, apiKey: "none" }).chat("scripted");
  const settings = {
    model,
    tools,
    stopWhen: ({ steps }: { steps: unknown[] }) => steps.length >= 9,
    maxRetries: 0,
    experimental_telemetry: { isEnabled: false },
  };
  return { modelServer, name, ran, tools, settings };
}

type Settings = Awaited<ReturnType<typeof setUpAgent>>["settings"];
type CallStyle = (sdk: Instrumented, settings: Settings, messages: ai.ModelMessage[]) => Promise<ai.ModelMessage[]>;

export const USER_MESSAGES: ai.ModelMessage[] = [{ role: "user", content: "I was charged twice" }];

/** In version 6, the last response has the messages of every step. */
export async function responseMessagesOf(result: object): Promise<ai.ModelMessage[]> {
  const { responseMessages, response } = result as {
    responseMessages?: Awaitable<ai.ModelMessage[]>;
    response: Awaitable<{ messages: ai.ModelMessage[] }>;
  };
  const [all, last] = await Promise.all([responseMessages, response]);
  return all ?? last.messages;
}
type Awaitable<T> = T | PromiseLike<T>;

export const callStyles: Record<string, CallStyle> = {
  generateText: async (sdk, settings, messages) =>
    responseMessagesOf(await sdk.generateText({ ...settings, messages })),
  streamText: (sdk, settings, messages) =>
    responseMessagesOf(sdk.streamText({ ...settings, messages, onError: () => undefined })),
  "agent.generate": async (sdk, settings, messages) =>
    responseMessagesOf(await new sdk.ToolLoopAgent(settings).generate({ messages })),
  "agent.stream": async (sdk, settings, messages) =>
    responseMessagesOf(await new sdk.ToolLoopAgent(settings).stream({ messages })),
};

/** A stream's result resolves a moment before its `onFinish` ends the run. */
export async function waitForRunToEnd(name: string, columns: string, row: unknown[]): Promise<string> {
  const rows = () => sql(`SELECT ${columns} FROM runs WHERE workflow = '${name}'`);
  await expect.poll(rows, { timeout: 30_000 }).toEqual([row]);
  return findOnlyRun(name);
}
