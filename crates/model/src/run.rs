use serde::{Deserialize, Serialize};
use untaken_vocabulary::closed_set;

use crate::table::{Row, Table, table};
use crate::*;

closed_set! {
    /// The part that a span plays in its run, whatever its dialect.
    #[derive(Default)]
    Role {
        Agent = "agent",
        Model = "model",
        Tool = "tool",
        Decision = "decision",
        Upstream = "upstream",
        Observation = "observation",
        Approval = "approval",
        Loss = "loss",
        #[default]
        Other = "other",
    }
}

table! {
    /// One row for each trace.
    #[derive(Default)]
    "runs" => Overview {
        /// The workflow's name, or else the outermost agent's, or else the service's.
        workflow: Option<Text>,
        /// The conversation's id, or its pseudonym if it could identify a person.
        session: Option<Text>,
        /// LangGraph's thread, where it differs from the session.
        thread: Option<Text>,
        /// A result status, `open` or `awaiting_approval`.
        status: Status,
        /// `recorded` if the sender gave the status; `inferred` from how its spans ended.
        status_evidence: Evidence,
        /// Whether any span is an agent's, a model's or a tool's. Lists leave out the other traces.
        is_agent: bool,
        /// When the first span began. Null for a transcript, which has no times.
        started_at: Option<Time>,
        /// From then until the last span ended.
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
        /// The names of its actions in order, joined by ` → `. An action that is repeated at once is named once.
        route: Option<Text>,
        /// How many spans it has.
        spans: i64,
        /// How many actions it has.
        actions: i64,
        /// How many of them failed.
        failed_actions: i64,
        /// How many model calls it made, each counted once.
        model_calls: i64,
        /// Input tokens, cached ones included. Null if none was reported; see `gaps` for a partial count.
        input_tokens: Option<i64>,
        /// Output tokens, reasoning included.
        output_tokens: Option<i64>,
        /// The part of the input that was read from a cache.
        cached_input_tokens: Option<i64>,
        /// The part of the output that was reasoning.
        reasoning_tokens: Option<i64>,
        /// The cost that the sender reported, or else the one that `[prices]` gives.
        cost: Option<f64>,
        /// The point of commitment: the first approval crossed or irreversible write that took effect.
        commitment_span_id: Option<SpanId>,
        /// Whether a framework's interrupt paused it.
        interrupted: bool,
        /// The interrupted run that this one continues. Inferred from the thread when read.
        resumes_run_id: Option<RunId>,
        /// The run that ended this one's wait. Inferred from the thread when read.
        resumed_by_run_id: Option<RunId>,
        /// The labels of its current notes, such as `wrong`.
        #[serde(default)]
        labels: Vec<Text>,
        /// Why sampling kept it. Null for a run that has not been judged.
        sampling: Option<Sampled>,
        /// How many runs it stands for: 1, unless it was kept as one of a share. Null if it has not been judged.
        weight: Option<f64>,
    }
}

impl Overview {
    pub fn is_marked_wrong(&self) -> bool {
        self.labels.iter().any(|it| it == Note::WRONG)
    }

    /// What joins an interrupted run to the one that resumes it.
    pub fn thread(&self) -> Option<&str> {
        self.thread.as_deref().or(self.session.as_deref())
    }
}

table! {
    /// One row for each span received, of any kind.
    #[derive(Default)]
    "spans" => Span {
        /// The span's id.
        span_id: SpanId,
        /// Its parent, whether or not that arrived.
        parent_span_id: Option<SpanId>,
        /// Its name, with personal data masked.
        name: Text,
        /// `agent`, `model`, `tool`, `decision`, `upstream`, `observation`, `approval`, `loss` or `other`.
        role: Role,
        /// The service that sent it.
        service: Option<Text>,
        /// When it began.
        started_at: Option<Time>,
        /// How long it took.
        duration_ns: Option<i64>,
        /// Whether its status was an error.
        error: bool,
        /// The model that it asked for.
        model: Option<Text>,
        /// Input tokens. A call that several spans report has them on one.
        input_tokens: Option<i64>,
        /// Output tokens, likewise.
        output_tokens: Option<i64>,
        /// A summary, as JSON, of the attributes that no other column holds.
        attributes: Option<Text>,
    }
}

