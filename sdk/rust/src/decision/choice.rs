//! The result of a decision.

use opentelemetry::trace::SpanId;
use untaken_vocabulary::Candidate;
use untaken_vocabulary::policy::Rejection;

use super::candidates::RankedCandidate;
use crate::context::{Context, current_context};
use crate::run_context::RunContext;

/// A choice that has been made. The next action that has the name of a selected candidate is
/// linked to it.
#[derive(Clone, Debug)]
pub struct Choice {
    pub(super) decision_span: SpanId,
    pub(super) candidates: Vec<RankedCandidate>,
}

impl Choice {
    /// Returns the name of the best selected candidate. This is `None` if the policy closed every
    /// candidate, or if the chooser picked none.
    pub fn name(&self) -> Option<&str> {
        self.selected().next().map(Candidate::name)
    }

    /// Returns the selected candidates, best first.
    pub fn selected(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates
            .iter()
            .filter(|ranked| ranked.is_selected)
            .map(|ranked| &ranked.candidate)
    }

    /// Returns the other candidates, best first, each with the reason that it was not selected.
    pub fn rejected(&self) -> impl Iterator<Item = (&Candidate, &Rejection)> {
        self.candidates.iter().filter_map(|ranked| {
            let rejection = ranked.rejection.as_ref()?;
            Some((&ranked.candidate, rejection))
        })
    }

    /// Returns a context in which actions are linked to this choice whatever their names are. The
    /// link also passes to other processes in a [`Carrier`](crate::Carrier).
    pub fn context(&self) -> Context {
        let context = current_context();
        let Some(mut run) = context.get::<RunContext>().cloned() else {
            return Context(context);
        };
        run.active_choice = Some(self.decision_span);
        Context(context.with_value(run))
    }
}
