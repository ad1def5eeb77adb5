/** Everything that happens to a call before it runs: the policy, the app's own check, and the approval. */

import { inForce, offline } from "../boundary.js";
import { enter, parentSpan, type Scope } from "../context/scope.js";
import type { FiredCheck } from "../policy/policy.js";
import type { Terms } from "../run/agent.js";
import { andThen, isThenable, type Awaitable } from "../settle.js";
import { isFields, type Fields } from "../values/fields.js";
import { graver, POLICY_OUTCOMES, type PolicyOutcome } from "../vocabulary.js";
import { askFor, requestApproval, takeAnswer, type Approval, type Pending } from "./approval.js";
import type { Call, Check, Verdict } from "./options.js";

export interface Ruling {
  readonly outcome: PolicyOutcome;
  readonly version?: string | undefined;
  readonly record?: string | undefined;
  readonly checks: readonly FiredCheck[];
  readonly arguments: Fields;
  /** What the app's own check threw. */
  readonly failure?: { readonly error: unknown } | undefined;
}

export interface Clearance {
  /** The call as it may run. */
  readonly call: Call;
  /** Its arguments before a transform. */
  readonly proposed?: Fields | undefined;
  readonly ruling?: Ruling | undefined;
  readonly observeOnly?: boolean | undefined;
  readonly approval?: Approval | undefined;
  /** A request that nobody has answered. */
  readonly pending?: Pending | undefined;
}

/** `earlier` is what an adapter has already ruled. */
export function clear(scope: Scope, call: Call, terms: Terms, earlier?: Ruling): Awaitable<Clearance> {
  return andThen(rule(scope, call, terms, earlier), (ruled) =>
    ruled.observeOnly || ruled.ruling?.outcome === "deny" ? ruled : seekApproval(scope, ruled, terms),
  );
}

/** The checks alone, with no approval sought. */
export function rule(scope: Scope, call: Call, terms: Terms, earlier?: Ruling): Awaitable<Clearance> {
  return andThen(judge(scope, call, terms, earlier), (ruling): Clearance => {
    if (terms.observeOnly) return { call, ruling, observeOnly: true };
    if (!ruling || ruling.outcome === "deny" || ruling.arguments === call.arguments) return { call, ruling };
    return { call: { ...call, arguments: ruling.arguments }, proposed: call.arguments, ruling };
  });
}

function seekApproval(scope: Scope, cleared: Clearance, { ask }: Terms): Awaitable<Clearance> {
  // A refusal stands even if the policy has since been relaxed.
  const answer = takeAnswer(scope.agent, cleared.call);
  if (answer) return { ...cleared, approval: answer };
  if (cleared.ruling?.outcome !== "approve") return cleared;
  const pending = requestApproval(scope, cleared.call);
  return andThen(askFor(scope, cleared.call, pending, ask), (approval) => ({
    ...cleared,
    approval,
    pending: approval.status === "requested" ? pending : undefined,
  }));
}

/** Why the call may not run, if it may not. */
export function obstacle({ ruling, approval, observeOnly }: Clearance): string | undefined {
  if (approval?.status === "requested") return "it needs approval";
  if (approval && approval.status !== "granted") return `its approval was ${approval.status}`;
  if (observeOnly || ruling?.outcome !== "deny") return undefined;
  const check = ruling.checks.find(({ outcome }) => outcome === "deny");
  return check ? `denied by policy (${check.name})` : "denied by policy";
}

/** The graver of two rulings, with the arguments of the later. */
export function combine(earlier: Ruling | undefined, later: Ruling): Ruling {
  if (!earlier) return later;
  const outcome = graver(earlier.outcome, later.outcome);
  const [winner, other] = later.outcome === outcome ? [later, earlier] : [earlier, later];
  return {
    outcome,
    version: winner.version ?? other.version,
    record: later.record ?? earlier.record,
    checks: [...earlier.checks, ...later.checks],
    arguments: later.arguments,
    failure: later.failure,
  };
}

function judge(scope: Scope, call: Call, terms: Terms, earlier?: Ruling): Awaitable<Ruling | undefined> {
  if (earlier?.outcome === "deny") return earlier;
  const { check } = call.options;
  const policy = inForce(scope, call.options.policy ?? terms.policy);
  const ruling = policy ? combine(earlier, policy.check(call.name, call.arguments)) : earlier;
  if (!check || ruling?.outcome === "deny") return ruling;
  const args = ruling?.arguments ?? call.arguments;
  return andThen(consult(scope, check, call.name, args), (own) => combine(ruling, own));
}

/** A check that fails, or answers with something else than a verdict, denies. */
function consult(scope: Scope, check: Check, tool: string, args: Fields): Awaitable<Ruling> {
  const deny = (error: unknown): Ruling => ({ outcome: "deny", checks: [], arguments: args, failure: { error } });
  const read = (verdict: Verdict | undefined): Ruling => {
    if (!verdict || !POLICY_OUTCOMES.includes(verdict.outcome)) {
      return deny(new TypeError(`The check of ${tool} must return an outcome of ${POLICY_OUTCOMES.join(", ")}`));
    }
    if (verdict.outcome === "transform" && !isFields(verdict.arguments)) {
      return deny(new TypeError(`The check of ${tool} must return the arguments of a transform`));
    }
    const { outcome, version, record } = verdict;
    return {
      outcome,
      version,
      record,
      checks: [],
      arguments: outcome === "allow" ? args : (verdict.arguments ?? args),
    };
  };
  try {
    const verdict = enter(scope, () => offline(() => check(tool, args)), parentSpan(scope));
    return isThenable(verdict) ? Promise.resolve(verdict).then(read, deny) : read(verdict);
  } catch (error) {
    return deny(error);
  }
}
