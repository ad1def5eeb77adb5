/** Runs one authorized tool call, and records it as an action. */

import { runWithCallbacks, type Awaitable } from "../awaitable.js";
import { otelContextUnder, startSpan, withRunContext, type RunContext } from "../context/run-context.js";
import { SiteCounter } from "../context/site-counter.js";
import { markConsequential, type DecisionRef } from "../decision/decision-ref.js";
import type { Failure } from "../failure.js";
import { Boundary } from "../replay/boundary.js";
import type { Question } from "../replay/protocol.js";
import { rebuildToolError } from "../replay/recorded-errors.js";
import { SpanRecorder } from "../tracing/span-recorder.js";
import { getNestedField, toRecordIds, type Fields } from "../values/fields.js";
import { redactArgument, redactArguments } from "../values/redact.js";
import type { Status } from "../vocabulary.js";
import { warnOnce } from "../warn.js";
import { denialReason, type Authorization } from "./authorization.js";
import { classifyError } from "./error-class.js";
import { ApprovalRequired, Denied } from "./errors.js";
import type { ToolCall } from "./options.js";
import type { PolicyResult } from "./policy-result.js";

const ARGUMENTS_KEY = "gen_ai.tool.call.arguments";
const CHECKS_KEY = "untaken.policy.checks";

/** What a running tool can add to its own record with `annotate`. */
export interface Annotation {
  /** One line that summarises the result. */
  summary?: string | undefined;
  /** The records that the tool touched, each as `system:id`. */
  entities?: readonly string[] | undefined;
  /** The id of the write that the tool made, such as a refund's id. */
  mutationId?: string | undefined;
  /** For a tool that reports a failure or a partial success without throwing. */
  status?: Status | undefined;
}

/** One attempt to use a tool, from its authorization to its result. */
export class Action {
  /** The spans of the observations and tool results that this action uses. */
  consumedSpanIds: string[] | undefined;
  /**
   * Set by an adapter, whose tool may itself call a `tool()` function for the same call. If `innerCall` is that call,
   * this merges it into this action and returns the arguments to run with. Otherwise it returns undefined.
   */
  mergeInnerCall: ((innerCall: ToolCall) => Awaitable<Fields> | undefined) | undefined;

  readonly #recorder: SpanRecorder;
  readonly #boundary: Boundary;
  readonly #decision: DecisionRef | undefined;
  readonly #planIndex: number | undefined;
  #annotation: Annotation = {};
  /** The records that the arguments and the result name, each as `system:id`. */
  #entityRefs: string[] = [];
  /** The error that was thrown because this call may not run, to tell it apart from the tool's own errors. */
  #denial: Failure | undefined;

