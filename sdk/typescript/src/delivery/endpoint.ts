import { Connection, type Answer } from "./http.js";
import type { Settings } from "./settings.js";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

/** One batch, encoded. */
export interface Parcel {
  readonly logs: Uint8Array | undefined;
  readonly spans: Uint8Array | undefined;
  /** How many spans it stands for. */
  readonly weight: number;
  /** Whether the app's own processors have every one of the spans. */
  readonly isShared: boolean;
}

export type Delivery = "sent" | "refused" | "later";

/** The far end: what it may be sent, and what its answers mean. It also runs in the thread that sends at exit. */
export class Endpoint {
  readonly connection: Connection;
  /** How long to wait after a `later`. */
  pauseMs = 0;
  #isUntaken: boolean | undefined;

  constructor(
    readonly settings: Settings,
    private readonly warn: (topic: string, message: string) => void,
  ) {
    this.connection = new Connection(settings.url ?? "", settings.headers);
  }

  /** The endpoint without any password, for messages. */
  get name(): string {
    return this.settings.url ? new URL(this.settings.url).origin : "the malformed endpoint";
  }

  get mayTakePayloads(): boolean {
    return this.settings.payloads !== "off" && this.#isUntaken !== false;
  }

  async deliver(parcel: Parcel): Promise<Delivery> {
    // What was queued before `init` named a malformed endpoint.
    if (!this.settings.url) return "refused";
    if (!(await this.#identify())) return "later";
    if (!this.mayTakePayloads) this.#warnOfPayloads();
    if (this.settings.isBorrowed && this.#isUntaken === false && parcel.isShared) return "sent";
    // Payloads go first, so that a run is whole as soon as its spans show. Spans are worth having without them.
    if (parcel.logs && this.mayTakePayloads && (await this.#post("/v1/logs", parcel.logs)) === "later") return "later";
    const delivery = parcel.spans ? await this.#post("/v1/traces", parcel.spans) : "sent";
    if (delivery !== "later") this.pauseMs = 0;
    return delivery;
  }

  /** Asks whether this is Untaken, if that matters. False means that it has not said yet. */
  async #identify(): Promise<boolean> {
    const { payloads, isBorrowed } = this.settings;
    if (this.#isUntaken !== undefined || payloads === "always" || (payloads === "off" && !isBorrowed)) return true;
    const answer = await this.#ask("/api/v1/info");
    if (answer) this.#isUntaken = answer.status === 200 && nameIn(answer.body) === "untaken";
    return answer !== undefined;
  }

  async #post(path: string, body: Uint8Array): Promise<Delivery> {
    const answer = await this.#ask(path, body);
    if (!answer) return "later";
    if (answer.status < 300) return "sent";
    const hint = answer.status === 401 || answer.status === 403 ? "UNTAKEN_TOKEN" : "UNTAKEN_ENDPOINT";
    this.warn(path, `${this.name} refused ${path} with status ${answer.status}, so records are lost. Check ${hint}.`);
    return "refused";
  }

  /** An answer, unless the request should be made again after `pauseMs`. */
  async #ask(path: string, body?: Uint8Array): Promise<Answer | undefined> {
    const answer = await this.connection.request(path, body);
    if (answer && answer.status !== 429 && answer.status < 500) return answer;
    const wanted = Math.max(this.pauseMs * 2, FIRST_PAUSE_MS, answer?.retryAfterMs ?? 0);
    this.pauseMs = Math.min(wanted, LONGEST_PAUSE_MS);
    return undefined;
  }

  #warnOfPayloads(): void {
    const cause =
      this.settings.payloads === "off"
        ? "UNTAKEN_PAYLOADS is off."
        : `${this.name} does not identify itself as Untaken. Set UNTAKEN_ENDPOINT to Untaken's own address, ` +
          "or UNTAKEN_PAYLOADS=always for a relay that sends logs to Untaken alone.";
    this.warn("payloads", `Arguments, results, prompts and rationales are not recorded: ${cause}`);
  }
}

function nameIn(body: string): unknown {
  try {
    return (JSON.parse(body) as { name?: unknown }).name;
  } catch {
    return undefined;
  }
}
