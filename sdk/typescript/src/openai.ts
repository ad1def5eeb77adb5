/** The entry point `untaken/openai`: the adapter for a tool loop on the OpenAI client, with either of its two APIs. */

import type { Execute } from "./adapters/loop/client-adapter.js";
import { instrumentClient, type Provider } from "./adapters/loop/instrument.js";
import { chatApi, readChatCall, type ChatCall } from "./adapters/loop/openai-chat.js";
import { adaptParsers, adaptToolRunners } from "./adapters/loop/openai-helpers.js";
import { readResponsesCall, responsesApi, type ResponsesCall } from "./adapters/loop/openai-responses.js";
import type { AdapterOptions } from "./adapters/options.js";
import { getNestedField } from "./values/fields.js";

export type { AdapterOptions, AdapterTool } from "./adapters/options.js";

interface OpenAI {
  chat: { completions: object };
}

const PROVIDER: Provider = {
  packageName: "openai",
  requiredMethod: "chat.completions.create",
  attach(client, adapter) {
    const completions = getNestedField(client, "chat.completions");
    adapter.interceptCreate(completions, chatApi);
    adaptParsers(completions, adapter);
    for (const path of ["responses", "beta.responses"]) {
      const responses = getNestedField(client, path);
      adapter.interceptCreate(responses, responsesApi);
      adaptParsers(responses, adapter);
    }
    adaptToolRunners(client, adapter);
  },
};

/**
 * Adapts an OpenAI client, so that the policy is applied and each tool loop is recorded as a run. Your own client is
 * not changed. This is cheap, so call it for each request if the principal or the session differs.
 *
 * @returns `client`, to make the requests with, and `execute`, to run each of the model's tool calls through.
 * @throws if there is a policy to enforce and this version of the client is not supported.
 */
export function instrument<Client extends OpenAI>(
  client: Client,
  options: AdapterOptions = {},
): { client: Client; execute: Execute<ChatCall | ResponsesCall> } {
  const { adaptedClient, adapter } = instrumentClient(client, options, PROVIDER);
  return {
    client: adaptedClient,
    execute(call, fn) {
      const rawCall = "call_id" in call ? readResponsesCall(call) : readChatCall(call);
      return adapter.execute(call, rawCall, fn);
    },
  };
}
