//! Infers what the agent knew when it chose each action, if the agent did not record that itself.
//!
//! The summary names the latest results and documents that had come back, with their facts:
//!
//! ```text
//! get_order (order:1042, status delivered); documents (returns.md); issue_refund failed
//! ```
//!
//! It repeats only what the other rows show, and only in brackets, so it needs no masking.

mod facts;

use std::collections::VecDeque;
use std::fmt::Write;

use foldhash::HashMap;
use untaken_model::{ApprovalStatus, Origin, SpanId, Text};

use super::RunBuilder;
use super::approvals::time_of_request;
use crate::shape::ModelTurn;

/// How many of the latest results with facts a summary names.
const MAX_NAMED_RESULTS: usize = 3;
/// A failure, or a result of which nothing was kept, says less and must not crowd those out.
const MAX_BARE_RESULTS: usize = 1;
/// Documents are named even if they are older, since they are what an agent goes by.
const MAX_NAMED_RETRIEVALS: usize = 2;
const SUMMARY_CAPACITY: usize = 256;

/// The moment at which a result became available.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    time: u64,
    /// No action before this index can have known the result.
    first_call_index: usize,
    source: Source,
}

/// An index in the run's actions or observations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Action(usize),
    Observation(usize),
}

/// The moment at which the agent chose a call.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Choice {
    calls_before: usize,
    step: Step,
    time: u64,
}

/// An index in the run's approvals or actions. A held call comes before the action that follows it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    HeldCall(usize),
    Action(usize),
}

impl RunBuilder<'_, '_> {
    /// The actions, approvals and observations must be added first.
    pub(super) fn infer_state_summaries(&mut self) {
        let choices = self.choices_without_state();
        if choices.is_empty() {
            return;
        }
        let documents = facts::documents_by_retrieval(&self.run.candidates);
        let mut arrivals = self.arrivals().into_iter().peekable();
        let mut state = AgentState::new(self.describe_inputs());

        for choice in choices {
            // When it chose a call, the agent knew only the results that had come back by then.
            let was_known = |arrival: &Arrival| {
                arrival.time <= choice.time && arrival.first_call_index <= choice.calls_before
            };
            while let Some(arrival) = arrivals.next_if(was_known) {
                self.add_to_state(arrival.source, &documents, &mut state);
            }

            match choice.step {
                Step::HeldCall(index) => {
                    self.run.approvals[index].state_summary = Some(state.summary())
                }
                Step::Action(index) => {
                    let action = &mut self.run.actions[index];
                    action.state_summary = Some(state.summary());
                    action.infer("state_summary");
                }
            }
        }
    }

    fn choices_without_state(&self) -> Vec<Choice> {
        let shape = self.shape;
        let mut choices = Vec::with_capacity(shape.calls.len());
        for (index, call) in shape.calls.iter().enumerate() {
            if self.run.actions[index].state_summary.is_none() {
                let time = match call.turn_index() {
                    Some(turn_index) => shape.turn_span(turn_index).start,
                    None => call.start,
                };
                choices.push(Choice {
                    calls_before: index,
                    step: Step::Action(index),
                    time,
                });
            }
        }
        self.add_held_calls(&mut choices);
        choices.sort_unstable();
        choices
    }

    fn add_held_calls(&self, choices: &mut Vec<Choice>) {
        if self.run.approvals.is_empty() {
            return;
        }
        let shape = self.shape;
        let spans: HashMap<SpanId, _> = shape.spans.iter().map(|span| (span.id, span)).collect();
        for (index, approval) in self.run.approvals.iter().enumerate() {
            // An answer alone says nothing of the run that made the request.
            let was_asked_here =
                approval.requested_at.is_some() || approval.status == ApprovalStatus::Requested;
            if approval.action_span_id.is_none()
                && was_asked_here
                && let Some(span) = spans.get(&approval.span_id)
            {
                choices.push(Choice {
                    calls_before: approval.after_position as usize,
                    step: Step::HeldCall(index),
                    time: self.start_of_last_turn_before(time_of_request(span)),
                });
            }
        }
    }

    /// Returns `time` itself if no model call came before it.
    fn start_of_last_turn_before(&self, time: u64) -> u64 {
        let shape = self.shape;
        let start_of = |turn: &ModelTurn<'_>| shape.spans[turn.span_index].start;
        let count = shape.turns.partition_point(|turn| start_of(turn) <= time);
        shape.turns[..count].last().map_or(time, start_of)
    }

