/**
 * An adapter's tool often calls a `tool()` function that does the real work. That would be two actions for one call, so
 * the inner call is merged into the adapter's action, which gains the inner call's options and checks.
 */

import type { Action } from "../action/action.js";
import { authorize, authorizeWithoutApproval, type Authorization } from "../action/authorization.js";
import type { ToolCall } from "../action/options.js";
import { ARGUMENTS_CHANGED_REASON, combineResults, denial, type PolicyResult } from "../action/policy-result.js";
import { andThen, type Awaitable } from "../awaitable.js";
import type { RunContext } from "../context/run-context.js";
import type { Policy } from "../policy/policy.js";
import { isReplaying } from "../replay/protocol.js";
import type { ResolvedRunOptions } from "../run/options.js";
import { getField, getKeys, type Fields } from "../values/fields.js";
import { fingerprint } from "../values/fingerprint.js";

export class InnerCallMerger {
  /** The fingerprint of each argument as it was authorized. The tool's own code may later change them in place. */
  readonly #authorizedFingerprints = new Map<string, string>();

  /** `outer` is the authorization that the adapter gave `action`, under `adapterOptions`. */
  constructor(
    private readonly action: Action,
    private readonly outer: Authorization,
    private readonly runContext: RunContext,
    private readonly adapterOptions: ResolvedRunOptions,
  ) {
    const args = outer.call.arguments;
    for (const key of getKeys(args)) this.#authorizedFingerprints.set(key, fingerprintArgument(args, key));
  }

  /**
   * Returns the arguments to run `innerCall` with, or undefined if it is a separate call. At most one call is merged.
   */
  merge(innerCall: ToolCall): Awaitable<Fields> | undefined {
    const isSameTool = normaliseToolName(innerCall.name) === normaliseToolName(this.outer.call.name);
    if (!isSameTool || this.action.isEnded) return undefined;
    // The engine was asked only about the outer call. An inner call that may be a write has to ask for itself.
    if (isReplaying && innerCall.options.effect !== "read") return undefined;

    this.action.mergeInnerCall = undefined;
    const appliedPolicy = this.#policyAppliedByAdapter();
    return andThen(this.#authorizeInner(innerCall, appliedPolicy), (inner) => {
      const merged = this.#combine(innerCall, inner, appliedPolicy);
      this.action.replaceAuthorization(merged);
      return merged.call.arguments;
    });
  }

  /** Undefined if the adapter has no policy, or only observes it. */
  #policyAppliedByAdapter(): Policy | undefined {
    if (this.outer.observeOnly) return undefined;
    return this.outer.call.options.policy ?? this.adapterOptions.policy;
  }

  /** Makes the checks that the `tool()` function would make, except for the policy that the adapter has applied. */
  #authorizeInner(innerCall: ToolCall, appliedPolicy: Policy | undefined): Awaitable<Authorization> {
    const workflowOptions = this.runContext.agent.options;
    const innerPolicy = innerCall.options.policy ?? workflowOptions.policy;
    const policy = innerPolicy === appliedPolicy ? undefined : innerPolicy;
    const call = { ...innerCall, name: this.outer.call.name, options: { ...innerCall.options, policy } };

    const ask = this.outer.observeOnly ? workflowOptions.ask : this.adapterOptions.ask;
    const options = { ...workflowOptions, policy: undefined, ask };

    // One grant is enough for one action, unless the arguments that it covered have changed.
    if (this.outer.approval && !getKeys(call.arguments).some((key) => this.#hasChanged(call.arguments, key))) {
      return authorizeWithoutApproval(this.runContext, call, options);
    }
    return authorize(this.runContext, call, options);
  }

  /** Builds the one authorization that stands for both the adapter's call and the inner call. */
  #combine(innerCall: ToolCall, inner: Authorization, appliedPolicy: Policy | undefined): Authorization {
    const { outer } = this;
    const args = inner.call.arguments;

    let { policyResult, observeOnly } = outer;
    if (inner.policyResult) {
      // A result that was only observed must not become enforced by being combined with the inner one.
      policyResult = combineResults(outer.observeOnly ? undefined : outer.policyResult, inner.policyResult);
      observeOnly = inner.observeOnly;
    }
    const changeDenial = appliedPolicy ? this.#denyIfChangeFiresCheck(appliedPolicy, args) : undefined;
    if (changeDenial) {
      policyResult = combineResults(policyResult, changeDenial);
      observeOnly = outer.observeOnly;
    }

    return {
      call: { ...outer.call, arguments: args, options: { ...innerCall.options, ...outer.call.options } },
      proposedArguments: outer.proposedArguments ?? inner.proposedArguments,
      policyResult,
      observeOnly,
      approval: inner.approval ?? outer.approval,
    };
  }

  /** Applies the policy again, and returns a denial if a check fires on an argument that is new or has changed. */
  #denyIfChangeFiresCheck(policy: Policy, innerArguments: Fields): PolicyResult | undefined {
    // A `tool()` function may take fewer arguments than the model gave. The others are assumed to be unchanged.
    const allArguments = { ...this.outer.call.arguments, ...innerArguments };
    const { checks, version } = policy.check(this.outer.call.name, allArguments);

    const newlyFiredChecks = checks.filter((check) => {
      const [key = ""] = check.field?.split(".") ?? [];
      return this.#authorizedFingerprints.has(key) ? this.#hasChanged(allArguments, key) : key in innerArguments;
    });
    if (newlyFiredChecks.length === 0) return undefined;
    return { ...denial(innerArguments, ARGUMENTS_CHANGED_REASON), version, checks: newlyFiredChecks };
  }

  /** An argument that the authorized call did not have does not count as changed. */
  #hasChanged(args: Fields, key: string): boolean {
    const authorizedFingerprint = this.#authorizedFingerprints.get(key);
    return authorizedFingerprint !== undefined && authorizedFingerprint !== fingerprintArgument(args, key);
  }
}

function fingerprintArgument(args: Fields, key: string): string {
  return fingerprint({ value: getField(args, key) });
}

/** `issueRefund` and `issue_refund` are the same tool. */
function normaliseToolName(name: string): string {
  return name.replace(/[\W_]/g, "").toLowerCase();
}
