/**
 * The one place where a replay takes control. Every step goes through a `Boundary` before any of the app's code runs
 * for that step. Under replay the boundary asks the engine what to do, and otherwise it just runs the app's code.
 */

import "./children.js";
import type { ToolOptions } from "../action/options.js";
import type { ModelMessage } from "../model/messages.js";
import { currentRollout } from "./current-rollout.js";
import { PromptEdits } from "./edits.js";
import {
  isReplaying,
  type ModelOverrides,
  type Question,
  type RecordedError,
  type StepResult,
  type StepResultOrError,
} from "./protocol.js";
import { rebuildError, toRecordedError } from "./recorded-errors.js";
import type { Rollout } from "./rollout.js";

/** How a step carries out each of the engine's answers. Outside a replay, only `live` is used. */
export interface BoundaryHandlers<T> {
  /** Runs the app's own code. */
  readonly live: (overrides: ModelOverrides) => T;
  /** Runs the app's simulator. */
  readonly simulate?: (() => T) | undefined;
  /** Leaves an approval unanswered. */
  readonly pause?: (() => T) | undefined;
  /** Turns recorded JSON into what `live` would have returned. By default the JSON is used as it is. */
  readonly fromRecord?: ((recorded: StepResult) => T) | undefined;
  /** Makes the error that `live` would have thrown. */
  readonly rebuildError?: ((recorded: RecordedError) => Error) | undefined;
}

const NO_OVERRIDES: ModelOverrides = { edits: new PromptEdits() };

export class Boundary {
  /** Undefined outside a replay. */
  readonly #rollout: Rollout | undefined;
  /** True while the engine waits to hear how the app's code ended. Until it hears, a live step may use the network. */
  #engineAwaitsResult = false;
  #edits = NO_OVERRIDES.edits;

  constructor(
    runId: string,
    private readonly site: string,
  ) {
    if (isReplaying) this.#rollout = currentRollout(runId);
  }

  /**
   * Produces the step's result. `buildQuestion` is called only under replay.
   *
   * @throws {Stopped} if the rollout goes no further.
   */
  run<T>(buildQuestion: () => Question, handlers: BoundaryHandlers<T>): T {
    if (!this.#rollout) return handlers.live(NO_OVERRIDES);

    const question = buildQuestion();
    const answer = this.#rollout.ask(this.site, question);
    if (answer.do === "use") {
      return handlers.fromRecord ? handlers.fromRecord(answer) : (answer.value as T);
    }
    if (answer.do === "fail") {
      throw handlers.rebuildError ? handlers.rebuildError(answer.error) : rebuildError(answer.error);
    }
    if (answer.do === "pause" && handlers.pause) {
      return handlers.pause();
    }
    if (answer.do === "simulate" && handlers.simulate) {
      this.#engineAwaitsResult = true;
      return handlers.simulate();
    }
    if (answer.do === "live" && mayRunLive(question)) {
      this.#engineAwaitsResult = engineAwaitsLiveResult(question);
      this.#edits = new PromptEdits(answer.edits);
      return handlers.live({ model: answer.model, instructions: answer.instructions, edits: this.#edits });
    }
    return this.stopAsUnsupported(`this step may not be answered "${answer.do}"`);
  }

  /**
   * Tells the engine about a step whose result is already decided, such as a denied call. Only a stop has any effect.
   *
   * @throws {Stopped} if the rollout goes no further.
   */
  notify(buildQuestion: () => Question): void {
    this.#rollout?.ask(this.site, buildQuestion());
  }

  stopAsUnsupported(why: string): never {
    const rollout = this.#rollout ?? currentRollout();
    throw rollout.stopAsUnsupported(why, this.site);
  }

  /** Tells the engine the step's result, if the engine is waiting for it. */
  reportSuccess(value: unknown, messages?: readonly ModelMessage[]): void {
    if (this.#engineAwaitsResult) this.#report({ value: value ?? null, messages });
  }

  /** Tells the engine the step's error, if the engine is waiting for it. */
  reportFailure(error: unknown, declaredErrors?: ToolOptions["errors"]): void {
    if (this.#engineAwaitsResult) this.#report({ error: toRecordedError(error, declaredErrors) });
  }

  #report(result: StepResultOrError): void {
    this.#engineAwaitsResult = false;
    const editsApplied = this.#edits.isEmpty ? undefined : this.#edits.appliedCount;
    this.#rollout?.tell(this.site, { ...result, edits_applied: editsApplied });
  }
}

/** The engine never lets a write or an approval run live. This is a second line of defence, in case it does. */
function mayRunLive(question: Question): boolean {
  if (question.kind === "tool") return question.effect === "read" || question.subagent;
  return question.kind !== "approval";
}

/** Whether the engine expects a `tell` message after it answers this question with `live`. */
function engineAwaitsLiveResult(question: Question): boolean {
  if (question.kind === "tool") return !question.subagent;
  if (question.kind === "decision") return question.picker === "chooser";
  return question.kind === "model" || question.kind === "context";
}
