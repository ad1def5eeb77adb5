/** The app's entry point, and how a recorded run is given to it. */

import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { textOf, type Message } from "../model/messages.js";
import { isWorkflow } from "../run/workflow.js";
import { field } from "../values/fields.js";
import type { Start } from "./protocol.js";

export type Entry = (...args: unknown[]) => unknown;

/** `target` is `FILE:EXPORT`, or a file whose default export is meant. Nothing, if that is not a function. */
export async function load(target: string): Promise<Entry | undefined> {
  const [, file = target, name = "default"] = /^(.+):([\w$]+)$/.exec(target) ?? [];
  const exports = (await import(pathToFileURL(resolve(file)).href)) as Record<string, unknown>;
  // Node finds only some of a CommonJS module's exports by name. All are on its default.
  const found = [exports[name], (exports.default as Record<string, unknown> | null | undefined)?.[name]];
  return found.find((it): it is Entry => typeof it === "function");
}

/** Calls `entry`, and reads what it returns to the end, as the app's own caller would have. */
export async function call(entry: Entry, start: Start): Promise<void> {
  const result = await entry(...argumentsOf(entry, start));
  const stream = result instanceof Response ? result.body : (field(result, "fullStream") ?? result);
  if (typeof stream !== "object" || stream === null || !(Symbol.asyncIterator in stream)) return;
  const iterator = (stream as AsyncIterable<unknown>)[Symbol.asyncIterator]();
  while (!(await iterator.next()).done);
}

/** A workflow records its arguments. An adapter with no workflow around it records its prompt or its messages. */
function argumentsOf(entry: Entry, { input, messages = [] }: Start): unknown[] {
  if (input === null) return asChat(messages);
  if (!Array.isArray(input)) return [input];
  const areAll = (key: string) => input.length > 0 && input.every((it) => field(it, "role") && field(it, key));
  if (areAll("parts")) return asChat(input as Message[]);
  return areAll("content") && !isWorkflow(entry) ? [input] : input;
}

/** What the user said last, and then, if there was any, the talk before it in the form that every provider takes. */
function asChat(messages: readonly Message[]): unknown[] {
  const said = messages.map(({ role, parts }) => ({ role, content: textOf(parts) })).filter(({ content }) => content);
  const last = said.findLastIndex(({ role }) => role === "user");
  if (last < 0) return [];
  return last === 0 ? [said[0]?.content] : [said[last]?.content, said.slice(0, last)];
}
