import type { Rollout } from "./rollout.js";

const runsByRollout = new WeakMap<Rollout, RolloutRuns>();

/** The outermost runs that the app starts during a rollout. The runner waits for them, and reports their status. */
export class RolloutRuns {
  /** How the workflow that is being replayed ended. Until it has, this is the status of the latest run to end. */
  status: string | null = null;

  readonly #runEndings: Promise<void>[] = [];
  readonly #entryPointCallbacks: (() => void)[] = [];
  #hasRecordedWorkflowEnded = false;

  private constructor(private readonly recordedWorkflow: string | undefined) {}

  static of(rollout: Rollout): RolloutRuns {
    const runs = runsByRollout.get(rollout) ?? new RolloutRuns(rollout.start?.workflow);
    runsByRollout.set(rollout, runs);
    return runs;
  }

  /** Adds a run that has started, and returns the function to call when it ends. */
  addRun(workflow: string): (status: string) => void {
    let resolveEnding: () => void;
    const ending = new Promise<void>((resolve) => {
      resolveEnding = resolve;
    });
    this.#runEndings.push(ending);

    return (status) => {
      const isRecordedWorkflow = workflow === this.recordedWorkflow;
      if (isRecordedWorkflow || !this.#hasRecordedWorkflowEnded) this.status = status;
      if (isRecordedWorkflow) this.#hasRecordedWorkflowEnded = true;
      resolveEnding();
    };
  }

  /** A tool loop uses this to end its run at once, instead of waiting to see whether the app continues the loop. */
  afterEntryPointReturns(callback: () => void): void {
    this.#entryPointCallbacks.push(callback);
  }

  /** Call this when the app's entry point has returned. A stream's run may still be going on at that time. */
  async waitUntilAllEnded(): Promise<void> {
    for (const callback of this.#entryPointCallbacks) callback();
    for (const ending of this.#runEndings) await ending;
  }
}
