import http from "node:http";
import https from "node:https";

const ANSWER_MS = 10_000;
const STALL_MS = 2000;
/** How long after a stall the process may still be on its way out, if a collection or a CPU quota pauses it. */
const LEAVING_MS = 1000;
const BODY_BYTES = 64 * 1024;

export interface Answer {
  readonly status: number;
  readonly body: string;
  readonly retryAfterMs: number;
}

/** Requests that follow no redirect and do not keep the process alive, which `fetch` cannot promise. */
export class Connection {
  readonly #client;
  readonly #agent;
  #stall = { from: 0, to: 0 };

  constructor(
    private readonly url: string,
    private readonly headers: Readonly<Record<string, string>>,
  ) {
    this.#client = url.startsWith("https:") ? https : http;
    this.#agent = new this.#client.Agent({ keepAlive: true, timeout: STALL_MS });
  }

  /** Node waits for a connect or a write even on an unreferenced socket. This is how long one just held it. */
  get heldMs(): number {
    return performance.now() - this.#stall.to < LEAVING_MS ? this.#stall.to - this.#stall.from : 0;
  }

  /** Posts `body`, or gets. Resolves with nothing if there was no answer. */
  request(path: string, body?: Uint8Array): Promise<Answer | undefined> {
    return new Promise((resolve) => {
      const from = performance.now();
      const request = this.#client.request(this.url + path, {
        agent: this.#agent,
        method: body ? "POST" : "GET",
        headers: body ? { ...this.headers, "content-type": "application/x-protobuf" } : this.headers,
      });
      const limit = setTimeout(() => request.destroy(), ANSWER_MS).unref();
      request.on("socket", (socket) => socket.unref());
      request.on("timeout", () => {
        if (request.writableFinished) return;
        this.#stall = { from, to: performance.now() };
        request.destroy();
      });
      request.on("response", (response) => {
        // The process outlived any stall, so the server is due the whole of the time at exit.
        this.#stall = { from: 0, to: 0 };
        let text = "";
        response.setEncoding("utf8").on("data", (chunk: string) => {
          if (text.length < BODY_BYTES) text += chunk;
        });
        response.on("end", () => {
          const retryAfterMs = (Number(response.headers["retry-after"]) || 0) * 1000;
          resolve({ status: response.statusCode ?? 0, body: text, retryAfterMs });
        });
      });
      // Every failure also closes the request, and is handled there.
      request.on("error", () => undefined);
      request.on("close", () => {
        clearTimeout(limit);
        setImmediate(resolve, undefined);
      });
      request.end(body);
    });
  }

  abort(): void {
    this.#agent.destroy();
  }
}
