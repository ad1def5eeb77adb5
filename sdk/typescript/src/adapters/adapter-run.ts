/** What every adapter does for one tool loop: it opens the run, resolves the options, and checks the calls. */

import { Action } from "../action/action.js";
import { authorize, type Authorization } from "../action/authorization.js";
import type { ToolCall } from "../action/options.js";
import type { PolicyResult } from "../action/policy-result.js";
import { findToolDeclaration, type ToolDeclaration } from "../action/tool.js";
import type { Awaitable } from "../awaitable.js";
import { currentRunContext, type RunContext } from "../context/run-context.js";
import { findExclusion, toCandidateFields, type Candidate } from "../decision/candidates.js";
import type { DecisionRef } from "../decision/decision-ref.js";
import { effectivePolicy } from "../replay/policy-override.js";
import { RunPart } from "../run/run-part.js";
import { resolveRunOptions, type ResolvedRunOptions, type RunOptions } from "../run/options.js";
import type { ResumeToken } from "../run/resume-token.js";
import { reopenRun } from "../run/resume.js";
import { getField, type Fields } from "../values/fields.js";
import { InnerCallMerger } from "./inner-call.js";
import type { AdapterOptions, AdapterTool } from "./options.js";

/** The name of the decision that each model call makes among the tools. */
export const TOOL_DECISION_NAME = "choose_tool";

/** A model's call of a tool, with the reason taken out of its arguments. */
export interface ProposedCall {
  readonly id: string;
  readonly name: string;
  readonly arguments: Fields;
  readonly rationale: string | undefined;
}

export class AdapterRun {
  readonly runOptions: ResolvedRunOptions;

  private constructor(
    readonly options: AdapterOptions,
    readonly runContext: RunContext,
    /** The part that this adapter started and must end. Absent if its steps belong to the app's own workflow. */
    readonly ownRunPart?: RunPart,
  ) {
    const runOptions = resolveRunOptions(runContext.agent.options, options);
    this.runOptions = { ...runOptions, policy: effectivePolicy(runContext.agent.runId, runOptions.policy) };
  }

  /**
   * Joins the current workflow. If there is none, this starts a run. If the caller is inside a tool, or `options.name`
   * differs from the workflow's name, this starts a sub-agent.
   */
  static start(options: AdapterOptions, input: unknown): AdapterRun {
    const outer = currentRunContext();
    if (outer && !outer.action) {
      const hasSameName = (options.name ?? outer.agent.name) === outer.agent.name;
      if (hasSameName) return new AdapterRun(options, outer);
    }
    const runPart = RunPart.start(options.name ?? "agent", { ...options, ...enforcedOptions(options) }, input);
    return new AdapterRun(options, runPart.runContext, runPart);
  }

  static resume(options: AdapterOptions, token: ResumeToken): AdapterRun {
    const runOptions = resolveRunOptions(currentRunContext()?.agent.options, enforcedOptions(options));
    const runPart = reopenRun(token, runOptions);
    return new AdapterRun(options, runPart.runContext, runPart);
  }

  get asksForReasons(): boolean {
    return this.options.reason !== false && !this.runOptions.observeOnly;
  }

  toCandidate(toolName: string): Candidate {
    return { ...this.#toolOptions(toolName)?.candidate, name: toolName };
  }

  /**
   * If `fn` came from `tool()`, returns its declaration, so that the adapter can make the checks itself and call the
   * app's function directly. Returns undefined if `fn` has to be called as it is.
   */
  unwrapTool(fn: object | undefined): ToolDeclaration | undefined {
    // An adapter that only observes must not switch off the checks that the wrapper makes without the adapter.
    if (this.runOptions.observeOnly) return undefined;
    const declaration = findToolDeclaration(fn);
    // A function with positional parameters cannot be given the model's object of arguments.
    return declaration?.options.argumentNames ? undefined : declaration;
  }

  toToolCall(proposed: ProposedCall, declaration?: ToolDeclaration): ToolCall {
    const toolOptions = { ...declaration?.options, ...this.#toolOptions(proposed.name) };
    return { ...proposed, options: { ...toolOptions, check: toolOptions.check ?? this.options.check } };
  }

  /** Also denies a call to a tool that the policy rules out, since a model can call a tool that it was not offered. */
  authorize(call: ToolCall, runOptions = this.runOptions, adapterResult?: PolicyResult): Awaitable<Authorization> {
    const { policy } = runOptions;
    const exclusion = findExclusion(TOOL_DECISION_NAME, toCandidateFields(this.toCandidate(call.name)), policy);
    if (!exclusion) return authorize(this.runContext, call, runOptions, adapterResult);

    const exclusionResult: PolicyResult = {
      outcome: "deny",
      version: policy?.version,
      checks: [{ name: exclusion.reason, ...exclusion.constraint, outcome: "deny" }],
      arguments: call.arguments,
    };
    return authorize(this.runContext, call, runOptions, exclusionResult);
  }

  startAction(authorization: Authorization, decision: DecisionRef | undefined): Action {
    const site = this.runContext.sites.next(authorization.call.name);
    const action = new Action(this.runContext, site, authorization, decision);
    const merger = new InnerCallMerger(action, authorization, this.runContext, this.runOptions);
    action.mergeInnerCall = (innerCall) => merger.merge(innerCall);
    return action;
  }

  #toolOptions(toolName: string): AdapterTool | undefined {
    return getField(this.options.tools, toolName) as AdapterTool | undefined;
  }
}

/**
 * The options to give to the run itself. An adapter that only observes keeps its policy out of them, because the app's
 * own `tool()` functions would enforce it.
 */
function enforcedOptions({ policy, ask, observeOnly }: RunOptions): RunOptions {
  if (observeOnly) return { policy: undefined, ask: undefined, observeOnly: undefined };
  return { policy, ask, observeOnly };
}
