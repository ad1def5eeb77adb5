//! The attributes that Untaken adds to OpenTelemetry's own.

use crate::SpanKind::{self, Action, Approval, Decision, Loss, Model, Observation, Run};

/// On a resource, the tenant that its spans and log records are for.
pub const TENANT: &str = "untaken.tenant";

/// The type of an attribute's value.
pub(crate) enum Shape {
    Text,
    Integer,
    Texts,
    /// One of the schema's `$defs`.
    Defined(&'static str),
}

pub(crate) struct Attribute {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    /// Empty for an attribute of every kind of span.
    pub(crate) on: &'static [SpanKind],
    pub(crate) meaning: &'static str,
}

macro_rules! attributes {
    ($(#[doc = $meaning:literal] $constant:ident = $name:literal: $shape:expr, [$($on:ident),*];)+) => {
        $(#[doc = $meaning] pub const $constant: &str = $name;)+

        pub(crate) const ALL: &[Attribute] = {
            use Shape::*;
            &[$(Attribute { name: $name, shape: $shape, on: &[$($on),*], meaning: $meaning.trim_ascii() }),+]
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
    CUT = "untaken.cut": Texts, [];
    /// How many spans of this run the SDK dropped.
    DROPPED = "untaken.dropped": Integer, [Loss];
    /// The name of the job that the run does.
    WORKFLOW = "untaken.workflow": Text, [Run];
    /// The names of the actions that the run intends, in order.
    PLAN = "untaken.plan": Texts, [Run];
    /// On whose behalf the run acts. Stored encrypted.
    PRINCIPAL = "untaken.principal": Text, [Run];
    /// How the run or action ended.
    RESULT_STATUS = "untaken.result.status": Defined("status"), [Run, Action];
    /// One line on what came back.
    RESULT_SUMMARY = "untaken.result.summary": Text, [Action, Observation];
    /// What the action does to the world.
    EFFECT = "untaken.effect": Defined("effect"), [Action];
    /// The fields of the arguments and the result whose values are safe to keep.
    SAFE = "untaken.safe": Texts, [Action, Approval];
    /// The action's place in the plan, such as `4/7`, or `unplanned`.
    PLAN_POSITION = "untaken.plan.position": Defined("plan_position"), [Action];
    /// The records touched, each as `system:id`.
    ENTITY_REFS = "untaken.entity.refs": Texts, [Action, Observation];
    /// What the policy said of the call.
    POLICY_OUTCOME = "untaken.policy.outcome": Defined("policy_outcome"), [Action, Decision];
    /// The version of the policy that was applied.
    POLICY_VERSION = "untaken.policy.version": Text, [Action, Decision];
    /// `observe` where the policy was evaluated and not enforced.
    POLICY_MODE = "untaken.policy.mode": Defined("policy_mode"), [Action, Decision];
    /// The checks that fired on the call, as one JSON array.
    POLICY_CHECKS = "untaken.policy.checks": Defined("checks"), [Action];
    /// The policy engine's own id for its verdict.
    POLICY_RECORD = "untaken.policy.record": Text, [Action];
    /// The id that joins an action to its approval, and a request to its answer.
    APPROVAL_REF = "untaken.approval.ref": Text, [Action, Approval];
    /// Where the request for approval stands.
    APPROVAL_STATUS = "untaken.approval.status": Defined("approval_status"), [Action, Approval];
    /// Who answered the request. Stored encrypted.
    APPROVAL_APPROVER = "untaken.approval.approver": Text, [Action, Approval];
    /// The kind of fault behind a failure.
    ERROR_CLASS = "untaken.error.class": Defined("error_class"), [Action];
    /// The id that the changed system gave to the write.
    MUTATION_ID = "untaken.mutation.id": Text, [Action];
    /// The failed action that this one makes good.
    RECOVERS = "untaken.recovers": Defined("span_id"), [Action];
    /// The actions and observations whose results were used.
    CONSUMED = "untaken.consumed": Defined("span_ids"), [Action, Decision];
    /// The decision that led to the action, where it is not the action's child.
    DECISION_SPAN = "untaken.decision.span": Defined("span_id"), [Action];
    /// The name of the choice.
    DECISION_NAME = "untaken.decision.name": Text, [Decision];
    /// What is being chosen.
    DECISION_KIND = "untaken.decision.kind": Defined("decision_kind"), [Decision];
    /// What picked among the eligible candidates.
    DECISION_PICKER = "untaken.decision.picker": Defined("picker"), [Decision];
    /// Every candidate, as one JSON array.
    DECISION_CANDIDATES = "untaken.decision.candidates": Defined("candidates"), [Decision];
    /// One line of at most 200 bytes that names the discriminating fact.
    DECISION_RATIONALE = "untaken.decision.rationale": Text, [Decision, Action];
    /// Who wrote the rationale. The default is the harness.
    RATIONALE_AUTHOR = "untaken.rationale.author": Defined("author"), [Decision, Action];
    /// The turn of the agent's loop, from 1.
    ITERATION = "untaken.iteration": Integer, [Decision];
    /// One line on what the agent knew.
    STATE_SUMMARY = "untaken.state.summary": Text, [Decision, Action];
    /// A reference to the state that the agent saw.
    STATE_REF = "untaken.state.ref": Text, [Decision];
    /// The version of the prompt.
    PROMPT_VERSION = "untaken.prompt.version": Text, [Model];
    /// Where the observation came from.
    OBSERVATION_SOURCE = "untaken.observation.source": Text, [Observation];
}
