/** The server that records go to: what it may be sent, and what its responses mean. The exit thread uses this too. */

import type { EncodedBatch } from "./export-item.js";
import { HttpClient, type HttpResponse } from "./http.js";
import type { DeliverySettings } from "./settings.js";

const MIN_RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 5000;

/** `refused` is permanent. `retry` means that the same batch should be sent again after `retryDelayMs`. */
export type SendResult = "sent" | "refused" | "retry";

export class Endpoint {
  readonly httpClient: HttpClient;
  retryDelayMs = 0;
  /** Undefined until the server has been asked and has answered. */
  #isUntaken: boolean | undefined;

  constructor(
    readonly settings: DeliverySettings,
    private readonly warnOnce: (topic: string, message: string) => void,
  ) {
    this.httpClient = new HttpClient(settings.url ?? "", settings.headers);
  }

  /** The endpoint without any password, for use in messages. */
  get name(): string {
    return this.settings.url ? new URL(this.settings.url).origin : "the malformed endpoint";
  }

  get mayReceivePayloads(): boolean {
    return this.settings.payloads !== "off" && this.#isUntaken !== false;
  }

  async send(batch: EncodedBatch): Promise<SendResult> {
    // The batch may have been queued before `init` set a malformed endpoint.
    if (!this.settings.url) return "refused";

    if (this.#needsIdentifying()) {
      const response = await this.#request("/api/v1/info");
      if (!response) return "retry";
      this.#isUntaken = response.status === 200 && parseServerName(response.body) === "untaken";
    }
    if (!this.mayReceivePayloads) this.#warnThatPayloadsAreOff();

    // The app's own exporter already sends these spans to this same backend.
    if (this.settings.isAppOtelEndpoint && this.#isUntaken === false && batch.isSharedWithApp) return "sent";

    // Payloads go first, so that a run is complete as soon as its spans appear. If they are refused, the spans are
    // still worth sending.
    if (batch.logs && this.mayReceivePayloads) {
      const payloadResult = await this.#post("/v1/logs", batch.logs);
      if (payloadResult === "retry") return "retry";
    }
    const result = batch.spans ? await this.#post("/v1/traces", batch.spans) : "sent";
    if (result !== "retry") this.retryDelayMs = 0;
    return result;
  }

  /** The server is asked whether it is Untaken only if the answer would change what is sent to it. */
  #needsIdentifying(): boolean {
    const { payloads, isAppOtelEndpoint } = this.settings;
    if (this.#isUntaken !== undefined || payloads === "always") return false;
    return payloads === "auto" || isAppOtelEndpoint;
  }

  async #post(path: string, body: Uint8Array): Promise<SendResult> {
    const response = await this.#request(path, body);
    if (!response) return "retry";
    const { status } = response;
    if (status < 300) return "sent";

    const setting = status === 401 || status === 403 ? "UNTAKEN_TOKEN" : "UNTAKEN_ENDPOINT";
    this.warnOnce(path, `${this.name} refused ${path} with status ${status}, so records are lost. Check ${setting}.`);
    return "refused";
  }

  /** Resolves with undefined if the request should be retried, and then increases `retryDelayMs`. */
  async #request(path: string, body?: Uint8Array): Promise<HttpResponse | undefined> {
    const response = await this.httpClient.request(path, body);
    if (response && response.status !== 429 && response.status < 500) return response;

    const backoffMs = Math.max(this.retryDelayMs * 2, MIN_RETRY_DELAY_MS, response?.retryAfterMs ?? 0);
    this.retryDelayMs = Math.min(backoffMs, MAX_RETRY_DELAY_MS);
    return undefined;
  }

  #warnThatPayloadsAreOff(): void {
    const cause =
      this.settings.payloads === "off"
        ? "UNTAKEN_PAYLOADS is off."
        : `${this.name} does not identify itself as Untaken. Set UNTAKEN_ENDPOINT to Untaken's own address, ` +
          "or UNTAKEN_PAYLOADS=always for a relay that sends logs to Untaken alone.";
    this.warnOnce("payloads", `Arguments, results, prompts and rationales are not recorded: ${cause}`);
  }
}

function parseServerName(infoJson: string): unknown {
  try {
    return (JSON.parse(infoJson) as { name?: unknown }).name;
  } catch {
    return undefined;
  }
}
