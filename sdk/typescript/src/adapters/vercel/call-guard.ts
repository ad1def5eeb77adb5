/**
 * Checks and runs the tool calls of one generation. The framework handles calls in two phases: it first asks of every
 * call whether it needs an approval (`review`), and then executes the calls that do not (`run`).
 */

import type { Approval } from "../../action/approval-types.js";
import {
  askForApproval,
  createPendingApproval,
  pauseForApproval,
  receiveAnswer,
  requestApproval,
} from "../../action/approval.js";
import type { Authorization } from "../../action/authorization.js";
import type { ToolCall } from "../../action/options.js";
import { denial, type PolicyResult } from "../../action/policy-result.js";
import { isFields, type Fields } from "../../values/fields.js";
import { fingerprint } from "../../values/fingerprint.js";
import type { AdapterRun } from "../adapter-run.js";
import { getStoredReason } from "./amend.js";
import type { ApprovalResponse } from "./history.js";
import type { CallOrigin } from "./middleware.js";
import { lastResultOf, runPossiblyStreamingTool } from "./streaming-tool.js";
import type { AppVerdict } from "./tool-approval.js";
import type { Tool } from "./types.js";

/** A tool call as the framework presents it. */
export interface FrameworkCall {
  readonly id: string;
  readonly name: string;
  readonly input: unknown;
  readonly tool: Tool | undefined;
}

interface ReviewResult {
  readonly authorization: Authorization;
  /** What to tell the framework. If the messages already hold a grant for the call, true makes the framework use it. */
  readonly needsApproval: boolean;
}

interface ReviewedCall {
  readonly authorization: Authorization;
  /** The fingerprint of the call's input, taken when the review had finished. */
  readonly fingerprint: string;
}

export class CallGuard {
  readonly originsByCallId = new Map<string, CallOrigin>();
  readonly #grantsByCallId = new Map<string, ApprovalResponse>();
  /** Each value is a list, because some servers give several calls the same id. */
  readonly #reviewedByCallId = new Map<string, ReviewedCall[]>();
  #latestResumeToken: string | undefined;

  constructor(
    private readonly adapterRun: AdapterRun,
    private readonly approver: string | undefined,
  ) {}

  /** Returns the token of the call that has just paused, and forgets it. */
  takeResumeToken(): string | undefined {
    const token = this.#latestResumeToken;
    this.#latestResumeToken = undefined;
    return token;
  }

  /**
   * Takes an answer that was found in the messages. A refusal is recorded now, because its call will not be reviewed.
   * A grant is kept until `review`, which the framework calls only after it has verified the grant.
   */
  receiveResponse(response: ApprovalResponse, tool: Tool | undefined): void {
    const { toolCallId: id, toolName: name, input, providerOptions } = response.call;
    this.originsByCallId.set(id, { decision: undefined, rationale: getStoredReason(providerOptions) });
    if (response.granted) {
      this.#grantsByCallId.set(id, response);
      return;
    }

    const call = this.#toToolCall({ id, name, input, tool });
    const policyResult = { ...approvalRequired(call), version: this.adapterRun.runOptions.policy?.version };
    const approval = this.#recordResponse(response, call);
    this.adapterRun.startAction({ call, policyResult, approval }, undefined).skip();
  }

  /** Resolves with whether the call needs an approval. When it resumes, the framework reviews a granted call again. */
  async review(frameworkCall: FrameworkCall, appVerdict: AppVerdict): Promise<boolean> {
    const { id, name } = frameworkCall;
    const call = this.#toToolCall(frameworkCall);

    // A decision normally stores its selection when it ends. In a stream it may still be open, and a resume token that
    // is written now must include it.
    const decision = this.originsByCallId.get(id)?.decision;
    if (decision) this.adapterRun.runContext.agent.decisionsBySelection.set(name, decision);

    // A grant is used only once, because some servers reuse their call ids.
    const grant = this.#grantsByCallId.get(id);
    this.#grantsByCallId.delete(id);

    if (appVerdict === "deny") {
      const policyResult = denial(call.arguments, "denied by toolApproval");
      this.adapterRun.startAction({ call, policyResult }, decision).skip();
      return false;
    }

    const { authorization, needsApproval } = this.adapterRun.runOptions.observeOnly
      ? await this.#reviewWhileObserving(call, appVerdict, grant)
      : await this.#reviewWhileEnforcing(call, appVerdict, grant);
    const earlierReviews = this.#reviewedByCallId.get(id) ?? [];
    this.#reviewedByCallId.set(id, [{ authorization, fingerprint: fingerprint(call.arguments) }, ...earlierReviews]);
    return needsApproval;
  }

