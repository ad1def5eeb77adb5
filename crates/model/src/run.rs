//! A whole run, which is its overview together with its rows in every other table.

use serde::{Deserialize, Serialize};
use untaken_vocabulary::Status;

use crate::Text;
use crate::action::Action;
use crate::approval::Approval;
use crate::commitment::Commitment;
use crate::decision::{Candidate, Decision};
use crate::experiment::Measurement;
use crate::gap::{Aspect, Gap, GapKind};
use crate::id::RunId;
use crate::identity::Identity;
use crate::influence::Influence;
use crate::internal_tables::{Mentions, Seal};
use crate::note::Note;
use crate::observation::Observation;
use crate::overview::Overview;
use crate::span::Span;
use crate::table::{Row, Table};

/// A route names at most this many actions, and ends with an ellipsis if there are more.
const MAX_ROUTE_NAMES: usize = 24;

/// Receives an accessor for each of a run's tables from [`Run::visit`].
pub trait VisitTables {
    /// Called once for each table, in the order of [`Run::TABLES`].
    fn visit<R: Row>(&mut self, rows_of: fn(&Run) -> &[R]);
}

/// Supplies the rows of one run to [`Run::load`].
pub trait LoadRows {
    type Error;

    /// Called once for each table, in the order of [`Run::TABLES`].
    fn load<R: Row>(&mut self) -> Result<Vec<R>, Self::Error>;
}

/// Declares [`Run`] with one `Vec` of rows for each listed table, and the methods that go through
/// all of the tables in order.
macro_rules! declare_run {
    ($($(#[$meta:meta])* $field:ident: $row:ty,)+) => {
        /// Everything that is known about one run. It is a pure function of the run's spans and log
        /// records.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
        pub struct Run {
            pub run_id: RunId,
            #[serde(rename = "run")]
            pub overview: Overview,
            $(
                $(#[$meta])*
                #[serde(default)]
                pub $field: Vec<$row>,
            )+
        }

        impl Run {
            /// The tables, in the order in which [`Run::visit`] and [`Run::load`] go through them.
            pub const TABLES: &[Table] = &[Overview::TABLE, $(<$row>::TABLE),+];

            /// Gives `visitor` an accessor for the rows of each table.
            pub fn visit(visitor: &mut impl VisitTables) {
                visitor.visit(|run| std::slice::from_ref(&run.overview));
                $(visitor.visit(|run| &run.$field);)+
            }

            /// The number of rows that the run has in each table.
            pub fn row_counts(&self) -> [usize; Self::TABLES.len()] {
                [1, $(self.$field.len()),+]
            }

            /// Calls `edit` with each free text in every table, together with the name of its
            /// column. The order of the calls is part of the cold tier's format.
            pub fn edit_texts(&mut self, mut edit: impl FnMut(&'static str, &mut Text)) {
                self.overview.edit_texts(&mut edit);
                $(
                    for row in &mut self.$field {
                        row.edit_texts(&mut edit);
                    }
                )+
            }

            /// Builds a run from the rows that `loader` supplies for each table.
            pub fn load<L: LoadRows>(run_id: RunId, loader: &mut L) -> Result<Self, L::Error> {
                let overview = loader.load()?.pop().unwrap_or_default();
                Ok(Self {
                    run_id,
                    overview,
                    $($field: loader.load()?,)+
                })
            }
        }
    };
}

// The store records where a run's rows are for each table in this order. The order is therefore
// part of the stored format, and a new table must be added at the end.
declare_run! {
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
    experiments: Measurement,
    #[serde(skip)]
    seals: Seal,
    notes: Note,
}

impl Run {
    /// True if the run has ended, so that sampling can judge it. A trace with no agent span always
    /// counts as finished, because its root may never arrive.
    pub fn has_finished(&self) -> bool {
        let is_running = matches!(
            self.overview.status,
            Status::Open | Status::AwaitingApproval
        );
        !self.overview.is_agent || !is_running
    }

    /// True if some model call has no token counts, so that the run's totals are too low.
    pub fn lacks_some_tokens(&self) -> bool {
        self.gaps
            .iter()
            .any(|gap| gap.kind == GapKind::TokensMissing)
    }

    /// True if any gap is of a kind that can hide this aspect. For whole steps, ask
    /// [`Completeness`](crate::Completeness), which knows when such a gap is harmless.
    pub fn has_gap_hiding(&self, aspect: Aspect) -> bool {
        self.gaps
            .iter()
            .any(|gap| gap.kind.hides().contains(&aspect))
    }

    /// True if any decision chose what to do next. Retrievals and guardrails do not.
    pub fn has_choices(&self) -> bool {
        self.decisions.iter().any(Decision::chooses_next_step)
    }

    /// The candidates that are not retrieved documents, and whose names therefore come from code.
    pub fn options(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates
            .iter()
            .filter(|candidate| !candidate.is_document())
    }

    /// Computes the value of [`Overview::route`]. Returns `None` if the run has no actions.
    pub fn route(&self) -> Option<Text> {
        if self.actions.is_empty() {
            return None;
        }

        let mut names = Vec::new();
        for repeats in self.actions.chunk_by(|left, right| left.name == right.name) {
            if names.len() == MAX_ROUTE_NAMES {
                names.push("…");
                break;
            }
            names.push(repeats[0].name.as_str());
        }
        Some(names.join(" → ").into())
    }

    /// Every name in the run that is stored encrypted: the approvers, and then the principal.
    pub fn identities_mut(&mut self) -> impl Iterator<Item = &mut Identity> {
        let in_actions = self
            .actions
            .iter_mut()
            .filter_map(|action| action.approver.as_mut());
        let in_approvals = self
            .approvals
            .iter_mut()
            .filter_map(|approval| approval.approver.as_mut());
        let principal = self.overview.principal.as_mut();
        in_actions.chain(in_approvals).chain(principal)
    }
}
