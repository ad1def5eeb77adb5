/** Observes a reply that the app reads as a raw HTTP response, and that the client therefore never parses. */

import type { ReplyObserver } from "./reply-observer.js";

/** Returns the response for the app to read. */
export async function observeRawBody(
  response: Response,
  observer: ReplyObserver,
  { isStream }: { isStream: boolean },
): Promise<Response> {
  if (!response.body || response.bodyUsed || response.body.locked) return response;
  if (isStream) return observeEventStream(response, response.body, observer);
  try {
    observer.succeed(await response.clone().json());
  } catch (error) {
    observer.fail(error);
  }
  return response;
}

/**
 * The body is relayed, not cloned. A clone would keep reading, and the model generating, after the app had cancelled.
 */
function observeEventStream(response: Response, body: ReadableStream<Uint8Array>, observer: ReplyObserver): Response {
  const reader = body.getReader();
  const receivedChunks: Uint8Array[] = [];
  const relayedBody = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await reader.read().catch((error: unknown) => {
        observer.fail(error, parseServerSentEvents(receivedChunks));
        throw error;
      });
      if (next.done) {
        observer.succeed(parseServerSentEvents(receivedChunks));
        controller.close();
      } else {
        receivedChunks.push(next.value);
        controller.enqueue(next.value);
      }
    },
    cancel(reason) {
      observer.succeed(parseServerSentEvents(receivedChunks));
      return reader.cancel(reason);
    },
  });
  // The constructor copies the status and the headers, but not the URL.
  return Object.defineProperty(new Response(relayedBody, response), "url", { value: response.url });
}

function parseServerSentEvents(chunks: readonly Uint8Array[]): unknown[] {
  const events: unknown[] = [];
  for (const line of Buffer.concat(chunks).toString().split("\n")) {
    if (!line.startsWith("data:")) continue;
    try {
      events.push(JSON.parse(line.slice("data:".length)));
    } catch {
      // The line is `[DONE]`, or was cut short.
    }
  }
  return events;
}