  /** `decision` is the decision that led to this action, if the caller knows it. */
  constructor(
    private readonly runContext: RunContext,
    private readonly site: string,
    private authorization: Authorization,
    decision?: DecisionRef,
  ) {
    const { agent } = runContext;
    const { name, id, rationale } = authorization.call;
    this.#boundary = new Boundary(agent.runId, site);
    this.#decision = decision ?? agent.decisionsBySelection.get(name) ?? runContext.activeChoice;
    this.consumedSpanIds = agent.takeConsumedSpanIds();

    // An action inside another action is not part of the plan.
    let planPosition: string | undefined;
    if (!runContext.action) {
      this.#planIndex = agent.plan.take(name);
      planPosition = agent.plan.formatPosition(this.#planIndex);
    }

    this.#recorder = startSpan(runContext, "action", `execute_tool ${name}`, site)
      .setAttribute("gen_ai.operation.name", "execute_tool")
      .setAttribute("gen_ai.tool.name", name)
      .setAttribute("gen_ai.tool.call.id", id)
      .setAttribute("untaken.plan.position", planPosition)
      .setAttribute("untaken.decision.span", this.#decision?.id)
      .setAttribute("untaken.recovers", agent.recoversSpanId)
      .setPayloadLine("untaken.decision.rationale", rationale)
      .setPayloadLine("untaken.rationale.author", rationale === undefined ? undefined : "model");
    agent.recoversSpanId = undefined;
    this.#recorder.onAbandon = () => this.#end("unknown");
    this.#recordAuthorization();
  }

  get isEnded(): boolean {
    return this.#recorder.isEnded;
  }

  /**
   * Runs the tool with the authorized arguments, and records how it ends.
   *
   * @throws {Denied} if the call may not run.
   */
  run<T>(runTool: (args: Fields) => T): T {
    return runWithCallbacks(
      () => this.#runIfAuthorized(runTool),
      (result) => this.#recordSuccess(result),
      (error) => this.#recordFailure(error),
    );
  }

  /** Records that the call will not run. */
  skip(): void {
    this.#recorder.setAttribute("untaken.error.class", "policy");
    this.#end("skipped");
  }

  /**
   * Replaces the authorization of a running action, after an inner `tool()` call has been merged into it.
   *
   * @throws {Denied} if the call may not run under the new authorization.
   */
  replaceAuthorization(authorization: Authorization): void {
    this.authorization = authorization;
    this.#recordAuthorization();
    this.#throwIfDenied();
  }

  /** Entities are added to the earlier ones. Every other field replaces its earlier value. */
  annotate(annotation: Annotation): void {
    const entities = [...(this.#annotation.entities ?? []), ...(annotation.entities ?? [])];
    this.#annotation = { ...this.#annotation, ...annotation, entities };
  }

  #runIfAuthorized<T>(runTool: (args: Fields) => T): T {
    const args = this.authorization.call.arguments;
    const { simulator, errors } = this.authorization.call.options;
    const buildQuestion = () => this.#buildReplayQuestion();

    // The replay engine is told about denied calls too.
    if (denialReason(this.authorization) !== undefined) this.#boundary.notify(buildQuestion);
    this.#throwIfDenied();

    return this.#boundary.run(buildQuestion, {
      live: () => this.#runInUpstreamSpan(() => runTool(args)),
      simulate: simulator ? () => this.#runInUpstreamSpan(() => simulator(args as never) as T) : undefined,
      rebuildError: (recorded) => rebuildToolError(recorded, errors),
    });
  }

  #buildReplayQuestion(): Question {
    const { call, policyResult } = this.authorization;
    const { effect = "unknown", simulator, subagent = false } = call.options;
    return {
      kind: "tool",
      arguments: call.arguments,
      effect,
      outcome: policyResult?.outcome,
      denied: denialReason(this.authorization) !== undefined,
      simulated: simulator !== undefined,
      subagent,
    };
  }

  /** Throws `Denied`. If the call is denied because the app's own check threw, this rethrows that error instead. */
  #throwIfDenied(): void {
    const reason = denialReason(this.authorization);
    if (reason === undefined) return;

