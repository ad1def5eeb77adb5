import { context, ROOT_CONTEXT } from "@opentelemetry/api";
import { suppressTracing } from "@opentelemetry/core";
import { warn } from "../warn.js";
import { Endpoint, type Delivery, type Parcel } from "./endpoint.js";
import { pack, type Item } from "./item.js";
import { Losses } from "./losses.js";
import { Queue } from "./queue.js";
import type { Settings } from "./settings.js";

const LINGER_MS = 200;
const HURRIED_PAUSE_MS = 250;

/** Sends the queue in the background, one batch at a time. Only `flush` ever keeps the process alive. */
export class Courier {
  endpoint: Endpoint;
  readonly #losses = new Losses();
  readonly #queue = new Queue((item) => {
    this.#losses.add(item);
    warn("full", `The queue for ${this.endpoint.name} is full, so the oldest routine records are being dropped.`);
  });
  readonly #waiters = new Set<() => void>();
  #inFlight: Item[] | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isLingering = false;

  constructor(settings: Settings) {
    this.endpoint = new Endpoint(settings, warn);
  }

  get isIdle(): boolean {
    return this.#queue.length === 0 && !this.#inFlight;
  }

  redirect(settings: Settings): void {
    this.endpoint = new Endpoint(settings, warn);
  }

  push(item: Item): void {
    const { url, isDisabled } = this.endpoint.settings;
    if (!url || isDisabled) return;
    this.#queue.push(item);
    if (this.#inFlight) return;
    if (!this.#timer) this.#schedule(LINGER_MS, true);
    else if (this.#isLingering && this.#queue.hasFullBatch) this.#schedule(0);
  }

  /** Resolves with whether the queue emptied in time. */
  flush(timeoutMs: number): Promise<boolean> {
    this.#queueLosses();
    if (this.isIdle) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = () => {
        clearTimeout(deadline);
        this.#waiters.delete(finish);
        resolve(this.isIdle);
      };
      const deadline = setTimeout(finish, timeoutMs);
      this.#waiters.add(finish);
      if (!this.#inFlight) this.#schedule(0);
    });
  }

  /** Hands over everything unsent, a batch in flight included: sending that twice changes nothing. */
  *surrender(): Generator<Item[]> {
    if (this.#inFlight) yield this.#inFlight;
    this.#queueLosses();
    while (this.#queue.length > 0) yield this.#queue.takeBatch();
  }

  pack(batch: readonly Item[]): Parcel {
    return pack(batch, this.endpoint.mayTakePayloads);
  }

  #schedule(delayMs: number, isLingering = false): void {
    clearTimeout(this.#timer);
    this.#isLingering = isLingering;
    // The app's HTTP instrumentation would otherwise trace these requests, inside whichever run came first.
    const send = () => void context.with(suppressTracing(ROOT_CONTEXT), () => this.#sendAll());
    this.#timer = setTimeout(send, delayMs).unref();
  }

  async #sendAll(): Promise<void> {
    this.#timer = undefined;
    do {
      const batch = (this.#inFlight = this.#queue.takeBatch());
      const delivery = await this.#send(batch);
      this.#inFlight = undefined;
      if (delivery === "later") {
        this.#queue.putBack(batch);
        this.#schedule(Math.min(this.endpoint.pauseMs, this.#waiters.size > 0 ? HURRIED_PAUSE_MS : Infinity));
        return;
      }
      if (delivery === "sent") this.#queueLosses();
      else for (const item of batch) this.#losses.add(item);
    } while (this.#waiters.size > 0 ? this.#queue.length > 0 : this.#queue.hasFullBatch);

    if (!this.isIdle) this.#schedule(LINGER_MS, true);
    for (const finish of this.#waiters) finish();
  }

  async #send(batch: readonly Item[]): Promise<Delivery> {
    try {
      const resource = batch[0]?.span?.resource;
      if (resource?.asyncAttributesPending) await resource.waitForAsyncAttributes?.();
      return await this.endpoint.deliver(this.pack(batch));
    } catch (error) {
      warn("send", `A batch could not be sent: ${String(error)}`);
      return "refused";
    }
  }

  #queueLosses(): void {
    for (const report of this.#losses.takeReports()) this.#queue.push(report);
  }
}
