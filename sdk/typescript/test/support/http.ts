/** Loopback HTTP servers for tests. */

import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "vitest";

type Handler = (request: IncomingMessage, body: Buffer, response: ServerResponse) => unknown;

/** A test, or anything else that says when a server is to close. */
export interface Lifetime {
  readonly onTestFinished: (close: () => void) => void;
}

/** A loopback server for the length of a test. The response is ended for the handler. */
export function listen(lifetime: Lifetime, handle: Handler): Promise<string> {
  return serve(lifetime, (request, response) => {
    buffer(request)
      .then((body) => handle(request, body, response))
      .then(
        () => response.end(),
        () => response.destroy(),
      );
  });
}

async function serve({ onTestFinished }: Lifetime, listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A server that answers a GET, and never reads the body of anything else. */
export function listenWithoutReading(lifetime: Lifetime): Promise<string> {
  return serve(lifetime, (request, response) => {
    if (request.method === "GET") response.end();
  });
}

export async function forward(to: string, request: IncomingMessage, body: Buffer, response: ServerResponse) {
  const headers = { "content-type": request.headers["content-type"] ?? "" };
  const answer = await fetch(to + request.url!, request.method === "POST" ? { method: "POST", headers, body } : {});
  response.writeHead(answer.status).write(Buffer.from(await answer.arrayBuffer()));
}

/** Another backend: it takes any OTLP, and keeps the bytes. */
export async function startOtherBackend(test: TestContext) {
  const requests: { path: string; headers: IncomingMessage["headers"]; text: string }[] = [];
  const url = await listen(test, (request, body, response) => {
    requests.push({ path: request.url!, headers: request.headers, text: body.toString() });
    if (request.method === "GET") response.writeHead(404);
  });
  return { url, requests, text: () => requests.map(({ text }) => text).join("") };
}
