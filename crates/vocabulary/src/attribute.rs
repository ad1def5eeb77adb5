//! The attributes that Untaken adds to OpenTelemetry's own.

use crate::sets::SpanKind::{self, Action, Approval, Decision, Loss, Model, Observation, Run};

/// A resource attribute that names the tenant to which the resource's spans and logs belong.
pub const TENANT: &str = "untaken.tenant";

/// The type of an attribute's value.
pub(crate) enum ValueType {
    Text,
    Integer,
    Number,
    TextList,
    /// The type that has this name in the JSON Schema's `$defs`.
    Defined(&'static str),
}

/// What the JSON Schema says about one span attribute.
pub(crate) struct AttributeDefinition {
    pub(crate) name: &'static str,
    pub(crate) value_type: ValueType,
    /// The kinds of span that have the attribute. This is empty if every kind has it.
    pub(crate) span_kinds: &'static [SpanKind],
    pub(crate) description: &'static str,
}

/// Declares a constant for each attribute's name, and lists all the attributes in `DEFINITIONS`.
///
/// An entry has the form `CONSTANT = "name": ValueType, [span kinds];`. Its doc comment must be a
/// single line, and becomes the attribute's description in the published JSON Schema.
macro_rules! attributes {
    ($(
        #[doc = $description:literal]
        $constant:ident = $name:literal: $value_type:expr, [$($span_kind:ident),*];
    )+) => {
        $(
            #[doc = $description]
            pub const $constant: &str = $name;
        )+

        pub(crate) const DEFINITIONS: &[AttributeDefinition] = {
            use ValueType::*;
            &[$(
                AttributeDefinition {
                    name: $name,
                    value_type: $value_type,
                    span_kinds: &[$($span_kind),*],
                    description: $description.trim_ascii(),
                }
            ),+]
        };
    };
}

attributes! {
    /// The version of this vocabulary.
    SCHEMA = "untaken.schema": Defined("version"), [];
    /// What the span describes.
    KIND = "untaken.kind": Defined("kind"), [];
    /// A key for this place in the agent's code that is the same in every run.
    SITE = "untaken.site": Text, [];
    /// The attributes, of the span or its payload, that the SDK had to shorten or could not serialise.
    CUT = "untaken.cut": TextList, [];
    /// How many spans of this run the SDK dropped.
    DROPPED = "untaken.dropped": Integer, [Loss];
    /// The name of the job that the run does.
    WORKFLOW = "untaken.workflow": Text, [Run];
    /// The names of the actions that the run intends, in order.
    PLAN = "untaken.plan": TextList, [Run];
    /// On whose behalf the run acts. Stored encrypted.
    PRINCIPAL = "untaken.principal": Text, [Run];
    /// How the run or action ended.
    RESULT_STATUS = "untaken.result.status": Defined("status"), [Run, Action];
    /// A one-line summary of the result.
    RESULT_SUMMARY = "untaken.result.summary": Text, [Action, Observation];
    /// What the action does to the world.
    EFFECT = "untaken.effect": Defined("effect"), [Action];
    /// The fields of the arguments and the result whose values are safe to keep.
    SAFE = "untaken.safe": TextList, [Action, Approval];
    /// The action's place in the plan, such as `4/7`, or `unplanned`.
    PLAN_POSITION = "untaken.plan.position": Defined("plan_position"), [Action];
    /// The records touched, each as `system:id`.
    ENTITY_REFS = "untaken.entity.refs": TextList, [Action, Observation];
    /// What the policy said of the call.
    POLICY_OUTCOME = "untaken.policy.outcome": Defined("policy_outcome"), [Action, Decision];
    /// The version of the policy that was applied.
    POLICY_VERSION = "untaken.policy.version": Text, [Action, Decision];
    /// `observe` if the policy was evaluated but not enforced.
    POLICY_MODE = "untaken.policy.mode": Defined("policy_mode"), [Action, Decision];
    /// The checks that fired on the call, as one JSON array.
    POLICY_CHECKS = "untaken.policy.checks": Defined("checks"), [Action];
    /// The policy engine's own id for its verdict.
    POLICY_RECORD = "untaken.policy.record": Text, [Action];
    /// The id that links an action to its approval, and a request for approval to its answer.
    APPROVAL_REF = "untaken.approval.ref": Text, [Action, Approval];
    /// Where the request for approval stands.
    APPROVAL_STATUS = "untaken.approval.status": Defined("approval_status"), [Action, Approval];
    /// Who answered the request. Stored encrypted.
    APPROVAL_APPROVER = "untaken.approval.approver": Text, [Action, Approval];
    /// The kind of error that made the action fail.
    ERROR_CLASS = "untaken.error.class": Defined("error_class"), [Action];
    /// The id that the changed system gave to the write.
    MUTATION_ID = "untaken.mutation.id": Text, [Action];
    /// The failed action that this one retries or replaces.
    RECOVERS = "untaken.recovers": Defined("span_id"), [Action];
    /// The actions and observations whose results were used.
    CONSUMED = "untaken.consumed": Defined("span_ids"), [Action, Decision];
    /// The decision that led to the action, if its span is not a child of the action's span.
    DECISION_SPAN = "untaken.decision.span": Defined("span_id"), [Action];
    /// The name of the choice.
    DECISION_NAME = "untaken.decision.name": Text, [Decision];
    /// What is being chosen.
    DECISION_KIND = "untaken.decision.kind": Defined("decision_kind"), [Decision];
    /// What picked among the eligible candidates.
    DECISION_PICKER = "untaken.decision.picker": Defined("picker"), [Decision];
    /// Every candidate, as one JSON array.
    DECISION_CANDIDATES = "untaken.decision.candidates": Defined("candidates"), [Decision];
    /// One line of at most 200 bytes that states the fact which decided the choice.
    DECISION_RATIONALE = "untaken.decision.rationale": Text, [Decision, Action];
    /// Who wrote the rationale. The default is the harness.
    RATIONALE_AUTHOR = "untaken.rationale.author": Defined("author"), [Decision, Action];
    /// The turn of the agent's loop, from 1.
    ITERATION = "untaken.iteration": Integer, [Decision];
    /// A one-line summary of what the agent knew.
    STATE_SUMMARY = "untaken.state.summary": Text, [Decision, Action];
    /// A reference to the state that the agent saw.
    STATE_REF = "untaken.state.ref": Text, [Decision];
    /// The version of the prompt.
    PROMPT_VERSION = "untaken.prompt.version": Text, [Model];
    /// Where the observation came from.
    OBSERVATION_SOURCE = "untaken.observation.source": Text, [Observation];
    /// Every document that a retrieval found, kept or dropped, as one JSON array with the best first.
    RETRIEVAL_DOCUMENTS = "untaken.retrieval.documents": Defined("documents"), [Observation];
    /// The most documents that the retrieval keeps.
    RETRIEVAL_TOP_K = "untaken.retrieval.top_k": Integer, [Observation];
    /// The least score of a document that the retrieval keeps.
    RETRIEVAL_THRESHOLD = "untaken.retrieval.threshold": Number, [Observation];
}
