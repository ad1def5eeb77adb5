/** The providers' real clients, plain and instrumented, connected to a scripted model. */

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { instrument as instrumentAnthropic } from "untaken/anthropic";
import { instrument as instrumentOpenAI, type AdapterOptions } from "untaken/openai";
import type { TestContext } from "vitest";
import { startScriptedModel, type ModelScript } from "./model.js";
import { policy, createShop } from "./shop.js";

export const BASE_REQUEST = {
  model: "scripted",
  max_tokens: 100,
  messages: [{ role: "user" as const, content: "I was charged twice" }],
};

export async function createClients(test: TestContext, script: ModelScript, options: AdapterOptions = {}) {
  const modelServer = await startScriptedModel(test, script);
  const { name, ran, run } = createShop();
  const settings = { baseURL: modelServer.url, apiKey: "none", maxRetries: 0 };
  const plain = { openai: new OpenAI(settings), anthropic: new Anthropic(settings) };
  const openai = instrumentOpenAI(plain.openai, { name, policy, ...options });
  const anthropic = instrumentAnthropic(plain.anthropic, { name, policy, ...options });
  return { modelServer, name, ran, run, plain, openai, anthropic };
}
