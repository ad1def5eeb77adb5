import { currentRunContext } from "../../context/run-context.js";
import type { Failure } from "../../failure.js";
import { currentRollout } from "../../replay/current-rollout.js";
import { isReplaying } from "../../replay/protocol.js";
import { RolloutRuns } from "../../replay/rollout-runs.js";
import type { AdapterRun } from "../adapter-run.js";
import type { ModelTurn } from "../model-turn.js";

/** The adapter cannot see an app leave its loop early, so it ends a loop that has been idle for this long. */
const IDLE_TIMEOUT_MS = 60_000;

/** A tool loop that the app drives itself. The adapter sees only its operations: model requests and tool calls. */
export class TrackedLoop {
  latestTurn: ModelTurn | undefined;
  /** The agent whose code started the loop. */
  readonly #owner = currentRunContext()?.agent;
  #runningOperations = 0;
  #latestFailure: Failure | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #isEnded = false;

  constructor(
    readonly adapterRun: AdapterRun,
    private readonly onEnd: (loop: TrackedLoop) => void,
  ) {
    if (isReplaying) {
      const rollout = currentRollout(adapterRun.runContext.agent.runId);
      RolloutRuns.of(rollout).afterEntryPointReturns(() => this.#endIfIdle());
    }
  }

  /** Whether the running code may continue this loop. A matching call id is not enough, as some servers reuse ids. */
  get canContinueHere(): boolean {
    return !this.#isEnded && currentRunContext()?.agent === this.#owner;
  }

  get latestOperationFailed(): boolean {
    return this.#latestFailure !== undefined;
  }

  beginOperation(): void {
    clearTimeout(this.#idleTimer);
    this.#runningOperations += 1;
  }

  /** A failure makes the run fail only if no later operation succeeds. */
  finishOperation(failure?: Failure): void {
    this.#latestFailure = failure;
    if (this.adapterRun.ownRunPart) this.adapterRun.ownRunPart.unrecoveredFailure = failure;

    this.#runningOperations -= 1;
    if (this.#runningOperations === 0 && !this.#isEnded) {
      this.#idleTimer = setTimeout(() => this.end(), IDLE_TIMEOUT_MS).unref();
    }
  }

  end(output?: unknown): void {
    clearTimeout(this.#idleTimer);
    this.#isEnded = true;
    this.onEnd(this);
    this.adapterRun.ownRunPart?.close(output);
  }

  #endIfIdle(): void {
    if (this.#runningOperations === 0) this.end();
  }
}
