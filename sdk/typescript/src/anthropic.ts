/** The adapter for a tool loop on the Anthropic client. */

import { Loop, type Execute } from "./adapters/loop/loop.js";
import { messages, readToolUse, type ToolUse } from "./adapters/loop/messages.js";
import { confine, errorTypesOf } from "./adapters/loop/replayed.js";
import type { Resource } from "./adapters/loop/response.js";
import type { AdapterOptions } from "./adapters/options.js";

export type { AdapterOptions, AdapterTool } from "./adapters/options.js";

interface Anthropic {
  withOptions(options: object): this;
  messages: Resource;
  beta?: { messages?: Resource };
}

/** Gives a copy of `client` that applies the policy and records each loop as a run, and the way to run its calls. */
export function instrument<Client extends Anthropic>(
  client: Client,
  options: AdapterOptions = {},
): { client: Client; execute: Execute<ToolUse> } {
  const loop = new Loop(options, errorTypesOf(client));
  const copy = client.withOptions({});
  loop.intercept(copy.messages, messages);
  loop.intercept(copy.beta?.messages, messages);
  confine(copy, copy.beta?.messages, "toolRunner");
  return { client: copy, execute: (call, fn) => loop.execute(call, readToolUse(call), fn) };
}
