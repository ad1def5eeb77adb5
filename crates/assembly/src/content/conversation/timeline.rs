//! Puts a run's steps in the order in which they are told.
//!
//! Times decide, once they are made to agree with causes: a call follows the model call that chose
//! it, and a result comes before the model call that was shown it.

use untaken_model::Role;

use crate::shape::{Call, Shape};

/// Each holds an index into the list of the shape that it is named for.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// What a span was started with.
    Input(usize),
    Prompt(usize),
    Reply(usize),
    Call(usize),
    Result(usize),
    Retrieval(usize),
    Observation(usize),
    Choices(usize),
    /// What a span ended with.
    Answer(usize),
}

/// The order of steps that have the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Input,
    Document,
    BeforeModel,
    Model,
    AfterModel,
}

struct TimedStep {
    time: u64,
    rank: Rank,
    step: Step,
}

/// `outer_spans` are those whose input and answer are the run's own.
pub(super) fn steps(shape: &Shape<'_>, outer_spans: &[usize]) -> Vec<Step> {
    let mut timeline = Timeline {
        shape,
        steps: Vec::new(),
    };
    timeline.add_documents();
    let first_call_times = timeline.add_calls();
    timeline.add_turns(&first_call_times);
    for (position, &span_index) in outer_spans.iter().enumerate() {
        let span = &shape.spans[span_index];
        // A root's clock may differ from those of the steps below it.
        let start = if position == 0 { 0 } else { span.start };
        let is_last = position + 1 == outer_spans.len();
        let end = if is_last { u64::MAX } else { span.end };
        timeline.add(start, Rank::Input, Step::Input(span_index));
        timeline.add(end, Rank::AfterModel, Step::Answer(span_index));
    }

    // The sort is stable, so a result stays after its call, and a reply after its prompt.
    timeline.steps.sort_by_key(|timed| (timed.time, timed.rank));
    timeline.steps.iter().map(|timed| timed.step).collect()
}

struct Timeline<'s, 'a> {
    shape: &'s Shape<'a>,
    steps: Vec<TimedStep>,
}

impl Timeline<'_, '_> {
    fn add(&mut self, time: u64, rank: Rank, step: Step) {
        self.steps.push(TimedStep { time, rank, step });
    }

    fn add_documents(&mut self) {
        let shape = self.shape;
        for (index, retrieval) in shape.retrievals.all.iter().enumerate() {
            let start = shape.spans[retrieval.span_index].start;
            let mut time = shape.earliest_use(start, retrieval.end);
            if let Some(call_index) = retrieval.call_index {
                time = time.min(shape.result_available_at(&shape.calls[call_index]));
            }
            self.add(time, Rank::Document, Step::Retrieval(index));
        }
        for (index, span) in shape.spans.iter().enumerate() {
            let time = shape.earliest_use(span.start, span.end);
            if !span.choices.is_empty() {
                self.add(time, Rank::Document, Step::Choices(index));
            }
            let is_observation = span.role == Role::Observation
                && !shape.retrievals.includes_span(index)
                && !shape.repeats_mcp_read(index);
            if is_observation {
                self.add(time, Rank::Document, Step::Observation(index));
            }
        }
    }

    /// Returns, for each model call, the time of the first call that it chose.
    fn add_calls(&mut self) -> Vec<u64> {
        let shape = self.shape;
        let mut first_call_times = vec![u64::MAX; shape.turns.len()];
        for (index, call) in shape.calls.iter().enumerate() {
            let chosen_at = call.turn_index().map(|turn| shape.turn_span(turn).start);
            let shown_at = call.result_shown_at.filter(|&time| Some(time) > chosen_at);
            let deadline = shown_at.unwrap_or(u64::MAX);
            let start = self.start_of(call).min(deadline);
            let end = shape.result_available_at(call).clamp(start, deadline);
            if let Some(turn_index) = call.turn_index() {
                first_call_times[turn_index] = first_call_times[turn_index].min(start);
            }

            let is_from_history = call.span_index.is_none() && chosen_at.is_none();
            let start_rank = rank_of_call(is_from_history || start == deadline);
            let end_rank = start_rank.min(rank_of_call(end > start));
            self.add(start, start_rank, Step::Call(index));
            self.add(end, end_rank, Step::Result(index));
        }
        first_call_times
    }

    fn start_of(&self, call: &Call<'_>) -> u64 {
        let Some(turn_index) = call.turn_index() else {
            return call.start;
        };
        let turn = self.shape.turn_span(turn_index);
        match call.span_index {
            Some(_) => call.start.max(turn.start),
            None => self.shape.earliest_use(turn.start, turn.end),
        }
    }

    /// A tool may start while the reply that asks for it is still streaming.
    fn add_turns(&mut self, first_call_times: &[u64]) {
        let shape = self.shape;
        for (index, turn) in shape.turns.iter().enumerate() {
            let span = shape.turn_span(index);
            let mut replied_at = shape.earliest_use(span.start, span.end);
            if !turn.model.covers_loop {
                replied_at = replied_at.min(first_call_times[index]);
            }
            self.add(span.start, Rank::Model, Step::Prompt(index));
            self.add(replied_at, Rank::Model, Step::Reply(index));
        }
    }
}

fn rank_of_call(is_before_model: bool) -> Rank {
    if is_before_model {
        Rank::BeforeModel
    } else {
        Rank::AfterModel
    }
}
