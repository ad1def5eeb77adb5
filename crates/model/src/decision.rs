//! Decisions: the choices that an agent made, and the candidates that it chose among.

use untaken_vocabulary::{
    Author, Comparison, DecisionKind, Evidence, Picker, PolicyMode, PolicyOutcome, RejectionReason,
    closed_set,
};

use crate::Text;
use crate::id::SpanId;
use crate::table::{closed_set_cell, table};
use crate::time::Time;

closed_set! {
    /// What made a decision, if it was neither an envelope nor a model's choice among tools.
    DecisionSource {
        Retrieval = "retrieval",
        /// A model that gives each option a probability.
        DecisionModel = "decision_model",
        Guardrail = "guardrail",
    }
}
closed_set_cell!(DecisionSource);

table! {
    /// One row for each choice among known candidates, whether or not it led to an action.
    "decisions" => Decision {
        /// The decision's span. For an inferred decision, the model call's.
        decision_id: SpanId,
        /// How many actions came before it.
        after_position: i64,
        /// The name of the choice.
        name: Text,
        /// `tool`, `context`, `route` or `model`.
        kind: DecisionKind,
        /// What picked among the eligible candidates: `score`, `chooser`, `model` or `router`.
        picker: Option<Picker>,
        /// The agent that chose.
        agent: Option<Text>,
        /// The sender's key for this place in its code.
        site: Option<Text>,
        /// The turn of the agent's loop, from 1.
        iteration: Option<i64>,
        /// How many actions it led to.
        actions: i64,
        /// Why it chose as it did, in the deciding component's words.
        rationale: Option<Text>,
        /// `model` where the rationale is the model's own report.
        rationale_author: Option<Author>,
        /// What the agent knew.
        state_summary: Option<Text>,
        /// A reference to the state that the agent saw. `untaken show --state` opens one that an
        /// SDK made.
        state_ref: Option<Text>,
        /// A policy's outcome for the chosen call, if that outcome left no action to record it on.
        policy_outcome: Option<PolicyOutcome>,
        /// The version of the policy that was applied.
        policy_version: Option<Text>,
        /// `observe` where the constraints were evaluated and not enforced.
        policy_mode: Option<PolicyMode>,
        /// The model that chose.
        model: Option<Text>,
        /// When it began.
        started_at: Option<Time>,
        /// How long it took.
        decision_ms: Option<f64>,
        /// `recorded` for an envelope; `inferred` from the tools that a model was offered, or if
        /// a rule worked out which candidates were selected.
        evidence: Evidence,
        /// `retrieval`, `decision_model` or `guardrail`. Null for any other decision.
        source: Option<DecisionSource>,
        /// The most documents that a retrieval keeps.
        top_k: Option<i64>,
        /// The least score of a document that a retrieval keeps.
        threshold: Option<f64>,
        /// For a call that was stopped and left no action, the records that it named, each as
        /// `kind:id`.
        entities: Option<Vec<Text>>,
    }
}

impl Decision {
    /// The name of a decision that is inferred from a model call.
    pub const INFERRED_NAME: &str = "choose_tool";

    /// A retrieval's candidates are documents. It is also the observation that has the same id.
    pub fn is_retrieval(&self) -> bool {
        self.source == Some(DecisionSource::Retrieval)
    }

    pub fn is_guardrail(&self) -> bool {
        self.source == Some(DecisionSource::Guardrail)
    }

    /// True for a choice of what to do, as opposed to a retrieval or a guardrail's verdict.
    pub fn chooses_next_step(&self) -> bool {
        !self.is_retrieval() && !self.is_guardrail()
    }
}

table! {
    /// One row for each candidate of a decision.
    #[derive(Default)]
    "candidates" => Candidate {
        /// The decision that it belongs to.
        decision_id: SpanId,
        /// The candidate's name.
        name: Text,
        /// Its rank, from 1.
        rank: Option<i64>,
        /// Its score.
        score: Option<f64>,
        /// Whether it could be reached.
        available: Option<bool>,
        /// How long it was expected to take.
        expected_latency_ms: Option<f64>,
        /// What it was expected to cost.
        estimated_cost: Option<f64>,
        /// Whether it was chosen.
        selected: bool,
        /// Why it was not chosen, as one of the rejection reasons.
        reason: Option<RejectionReason>,
        /// The constraint that fired.
        constraint_name: Option<Text>,
        /// The field that the constraint tested.
        constraint_field: Option<Text>,
        /// `max`, `min`, `equals`, `one_of` or `none_of`.
        constraint_op: Option<Comparison>,
        /// The constraint's limit, as JSON.
        constraint_limit: Option<Text>,
        /// The candidate's value, as JSON.
        constraint_actual: Option<Text>,
        /// A summary of the candidate's other fields, as JSON.
        fields: Option<Text>,
        /// The reason that was sent, if `reason` is `other`.
        other: Option<Text>,
        /// True for a retrieved document, and otherwise null. The columns below are about documents.
        is_document: Option<bool>,
        /// The file name, URL path or title that it was sent with.
        document_source: Option<Text>,
        /// A keyed digest of its text, which differs between two editions.
        digest: Option<Text>,
        /// Its place after reranking, from 1.
        rerank_rank: Option<i64>,
        /// The reranker's score.
        rerank_score: Option<f64>,
        /// Whether its text was found in a later prompt. Null if the record cannot tell, or if a
        /// span shows that it was dropped.
        in_prompt: Option<bool>,
        /// Whether it lent a value to a later call or reply. Null if the record cannot tell.
        used: Option<bool>,
    }
}

impl Candidate {
    /// A document's name is data, unlike the name of any other candidate, which comes from code.
    pub fn is_document(&self) -> bool {
        self.is_document == Some(true)
    }
}
