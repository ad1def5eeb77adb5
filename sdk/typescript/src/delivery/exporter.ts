import { context, ROOT_CONTEXT } from "@opentelemetry/api";
import { suppressTracing } from "@opentelemetry/core";
import { warnOnce } from "../warn.js";
import { Endpoint, type SendResult } from "./endpoint.js";
import { encodeBatch, type EncodedBatch, type ExportItem } from "./export-item.js";
import { ExportQueue } from "./export-queue.js";
import { LossCounter } from "./losses.js";
import type { DeliverySettings } from "./settings.js";

/** How long a partial batch waits for more items before it is sent. */
const LINGER_MS = 200;
/** The longest wait before a retry while a caller of `flush` is waiting. */
const MAX_FLUSH_RETRY_DELAY_MS = 250;

/** Sends the export queue in the background, one batch at a time. Only `flush` ever keeps the process alive. */
export class Exporter {
  endpoint: Endpoint;
  readonly #losses = new LossCounter();
  readonly #queue = new ExportQueue((item) => this.#onDrop(item));
  /** Each of these resolves the promise of one pending `flush`. */
  readonly #flushWaiters = new Set<() => void>();
  #batchInFlight: ExportItem[] | undefined;
  #sendTimer: NodeJS.Timeout | undefined;
  /** Whether `#sendTimer` is waiting for more items, in which case a full batch may cut the wait short. */
  #isLingering = false;

  constructor(settings: DeliverySettings) {
    this.endpoint = new Endpoint(settings, warnOnce);
  }

  get isIdle(): boolean {
    return this.#queue.length === 0 && !this.#batchInFlight;
  }

  /** Items that are already queued also go to the new endpoint. */
  reconfigure(settings: DeliverySettings): void {
    this.endpoint = new Endpoint(settings, warnOnce);
  }

  enqueue(item: ExportItem): void {
    const { url, isDisabled } = this.endpoint.settings;
    if (!url || isDisabled) return;

    this.#queue.push(item);
    if (this.#batchInFlight) return;
    if (!this.#sendTimer) {
      this.#scheduleSendAfterLinger();
    } else if (this.#isLingering && this.#queue.hasFullBatch) {
      this.#scheduleSend(0);
    }
  }

  /** Resolves with whether the queue emptied in time. */
  flush(timeoutMs: number): Promise<boolean> {
    this.#enqueueLossReports();
    if (this.isIdle) return Promise.resolve(true);

    return new Promise((resolve) => {
      const finish = () => {
        clearTimeout(timeoutTimer);
        this.#flushWaiters.delete(finish);
        resolve(this.isIdle);
      };
      const timeoutTimer = setTimeout(finish, timeoutMs);
      this.#flushWaiters.add(finish);
      if (!this.#batchInFlight) this.#scheduleSend(0);
    });
  }

  /** Empties the queue, for sending at exit. A batch in flight is included, because sending it twice is harmless. */
  *takeUnsentBatches(): Generator<ExportItem[]> {
    if (this.#batchInFlight) yield this.#batchInFlight;
    this.#enqueueLossReports();
    while (this.#queue.length > 0) yield this.#queue.takeBatch();
  }

  encode(batch: readonly ExportItem[]): EncodedBatch {
    return encodeBatch(batch, { includePayloads: this.endpoint.mayReceivePayloads });
  }

  #onDrop(item: ExportItem): void {
    this.#losses.add(item);
    warnOnce("full", `The queue for ${this.endpoint.name} is full, so the oldest routine records are being dropped.`);
  }

  #scheduleSendAfterLinger(): void {
    this.#scheduleSend(LINGER_MS);
    this.#isLingering = true;
  }

  #scheduleSend(delayMs: number): void {
    clearTimeout(this.#sendTimer);
    this.#isLingering = false;
    // Otherwise the app's HTTP instrumentation would trace these requests, as part of whichever run set the timer.
    const sendUntraced = () => void context.with(suppressTracing(ROOT_CONTEXT), () => this.#sendBatches());
    this.#sendTimer = setTimeout(sendUntraced, delayMs).unref();
  }

  async #sendBatches(): Promise<void> {
    this.#sendTimer = undefined;
    do {
      const batch = this.#queue.takeBatch();
      this.#batchInFlight = batch;
      const result = await this.#sendBatch(batch);
      this.#batchInFlight = undefined;

      if (result === "retry") {
        this.#queue.putBack(batch);
        this.#scheduleSend(this.#retryDelayMs());
        return;
      }
      if (result === "sent") {
        // The server is answering, so it can now be told about any earlier losses.
        this.#enqueueLossReports();
      } else {
        for (const item of batch) this.#losses.add(item);
      }
    } while (this.#shouldSendNextBatchNow());

    if (!this.isIdle) this.#scheduleSendAfterLinger();
    for (const finishFlush of this.#flushWaiters) finishFlush();
  }

  #shouldSendNextBatchNow(): boolean {
    const isFlushing = this.#flushWaiters.size > 0;
    return isFlushing ? this.#queue.length > 0 : this.#queue.hasFullBatch;
  }

  #retryDelayMs(): number {
    const { retryDelayMs } = this.endpoint;
    const isFlushing = this.#flushWaiters.size > 0;
    return isFlushing ? Math.min(retryDelayMs, MAX_FLUSH_RETRY_DELAY_MS) : retryDelayMs;
  }

  async #sendBatch(batch: readonly ExportItem[]): Promise<SendResult> {
    try {
      const resource = batch[0]?.span?.resource;
      if (resource?.asyncAttributesPending) await resource.waitForAsyncAttributes?.();
      return await this.endpoint.send(this.encode(batch));
    } catch (error) {
      warnOnce("send", `A batch could not be sent: ${String(error)}`);
      return "refused";
    }
  }

  #enqueueLossReports(): void {
    for (const report of this.#losses.takeReports()) this.#queue.push(report);
  }
}
