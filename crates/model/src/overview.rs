//! The facts and totals of a whole run, which make up its row in the `runs` table.

use untaken_vocabulary::{Evidence, Status};

use crate::Text;
use crate::id::{RunId, SpanId};
use crate::identity::Identity;
use crate::note::Note;
use crate::sampling::Sampled;
use crate::table::table;
use crate::time::Time;

table! {
    /// One row for each run.
    #[derive(Default)]
    "runs" => Overview {
        /// The workflow's name, or else the outermost agent's, or else the service's.
        workflow: Option<Text>,
        /// The conversation's id, or its pseudonym if it could identify a person.
        session: Option<Text>,
        /// The agent framework's thread id, if it differs from the session.
        thread: Option<Text>,
        /// A result status, `open` or `awaiting_approval`.
        status: Status,
        /// `recorded` if the sender gave the status; `inferred` from how its spans ended.
        status_evidence: Evidence,
        /// Whether any span is an agent's, a model's or a tool's. Lists leave out the other traces.
        is_agent: bool,
        /// When the first span began. Null for a transcript, which has no times.
        started_at: Option<Time>,
        /// The time from the start of the first span to the end of the last.
        duration_ms: Option<f64>,
        /// The service that sent the root span.
        service: Option<Text>,
        /// That service's version.
        release: Option<Text>,
        /// The model that was asked for first.
        model: Option<Text>,
        /// The version of the prompt.
        prompt_version: Option<Text>,
        /// On whose behalf the run acted.
        principal: Option<Identity>,
        /// The user's pseudonym.
        user_id: Option<Text>,
        /// The actions that the run intended.
        plan: Vec<Text>,
        /// The names of its actions in order, joined by ` → `. Consecutive calls of the same action
        /// are named once.
        route: Option<Text>,
        /// How many spans it has.
        spans: i64,
        /// How many actions it has.
        actions: i64,
        /// How many of its actions failed.
        failed_actions: i64,
        /// How many model calls it made, each counted once.
        model_calls: i64,
        /// Input tokens, cached ones included. Null if none was reported; see `gaps` for a partial
        /// count.
        input_tokens: Option<i64>,
        /// Output tokens, reasoning included.
        output_tokens: Option<i64>,
        /// The part of the input that was read from a cache.
        cached_input_tokens: Option<i64>,
        /// The part of the output that was reasoning.
        reasoning_tokens: Option<i64>,
        /// The cost that the sender reported, or else the one that `[prices]` gives, or else an
        /// estimate. Null unless every model call has one.
        cost: Option<f64>,
        /// Whether any of the cost was estimated from the built-in list prices, in US dollars.
        cost_estimated: Option<bool>,
        /// The point of commitment: the first approval crossed or irreversible write that took
        /// effect.
        commitment_span_id: Option<SpanId>,
        /// Whether a framework's interrupt paused it.
        interrupted: bool,
        /// The interrupted run that this one continues. Inferred from the thread when read.
        resumes_run_id: Option<RunId>,
        /// The run that continued this one after its interrupt. Inferred from the thread when read.
        resumed_by_run_id: Option<RunId>,
        /// The run that has this one's steps, because they were also sent from another source.
        duplicate_of_run_id: Option<RunId>,
        /// The labels of its current notes, such as `wrong`.
        #[serde(default)]
        labels: Vec<Text>,
        /// Why sampling kept it. Null for a run that has not been judged.
        sampling: Option<Sampled>,
        /// How many runs it represents: 1, unless it was kept as part of a sampled share of the
        /// routine runs. Null if it has not been judged.
        weight: Option<f64>,
        /// The trace that it shares with other runs. Null if it is the whole trace, whose id it has.
        trace_id: Option<RunId>,
    }
}

impl Overview {
    /// True if a current note labels the run as wrong.
    pub fn is_marked_wrong(&self) -> bool {
        self.labels.iter().any(|label| label == Note::WRONG)
    }

    /// True if any of the cost comes from the built-in list prices.
    pub fn has_estimated_cost(&self) -> bool {
        self.cost_estimated == Some(true)
    }

    /// True if the run ended without an error, and nothing says that it succeeded.
    pub fn has_only_finished(&self) -> bool {
        self.status == Status::Success && self.status_evidence == Evidence::Inferred
    }

    /// The id that links an interrupted run to the run that resumes it. This is the thread if the
    /// run has one, and otherwise the session.
    pub fn thread(&self) -> Option<&str> {
        self.thread.as_deref().or(self.session.as_deref())
    }
}
