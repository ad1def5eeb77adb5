/** The entry point `untaken/anthropic`: the adapter for a tool loop on the Anthropic client. */

import { messagesApi, readToolUse, type ToolUse } from "./adapters/loop/anthropic-messages.js";
import { adaptToolRunners } from "./adapters/loop/anthropic-runners.js";
import type { Execute } from "./adapters/loop/client-adapter.js";
import { instrumentClient, type Provider } from "./adapters/loop/instrument.js";
import type { AdapterOptions } from "./adapters/options.js";
import { getNestedField } from "./values/fields.js";

export type { AdapterOptions, AdapterTool } from "./adapters/options.js";

interface Anthropic {
  messages: object;
}

const PROVIDER: Provider = {
  packageName: "@anthropic-ai/sdk",
  requiredMethod: "messages.create",
  attach(client, adapter) {
    for (const path of ["messages", "beta.messages"]) {
      adapter.interceptCreate(getNestedField(client, path), messagesApi);
    }
    adaptToolRunners(client, adapter);
  },
};

/**
 * Adapts an Anthropic client, so that the policy is applied and each tool loop is recorded as a run. Your own client is
 * not changed. This is cheap, so call it for each request if the principal or the session differs.
 *
 * @returns `client`, to make the requests with, and `execute`, to run each `tool_use` block through.
 * @throws if there is a policy to enforce and this version of the client is not supported.
 */
export function instrument<Client extends Anthropic>(
  client: Client,
  options: AdapterOptions = {},
): { client: Client; execute: Execute<ToolUse> } {
  const { adaptedClient, adapter } = instrumentClient(client, options, PROVIDER);
  return { client: adaptedClient, execute: (call, fn) => adapter.execute(call, readToolUse(call), fn) };
}
