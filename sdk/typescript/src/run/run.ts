/** Opens and closes the span of a run or a sub-agent. */

import { isSpanContextValid, trace, TraceFlags, type Span } from "@opentelemetry/api";
import { ApprovalRequired } from "../action/errors.js";
import { Place } from "../context/place.js";
import { contextUnder, currentScope, enter, startStep, type Scope } from "../context/scope.js";
import { currentRollout } from "../replay/current.js";
import { isReplaying } from "../replay/protocol.js";
import { Runs } from "../replay/runs.js";
import { settle } from "../settle.js";
import { Clock } from "../tracing/clock.js";
import { Step } from "../tracing/step.js";
import { Agent, overlay, type Terms } from "./agent.js";
import { Plan } from "./plan.js";

export interface RunOptions extends Terms {
  /** The names of the actions that the run intends, in order. */
  plan?: readonly string[] | undefined;
  /** On whose behalf it acts. */
  principal?: string | undefined;
  /** The conversation that it is a turn of. */
  session?: string | undefined;
  user?: string | undefined;
}

export class OpenRun {
  readonly scope: Scope;
  /** An error that the app may yet recover from. The run has failed if it closes with one. */
  trouble: { error: unknown } | undefined;
  readonly #onEnd: ((status: string) => void) | undefined;

  constructor(
    private readonly step: Step,
    agent: Agent,
    outer?: Scope,
  ) {
    this.scope = { agent, span: step.span, place: agent.place, choice: outer?.choice, baggage: outer?.baggage };
    if (isReplaying && !agent.parent) this.#onEnd = Runs.of(currentRollout(agent.runId)).open(agent.name);
    step.isConsequential = true;
    step.show("untaken.workflow", agent.name).show("untaken.plan", agent.plan.names);
    step.onAbandon = (failure) => (failure ? this.fail(failure.error) : this.close());
  }

  /** Starts a sub-agent if there is a run, and otherwise a run. */
  static start(name: string, options: RunOptions = {}, input?: unknown): OpenRun {
    const outer = currentScope();
    const site = outer?.place.next(name) ?? name;
    const clock = outer?.agent.run.clock ?? new Clock();
    const step = outer ? startStep(outer, "run", name, site) : startRoot(name, clock);
    const span = step.span.spanContext();
    const agent = new Agent(name, outer?.agent.run ?? { clock, span }, span, new Place(site), outer?.agent);
    agent.terms = overlay(outer?.agent.terms, options);
    if (options.plan) agent.plan = new Plan([...options.plan]);
    step
      .show("session.id", options.session)
      .keepJson("untaken.input", input)
      .keepLine("untaken.principal", options.principal)
      .keepLine("user.id", options.user);
    return new OpenRun(step, agent, outer);
  }

  get isEnded(): boolean {
    return this.step.isEnded;
  }

  /** Runs `fn` as the whole of the run. */
  complete<T>(fn: () => T, outputOf = (value: Awaited<T>): unknown => value): T {
    return settle(
      () => enter(this.scope, fn),
      (value) => this.succeed(outputOf(value)),
      (error) => this.fail(error),
    );
  }

  close(output?: unknown): void {
    if (this.trouble) this.fail(this.trouble.error);
    else this.succeed(output);
  }

  succeed(output?: unknown): void {
    if (this.isEnded) return;
    this.step.keepJson("untaken.output", output);
    this.#end(undefined);
  }

  fail(error: unknown): void {
    if (this.isEnded) return;
    const isPause = error instanceof ApprovalRequired;
    if (!isPause) this.step.fail(error);
    this.#end(isPause ? "awaiting_approval" : "failed");
  }

  #end(fallback: string | undefined): void {
    const { status, waiting } = this.scope.agent;
    const ending = status ?? (waiting.size > 0 ? "awaiting_approval" : fallback);
    this.step.show("untaken.result.status", ending).end();
    this.#onEnd?.(ending ?? "success");
  }
}

/** Runs a step in the current run, or else in a run of its own. */
export function inRun<T>(name: string, fn: (scope: Scope) => T): T {
  const scope = currentScope();
  if (scope) return fn(scope);
  const run = OpenRun.start(name);
  return run.complete(
    () => fn(run.scope),
    () => undefined,
  );
}

function startRoot(name: string, clock: Clock): Step {
  const current = trace.getActiveSpan();
  const valid = current && isSpanContextValid(current.spanContext()) ? current : undefined;
  const parent = valid && claimTrace(valid) ? valid : undefined;
  const links = valid && !parent ? [{ context: valid.spanContext() }] : undefined;
  const step = new Step("run", name, name, { clock }, contextUnder(parent), links);
  if (!parent) claimTrace(step.span);
  return step;
}

const REMEMBERED_TRACES = 10_000;
let claimed = new Set<string>();
let claimedEarlier = new Set<string>();

/** A trace is one run, so only the first workflow under an app's span may join it. */
function claimTrace(span: Span): boolean {
  const { traceId, traceFlags } = span.spanContext();
  if (!(traceFlags & TraceFlags.SAMPLED) || claimed.has(traceId)) return false;
  if (claimed.size >= REMEMBERED_TRACES) [claimedEarlier, claimed] = [claimed, new Set()];
  claimed.add(traceId);
  return !claimedEarlier.has(traceId);
}
