//! Merges the entries of a conversation, its model calls and the steps of its runs into one list.
//!
//! The entries give the order. A step that has an entry shares that entry's row. Any other step,
//! such as a guardrail or a choice that code made, is placed among them by its time.

use std::collections::{HashMap, HashSet, VecDeque};

use untaken_conversation::{CallState, Conversation, Entry, EntryBody};
use untaken_model::{Decision, Run, RunId, SpanId, Time};

use crate::story::StoryStep;

#[derive(Clone, Copy, PartialEq)]
pub enum RowKind {
    RunStart,
    /// It holds an index into the conversation's model calls.
    ModelCall(usize),
    /// It holds an index into the conversation's entries.
    Entry(usize),
    Step,
    RunEnd,
}

pub struct Row<'v> {
    /// An index into the runs.
    pub run: usize,
    pub kind: RowKind,
    pub step: Option<StoryStep<'v>>,
    pub is_after_commitment: bool,
}

/// A run, with the steps of its story.
pub struct RunSteps<'s, 'v> {
    pub run: &'v Run,
    pub steps: &'s [StoryStep<'v>],
}

pub fn rows<'v>(runs: &[RunSteps<'_, 'v>], conversation: &'v Conversation) -> Vec<Row<'v>> {
    let mut kinds_by_run = entries_and_model_calls(conversation);
    let mut rows = Vec::new();
    for (index, source) in runs.iter().enumerate() {
        let kinds = kinds_by_run.remove(&source.run.run_id).unwrap_or_default();
        rows.extend(RunLayout::new(index, source, conversation).arrange(&kinds));
    }
    rows
}

/// A model call comes just before the first entry that it wrote.
fn entries_and_model_calls(conversation: &Conversation) -> HashMap<RunId, Vec<RowKind>> {
    let calls = &conversation.model_calls;
    let place_of = |index: usize| {
        let first_written = calls[index].wrote.iter().min();
        *first_written.unwrap_or(&calls[index].position)
    };
    let mut call_order: Vec<usize> = (0..calls.len()).collect();
    call_order.sort_by_key(|&index| place_of(index));
    let mut waiting_calls = call_order.into_iter().peekable();

    let mut kinds: HashMap<RunId, Vec<RowKind>> = HashMap::new();
    let mut add = |run_id, kind| kinds.entry(run_id).or_default().push(kind);
    for (index, entry) in conversation.entries.iter().enumerate() {
        while let Some(call) = waiting_calls.next_if(|&call| place_of(call) <= index) {
            add(calls[call].run_id, RowKind::ModelCall(call));
        }
        add(entry.run_id, RowKind::Entry(index));
    }
    for call in waiting_calls {
        add(calls[call].run_id, RowKind::ModelCall(call));
    }
    kinds
}

struct RunLayout<'l, 'v> {
    run: usize,
    source: &'l RunSteps<'l, 'v>,
    conversation: &'v Conversation,
    step_indexes: HashMap<SpanId, usize>,
    start_times: HashMap<SpanId, Time>,
    /// The indexes of the steps that need a row of their own and do not have it yet.
    waiting_steps: VecDeque<usize>,
    /// For each tool, how many of its calls that did not run have no row yet.
    held_calls: HashMap<&'v str, usize>,
    actions_seen: i64,
    is_after_commitment: bool,
    rows: Vec<Row<'v>>,
}

impl<'l, 'v> RunLayout<'l, 'v> {
    fn new(run: usize, source: &'l RunSteps<'l, 'v>, conversation: &'v Conversation) -> Self {
        let steps = source.steps.iter().enumerate();
        let spans = source.run.spans.iter();
        Self {
            run,
            source,
            conversation,
            step_indexes: steps.map(|(index, step)| (step.span_id(), index)).collect(),
            start_times: spans
                .filter_map(|span| Some((span.span_id, span.started_at?)))
                .collect(),
            waiting_steps: VecDeque::new(),
            held_calls: HashMap::new(),
            actions_seen: 0,
            is_after_commitment: false,
            rows: Vec::new(),
        }
    }

    fn arrange(mut self, kinds: &[RowKind]) -> Vec<Row<'v>> {
        let own_steps = self.match_steps(kinds);
        let matched: HashSet<usize> = own_steps.iter().flatten().copied().collect();
        let all_steps = 0..self.source.steps.len();
        self.waiting_steps = all_steps.filter(|step| !matched.contains(step)).collect();

        for &kind in kinds {
            if let Some(name) = self.held_call(kind) {
                *self.held_calls.entry(name).or_default() += 1;
            }
        }

