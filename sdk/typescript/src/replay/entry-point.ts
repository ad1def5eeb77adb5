/** Loads the app's entry point, and calls it with the input of a recorded run. */

import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { joinText, type ModelMessage } from "../model/messages.js";
import { isWorkflow } from "../run/workflow.js";
import { getField } from "../values/fields.js";
import type { RolloutStart } from "./protocol.js";

export type EntryPoint = (...args: unknown[]) => unknown;

/** `target` is `FILE:EXPORT`, or just `FILE` for the default export. Returns undefined if that is not a function. */
export async function loadEntryPoint(target: string): Promise<EntryPoint | undefined> {
  const [, file = target, exportName = "default"] = /^(.+):([\w$]+)$/.exec(target) ?? [];
  const moduleExports = (await import(pathToFileURL(resolve(file)).href)) as Record<string, unknown>;

  const namedExport = moduleExports[exportName];
  if (typeof namedExport === "function") return namedExport as EntryPoint;

  // Node detects only some of a CommonJS module's exports by name, but all of them are on its default export.
  const commonJsExports = moduleExports.default as Record<string, unknown> | null | undefined;
  const commonJsExport = commonJsExports?.[exportName];
  return typeof commonJsExport === "function" ? (commonJsExport as EntryPoint) : undefined;
}

/** Calls the entry point. If it returns a stream, this reads the stream to its end, as the app's caller would have. */
export async function callEntryPoint(entryPoint: EntryPoint, start: RolloutStart): Promise<void> {
  const result = await entryPoint(...argumentsFor(entryPoint, start));
  // `fullStream` is the stream in a result of the Vercel AI SDK.
  const stream = result instanceof Response ? result.body : (getField(result, "fullStream") ?? result);
  if (typeof stream !== "object" || stream === null || !(Symbol.asyncIterator in stream)) return;

  const iterator = (stream as AsyncIterable<unknown>)[Symbol.asyncIterator]();
  let next = await iterator.next();
  while (!next.done) next = await iterator.next();
}

/** Turns a recorded input into the entry point's arguments. The form of the input depends on what recorded it. */
function argumentsFor(entryPoint: EntryPoint, { input, messages = [] }: RolloutStart): unknown[] {
  // Stock instrumentation records no input, only messages.
  if (input === null) return chatArguments(messages);
  // The Vercel adapter, outside any workflow, records the prompt that it was given.
  if (!Array.isArray(input)) return [input];
  // The OpenAI and Anthropic adapters, outside any workflow, record the messages of their first request.
  if (isMessageList(input, "parts")) return chatArguments(input as ModelMessage[]);
  // If the Vercel adapter was given messages instead of a prompt, it records those.
  if (isMessageList(input, "content") && !isWorkflow(entryPoint)) return [input];
  // A workflow records the list of its arguments.
  return input;
}

function isMessageList(items: unknown[], contentKey: string): boolean {
  return items.length > 0 && items.every((item) => getField(item, "role") && getField(item, contentKey));
}

/** The user's last text, and then any earlier messages as `{ role, content }`, which every provider accepts. */
function chatArguments(messages: readonly ModelMessage[]): unknown[] {
  const textMessages = messages
    .map(({ role, parts }) => ({ role, content: joinText(parts) }))
    .filter(({ content }) => content !== "");
  const lastUserIndex = textMessages.findLastIndex(({ role }) => role === "user");
  if (lastUserIndex < 0) return [];

  const lastUserText = textMessages[lastUserIndex]?.content;
  const history = textMessages.slice(0, lastUserIndex);
  return history.length === 0 ? [lastUserText] : [lastUserText, history];
}
