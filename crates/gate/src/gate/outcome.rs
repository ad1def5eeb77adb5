//! What one run did to each rule, for a caller that keeps its own counts.

use untaken_model::SpanId;

use super::Gate;

pub struct RunOutcome {
    pub verdict: RunVerdict,
    /// True if the verdict could be another, had the gate been shown other earlier turns.
    pub depends_on_earlier_turns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunVerdict {
    NotApplicable,
    Kept,
    Undetermined,
    Broken {
        /// The first step that broke the rule, or `None` if the run as a whole did.
        span_id: Option<SpanId>,
    },
}

impl Gate {
    /// The outcomes of the one run that has been checked since the last call, in the order of the
    /// rules. The gate forgets them and still remembers the session, so its memory does not grow
    /// with the number of runs. Its final report is then of no use.
    pub fn take_outcomes(&mut self) -> Vec<RunOutcome> {
        let mut outcomes = Vec::new();
        for checker in &mut self.checkers {
            outcomes.push(checker.take_outcome());
        }
        outcomes
    }
}
