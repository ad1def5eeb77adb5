/** The closed sets of docs/wire.md. */

export type SpanKind = "run" | "decision" | "action" | "upstream" | "model" | "observation" | "approval";
export type DecisionKind = "tool" | "context" | "route" | "model";
export type Picker = "score" | "chooser" | "model" | "router";
export type Effect = "read" | "reversible" | "irreversible" | "unknown";
export type Status = "success" | "partial" | "failed" | "skipped" | "unknown";
export type ErrorClass = "transient" | "authorization" | "validation" | "conflict" | "policy" | "internal";
export type ApprovalStatus = "requested" | "granted" | "refused" | "expired";

export const CONSTRAINT_REASONS = [
  "below_threshold",
  "unavailable",
  "over_budget",
  "forbidden_by_policy",
  "too_slow",
  "missing_dependency",
] as const;
export type RejectionReason = (typeof CONSTRAINT_REASONS)[number] | "outranked" | "not_chosen";

/** From the mildest to the gravest. */
export const POLICY_OUTCOMES = ["allow", "transform", "approve", "deny"] as const;
export type PolicyOutcome = (typeof POLICY_OUTCOMES)[number];

export function graver(a: PolicyOutcome, b: PolicyOutcome): PolicyOutcome {
  return POLICY_OUTCOMES.indexOf(b) > POLICY_OUTCOMES.indexOf(a) ? b : a;
}
