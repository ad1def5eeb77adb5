/** The SDK's side of one rollout, which is one replay of a recorded run. */

import { writeSync } from "node:fs";
import { encodeBatch, type ExportItem } from "../delivery/export-item.js";
import type { ReplayClient } from "./client.js";
import type { EngineAnswer, Question, RecordedError, RolloutStart, StepReport } from "./protocol.js";

/**
 * In JavaScript an app can catch any error, including `Stopped`. An app that catches it this many times is assumed to
 * be in a retry loop, and the process exits.
 */
const MAX_STOPS = 1000;

/** Thrown when a replay ends the current rollout. Every later step throws it too, so catching it achieves nothing. */
export class Stopped extends Error {
  override readonly name = "Stopped";
}

/** One turn of one rollout, as this thread sees it. */
export class Rollout {
  /** Resolves when the rollout stops. */
  readonly stopped: Promise<void>;
  #resolveStopped: (() => void) | undefined;
  #stopReason: string | undefined;
  #stopCount = 0;
  #hasEnded = false;

  /** `start` is undefined if the engine cannot be reached or has no more rollouts. The rollout then stops at once. */
  constructor(
    private readonly client: ReplayClient,
    readonly start: RolloutStart | undefined,
  ) {
    this.stopped = new Promise((resolve) => {
      this.#resolveStopped = resolve;
    });
    if (!start) this.#stop("the replay engine cannot be reached");
  }

  get isStopped(): boolean {
    return this.#stopReason !== undefined;
  }

  /** @throws {Stopped} if the engine answers `stop` or does not answer, or if the rollout has already stopped. */
  ask(site: string, question: Question): EngineAnswer {
    if (!this.isStopped) {
      const answer = this.client.request({ type: "ask", site, ...question }) as EngineAnswer | null | undefined;
      if (answer && answer.do !== "stop") return answer;
    }
    throw this.#stop(`the replay stopped this rollout at ${site}`);
  }

  /** Tells the engine how a live or simulated step ended. */
  tell(site: string, result: StepReport): void {
    if (!this.isStopped) this.client.send({ type: "tell", site, ...result });
  }

  /**
   * Sends a record, if the engine wants records. There is no batching, since a child may outlive the turn or be killed.
   */
  export(item: ExportItem): void {
    if (!this.start?.export || this.#hasEnded) return;
    const { logs, spans } = encodeBatch([item], { includePayloads: true });
    this.client.send({ type: "export", logs: toBase64(logs), traces: toBase64(spans) });
  }

  /** Stops the rollout because the SDK cannot replay a step safely, and returns the error to throw. */
  stopAsUnsupported(why: string, site?: string): Stopped {
    if (!this.isStopped) this.client.send({ type: "unsupported", site, why });
    return this.#stop(why);
  }

  /** Ends the rollout, so that any task that outlives it is stopped. Blocks until the engine starts the next one. */
  end(status: string | null, error?: RecordedError): RolloutStart | undefined {
    this.#hasEnded = true;
    this.#stop("its rollout has ended");
    return this.client.request({ type: "end", status, error }) as RolloutStart | undefined;
  }

  /** Returns the error to throw. Its message is the reason for the first stop. */
  #stop(reason: string): Stopped {
    this.#stopReason ??= reason;
    this.#resolveStopped?.();
    this.#stopCount += 1;
    if (this.#stopCount > MAX_STOPS) exitAfterIgnoredStop(this.#stopReason);
    return new Stopped(this.#stopReason);
  }
}

/** Exits the process. The engine still reports this rollout as stopped, and starts a new process for the next one. */
export function exitAfterIgnoredStop(why: string): never {
  writeSync(2, `untaken: The app went on after it was stopped, so its process is ended: ${why}\n`);
  process.exit(1);
}

function toBase64(bytes: Uint8Array | undefined): string {
  return Buffer.from(bytes ?? []).toString("base64");
}
