//! Finds the writes that name a record whose id nothing had given to the agent.
//!
//! Most ids have a source in the data flow, and cost nothing more. Any other id is looked for in
//! all else that the agent had: its instructions, its tools' definitions, and the history of earlier
//! turns. If part of that was not captured, nothing is concluded.

use std::cell::LazyCell;

use foldhash::HashMap;
use untaken_dialects::{SpanFacts, content};
use untaken_model::{Aspect, Completeness, Origin, Role, Run};
use untaken_privacy::{IdFinder, Raw, RecordReference, Segment};
use untaken_vocabulary::payload;

use super::RunBuilder;
use crate::data_flow::{ArgumentFlow, ConsumerIndex, innermost_key};
use crate::shape::{Call, ModelTurn, Shape};

/// Looking for an id takes a pass over the run, so only this many of a run's ids are looked for.
const MAX_IDS_SOUGHT: usize = 16;

/// An id in a write's arguments that has no source in the data flow.
struct UntracedId<'a> {
    key: Raw<'a>,
    reference: RecordReference<'a>,
}

impl<'a> RunBuilder<'_, 'a> {
    /// `flows` must be in the order of their calls, and then of their arguments.
    pub(super) fn mark_unsourced_ids(&mut self, flows: &[ArgumentFlow<'a>]) {
        let shape = self.shape;
        let mut verdicts: HashMap<Raw<'a>, bool> = HashMap::default();
        let whole_prompts = LazyCell::new(|| count_whole_prompts(shape));
        for (call_index, action) in self.run.actions.iter_mut().enumerate() {
            if !action.effect.is_write() {
                continue;
            }
            let call = &shape.calls[call_index];
            for UntracedId { key, reference } in untraced_ids(call, flows_of(call_index, flows)) {
                let is_known = verdicts.contains_key(&reference.id());
                if !is_known && verdicts.len() == MAX_IDS_SOUGHT {
                    break;
                }
                // An id that the agent chose is not unsourced in its later calls either.
                let is_unsourced = *verdicts.entry(reference.id()).or_insert_with(|| {
                    !reference.is_chosen_by_caller_of(&action.name)
                        && came_from_nowhere(&reference.finder(), call, shape, || *whole_prompts)
                });
                if is_unsourced {
                    action.unsourced_argument = Some(self.summariser.path(&[Segment::Field(key)]));
                    action.infer("unsourced_argument");
                    break;
                }
            }
        }
    }
}

/// Withdraws the marks if a gap may hide where an id came from. The run's gaps must be complete.
pub(super) fn unmark_if_sources_are_hidden(run: &mut Run) {
    if run
        .actions
        .iter()
        .all(|action| action.unsourced_argument.is_none())
    {
        return;
    }
    let is_incomplete = matches!(Completeness::of(run), Completeness::Incomplete(_));
    if !is_incomplete && !run.has_gap_hiding(Aspect::Sources) && !run.has_gap_hiding(Aspect::Order)
    {
        return;
    }
    for action in &mut run.actions {
        action.unsourced_argument = None;
        action
            .inferred
            .retain(|column| column != "unsourced_argument");
    }
}

pub(super) fn flows_of<'f, 'a>(
    call_index: usize,
    flows: &'f [ArgumentFlow<'a>],
) -> &'f [ArgumentFlow<'a>] {
    let index_of = |flow: &ArgumentFlow<'_>| match flow.consumer {
        ConsumerIndex::Call(index) => index,
        ConsumerIndex::Unexecuted(_) => usize::MAX,
    };
    let start = flows.partition_point(|flow| index_of(flow) < call_index);
    let end = flows.partition_point(|flow| index_of(flow) <= call_index);
    &flows[start..end]
}