        self.push(RowKind::RunStart, None);
        for (&kind, own_step) in kinds.iter().zip(own_steps) {
            self.place_steps_before(kind, own_step);
            let is_document = self
                .entry(kind)
                .is_some_and(|entry| matches!(entry.body, EntryBody::Document(_)));
            if is_document && own_step.is_some() {
                // A retrieval has a row of its own above its documents.
                self.push(RowKind::Step, own_step);
                self.push(kind, None);
            } else {
                self.push(kind, own_step);
            }
            self.place_approval_after(kind);
        }
        while let Some(step) = self.waiting_steps.pop_front() {
            self.push(RowKind::Step, Some(step));
        }
        self.push(RowKind::RunEnd, None);
        self.rows
    }

    fn entry(&self, kind: RowKind) -> Option<&'v Entry> {
        match kind {
            RowKind::Entry(index) => self.conversation.entries.get(index),
            _ => None,
        }
    }

    /// The tool's name, if the row is a call that did not run.
    fn held_call(&self, kind: RowKind) -> Option<&'v str> {
        match &self.entry(kind)?.body {
            EntryBody::Call(call)
                if matches!(call.state, CallState::Stopped | CallState::Requested) =>
            {
                Some(&call.name)
            }
            _ => None,
        }
    }

    fn awaits_its_call(&self, step: StoryStep<'_>) -> bool {
        let StoryStep::Approval(approval) = step else {
            return false;
        };
        let count = approval
            .action
            .as_deref()
            .and_then(|name| self.held_calls.get(name));
        count > Some(&0)
    }

    fn span_of(&self, kind: RowKind) -> Option<SpanId> {
        match kind {
            RowKind::ModelCall(index) => Some(self.conversation.model_calls[index].span_id),
            _ => self.entry(kind)?.span_id,
        }
    }

    /// Returns the index of the step that each row shows, if any. No step is given to two rows.
    fn match_steps(&self, kinds: &[RowKind]) -> Vec<Option<usize>> {
        let mut taken = HashSet::new();
        let mut steps = vec![None; kinds.len()];
        // A decision that stopped a call goes with that call, and not with the model call before it.
        let (entries, model_calls): (Vec<usize>, Vec<usize>) =
            (0..kinds.len()).partition(|&row| matches!(kinds[row], RowKind::Entry(_)));
        for row in entries.into_iter().chain(model_calls) {
            if let Some(step) = self.step_of(kinds[row])
                && taken.insert(step)
            {
                steps[row] = Some(step);
            }
        }
        steps
    }

    fn step_of(&self, kind: RowKind) -> Option<usize> {
        let index = *self.step_indexes.get(&self.span_of(kind)?)?;
        let body = self.entry(kind).map(|entry| &entry.body);
        let is_match = match self.source.steps[index] {
            StoryStep::Action(_) => matches!(body, Some(EntryBody::Call(_))),
            StoryStep::Observation(_) => matches!(body, Some(EntryBody::Document(_))),
            StoryStep::Decision(decision) => match body {
                Some(body) => matches!(body, EntryBody::Call(_)),
                None => decision.name == Decision::INFERRED_NAME,
            },
            StoryStep::Approval(_) => false,
        };
        is_match.then_some(index)
    }

    fn place_steps_before(&mut self, kind: RowKind, own_step: Option<usize>) {
        while let Some(&step) = self.waiting_steps.front() {
            let comes_first = match own_step {
                Some(own_step) => step < own_step,
                None => {
                    let step = self.source.steps[step];
                    !self.awaits_its_call(step) && self.began_before(step, kind)
                }
            };
            if !comes_first {
                return;
            }
            self.waiting_steps.pop_front();
            self.push(RowKind::Step, Some(step));
        }
    }

    /// Only a model call or a reply has a time that says when it happened. The span of a user's
    /// message is that of the first model call that saw it.
    fn began_before(&self, step: StoryStep<'_>, kind: RowKind) -> bool {
        if let Some(entry) = self.entry(kind)
            && (entry.is_history || !matches!(entry.body, EntryBody::Reply { .. }))
        {
            return false;
        }
        let span_start = self.start_times.get(&step.span_id()).copied();
        let (actions_before, step_time) = match step {
            StoryStep::Action(action) => (action.position - 1, action.started_at),
            StoryStep::Decision(decision) => (decision.after_position, decision.started_at),
            StoryStep::Observation(observation) => (observation.after_position, span_start),
            StoryStep::Approval(approval) => (
                approval.after_position,
                approval.answered_at.or(approval.requested_at),
            ),
        };
        let row_time = self
            .span_of(kind)
            .and_then(|span| self.start_times.get(&span));
        match (step_time, row_time) {
            (Some(step_time), Some(&row_time)) => {
                actions_before <= self.actions_seen && step_time < row_time
            }
            _ => actions_before < self.actions_seen,
        }
    }

    /// An approval that held a call back belongs just below that call.
    fn place_approval_after(&mut self, kind: RowKind) {
        let Some(name) = self.held_call(kind) else {
            return;
        };
        self.held_calls.entry(name).and_modify(|count| *count -= 1);
        if let Some(&step) = self.waiting_steps.front()
            && let StoryStep::Approval(approval) = self.source.steps[step]
            && approval.action.as_deref() == Some(name)
        {
            self.waiting_steps.pop_front();
            self.push(RowKind::Step, Some(step));
        }
    }

    fn push(&mut self, kind: RowKind, step_index: Option<usize>) {
        let step = step_index.map(|index| self.source.steps[index]);
        self.rows.push(Row {
            run: self.run,
            kind,
            step,
            is_after_commitment: self.is_after_commitment,
        });
        if let Some(StoryStep::Action(action)) = step {
            self.actions_seen = self.actions_seen.max(action.position);
        }
        if let Some(step) = step {
            let commitment = self.source.run.overview.commitment_span_id;
            self.is_after_commitment |= commitment == Some(step.span_id());
        }
    }
}
