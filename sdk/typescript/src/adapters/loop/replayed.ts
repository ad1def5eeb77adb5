/** The OpenAI and Anthropic clients under replay. */

import type { ErrorType } from "../../action/options.js";
import { refuse } from "../../replay/current.js";
import { isNetworkOpen } from "../../replay/gate.js";
import { isReplaying } from "../../replay/protocol.js";

type Method = (...args: unknown[]) => unknown;

/** `data` with the methods of the promise that `create` returns, on which the clients' own helpers rely. */
export function replayed(data: Promise<unknown>): Promise<unknown> {
  const asResponse = () => data.then((body) => Response.json(body));
  return Object.assign(data, {
    responsePromise: data,
    asResponse,
    withResponse: async () => ({ data: await data, response: await asResponse(), request_id: null }),
    _thenUnwrap: (transform: (value: unknown) => unknown) => replayed(data.then(transform)),
  });
}

/** `chunks` with the methods of the clients' `Stream`. */
export function streamOf(chunks: readonly unknown[]): object {
  const stream = {
    controller: new AbortController(),
    async *iterator() {
      yield* await Promise.resolve(chunks);
    },
    [Symbol.asyncIterator]: () => stream.iterator(),
    tee: () => [stream, streamOf(structuredClone(chunks))],
    toReadableStream: () =>
      new ReadableStream({
        async start(controller) {
          for await (const chunk of stream) controller.enqueue(Buffer.from(`${JSON.stringify(chunk)}\n`));
          controller.close();
        },
      }),
  };
  return stream;
}

/** The clients keep their error types as static members. */
export function errorTypesOf(client: object): ErrorType[] {
  const types: ErrorType[] = [];
  if (!isReplaying) return types;
  for (const name in client.constructor) {
    if (name.endsWith("Error")) types.push(Reflect.get(client.constructor, name) as ErrorType);
  }
  return types;
}

/** Under replay, refuses the helper that runs tools by itself, and any request that is not part of a live step. */
export function confine(client: object, resource: object | undefined, toolRunner: string): void {
  if (!isReplaying) return;
  const run = () => refuse(`${toolRunner} runs tools where they cannot be intercepted`);
  if (resource) Object.assign(resource, { [toolRunner]: run });
  const request = (client as { request: Method }).request.bind(client);
  const confined: Method = (...args) =>
    isNetworkOpen()
      ? request(...args)
      : refuse("this method of the model's client cannot be replayed; wrap it in tool()");
  Object.assign(client, { request: confined });
}
