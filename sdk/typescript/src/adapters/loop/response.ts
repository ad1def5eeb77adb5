/** Watches a response of the OpenAI or Anthropic client, which share one design, and leaves it all its methods. */

export interface Resource {
  create: (...args: never[]) => unknown;
}

interface Observer {
  /** `output` is the reply, or the list of a stream's chunks. */
  succeed(output: unknown): void;
  fail(error: unknown, output?: unknown): void;
}

/** It reads the body only when awaited, and the clients' own helpers chain on it with `_thenUnwrap`. */
interface ApiPromise extends Promise<unknown> {
  readonly responsePromise: Promise<unknown>;
  _thenUnwrap(transform: (value: unknown) => unknown): ApiPromise;
}

interface Stream {
  iterator: () => AsyncIterator<unknown>;
}

export function watch(response: Promise<unknown>, isStream: boolean, observer: Observer): Promise<unknown> {
  const see = (value: unknown) => {
    if (isStream) tap(value as Stream, observer);
    else observer.succeed(value);
    return value;
  };
  const fail = (error: unknown) => observer.fail(error);
  if (!("_thenUnwrap" in response)) {
    response.catch(fail);
    return response.then(see);
  }
  const promise = response as ApiPromise;
  promise.responsePromise.catch(fail);
  return promise._thenUnwrap(see);
}

function tap(stream: Stream, observer: Observer): void {
  const source = { [Symbol.asyncIterator]: stream.iterator.bind(stream) };
  stream.iterator = async function* () {
    const chunks: unknown[] = [];
    try {
      for await (const chunk of source) {
        // The clients' helpers build their message inside the chunks that they are given.
        chunks.push(structuredClone(chunk));
        yield chunk;
      }
    } catch (error) {
      observer.fail(error, chunks);
      throw error;
    } finally {
      observer.succeed(chunks);
    }
  };
}
