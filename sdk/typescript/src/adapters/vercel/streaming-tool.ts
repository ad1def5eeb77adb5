/** Supports tools whose `execute` yields preliminary results. The last value that such a tool yields is its result. */

import type { Action } from "../../action/action.js";
import { bind } from "../../context/propagation.js";
import type { Fields } from "../../values/fields.js";

interface ResultCallbacks {
  readonly resolve: (lastResult: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** If the tool returns an async iterable, so does this, and the action stays open until the last result is read. */
export function runPossiblyStreamingTool(action: Action, execute: (args: Fields) => unknown): unknown {
  let relayedResults: AsyncIterable<unknown> | undefined;

  const actionResult = action.run((args) => {
    const output = execute(args);
    if (!isAsyncIterable(output)) return output;

    const iterator = output[Symbol.asyncIterator]();
    // A generator's body runs in the context of whoever reads it, which is the framework, so it is bound to the action.
    const boundIterator = { next: bind(() => iterator.next()), close: () => iterator.return?.() };
    return new Promise((resolve, reject) => {
      relayedResults = relayResults(boundIterator, { resolve, reject });
    });
  });
  if (!relayedResults) return actionResult;

  // The framework gets any error from the iterator, so this promise's rejection is not an unhandled one.
  (actionResult as Promise<unknown>).catch(() => undefined);
  return relayedResults;
}

/** Reads a tool's output to its end. This is for when the framework has been given a promise, and expects a value. */
export async function lastResultOf(output: unknown): Promise<unknown> {
  if (!isAsyncIterable(output)) return output;
  let lastResult: unknown;
  for await (const result of output) lastResult = result;
  return lastResult;
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === "object" && value !== null && Symbol.asyncIterator in value;
}

async function* relayResults(
  iterator: { next(): Promise<IteratorResult<unknown>>; close(): unknown },
  { resolve, reject }: ResultCallbacks,
): AsyncGenerator {
  let lastResult: unknown;
  try {
    let next = await iterator.next();
    while (!next.done) {
      lastResult = next.value;
      yield lastResult;
      next = await iterator.next();
    }
  } catch (error) {
    reject(error);
    throw error;
  } finally {
    // This is also reached if the framework stops reading early. After `reject`, it has no effect.
    resolve(lastResult);
    await iterator.close();
  }
}