  /** Runs a call as an action, with the authorization from its review. */
  run(frameworkCall: FrameworkCall, execute: (input: unknown) => unknown): unknown {
    const { id, input } = frameworkCall;
    const call = this.#toToolCall(frameworkCall);
    const runAction = (authorization: Authorization) => {
      const action = this.adapterRun.startAction(authorization, this.originsByCallId.get(id)?.decision);
      return runPossiblyStreamingTool(action, (args) => execute(isFields(input) ? args : args.input));
    };

    const reviewedAuthorization = this.#takeAuthorization(id, call);
    if (reviewedAuthorization) return runAction(reviewedAuthorization);

    // The call was not reviewed with this input: a hook has changed the input, or another tool is making the call.
    const lateAuthorization = Promise.resolve(this.adapterRun.authorize(call));
    return lateAuthorization.then((authorization) => lastResultOf(runAction(authorization)));
  }

  #takeAuthorization(callId: string, call: ToolCall): Authorization | undefined {
    const reviews = this.#reviewedByCallId.get(callId) ?? [];
    const currentFingerprint = fingerprint(call.arguments);
    const index = reviews.findIndex(
      (review) => review.authorization.call.name === call.name && review.fingerprint === currentFingerprint,
    );
    if (index < 0) return undefined;
    const [review] = reviews.splice(index, 1);
    return review?.authorization;
  }

  /** Only the app decides whether the call needs an approval. Its requests and their answers are recorded. */
  async #reviewWhileObserving(call: ToolCall, appVerdict: AppVerdict, grant?: ApprovalResponse): Promise<ReviewResult> {
    const { runContext } = this.adapterRun;
    const appWantsApproval = appVerdict === "ask";
    const approval = grant && appWantsApproval ? this.#recordResponse(grant, call) : undefined;
    const authorization = await this.adapterRun.authorize(call);
    if (!appWantsApproval || grant) {
      return { authorization: { ...authorization, approval }, needsApproval: appWantsApproval };
    }

    const pending = requestApproval(runContext, call);
    // There is nobody to ask, so only a replay can answer.
    const replayedApproval = await askForApproval(runContext, call, pending, undefined);
    if (replayedApproval.status !== "requested") {
      return { authorization: { ...authorization, approval: replayedApproval }, needsApproval: false };
    }
    pauseForApproval(runContext, call, pending);
    return { authorization, needsApproval: true };
  }

  async #reviewWhileEnforcing(call: ToolCall, appVerdict: AppVerdict, grant?: ApprovalResponse): Promise<ReviewResult> {
    const { runContext, runOptions } = this.adapterRun;
    const appWantsApproval = appVerdict === "ask";

    // The messages may come from a browser, so a grant in them must not run a call that would never have paused.
    const unrequestedGrant: ReviewResult = {
      authorization: { call, policyResult: denial(call.arguments, "no approval was asked for it") },
      needsApproval: false,
    };
    if (grant) {
      if (runOptions.ask && !appWantsApproval) return unrequestedGrant;
      this.#recordResponse(grant, call);
    }

    // An app whose own tool asks for an approval expects the framework to pause, so `ask` is not used for that call.
    const authorization = appWantsApproval
      ? await this.adapterRun.authorize(call, { ...runOptions, ask: undefined }, approvalRequired(call))
      : await this.adapterRun.authorize(call);

    if (grant) {
      const outcome = authorization.policyResult?.outcome;
      return outcome === "approve" || outcome === "deny" ? { authorization, needsApproval: true } : unrequestedGrant;
    }
    if (!authorization.pendingApproval) return { authorization, needsApproval: false };

    this.#latestResumeToken = pauseForApproval(runContext, authorization.call, authorization.pendingApproval).token;
    return { authorization, needsApproval: true };
  }

  #recordResponse({ granted, token }: ApprovalResponse, call: ToolCall): Approval {
    const { runContext } = this.adapterRun;
    const answer = { granted, approver: this.approver };
    if (token) return receiveAnswer(runContext, token.pendingApproval, answer);
    return receiveAnswer(runContext, createPendingApproval(runContext, call), answer, call);
  }

  #toToolCall({ id, name, input, tool }: FrameworkCall): ToolCall {
    // Checks need an object, so any other input is wrapped in one.
    const args: Fields = isFields(input) ? input : { input };
    const proposed = { id, name, arguments: args, rationale: this.originsByCallId.get(id)?.rationale };
    return this.adapterRun.toToolCall(proposed, this.adapterRun.unwrapTool(tool?.execute));
  }
}

function approvalRequired(call: ToolCall): PolicyResult {
  return { outcome: "approve", checks: [], arguments: call.arguments };
}