fn untraced_ids<'a>(call: &Call<'a>, flows: &[ArgumentFlow<'a>]) -> Vec<UntracedId<'a>> {
    let mut flows = flows.iter().peekable();
    let mut ids = Vec::new();
    call.tool.arguments.leaves(&mut |path, value| {
        let has_source = flows.next_if(|flow| flow.path == path).is_some();
        let key = innermost_key(path);
        // The agent numbers the items of its own lists, as in `todos[0].id`.
        let is_own_item = path.len() > 1 && key.is("id");
        if !has_source
            && !is_own_item
            && let Some(reference) = RecordReference::new(key, value)
        {
            ids.push(UntracedId { key, reference });
        }
    });
    ids
}

/// True if the record shows all that the agent knew when it first used the id, and the id is not in
/// it. Later prompts do not count, because they repeat the agent's own calls.
///
/// `whole_prompts` gives [`count_whole_prompts`], which is expensive.
fn came_from_nowhere(
    id: &IdFinder,
    write: &Call<'_>,
    shape: &Shape<'_>,
    whole_prompts: impl Fn() -> usize,
) -> bool {
    let first_use = shape
        .calls
        .iter()
        .find(|call| id.is_in(call.tool.arguments));
    let first_use = first_use.unwrap_or(write);
    let turns = turns_before(first_use, shape);
    let chosen_at = match turns.last() {
        Some(turn) => shape.spans[turn.span_index].start,
        None => first_use.start,
    };

    let mut earlier_spans = shape
        .spans
        .iter()
        .take_while(|span| span.start <= chosen_at);
    let was_given = turns.iter().any(|turn| is_in_prompt(id, turn))
        || earlier_spans.any(|span| is_in_context(id, span, shape))
        || is_in_earlier_result(id, write, shape);
    !was_given
        && shows_all_that_was_known(turns, first_use, shape)
        && turns.len() <= whole_prompts()
}

/// The model calls up to the one that chose `call`.
fn turns_before<'s, 'a>(call: &Call<'_>, shape: &'s Shape<'a>) -> &'s [ModelTurn<'a>] {
    let count = match call.turn_index() {
        Some(index) => index + 1,
        None => shape
            .turns
            .partition_point(|turn| shape.spans[turn.span_index].start < call.start),
    };
    &shape.turns[..count]
}

fn is_in_prompt(id: &IdFinder, turn: &ModelTurn<'_>) -> bool {
    let model = &turn.model;
    let mut tools = model.offered_tools.iter();
    id.is_in(model.instructions)
        || id.is_in(model.input)
        || id.is_in(model.request)
        || tools.any(|tool| id.is_in(tool.description) || id.is_in(tool.schema))
}

/// What the app gave to an agent, a model or a decision, or told of its user.
fn is_in_context(id: &IdFinder, span: &SpanFacts<'_>, shape: &Shape<'_>) -> bool {
    let is_outermost = span
        .parent
        .is_none_or(|parent| shape.tree.index_of(parent).is_none());
    let has_own_input = matches!(span.role, Role::Agent | Role::Model)
        || (is_outermost && span.role == Role::Other);
    let inputs = [span.input, span.model.input, span.model.instructions];
    let state = span.payload_attributes.get(payload::STATE);
    (has_own_input && inputs.into_iter().any(|input| id.is_in(input)))
        || [span.user, span.session, span.thread, state]
            .into_iter()
            .any(|value| id.is_in(value))
}

/// A result that only repeats its own argument did not give the id.
fn is_in_earlier_result(id: &IdFinder, write: &Call<'_>, shape: &Shape<'_>) -> bool {
    let mut calls = shape.calls.iter().take_while(|call| call.id != write.id);
    let mut spans = shape
        .spans
        .iter()
        .take_while(|span| span.start <= write.start);
    let mut inputs = shape.external_inputs.iter();
    calls.any(|call| id.is_in(call.tool.result) && !id.is_in(call.tool.arguments))
        || spans.any(|span| span.role == Role::Observation && id.is_in(span.tool.result))
        || inputs.any(|input| input.known_at <= write.start && id.is_in(input.value))
}

/// Some instrumentations leave the results or the user's words out of a prompt, so each is checked
/// for itself.
fn shows_all_that_was_known(turns: &[ModelTurn<'_>], call: &Call<'_>, shape: &Shape<'_>) -> bool {
    let mut inputs = shape.external_inputs.iter();
    let mut spans = shape.spans.iter();
    let has_request = inputs.any(|input| input.origin == Origin::User)
        || spans.any(|span| span.role == Role::Agent && span.input.is_some());
    let mut earlier_calls = shape.calls.iter().take_while(|other| other.id != call.id);
    if !has_request || !earlier_calls.all(has_whole_result) {
        return false;
    }
    // A resumed run begins with a call that was chosen in an earlier trace.
    let may_be_resumed =
        !shape.turns.is_empty() || shape.spans.iter().any(|span| span.resume.is_some());
    !turns.is_empty() || !may_be_resumed
}

/// How many of the first model calls have all of their input in the record, as text.
fn count_whole_prompts(shape: &Shape<'_>) -> usize {
    let turns = shape.turns.iter();
    turns
        .take_while(|turn| has_whole_prompt(turn, shape))
        .count()
}

fn has_whole_prompt(turn: &ModelTurn<'_>, shape: &Shape<'_>) -> bool {
    let span = &shape.spans[turn.span_index];
    let input = turn.model.input.json(shape.arena);
    input.is_some()
        && content::find_continuation(span, &turn.model, shape.arena).is_none()
        && !content::has_media(input)
        && !input.has_redacted_part()
}

fn has_whole_result(call: &Call<'_>) -> bool {
    let result = call.tool.result;
    call.failure.has_failed
        || call.tool.is_handoff
        || (result.is_some() && !result.has_redacted_part())
}
