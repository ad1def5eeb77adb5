//! Builds the rows of a run from its [`Shape`].
//!
//! Each child module adds the rows or columns that it is named for, as methods of [`RunBuilder`].
//! Later steps read the rows of earlier steps, so the order in [`build_run`] matters.
//!
//! Raw values become stored text only by passing through the summariser. A column whose value was
//! worked out here, and not sent, is marked as inferred.

mod actions;
mod approvals;
mod attributes;
mod call_outcomes;
mod commitments;
mod constraints;
mod decisions;
mod defined_values;
mod document_use;
mod experiments;
mod gap_set;
mod gaps;
mod influences;
mod observations;
mod overview;
mod result_use;
mod scan;
mod spans;
mod stable_digests;
mod state;
mod stopped_calls;
mod times;
mod unread;
mod unsourced_ids;

use std::cell::OnceCell;

use foldhash::HashMap;
use untaken_codec::{Records, TracePart};
use untaken_dialects::Evaluation;
use untaken_model::{GapKind, Mentions, Run, RunId};
use untaken_privacy::{Keys, Summariser, SummaryLimits, UserPhrases};

pub(crate) use self::call_outcomes::CallOutcomes;
use self::defined_values::DefinedTools;
use self::gap_set::GapSet;
pub(crate) use self::scan::scan_content;
use crate::data_flow::StoppedCallDecisions;
use crate::rules::Rules;
use crate::shape::Shape;
use crate::{mentions, notes};

/// Arguments are evidence of what the agent did, so their summaries may be larger than those of
/// results.
const ARGUMENT_LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: 8192,
    max_depth: 8,
};

const RESULT_LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: 200,
    max_depth: 2,
};

/// A run under construction. `run.actions` has one row for each of `shape.calls`, in the same
/// order, so the index of a call is also the index of its action.
struct RunBuilder<'b, 'a> {
    shape: &'b Shape<'a>,
    rules: &'b Rules,
    summariser: &'b Summariser<'b>,
    defined_tools: &'b DefinedTools<'a>,
    /// Collected only if a call has failed.
    user_phrases: OnceCell<UserPhrases>,
    call_index_by_span: HashMap<usize, usize>,
    /// Whether the run ends by waiting for a person. This is known once the approvals are added.
    is_awaiting_approval: bool,
    /// The run is one of several in its trace, and the spans above it are not its own.
    is_invocation: bool,
    stopped_call_decisions: StoppedCallDecisions<'a>,
    gaps: GapSet,
    run: Run,
}

pub(crate) fn build_run(
    run_id: RunId,
    shape: &Shape<'_>,
    records: &Records,
    evaluations: &[Evaluation<'_>],
    rules: &Rules,
    keys: &Keys,
) -> Run {
    let mut summariser = Summariser::new(keys, &rules.privacy);
    scan_content(shape, &mut summariser);
    let defined_tools = DefinedTools::new(shape);
    defined_tools.scan_arguments(shape, &mut summariser);
    untaken_dialects::search::index(records, &mut summariser, shape.arena);
    for turn in &shape.turns {
        summariser.index_response(turn.model.response_id);
    }

    let mut builder = RunBuilder::new(run_id, shape, rules, &summariser, &defined_tools);
    if let Some(part) = &records.part {
        builder.take_place_in_trace(part);
    }
    builder.add_spans();
    builder.add_actions();
    builder.add_decisions();
    builder.add_approvals();
    builder.correct_status_of_stopped_calls();
    let result_uses = builder.add_influences();
    builder.set_result_use_of_actions(&result_uses);
    builder.add_observations(&result_uses);
    builder.infer_state_summaries();
    builder.add_commitments();
    builder.add_experiments();
    builder.fill_in_overview();
    let mut run = builder.finish_with_gaps(&records.loss_gaps);
    unsourced_ids::unmark_if_sources_are_hidden(&mut run);

    let mut new_notes = notes::from_evaluations(evaluations, Some(shape), &summariser);
    new_notes.extend(notes::from_spans(shape, &summariser));
    notes::add_to_run(&mut run, new_notes);
    let hashes = summariser.into_search_hashes();
    if !hashes.is_empty() {
        run.mentions = vec![Mentions { hashes }];
    }
    if let Some(part) = &records.part {
        inherit_session_and_user(&mut run, part);
    }
    run
}

/// A run that names no session or no user has that of the spans above it, which are another run's.
fn inherit_session_and_user(run: &mut Run, part: &TracePart) {
    let mut hashes = Vec::new();
    let overview = &mut run.overview;
    for (column, above) in [
        (&mut overview.session, part.session_above),
        (&mut overview.user_id, part.user_above),
    ] {
        if column.is_none() {
            *column = above.map(Keys::pseudonym_of_hash);
            hashes.extend(above);
        }
    }
    mentions::add_to_run(run, hashes);
}

impl<'b, 'a> RunBuilder<'b, 'a> {
    fn new(
        run_id: RunId,
        shape: &'b Shape<'a>,
        rules: &'b Rules,
        summariser: &'b Summariser<'b>,
        defined_tools: &'b DefinedTools<'a>,
    ) -> Self {
        let mut call_index_by_span = HashMap::default();
        for (call_index, call) in shape.calls.iter().enumerate() {
            for span_index in call.span_indexes() {
                call_index_by_span.insert(span_index, call_index);
            }
        }
        Self {
            shape,
            rules,
            summariser,
            defined_tools,
            user_phrases: OnceCell::new(),
            call_index_by_span,
            is_awaiting_approval: false,
            is_invocation: false,
            stopped_call_decisions: HashMap::default(),
            gaps: GapSet::default(),
            run: Run {
                run_id,
                ..Run::default()
            },
        }
    }

    fn take_place_in_trace(&mut self, part: &TracePart) {
        self.run.overview.trace_id = part.trace();
        self.is_invocation = part.is_invocation;
        if part.may_lack_records {
            self.gaps.add_to_run(GapKind::Unplaced, 1);
        }
    }

    /// The index of the call that a span reports, if it reports one.
    fn call_reported_by(&self, span_index: usize) -> Option<usize> {
        self.call_index_by_span.get(&span_index).copied()
    }

    /// The index of the call that a span ran inside, with no other agent or tool in between.
    fn call_around(&self, span_index: usize) -> Option<usize> {
        let owner = self.shape.tree.nodes[span_index].owner?;
        self.call_reported_by(owner)
    }
}
