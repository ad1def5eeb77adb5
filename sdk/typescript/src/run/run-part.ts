/** Starts and ends the parts of a run. A part is one `run` span, from the start or a resume to the end or a pause. */

import { ApprovalRequired } from "../action/errors.js";
import { runWithCallbacks } from "../awaitable.js";
import { currentRunContext, startSpan, withRunContext, type RunContext } from "../context/run-context.js";
import { SiteCounter } from "../context/site-counter.js";
import type { Failure } from "../failure.js";
import { currentRollout } from "../replay/current-rollout.js";
import { isReplaying } from "../replay/protocol.js";
import { RolloutRuns } from "../replay/rollout-runs.js";
import { Clock } from "../tracing/clock.js";
import type { SpanRecorder } from "../tracing/span-recorder.js";
import { AgentState } from "./agent-state.js";
import { resolveRunOptions, type RunOptions } from "./options.js";
import { Plan } from "./plan.js";
import { startRootStep } from "./root-step.js";

/** A part of a run or of a sub-agent. It is recorded when it succeeds, fails or is closed, whichever comes first. */
export class RunPart {
  readonly runContext: RunContext;
  /** An error that the app may still recover from. If it is set when `close` is called, the run has failed. */
  unrecoveredFailure: Failure | undefined;
  /** Under replay, tells the runner how an outermost run ended. */
  readonly #notifyReplayRunner: ((status: string) => void) | undefined;

  constructor(
    private readonly recorder: SpanRecorder,
    agent: AgentState,
    outer?: RunContext,
  ) {
    this.runContext = {
      agent,
      span: recorder.span,
      sites: agent.sites,
      activeChoice: outer?.activeChoice,
      baggage: outer?.baggage,
    };
    if (isReplaying && !agent.parent) {
      this.#notifyReplayRunner = RolloutRuns.of(currentRollout(agent.runId)).addRun(agent.name);
    }

    recorder.isConsequential = true;
    recorder.setAttribute("untaken.workflow", agent.name).setAttribute("untaken.plan", agent.plan.names);
    recorder.onAbandon = (failure) => (failure ? this.fail(failure.error) : this.close());
  }

  /** Starts a sub-agent of the current run, or a new run if there is none. */
  static start(name: string, options: RunOptions = {}, input?: unknown): RunPart {
    const outer = currentRunContext();
    const site = outer?.sites.next(name) ?? name;
    const clock = outer?.agent.run.clock ?? new Clock();
    const recorder = outer ? startSpan(outer, "run", name, site) : startRootStep(name, clock);

    const span = recorder.span.spanContext();
    const run = outer?.agent.run ?? { clock, span };
    const agent = new AgentState(name, run, span, new SiteCounter(site), outer?.agent);
    agent.options = resolveRunOptions(outer?.agent.options, options);
    if (options.plan) agent.plan = new Plan([...options.plan]);

    recorder
      .setAttribute("session.id", options.session)
      .setPayloadJson("untaken.input", input)
      .setPayloadLine("untaken.principal", options.principal)
      .setPayloadLine("user.id", options.user);
    return new RunPart(recorder, agent, outer);
  }

  /** Runs `fn` inside the run, and ends the run when `fn` finishes. `toOutput` picks what to record of the result. */
  runToEnd<T>(fn: () => T, toOutput = (result: Awaited<T>): unknown => result): T {
    return runWithCallbacks(
      () => withRunContext(this.runContext, fn),
      (result) => this.succeed(toOutput(result)),
      (error) => this.fail(error),
    );
  }

  /** Ends the run: as failed if there is an unrecovered failure, and otherwise as a success. */
  close(output?: unknown): void {
    if (this.unrecoveredFailure) {
      this.fail(this.unrecoveredFailure.error);
    } else {
      this.succeed(output);
    }
  }

  succeed(output?: unknown): void {
    if (this.recorder.isEnded) return;
    this.recorder.setPayloadJson("untaken.output", output);
    this.#end(undefined);
  }

  fail(error: unknown): void {
    if (this.recorder.isEnded) return;
    if (error instanceof ApprovalRequired) {
      this.#end("awaiting_approval");
      return;
    }
    this.recorder.setError(error);
    this.#end("failed");
  }

  /** A status from `outcome()` takes precedence, then a pause for approval, and then `defaultStatus`. */
  #end(defaultStatus: string | undefined): void {
    const { agent } = this.runContext;
    const isPaused = agent.pendingApprovalRefs.size > 0;
    const status = agent.status ?? (isPaused ? "awaiting_approval" : defaultStatus);
    this.recorder.setAttribute("untaken.result.status", status).end();
    this.#notifyReplayRunner?.(status ?? "success");
  }
}

/** Runs one step in the current run. If there is no run, the step gets a run of its own with this name. */
export function inCurrentOrNewRun<T>(name: string, runStep: (runContext: RunContext) => T): T {
  const runContext = currentRunContext();
  if (runContext) return runStep(runContext);

  const runPart = RunPart.start(name);
  const recordNoOutput = () => undefined;
  return runPart.runToEnd(() => runStep(runPart.runContext), recordNoOutput);
}
