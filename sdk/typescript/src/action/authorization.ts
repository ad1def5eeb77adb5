/** Decides whether a tool call may run, and with which arguments: first the checks, and then any approval. */

import { andThen, type Awaitable } from "../awaitable.js";
import type { RunContext } from "../context/run-context.js";
import type { ResolvedRunOptions } from "../run/options.js";
import type { Fields } from "../values/fields.js";
import { fingerprint } from "../values/fingerprint.js";
import type { Approval, Ask, PendingApproval } from "./approval-types.js";
import { askForApproval, claimAnswer, requestApproval } from "./approval.js";
import type { ToolCall } from "./options.js";
import { ARGUMENTS_CHANGED_REASON, combineResults, denial, evaluateCall, type PolicyResult } from "./policy-result.js";

/** The policy result for a call, together with any approval. `denialReason` says whether the call may run. */
export interface Authorization {
  /** The call, with the arguments that it may run with. */
  readonly call: ToolCall;
  /** The original arguments, if a transform changed them. */
  readonly proposedArguments?: Fields | undefined;
  readonly policyResult?: PolicyResult | undefined;
  /** If true, the policy result is recorded but not enforced. */
  readonly observeOnly?: boolean | undefined;
  readonly approval?: Approval | undefined;
  /** Set if the call needs an approval and nobody has answered the request. */
  readonly pendingApproval?: PendingApproval | undefined;
}

/** Checks a call, and gets an approval if it needs one. `adapterResult` is what an adapter has already decided. */
export function authorize(
  runContext: RunContext,
  call: ToolCall,
  options: ResolvedRunOptions,
  adapterResult?: PolicyResult,
): Awaitable<Authorization> {
  return andThen(authorizeWithoutApproval(runContext, call, options, adapterResult), (authorization) => {
    if (authorization.observeOnly || authorization.policyResult?.outcome === "deny") return authorization;
    return addApproval(runContext, authorization, options.ask);
  });
}

/** Checks a call, but does not request an approval even if the checks require one. */
export function authorizeWithoutApproval(
  runContext: RunContext,
  call: ToolCall,
  options: ResolvedRunOptions,
  adapterResult?: PolicyResult,
): Awaitable<Authorization> {
  return andThen(evaluateCall(runContext, call, options, adapterResult), (policyResult): Authorization => {
    if (options.observeOnly) return { call, policyResult, observeOnly: true };
    if (!policyResult || policyResult.outcome === "deny" || policyResult.arguments === call.arguments) {
      return { call, policyResult };
    }
    const transformedCall = { ...call, arguments: policyResult.arguments };
    return { call: transformedCall, proposedArguments: call.arguments, policyResult };
  });
}

function addApproval(runContext: RunContext, authorization: Authorization, ask?: Ask): Awaitable<Authorization> {
  const { call, policyResult } = authorization;

  // An answer from `resume` is looked for first, so that a refusal stands even if the policy has since been relaxed.
  const earlierAnswer = claimAnswer(runContext.agent, call);
  if (earlierAnswer) return { ...authorization, approval: earlierAnswer };
  if (policyResult?.outcome !== "approve") return authorization;

  const pendingApproval = requestApproval(runContext, call);
  const requestedFingerprint = fingerprint(call.arguments);

  return andThen(askForApproval(runContext, call, pendingApproval, ask), (approval): Authorization => {
    if (approval.status === "requested") return { ...authorization, approval, pendingApproval };
    if (fingerprint(call.arguments) === requestedFingerprint) return { ...authorization, approval };

    // The arguments were changed in place while the approver was deciding, so the answer is about a different call.
    const deniedResult = combineResults(policyResult, denial(call.arguments, ARGUMENTS_CHANGED_REASON));
    return { ...authorization, approval, policyResult: deniedResult };
  });
}

/** Why the call may not run, or undefined if it may. */
export function denialReason({ policyResult, approval, observeOnly }: Authorization): string | undefined {
  if (approval?.status === "requested") return "it needs approval";
  if (approval && approval.status !== "granted") return `its approval was ${approval.status}`;
  if (observeOnly || policyResult?.outcome !== "deny") return undefined;

  const denyingCheck = policyResult.checks.find((check) => check.outcome === "deny");
  if (denyingCheck) return `denied by policy (${denyingCheck.name})`;
  return policyResult.denialReason ?? "denied by policy";
}
