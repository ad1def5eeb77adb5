/** The outermost runs of a rollout, which the runner waits for and reports on. */

import type { Rollout } from "./rollout.js";

export class Runs {
  static readonly #byRollout = new WeakMap<Rollout, Runs>();

  /** As the recorded workflow ended, or failing that the latest run. */
  status: string | null = null;
  /** Each ends a loop that would otherwise wait to see whether the app goes on with it. */
  readonly closers: (() => void)[] = [];
  readonly #open = new Set<Promise<void>>();
  #isOfWorkflow = false;

  private constructor(private readonly workflow: string | undefined) {}

  static of(rollout: Rollout): Runs {
    const runs = Runs.#byRollout.get(rollout) ?? new Runs(rollout.start?.workflow);
    Runs.#byRollout.set(rollout, runs);
    return runs;
  }

  /** Gives the function to call when the run ends. */
  open(name: string): (status: string) => void {
    let resolve: () => void;
    this.#open.add(new Promise((given) => (resolve = given)));
    return (status) => {
      if (name === this.workflow || !this.#isOfWorkflow) this.status = status;
      this.#isOfWorkflow ||= name === this.workflow;
      resolve();
    };
  }

  /** A stream's run outlives the call that starts it. */
  async ended(): Promise<void> {
    for (const close of this.closers) close();
    for (const run of this.#open) await run;
  }
}
