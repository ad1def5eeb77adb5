//! Works out how a run's calls ended, for a reader who needs that without the run's other rows.

use untaken_model::{RunId, Status};
use untaken_privacy::{Keys, Summariser};

use super::RunBuilder;
use super::defined_values::DefinedTools;
use crate::data_flow::StoppedCallDecisions;
use crate::rules::Rules;
use crate::shape::Shape;

pub(crate) struct CallOutcomes<'a> {
    /// For each of the shape's calls.
    pub(crate) has_failed: Vec<bool>,
    pub(crate) stopped_call_decisions: StoppedCallDecisions<'a>,
}

impl<'a> CallOutcomes<'a> {
    /// The content is not scanned first, so the rows that this builds must not leave it.
    pub(crate) fn find(shape: &Shape<'a>, rules: &Rules, keys: &Keys) -> Self {
        let summariser = Summariser::new(keys, &rules.privacy);
        let defined_tools = DefinedTools::new(shape);
        let mut builder =
            RunBuilder::new(RunId::default(), shape, rules, &summariser, &defined_tools);
        builder.add_actions();
        if !shape.unexecuted_calls.is_empty() {
            builder.add_decisions();
        }
        let actions = builder.run.actions.iter();
        Self {
            has_failed: actions
                .map(|action| action.status == Status::Failed)
                .collect(),
            stopped_call_decisions: builder.stopped_call_decisions,
        }
    }
}