    const { call, policyResult } = this.authorization;
    this.#denial = policyResult?.checkFailure ?? { error: new Denied(call.name, reason) };
    throw this.#denial.error;
  }

  /** Records the arguments, the approval and the policy result. This comes before the tool, which may mutate them. */
  #recordAuthorization(): void {
    const { call, proposedArguments, policyResult, approval } = this.authorization;
    const { effect = "unknown", safe } = call.options;

    const isAllowedOutright = !policyResult || policyResult.outcome === "allow";
    const isRoutine = effect === "read" && isAllowedOutright && approval === undefined;
    this.#recorder.isConsequential = !isRoutine;
    if (!isRoutine) markConsequential(this.#decision);

    this.#entityRefs = this.#findEntityRefs(call.arguments);
    this.#recorder
      .setAttribute("untaken.effect", effect)
      .setAttribute("untaken.safe", safe)
      .setAttribute("untaken.approval.ref", approval?.ref)
      .setJsonAttribute(ARGUMENTS_KEY, redactArguments(call.arguments, safe))
      .setPayloadJson(ARGUMENTS_KEY, call.arguments)
      .setPayloadJson("untaken.proposed", proposedArguments);
    if (policyResult) this.#recordPolicyResult(policyResult);
  }

  #recordPolicyResult({ outcome, version, record, checks }: PolicyResult): void {
    const { call, observeOnly } = this.authorization;
    this.#recorder
      .setAttribute("untaken.policy.outcome", outcome)
      .setAttribute("untaken.policy.version", version)
      .setAttribute("untaken.policy.mode", observeOnly ? "observe" : undefined)
      .setPayloadLine("untaken.policy.record", record);
    if (checks.length === 0) return;

    const redactedChecks = checks.map((check) => ({
      ...check,
      actual: redactArgument(check.field ?? "", check.actual, call.options.safe),
    }));
    this.#recorder.setJsonAttribute(CHECKS_KEY, redactedChecks).setPayloadUnredactedList(CHECKS_KEY, checks);
  }

  /** The upstream span is a child of the action's span, and covers only the tool's own code. */
  #runInUpstreamSpan<T>(fn: () => T): T {
    const { agent, activeChoice, baggage } = this.runContext;
    const parent = otelContextUnder(this.#recorder.span);
    const upstreamRecorder = new SpanRecorder("upstream", this.authorization.call.name, undefined, agent.run, parent);
    const toolContext: RunContext = {
      agent,
      span: upstreamRecorder.span,
      sites: new SiteCounter(this.site),
      activeChoice,
      action: this,
      baggage,
    };

    const endUpstreamStep = () => {
      upstreamRecorder.isConsequential = this.#recorder.isConsequential;
      upstreamRecorder.end();
    };
    return runWithCallbacks(() => withRunContext(toolContext, fn), endUpstreamStep, endUpstreamStep);
  }

  #recordSuccess(result: unknown): void {
    this.#boundary.reportSuccess(result);
    if (this.isEnded) return;

    this.#entityRefs.push(...this.#findEntityRefs(result));
    this.#annotation.mutationId ??= this.#findMutationId(result);
    this.#recorder.setPayloadJson("gen_ai.tool.call.result", result ?? null);
    this.#end(this.#annotation.status ?? "success");
  }

  #recordFailure(error: unknown): void {
    const { call, policyResult } = this.authorization;
    this.#boundary.reportFailure(error, call.options.errors);
    if (this.isEnded) return;

    const isDenialOfThisCall = this.#denial !== undefined && this.#denial.error === error;
    if (isDenialOfThisCall) {
      if (policyResult?.checkFailure) this.#recorder.setError(error);
      this.skip();
    } else if (error instanceof ApprovalRequired) {
      // A tool inside this one paused, and there is no way to know how much this one had done by then.
      this.#end("unknown");
    } else {
      this.#recorder.setError(error).setAttribute("untaken.error.class", classifyError(error, call.options.errors));
      this.#end("failed");
    }
  }

  #end(status: Status): void {
    const { summary, entities, mutationId } = this.#annotation;
    const entityRefs = entities ? [...this.#entityRefs, ...entities] : this.#entityRefs;
    const uniqueEntityRefs = entityRefs.length > 1 ? [...new Set(entityRefs)] : entityRefs;
    this.#recorder
      .setAttribute("untaken.result.status", status)
      .setAttribute("untaken.consumed", this.consumedSpanIds)
      .setPayloadLine("untaken.result.summary", summary)
      .setPayloadLines("untaken.entity.refs", uniqueEntityRefs)
      .setPayloadLine("untaken.mutation.id", mutationId)
      .end();
    this.#updateAgentState(status);
  }

  #updateAgentState(status: Status): void {
    if (status === "unknown") return;
    const { agent } = this.runContext;
    const { call, approval } = this.authorization;

    if (status === "failed" || status === "skipped") {
      agent.latestFailureSpanIds.set(call.name, this.#recorder.id);
      // A retry may use the same plan position and the same grant.
      if (this.#planIndex !== undefined) agent.plan.release(this.#planIndex);
      if (approval) approval.isUsed = false;
      return;
    }

    agent.latestResultSpanIds.set(call.name, this.#recorder.id);
    // The decision has now been carried out, so later calls of this tool do not follow from it.
    if (agent.decisionsBySelection.get(call.name) === this.#decision) agent.decisionsBySelection.delete(call.name);
  }

  /** Applies the tool's `entities` option to its arguments or its result. */
  #findEntityRefs(source: unknown): string[] {
    const { entities } = this.authorization.call.options;
    if (!entities) return [];

    const refs: string[] = [];
    for (const [path, system] of Object.entries(entities)) {
      for (const id of toRecordIds(getNestedField(source, path))) refs.push(`${system}:${id}`);
    }
    return refs;
  }

  /** Applies the tool's `mutationId` option to its result. */
  #findMutationId(result: unknown): string | undefined {
    const { name, options } = this.authorization.call;
    const { mutationId } = options;
    if (mutationId === undefined) return undefined;
    try {
      const value = typeof mutationId === "string" ? getNestedField(result, mutationId) : mutationId(result as never);
      return toRecordIds(value)[0];
    } catch (error) {
      warnOnce(`mutation ${name}`, `The mutationId function of ${name} threw: ${String(error)}`);
      return undefined;
    }
  }
}
