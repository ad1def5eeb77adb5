/** Stands in for the OpenAI and Anthropic clients under replay, when no request is really made. */

import type { ErrorType } from "../../action/options.js";
import { stopAsUnsupported } from "../../replay/current-rollout.js";
import { isReplaying } from "../../replay/protocol.js";
import { getField } from "../../values/fields.js";

/** Gives `data` the extra methods of the promise that `create` returns. The clients' own helpers rely on them. */
export function imitateApiPromise(data: Promise<unknown>): Promise<unknown> {
  const asResponse = () => data.then(toHttpResponse);
  return Object.assign(data, {
    responsePromise: data,
    asResponse,
    withResponse: async () => ({ data: await data, response: await asResponse(), request_id: null }),
    _thenUnwrap: (transform: (value: unknown) => unknown) => imitateApiPromise(data.then(transform)),
  });
}

/** `data` is a reply, or a stream from `imitateStream`. */
function toHttpResponse(data: unknown): Response {
  const chunks = getField(data, "chunks");
  if (!Array.isArray(chunks)) return Response.json(data);
  return new Response(chunks.map(toServerSentEvent).join(""), { headers: { "content-type": "text/event-stream" } });
}

function toServerSentEvent(chunk: { type?: string }): string {
  const nameLine = chunk.type === undefined ? "" : `event: ${chunk.type}\n`;
  return `${nameLine}data: ${JSON.stringify(chunk)}\n\n`;
}

/** An object that yields `chunks`, and has the methods of the clients' `Stream` class. */
export function imitateStream(chunks: readonly unknown[]): object {
  const stream = {
    chunks,
    controller: new AbortController(),
    async *iterator() {
      yield* await Promise.resolve(chunks);
    },
    [Symbol.asyncIterator]: () => stream.iterator(),
    tee: () => [stream, imitateStream(structuredClone(chunks))],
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

/** The client's error types, which are static members of its class. Only a replay needs them. */
export function errorTypesForReplay(client: object): ErrorType[] {
  if (!isReplaying) return [];
  const errorTypes: ErrorType[] = [];
  for (const name in client.constructor) {
    if (name.endsWith("Error")) errorTypes.push(Reflect.get(client.constructor, name) as ErrorType);
  }
  return errorTypes;
}

/** Under replay, stops the rollout, because a helper that runs tools by itself cannot be replayed. */
export function stopIfReplayingRunner(helperName: string): void {
  if (isReplaying) stopAsUnsupported(`${helperName} runs tools where they cannot be intercepted`);
}
