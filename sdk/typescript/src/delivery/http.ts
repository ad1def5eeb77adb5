/** HTTP requests that follow no redirects and do not keep the process alive. `fetch` cannot promise that. */

import http, { type IncomingMessage } from "node:http";
import https from "node:https";

const RESPONSE_TIMEOUT_MS = 10_000;
/** A connect or a write that makes no progress for this long has stalled, and is given up. */
const STALL_TIMEOUT_MS = 2000;
/**
 * If the process starts to exit this soon after a stall ended, the stall is assumed to have delayed the exit. The
 * window is wide to allow for garbage collection and CPU quotas.
 */
const RECENT_STALL_WINDOW_MS = 1000;
const MAX_RESPONSE_LENGTH = 64 * 1024;

const NO_STALL = { startMs: 0, endMs: 0 };

export interface HttpResponse {
  readonly status: number;
  readonly body: string;
  readonly retryAfterMs: number;
}

export class HttpClient {
  readonly #transport;
  readonly #agent;
  #lastStall = NO_STALL;

  constructor(
    private readonly baseUrl: string,
    private readonly headers: Readonly<Record<string, string>>,
  ) {
    this.#transport = baseUrl.startsWith("https:") ? https : http;
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: STALL_TIMEOUT_MS });
  }

  /**
   * The length of a stall that has only just ended, or 0. It counts against the time budget at exit, because Node does
   * not exit while a connect or a write is pending, even on an unreferenced socket.
   */
  get recentStallMs(): number {
    const { startMs, endMs } = this.#lastStall;
    return performance.now() - endMs < RECENT_STALL_WINDOW_MS ? endMs - startMs : 0;
  }

  /** Sends a POST if there is a body, and otherwise a GET. Resolves with undefined if there was no response. */
  request(path: string, body?: Uint8Array): Promise<HttpResponse | undefined> {
    return new Promise((resolve) => {
      const startMs = performance.now();
      const request = this.#transport.request(this.baseUrl + path, {
        agent: this.#agent,
        method: body ? "POST" : "GET",
        headers: body ? { ...this.headers, "content-type": "application/x-protobuf" } : this.headers,
      });
      const responseTimer = setTimeout(() => request.destroy(), RESPONSE_TIMEOUT_MS).unref();

      request.on("socket", (socket) => socket.unref());
      request.on("timeout", () => {
        // Waiting for the response is not a stall, since it does not keep the process alive.
        if (request.writableFinished) return;
        this.#lastStall = { startMs, endMs: performance.now() };
        request.destroy();
      });
      request.on("response", (response) => {
        // The process has outlived any earlier stall, so that stall must not shorten the wait at exit.
        this.#lastStall = NO_STALL;
        readResponse(response, resolve);
      });
      // Every failure also closes the request, and is handled there.
      request.on("error", () => undefined);
      request.on("close", () => {
        clearTimeout(responseTimer);
        setImmediate(resolve, undefined);
      });
      request.end(body);
    });
  }

  /** Closes every connection. */
  abort(): void {
    this.#agent.destroy();
  }
}

function readResponse(response: IncomingMessage, onComplete: (response: HttpResponse) => void): void {
  let body = "";
  response.setEncoding("utf8");
  response.on("data", (chunk: string) => {
    if (body.length < MAX_RESPONSE_LENGTH) body += chunk;
  });
  response.on("end", () => {
    const retryAfterSeconds = Number(response.headers["retry-after"]) || 0;
    onComplete({ status: response.statusCode ?? 0, body, retryAfterMs: retryAfterSeconds * 1000 });
  });
}
