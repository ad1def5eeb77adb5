/** The result of a decision, as the app sees it. */

import { currentRunContext, parentSpanFor, withRunContext, type RunContext } from "../context/run-context.js";
import type { Breach } from "../policy/limit.js";
import type { RejectionReason } from "../vocabulary.js";
import type { RankedCandidate } from "./candidates.js";
import type { DecisionRef } from "./decision-ref.js";

/** A candidate that was not selected, and why. */
export interface Rejection<C> {
  readonly name: string;
  /** The candidate as you passed it. */
  readonly candidate: C;
  readonly reason: RejectionReason;
  /** The constraint that ruled the candidate out, if one did. */
  readonly constraint: Breach | undefined;
}

/** The result of `decide` or `recordDecision`. */
export class Choice<C> {
  /** The selected candidates as you passed them, best first. */
  readonly selected: readonly C[];
  /** The names of the selected candidates, best first. */
  readonly names: readonly string[];
  /** The name of the best selected candidate, or undefined if nothing was selected. */
  readonly name: string | undefined;

  readonly #candidates: readonly RankedCandidate<C>[];
  readonly #runContext: RunContext;
  readonly #decision: DecisionRef;

  /** @internal */
  constructor(candidates: readonly RankedCandidate<C>[], runContext: RunContext, decision: DecisionRef) {
    const selected = candidates.filter((candidate) => candidate.selected);
    this.selected = selected.map((candidate) => candidate.original);
    this.names = selected.map((candidate) => candidate.name);
    this.name = this.names[0];
    this.#candidates = candidates;
    this.#runContext = runContext;
    this.#decision = decision;
  }

  /** The candidates that were not selected, best first. */
  get rejections(): Rejection<C>[] {
    const rejected = this.#candidates.filter((candidate) => !candidate.selected);
    return rejected.map(({ name, original, exclusion }) => ({
      name,
      candidate: original,
      reason: exclusion?.reason ?? "outranked",
      constraint: exclusion?.constraint,
    }));
  }

  /**
   * Runs `fn`, and links the actions inside it to this decision. Use this when the tools that carry out the choice are
   * not named after the selected candidate. A tool that is named after it is linked without this.
   */
  activate<T>(fn: () => T): T {
    const current = currentRunContext();
    const isInSameRun = current?.agent.runId === this.#runContext.agent.runId;
    const runContext = isInSameRun ? current : this.#runContext;
    return withRunContext({ ...runContext, activeChoice: this.#decision }, fn, parentSpanFor(runContext));
  }
}
