import { writeSync } from "node:fs";
import { pack, type Item } from "../delivery/item.js";
import type { Channel } from "./channel.js";
import type { Answer, Fault, Given, Question, Start } from "./protocol.js";

/** Nothing thrown gets past `catch`, so the only way out of a loop that swallows this many stops is an exit. */
const MAX_STOPS = 1000;

/** The replay has ended this rollout. Every later step of it throws this too, so catching it changes nothing. */
export class Stopped extends Error {
  override readonly name = "Stopped";
}

/** One turn of one rollout, as this thread sees it. */
export class Rollout {
  /** Resolves when it stops. */
  readonly stopped: Promise<void>;
  #onStop: (() => void) | undefined;
  #why: string | undefined;
  #stops = 0;
  #hasEnded = false;

  /** With no `start`, there is no engine to ask. */
  constructor(
    private readonly channel: Channel,
    readonly start: Start | undefined,
  ) {
    this.stopped = new Promise((resolve) => (this.#onStop = resolve));
    if (!start) this.#stop("the replay engine cannot be reached");
  }

  get isStopped(): boolean {
    return this.#why !== undefined;
  }

  /** @throws {Stopped} in place of that answer. */
  ask(site: string, question: Question): Answer {
    const answer = this.isStopped ? undefined : (this.channel.ask({ type: "ask", site, ...question }) as Answer | null);
    if (answer && answer.do !== "stop") return answer;
    throw this.#stop(`the replay stopped this rollout at ${site}`);
  }

  tell(site: string, told: Given | { error: Fault }): void {
    if (!this.isStopped) this.channel.send({ type: "tell", site, ...told });
  }

  /** Sends a record if the engine wants them. Nothing is batched, since a child may outlive the turn or be killed. */
  export(item: Item): void {
    if (!this.start?.export || this.#hasEnded) return;
    const { logs, spans } = pack([item], true);
    const base64 = (bytes: Uint8Array | undefined) => Buffer.from(bytes ?? []).toString("base64");
    this.channel.send({ type: "export", logs: base64(logs), traces: base64(spans) });
  }

  /** Stops the rollout as unsupported, and gives the error to throw. */
  refuse(why: string, site?: string): Stopped {
    if (!this.isStopped) this.channel.send({ type: "unsupported", site, why });
    return this.#stop(why);
  }

  /** Stops whatever outlives it, and waits for the next start. */
  end(status: string | null, error?: Fault): Start | undefined {
    this.#hasEnded = true;
    this.#stop("its rollout has ended");
    return this.channel.ask({ type: "end", status, error }) as Start | undefined;
  }

  #stop(why: string): Stopped {
    this.#why ??= why;
    this.#onStop?.();
    if (++this.#stops > MAX_STOPS) abandon(this.#why);
    return new Stopped(this.#why);
  }
}

/** The engine keeps the stop as the rollout's end, and starts another process for the next. */
export function abandon(why: string): never {
  writeSync(2, `untaken: The app went on after it was stopped, so its process is ended: ${why}\n`);
  process.exit(1);
}
