"""The fixed sets of words that the wire format uses."""

from typing import Literal

SpanKind = Literal["run", "decision", "action", "upstream", "model", "observation", "approval"]
DecisionKind = Literal["tool", "context", "route", "model"]
Picker = Literal["score", "chooser", "model", "router"]
Effect = Literal["read", "reversible", "irreversible", "unknown"]
Status = Literal["success", "partial", "failed", "skipped", "unknown"]
Outcome = Literal["allow", "transform", "approve", "deny"]
"""In order from the least strict to the strictest."""
ApprovalStatus = Literal["requested", "granted", "refused", "expired"]
ErrorClass = Literal["transient", "authorization", "validation", "conflict", "policy", "internal"]
ConstraintReason = Literal[
    "below_threshold", "unavailable", "over_budget", "forbidden_by_policy", "too_slow", "missing_dependency"
]
Reason = Literal[ConstraintReason, "outranked", "not_chosen"]