    fn arrivals(&self) -> Vec<Arrival> {
        let shape = self.shape;
        let mut arrivals = Vec::with_capacity(shape.calls.len());
        for (index, call) in shape.calls.iter().enumerate() {
            arrivals.push(Arrival {
                time: shape.result_available_at(call),
                first_call_index: index + 1,
                source: Source::Action(index),
            });
        }
        let ends = self.ends_of_observations();
        for (index, observation) in self.run.observations.iter().enumerate() {
            if let Some(&time) = ends.get(&observation.span_id) {
                arrivals.push(Arrival {
                    time,
                    first_call_index: 0,
                    source: Source::Observation(index),
                });
            }
        }
        arrivals.sort_unstable();
        arrivals
    }

    fn ends_of_observations(&self) -> HashMap<SpanId, u64> {
        let shape = self.shape;
        let mut ends = HashMap::default();
        if self.run.observations.is_empty() {
            return ends;
        }
        for span in &shape.spans {
            ends.insert(span.id, shape.earliest_use(span.start, span.end));
        }
        for retrieval in &shape.retrievals.all {
            let span = &shape.spans[retrieval.span_index];
            // What a tool retrieves reaches the agent with the tool's result.
            let end = match retrieval.call_index {
                Some(call_index) => shape.result_available_at(&shape.calls[call_index]),
                None => shape.earliest_use(span.start, retrieval.end),
            };
            ends.insert(span.id, end);
        }
        ends
    }

    fn add_to_state(
        &self,
        source: Source,
        documents: &HashMap<SpanId, String>,
        state: &mut AgentState,
    ) {
        match source {
            Source::Action(index) => {
                if let Some(result) = facts::of_action(&self.run.actions[index]) {
                    state.add_result(result);
                }
            }
            Source::Observation(index) => {
                let observation = &self.run.observations[index];
                match documents.get(&observation.span_id) {
                    Some(names) => state.add_documents(names),
                    None => state.add_result(facts::of_observation(observation)),
                }
            }
        }
    }

    /// What the agent had before any result of this run.
    fn describe_inputs(&self) -> &'static str {
        let first_start = self
            .shape
            .turns
            .first()
            .map(|turn| self.shape.spans[turn.span_index].start);
        let has = |origin| {
            let mut inputs = self.shape.external_inputs.iter();
            inputs.any(|input| input.origin == origin && Some(input.known_at) <= first_start)
        };
        match (has(Origin::User), has(Origin::History)) {
            (true, true) => "the user's message and the results of earlier turns",
            (true, false) => "the user's message, and no result yet in this run",
            (false, true) => "the results of earlier turns",
            (false, false) => "no result yet in this run",
        }
    }
}

struct AgentState {
    inputs: &'static str,
    /// The newest first.
    results: VecDeque<String>,
    bare_results: VecDeque<String>,
    documents: VecDeque<String>,
    other_results: usize,
}

impl AgentState {
    fn new(inputs: &'static str) -> Self {
        Self {
            inputs,
            results: VecDeque::new(),
            bare_results: VecDeque::new(),
            documents: VecDeque::new(),
            other_results: 0,
        }
    }

    fn add_result(&mut self, result: String) {
        self.other_results += if result.ends_with(')') {
            push_latest(&mut self.results, result, MAX_NAMED_RESULTS)
        } else {
            push_latest(&mut self.bare_results, result, MAX_BARE_RESULTS)
        };
    }

    fn add_documents(&mut self, names: &str) {
        let documents = format!("documents ({names})");
        self.other_results += push_latest(&mut self.documents, documents, MAX_NAMED_RETRIEVALS);
    }

    fn summary(&self) -> Text {
        if self.results.is_empty() && self.bare_results.is_empty() && self.documents.is_empty() {
            return Text::const_new(self.inputs);
        }
        let mut summary = String::with_capacity(SUMMARY_CAPACITY);
        for part in self
            .results
            .iter()
            .chain(&self.documents)
            .chain(&self.bare_results)
        {
            if !summary.is_empty() {
                summary.push_str("; ");
            }
            summary.push_str(part);
        }
        // Writing to a `String` cannot fail.
        match self.other_results {
            0 => {}
            1 => summary.push_str("; 1 other result"),
            count => _ = write!(summary, "; {count} other results"),
        }
        summary.into()
    }
}

/// Puts `item` first, without a repeat, and returns how many items dropped off the end.
fn push_latest(items: &mut VecDeque<String>, item: String, limit: usize) -> usize {
    items.retain(|known| *known != item);
    items.push_front(item);
    let excess = items.len().saturating_sub(limit);
    items.truncate(limit);
    excess
}
