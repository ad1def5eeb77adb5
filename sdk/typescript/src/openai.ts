/** The adapter for a tool loop on the OpenAI client, with Chat Completions or Responses. */

import { chat, readChatCall, type ChatCall } from "./adapters/loop/chat.js";
import { Loop, type Execute } from "./adapters/loop/loop.js";
import { confine, errorTypesOf } from "./adapters/loop/replayed.js";
import type { Resource } from "./adapters/loop/response.js";
import { readResponsesCall, responses, type ResponsesCall } from "./adapters/loop/responses.js";
import type { AdapterOptions } from "./adapters/options.js";

export type { AdapterOptions, AdapterTool } from "./adapters/options.js";

interface OpenAI {
  withOptions(options: object): this;
  chat: { completions: Resource };
  responses: Resource;
}

/** Gives a copy of `client` that applies the policy and records each loop as a run, and the way to run its calls. */
export function instrument<Client extends OpenAI>(
  client: Client,
  options: AdapterOptions = {},
): { client: Client; execute: Execute<ChatCall | ResponsesCall> } {
  const loop = new Loop(options, errorTypesOf(client));
  const copy = client.withOptions({});
  loop.intercept(copy.chat.completions, chat);
  loop.intercept(copy.responses, responses);
  confine(copy, copy.chat.completions, "runTools");
  return {
    client: copy,
    execute: (call, fn) => loop.execute(call, "call_id" in call ? readResponsesCall(call) : readChatCall(call), fn),
  };
}
