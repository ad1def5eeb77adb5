/** Observes the promise that the OpenAI and Anthropic clients return from `create`, and keeps all its extra methods. */

import { wrapMethod } from "../patch.js";
import { observeRawBody } from "./raw-body.js";
import type { ReplyObserver } from "./reply-observer.js";

/** This promise reads the body only when it is awaited. The clients' own helpers chain on it with `_thenUnwrap`. */
interface ApiPromise extends Promise<unknown> {
  readonly responsePromise?: Promise<unknown>;
  _thenUnwrap(transform: (value: unknown) => unknown): ApiPromise;
}

/** Returns the promise to give to the app. */
export function observeResponse(
  response: Promise<unknown>,
  observer: ReplyObserver,
  { isStream }: { isStream: boolean },
): Promise<unknown> {
  let clientParsesBody = false;
  const onParsed = (value: unknown) => {
    clientParsesBody = true;
    if (isStream) {
      observeStream(value, observer);
    } else {
      observer.succeed(value);
    }
    return value;
  };
  const onError = (error: unknown) => observer.fail(error);

  if (!("_thenUnwrap" in response)) {
    // The original is returned, because a promise from `then` would not have the client's extra methods.
    response.then(onParsed).catch(onError);
    return response;
  }

  const apiPromise = response as ApiPromise;
  apiPromise.responsePromise?.catch(onError);
  const observed = apiPromise._thenUnwrap(onParsed);

  // `withResponse` parses the body too, but may call `asResponse` first.
  wrapMethod(observed, "withResponse", (withResponse, ...args: unknown[]) => {
    clientParsesBody = true;
    return withResponse(...args);
  });
  wrapMethod(observed, "asResponse", async (asResponse, ...args: unknown[]) => {
    const rawResponse = (await asResponse(...args)) as Response;
    return clientParsesBody ? rawResponse : observeRawBody(rawResponse, observer, { isStream });
  });
  if (isStream) {
    // Anthropic's threads, on which its tool runner is built, parse a stream's body by themselves.
    wrapMethod(observed, "_responseProps", async (responseProps, ...args: unknown[]) => {
      const props = (await responseProps(...args)) as { response: Response };
      props.response = await observeRawBody(props.response, observer, { isStream });
      return props;
    });
  }
  return observed;
}

/** A stream is read through `Symbol.asyncIterator`, or by `tee` through `iterator`. One of them may call the other. */
function observeStream(stream: unknown, observer: ReplyObserver): void {
  let isObserved = false;
  for (const methodName of [Symbol.asyncIterator, "iterator"]) {
    wrapMethod(stream, methodName, (createIterator, ...args: unknown[]) => {
      if (isObserved) return createIterator(...args);
      isObserved = true;
      const source = { [Symbol.asyncIterator]: () => createIterator(...args) as AsyncIterator<unknown> };
      return relayChunks(source, observer);
    });
  }
}

async function* relayChunks(source: AsyncIterable<unknown>, observer: ReplyObserver): AsyncGenerator {
  const chunks: unknown[] = [];
  try {
    for await (const chunk of source) {
      // The chunk is copied, because the clients' helpers build up their message by changing the chunks in place.
      chunks.push(structuredClone(chunk));
      yield chunk;
    }
  } catch (error) {
    observer.fail(error, chunks);
    throw error;
  } finally {
    // This is also reached if the app stops reading early. After a failure, the observer ignores it.
    observer.succeed(chunks);
  }
}