table! {
    /// The search index: one row for each run that can be found by a value.
    "mentions" => Mentions {
        /// The keyed hashes of the values, in order.
        hashes: Vec<i64>,
    }
}

table! {
    /// In the cold tier, one row for each run.
    "seals" => Seal {
        /// What was taken out of the run's other rows, encrypted under a key of its own.
        sealed: Text,
    }
}

/// Takes the way from a run to the rows of each table in turn.
pub trait VisitTables {
    fn visit<R: Row>(&mut self, rows_of: fn(&Run) -> &[R]);
}

/// Gives the rows of each table in turn.
pub trait LoadRows {
    type Error;

    fn load<R: Row>(&mut self) -> Result<Vec<R>, Self::Error>;
}

macro_rules! run {
    ($($(#[$meta:meta])* $field:ident: $row:ty,)+) => {
        /// Everything that is known about one trace. It is a pure function of the trace's spans and log records.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
        pub struct Run {
            pub run_id: RunId,
            #[serde(rename = "run")]
            pub overview: Overview,
            $($(#[$meta])* #[serde(default)] pub $field: Vec<$row>,)+
        }

        impl Run {
            /// The tables, in the order that [`Run::visit`] and [`Run::load`] take them.
            pub const TABLES: &[Table] = &[Overview::TABLE, $(<$row>::TABLE),+];

            pub fn visit(visitor: &mut impl VisitTables) {
                visitor.visit(|run| std::slice::from_ref(&run.overview));
                $(visitor.visit(|run| &run.$field);)+
            }

            /// How many rows it has in each table.
            pub fn row_counts(&self) -> [usize; Self::TABLES.len()] {
                [1, $(self.$field.len()),+]
            }

            /// Shows each free text of every table, in an order that is part of the cold tier's format.
            pub fn edit_texts(&mut self, mut edit: impl FnMut(&'static str, &mut Text)) {
                self.overview.edit_texts(&mut edit);
                $(self.$field.iter_mut().for_each(|row| row.edit_texts(&mut edit));)+
            }

            pub fn load<L: LoadRows>(run_id: RunId, loader: &mut L) -> Result<Self, L::Error> {
                Ok(Self { run_id, overview: loader.load()?.pop().unwrap_or_default(), $($field: loader.load()?,)+ })
            }
        }
    };
}

run! {
    actions: Action,
    decisions: Decision,
    candidates: Candidate,
    approvals: Approval,
    observations: Observation,
    influences: Influence,
    commitments: Commitment,
    gaps: Gap,
    spans: Span,
    #[serde(skip)]
    mentions: Mentions,
    experiments: Finding,
    #[serde(skip)]
    seals: Seal,
    // A receipt lists its rows table by table, so a new one goes last.
    notes: Note,
}

impl Run {
    /// What [`Overview::route`] holds.
    pub fn route(&self) -> Option<Text> {
        const NAMED: usize = 24;
        let mut names = self
            .actions
            .chunk_by(|a, b| a.name == b.name)
            .map(|same| same[0].name.as_str());
        let mut route = Vec::from_iter(names.by_ref().take(NAMED));
        route.extend(names.next().map(|_| "…"));
        (!route.is_empty()).then(|| route.join(" → ").into())
    }

    /// The names that are stored encrypted.
    pub fn identities_mut(&mut self) -> impl Iterator<Item = &mut Identity> {
        let of_actions = self.actions.iter_mut().map(|action| &mut action.approver);
        let of_approvals = self
            .approvals
            .iter_mut()
            .map(|approval| &mut approval.approver);
        of_actions
            .chain(of_approvals)
            .chain([&mut self.overview.principal])
            .flatten()
    }
}
