/** The fixed sets of values that appear on the wire. They are defined in docs/wire.md. */

export type SpanKind = "run" | "decision" | "action" | "upstream" | "model" | "observation" | "approval";

/** What a decision chooses between. */
export type DecisionKind = "tool" | "context" | "route" | "model";

/** Who made a selection: the highest score, the app's `choose` function, a model, or the app's own router. */
export type Picker = "score" | "chooser" | "model" | "router";

/** What a tool does to the outside world. */
export type Effect = "read" | "reversible" | "irreversible" | "unknown";

/** How an action or a run ended. */
export type Status = "success" | "partial" | "failed" | "skipped" | "unknown";

/** The kind of error that an action failed with. */
export type ErrorClass = "transient" | "authorization" | "validation" | "conflict" | "policy" | "internal";

export type ApprovalStatus = "requested" | "granted" | "refused" | "expired";

/** The reasons that a policy's constraint can give for ruling out a candidate. */
export const CONSTRAINT_REASONS = [
  "below_threshold",
  "unavailable",
  "over_budget",
  "forbidden_by_policy",
  "too_slow",
  "missing_dependency",
] as const;

/** Why a candidate was not selected. `outranked` and `not_chosen` mean that it was eligible but lost. */
export type RejectionReason = (typeof CONSTRAINT_REASONS)[number] | "outranked" | "not_chosen";

/** In order, from the most permissive to the strictest. */
export const POLICY_OUTCOMES = ["allow", "transform", "approve", "deny"] as const;

/**
 * What a check says about a tool call: run it, run it with other arguments, get an approval first, or do not run it.
 */
export type PolicyOutcome = (typeof POLICY_OUTCOMES)[number];

export function stricterOutcome(first: PolicyOutcome, second: PolicyOutcome): PolicyOutcome {
  return POLICY_OUTCOMES.indexOf(second) > POLICY_OUTCOMES.indexOf(first) ? second : first;
}
