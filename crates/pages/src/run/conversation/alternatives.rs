//! Draws what a step could have been instead, as branches above its row.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};
use untaken_conversation::{CallState, Conversation, EntryBody};
use untaken_model::{Decision, RunId, SpanId};
use untaken_wording::layout::{Row, RowKind};
use untaken_wording::{DocumentLine, Story, StoryStep};

use super::ConversationView;
use crate::run::RunView;
use crate::run::route::fork;

/// What the page shows elsewhere, and so leaves out of a step's row.
#[derive(Default)]
pub(super) struct ShownElsewhere<'v> {
    /// The decisions whose candidates are those of an earlier decision on the page.
    repeated: HashSet<(RunId, SpanId)>,
    /// For each observation that has entries, the ranks of those entries.
    ranks_with_entries: HashMap<(RunId, SpanId), HashSet<Option<i64>>>,
    /// The approvals whose call, with its arguments, is in the row above.
    below_their_calls: HashSet<(RunId, SpanId)>,
    /// By retrieval and rank.
    documents: HashMap<(RunId, SpanId, Option<i64>), DocumentLine<'v>>,
}

impl<'v> ShownElsewhere<'v> {
    pub(super) fn new(runs: &[RunView<'v>], rows: &[Row<'v>], conversation: &Conversation) -> Self {
        let mut shown = Self::default();
        shown.note_entries(conversation);
        shown.note_approvals(rows, conversation);
        shown.note_decisions(runs, rows);
        shown
    }

    fn note_entries(&mut self, conversation: &Conversation) {
        for entry in &conversation.entries {
            if let (EntryBody::Document(document), Some(span)) = (&entry.body, entry.span_id) {
                let ranks = self.ranks_with_entries.entry((entry.run_id, span));
                ranks.or_default().insert(document.rank);
            }
        }
    }

    fn note_approvals(&mut self, rows: &[Row<'v>], conversation: &Conversation) {
        for (above, row) in rows.iter().zip(rows.iter().skip(1)) {
            if let Some(StoryStep::Approval(approval)) = row.step
                && let RowKind::Entry(index) = above.kind
                && let entry = &conversation.entries[index]
                && let EntryBody::Call(call) = &entry.body
                && call.state != CallState::Attempted
                && approval.action.as_deref() == Some(&call.name)
            {
                self.below_their_calls
                    .insert((entry.run_id, approval.span_id));
            }
        }
    }

    fn note_decisions(&mut self, runs: &[RunView<'v>], rows: &[Row<'v>]) {
        let mut earlier_offers = HashSet::new();
        for row in rows {
            let story = &runs[row.run].story;
            let Some(decision) = row.step.and_then(|step| decision_above(story, step)) else {
                continue;
            };
            let run_id = story.run.run_id;
            if decision.is_retrieval() {
                for line in story.describe_documents(decision) {
                    let key = (run_id, decision.decision_id, line.document.rank);
                    self.documents.insert(key, line);
                }
                continue;
            }
            let candidates = story.candidates(decision).iter();
            let mut names: Vec<&str> = candidates.map(|option| option.name.as_str()).collect();
            names.sort_unstable();
            if !earlier_offers.insert(names) {
                self.repeated.insert((run_id, decision.decision_id));
            }
        }
    }

    pub(super) fn is_below_its_call(&self, run_id: RunId, approval: SpanId) -> bool {
        self.below_their_calls.contains(&(run_id, approval))
    }

    pub(super) fn has_documents(&self, run_id: RunId, span: SpanId) -> bool {
        self.ranks_with_entries.contains_key(&(run_id, span))
    }

    pub(super) fn document(
        &self,
        run_id: RunId,
        retrieval: SpanId,
        rank: Option<i64>,
    ) -> Option<&DocumentLine<'v>> {
        self.documents.get(&(run_id, retrieval, rank))
    }
}

/// A decision that led to several actions is shown with the first of them only.
fn decision_above<'r>(story: &Story<'r>, step: StoryStep<'r>) -> Option<&'r Decision> {
    match step {
        StoryStep::Action(action) if story.first_chosen_with(action).is_some() => None,
        StoryStep::Action(action) => story.decision_of(action),
        StoryStep::Decision(decision) => Some(decision),
        StoryStep::Observation(observation) => story.retrieval_of(observation),
        StoryStep::Approval(_) => None,
    }
}

impl ConversationView<'_> {
    /// A reply in words is no step, so what a replay chose in its place is drawn at its model call.
    pub(super) fn measured_above_model_call(&self, row: &Row<'_>) -> Markup {
        let RowKind::ModelCall(index) = row.kind else {
            return Markup::default();
        };
        let story = &self.view_of(row).story;
        let span = self.reading.conversation.model_calls[index].span_id;
        let mut decisions = story.run.decisions.iter();
        match fork::render_measured(story, span) {
            Some(branches) if !decisions.any(|decision| decision.decision_id == span) => {
                html! { div.row.fork { (branches) } }
            }
            _ => Markup::default(),
        }
    }

    pub(super) fn alternatives(&self, row: &Row<'_>) -> Markup {
        let story = &self.view_of(row).story;
        let Some(decision) = row.step.and_then(|step| decision_above(story, step)) else {
            let span = row.step.map(|step| step.span_id());
            return html! {
                @if let Some(branches) = span.and_then(|span| fork::render_measured(story, span)) {
                    div.row.fork { (branches) }
                }
            };
        };
        let key = (story.run.run_id, decision.decision_id);
        let mut rejected = story.rejected_candidates(decision);
        if self.shown_elsewhere.repeated.contains(&key) {
            rejected.not_chosen.clear();
        }
        if let Some(ranks) = self.shown_elsewhere.ranks_with_entries.get(&key) {
            for documents in [&mut rejected.closed, &mut rejected.not_chosen] {
                documents.retain(|document| !ranks.contains(&document.rank));
            }
        }
        html! {
            @if let Some(branches) = fork::render_rejected(story, decision, rejected) {
                div.row.fork { (branches) }
            }
        }
    }
}
