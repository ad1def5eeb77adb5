/** Runs the app's own check and the policy on a tool call, and combines what they say. */

import { andThen, isThenable, type Awaitable } from "../awaitable.js";
import { parentSpanFor, withRunContext, type RunContext } from "../context/run-context.js";
import type { Failure } from "../failure.js";
import type { FiredCheck } from "../policy/policy.js";
import { effectivePolicy } from "../replay/policy-override.js";
import type { ResolvedRunOptions } from "../run/options.js";
import { isFields, type Fields } from "../values/fields.js";
import { fingerprint } from "../values/fingerprint.js";
import { POLICY_OUTCOMES, stricterOutcome, type PolicyOutcome } from "../vocabulary.js";
import type { Check, ToolCall, Verdict } from "./options.js";

export const ARGUMENTS_CHANGED_REASON = "its arguments changed after they were checked";

/** What the policy and the app's own check said about one call. */
export interface PolicyResult {
  readonly outcome: PolicyOutcome;
  readonly version?: string | undefined;
  /** The id under which the app's policy engine logged its verdict. */
  readonly record?: string | undefined;
  /** The policy's checks that fired. */
  readonly checks: readonly FiredCheck[];
  /** The call's arguments, after any transform. */
  readonly arguments: Fields;
  /** Why the call is denied, if no check in the policy denied it. */
  readonly denialReason?: string | undefined;
  /** What the app's own check threw. */
  readonly checkFailure?: Failure | undefined;
}

export function denial(args: Fields, denialReason: string): PolicyResult {
  return { outcome: "deny", checks: [], arguments: args, denialReason };
}

/** Returns a result with the stricter of the two outcomes, the checks of both, and the arguments of the later one. */
export function combineResults(earlier: PolicyResult | undefined, later: PolicyResult): PolicyResult {
  if (!earlier) return later;

  const outcome = stricterOutcome(earlier.outcome, later.outcome);
  // The version comes from the result that decided the outcome, if that result has one.
  const laterDecides = later.outcome === outcome;
  const version = laterDecides ? (later.version ?? earlier.version) : (earlier.version ?? later.version);
  return {
    outcome,
    version,
    record: later.record ?? earlier.record,
    checks: [...earlier.checks, ...later.checks],
    arguments: later.arguments,
    denialReason: later.denialReason ?? earlier.denialReason,
    checkFailure: later.checkFailure,
  };
}

/**
 * Checks a call. The result is undefined if there is no policy, no check and no `adapterResult`.
 *
 * The app's own check runs first, so that the policy tests any arguments that the check has changed. If the final
 * arguments differ from the ones that the check accepted, the check is run again on the final arguments.
 *
 * @param adapterResult What an adapter has already decided about the call.
 */
export function evaluateCall(
  runContext: RunContext,
  call: ToolCall,
  options: ResolvedRunOptions,
  adapterResult?: PolicyResult,
): Awaitable<PolicyResult | undefined> {
  if (adapterResult?.outcome === "deny") return adapterResult;

  const { check } = call.options;
  const policy = effectivePolicy(runContext.agent.runId, call.options.policy ?? options.policy);
  if (!check) return policy ? combineResults(adapterResult, policy.check(call.name, call.arguments)) : adapterResult;

  // The fingerprint is taken first, because the arguments may be changed in place while the check runs.
  const proposedFingerprint = fingerprint(call.arguments);

  return andThen(runAppCheck(runContext, check, call.name, call.arguments), (checkResult) => {
    const policyVerdict = policy?.check(call.name, checkResult.arguments);
    const finalArguments = policyVerdict ? policyVerdict.arguments : checkResult.arguments;
    const otherResults = policyVerdict ? combineResults(adapterResult, policyVerdict) : adapterResult;
    const result = combineResults(otherResults, { ...checkResult, arguments: finalArguments });
    if (result.outcome === "deny") return result;

    const checkKeptArguments = checkResult.arguments === call.arguments;
    const acceptedFingerprint = checkKeptArguments ? proposedFingerprint : fingerprint(checkResult.arguments);
    if (fingerprint(finalArguments) === acceptedFingerprint) return result;
    return recheckFinalArguments(runContext, check, call.name, result);
  });
}

/** The app's check may still deny the final arguments or require an approval, but it may not change them again. */
function recheckFinalArguments(
  runContext: RunContext,
  check: Check,
  tool: string,
  result: PolicyResult,
): Awaitable<PolicyResult> {
  const finalArguments = result.arguments;
  const fingerprintBefore = fingerprint(finalArguments);

  return andThen(runAppCheck(runContext, check, tool, finalArguments), (checkResult) => {
    if (fingerprint(finalArguments) !== fingerprintBefore) {
      return combineResults(result, denial(finalArguments, ARGUMENTS_CHANGED_REASON));
    }
    return combineResults(result, { ...checkResult, arguments: finalArguments });
  });
}

/** A check that throws, rejects or returns something other than a verdict denies the call. */
function runAppCheck(runContext: RunContext, check: Check, tool: string, args: Fields): Awaitable<PolicyResult> {
  try {
    const verdict = withRunContext(runContext, () => check(tool, args), parentSpanFor(runContext));
    if (!isThenable(verdict)) return verdictToResult(verdict, tool, args);
    return Promise.resolve(verdict).then(
      (resolvedVerdict) => verdictToResult(resolvedVerdict, tool, args),
      (error: unknown) => failedCheckResult(args, error),
    );
  } catch (error) {
    return failedCheckResult(args, error);
  }
}

function verdictToResult(verdict: Verdict | undefined, tool: string, args: Fields): PolicyResult {
  if (!verdict || !POLICY_OUTCOMES.includes(verdict.outcome)) {
    const message = `The check of ${tool} must return an outcome of ${POLICY_OUTCOMES.join(", ")}`;
    return failedCheckResult(args, new TypeError(message));
  }
  if (verdict.outcome === "transform" && !isFields(verdict.arguments)) {
    return failedCheckResult(args, new TypeError(`The check of ${tool} must return the arguments of a transform`));
  }

  const { outcome, version, record } = verdict;
  const newArguments = isFields(verdict.arguments) ? verdict.arguments : args;
  if (outcome !== "allow") return { outcome, version, record, checks: [], arguments: newArguments };

  const isUnchanged = newArguments === args || fingerprint(newArguments) === fingerprint(args);
  if (isUnchanged) return { outcome: "allow", version, record, checks: [], arguments: args };
  // Allowing a call with different arguments is a transform.
  return { outcome: "transform", version, record, checks: [], arguments: newArguments };
}

function failedCheckResult(args: Fields, error: unknown): PolicyResult {
  return { outcome: "deny", checks: [], arguments: args, checkFailure: { error } };
}
