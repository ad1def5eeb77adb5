//! Traces the values in each call's arguments back to the results and messages they came from.
//!
//! A result does not count as a source just because it came earlier or was in the prompt. One of
//! its distinctive values must reappear:
//!
//! ```text
//! user                        "Please refund order A-1042"
//! get_order("A-1042")         {"order": "A-1042", "payment": "pay_77f3"}
//! issue_refund("pay_77f3")
//! ```
//!
//! Here `A-1042` flows from the user to `get_order`, and `pay_77f3` flows from `get_order` to
//! `issue_refund`. The result of `get_order` is not a source of `A-1042`, because it only repeats
//! its own argument.
//!
//! There are three steps. The distinctive values of all arguments and replies are put in an index.
//! Each result and message is then searched once for all the indexed values. Finally each use of a
//! value is linked to the contents that held the value at the time.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use foldhash::{HashMap, HashSet};
use untaken_dialects::{MessagePart, conventions};
use untaken_model::{Origin, Role, SpanId};
use untaken_privacy::{Raw, Segment, ValueId, ValueIndex};

use crate::shape::{ModelTurn, Shape, choice_id};

/// The most sources that are listed for one value. A value with more is a constant of the domain,
/// such as a currency, and listing them all would be quadratic in the length of the run.
pub(crate) const MAX_SOURCES_PER_VALUE: usize = 32;

/// The decision that stands for each stopped call, by the call's id or else its tool's name.
pub(crate) type StoppedCallDecisions<'a> = HashMap<Raw<'a>, SpanId>;

/// Where a value came from.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// An index into [`Shape::external_inputs`].
    External(usize),
    /// The result of a call, as an index into [`Shape::calls`].
    Call(usize),
    /// An observation, as an index into [`Shape::spans`].
    Observation(usize),
    Document(DocumentSource),
    /// The option that a decision model chose, as the id of its decision.
    Choice(SpanId),
    /// The input that the run was started with. It is used only if no user's message was captured.
    RunInput,
}

/// A document that a retrieval kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DocumentSource {
    pub(crate) retrieval_index: usize,
    pub(crate) document_index: usize,
}

impl Source {
    /// The id of the action, the observation or the decision. Other sources have no span in this run.
    pub(crate) fn span_id(self, shape: &Shape<'_>) -> Option<SpanId> {
        match self {
            Self::Call(index) => Some(shape.calls[index].id),
            Self::Observation(index) => Some(shape.spans[index].id),
            Self::Document(document) => {
                let retrieval = &shape.retrievals.all[document.retrieval_index];
                Some(shape.spans[retrieval.span_index].id)
            }
            Self::Choice(decision_id) => Some(decision_id),
            Self::External(_) | Self::RunInput => None,
        }
    }

    /// The call whose result brought the value to the agent.
    fn call_index(self, shape: &Shape<'_>) -> Option<usize> {
        match self {
            Self::Call(index) => Some(index),
            Self::Document(document) => shape.retrievals.all[document.retrieval_index].call_index,
            Self::External(_) | Self::Observation(_) | Self::Choice(_) | Self::RunInput => None,
        }
    }

    /// Whether this is a document that the app put in the prompt which was sent at `sent_at`.
    fn is_pasted_into_prompt(self, sent_at: u64, shape: &Shape<'_>) -> bool {
        let Self::Document(document) = self else {
            return false;
        };
        let retrieval = &shape.retrievals.all[document.retrieval_index];
        let found = &retrieval.documents[document.document_index];
        let next_turn = shape.first_turn_after(retrieval.end);
        let is_next_prompt =
            next_turn.is_some_and(|turn| sent_at <= shape.spans[turn.span_index].start);
        retrieval.call_index.is_none() && found.in_prompt == Some(true) && is_next_prompt
    }

    pub(crate) fn origin(self, shape: &Shape<'_>) -> Origin {
        match self {
            Self::External(index) => shape.external_inputs[index].origin,
            Self::Call(_) => Origin::Action,
            Self::Observation(_) | Self::Document(_) => Origin::Observation,
            Self::Choice(_) => Origin::Decision,
            Self::RunInput => Origin::User,
        }
    }
}

/// An index into [`Shape::calls`] or [`Shape::unexecuted_calls`].
#[derive(Clone, Copy)]
pub(crate) enum ConsumerIndex {
    Call(usize),
    Unexecuted(usize),
}

/// The sources of one argument of one call.
pub(crate) struct ArgumentFlow<'a> {
    pub(crate) consumer: ConsumerIndex,
    /// The id of the call. For a call that never ran, the id of the decision that stopped it, or
    /// else of the model call that asked for it.
    pub(crate) consumer_id: SpanId,
    /// Where the argument is within the call's arguments.
    pub(crate) path: &'a [Segment<'a>],
    /// The earliest source comes first.
    pub(crate) sources: &'a [Source],
    /// Whether some sources were left out because there were too many.
    pub(crate) is_capped: bool,
}

pub(crate) struct DataFlows<'a> {
    pub(crate) arguments: Vec<ArgumentFlow<'a>>,
    /// The earliest source of each id that a model's reply quotes.
    pub(crate) quoted_in_replies: Vec<Source>,
}

impl DataFlows<'_> {
    pub(crate) fn documents_that_lent_values(&self) -> HashSet<DocumentSource> {
        let of_arguments = self.arguments.iter().flat_map(|flow| flow.sources);
        let mut documents = HashSet::default();
        for source in of_arguments.chain(&self.quoted_in_replies) {
            if let Source::Document(document) = source {
                documents.insert(*document);
            }
        }
        documents
    }
}

/// A call whose arguments are traced. It may have run, or only have been requested.
struct Consumer<'a> {
    index: ConsumerIndex,
    id: SpanId,
    arguments: Raw<'a>,
    start: u64,
    calls_before: usize,
    /// The model call whose captured output contains the request for this call.
    turn_index: Option<usize>,
}

/// An argument that has at least one distinctive value.
struct IndexedArgument<'c, 'a> {
    consumer: &'c Consumer<'a>,
    path: &'a [Segment<'a>],
    values: ArenaVec<'a, ValueId>,
}

/// An id that occurs in a model's reply.
struct QuotedId {
    value: ValueId,
    quoted_at: u64,
}

/// A result or a message that values can come from.
struct Content<'a> {
    source: Source,
    available_at: u64,
    value: Raw<'a>,
    /// For a result, the arguments of the call that gave it.
    call_arguments: Raw<'a>,
    is_from_user: bool,
}

pub(crate) fn trace<'a>(
    shape: &Shape<'a>,
    stopped_calls: &StoppedCallDecisions<'a>,
) -> DataFlows<'a> {
    let consumers = list_consumers(shape, stopped_calls);
    let mut value_index = ValueIndex::default();
    let arguments = index_arguments(&consumers, &mut value_index, shape.arena);
    let quoted_ids = index_replies(shape, &mut value_index);

    // Content that came after the last call and the last reply was not used, so it is not searched.
    let call_times = consumers.iter().map(|consumer| consumer.start);
    let reply_times = quoted_ids.iter().map(|id| id.quoted_at);
    let last_use = call_times.chain(reply_times).max().unwrap_or(0);
    let mut contents = list_contents(shape);
    contents.retain(|content| content.available_at <= last_use);

    let occurrences = Occurrences::find(contents, &value_index, shape.arena);
    let quoted_in_replies = quoted_ids
        .iter()
        .filter_map(|id| occurrences.earliest_source(id.value, id.quoted_at))
        .collect();
    DataFlows {
        arguments: trace_arguments(&arguments, &occurrences, shape),
        quoted_in_replies,
    }
}

fn list_consumers<'a>(
    shape: &Shape<'a>,
    stopped_calls: &StoppedCallDecisions<'a>,
) -> Vec<Consumer<'a>> {
    let mut consumers = Vec::with_capacity(shape.calls.len() + shape.unexecuted_calls.len());
    for (call_index, call) in shape.calls.iter().enumerate() {
        let has_captured_output =
            |&turn_index: &usize| shape.turns[turn_index].model.output_parts.is_some();
        consumers.push(Consumer {
            index: ConsumerIndex::Call(call_index),
            id: call.id,
            arguments: call.tool.arguments,
            start: call.start,
            calls_before: call_index,
            turn_index: call.turn_index().filter(has_captured_output),
        });
    }
    for (call_index, call) in shape.unexecuted_calls.iter().enumerate() {
        // A call that was refused when the run resumed was requested in another trace.
        if !requests_a_tool(&shape.turns[call.turn_index]) {
            continue;
        }
        let turn_span = shape.turn_span(call.turn_index);
        let decision_id = stopped_calls
            .get(&call.call_id)
            .or(stopped_calls.get(&call.name));
        consumers.push(Consumer {
            index: ConsumerIndex::Unexecuted(call_index),
            id: decision_id.copied().unwrap_or(turn_span.id),
            arguments: call.arguments,
            start: turn_span.start,
            calls_before: shape.count_calls_before(turn_span.start),
            turn_index: Some(call.turn_index),
        });
    }
    consumers
}

fn requests_a_tool(turn: &ModelTurn<'_>) -> bool {
    turn.output()
        .iter()
        .any(|part| matches!(part, MessagePart::Call { .. }))
}

/// Adds the distinctive values of every argument to the index.
fn index_arguments<'c, 'a>(
    consumers: &'c [Consumer<'a>],
    value_index: &mut ValueIndex,
    arena: &'a Bump,
) -> ArenaVec<'c, IndexedArgument<'c, 'a>> {
    let mut arguments = ArenaVec::new_in(arena);
    for consumer in consumers {
        consumer.arguments.leaves(&mut |path, leaf| {
            let mut values = ArenaVec::new_in(arena);
            value_index.add(innermost_key(path), leaf, &mut |value| values.push(value));
            if !values.is_empty() {
                arguments.push(IndexedArgument {
                    consumer,
                    path: arena.alloc_slice_copy(path),
                    values,
                });
            }
        });
    }
    arguments
}

/// The last field name in a path, such as `ids` in `order.ids[2]`, or null if there is none.
pub(crate) fn innermost_key<'a>(path: &[Segment<'a>]) -> Raw<'a> {
    for segment in path.iter().rev() {
        if let Segment::Field(key) = segment {
            return *key;
        }
    }
    Raw::NULL
}

/// Adds the ids that occur in the models' replies to the index.
fn index_replies(shape: &Shape<'_>, value_index: &mut ValueIndex) -> Vec<QuotedId> {
    let mut quoted_ids = Vec::new();
    for turn in &shape.turns {
        let span = &shape.spans[turn.span_index];
        // A reply can quote the result of a tool that the provider ran in the same model call.
        let ran_tool = turn
            .output()
            .iter()
            .any(|part| matches!(part, MessagePart::Result { .. }));
        let quoted_at = if ran_tool { span.end } else { span.start };
        for part in turn.output() {
            let reply = match *part {
                MessagePart::ModelText(text) => text,
                MessagePart::Call {
                    name, arguments, ..
                } if conventions::is_final_answer_tool(name) => arguments.json(shape.arena),
                _ => continue,
            };
            let mut record = |value| quoted_ids.push(QuotedId { value, quoted_at });
            reply.leaves(&mut |_, text| value_index.add_ids_in(text, &mut record));
        }
    }
    for span in shape.spans.iter().filter(|span| span.reply.is_some()) {
        let quoted_at = span.end;
        let mut record = |value| quoted_ids.push(QuotedId { value, quoted_at });
        span.reply
            .leaves(&mut |_, text| value_index.add_ids_in(text, &mut record));
    }
    quoted_ids
}

/// Everything that a value could have come from, in the order in which it became available.
fn list_contents<'a>(shape: &Shape<'a>) -> Vec<Content<'a>> {
    let mut contents = list_documents(shape);
    for (index, input) in shape.external_inputs.iter().enumerate() {
        contents.push(Content {
            source: Source::External(index),
            available_at: input.known_at,
            value: input.value,
            call_arguments: input.arguments,
            is_from_user: input.origin == Origin::User,
        });
    }
    for (index, call) in shape.calls.iter().enumerate() {
        contents.push(Content {
            source: Source::Call(index),
            available_at: shape.result_available_at(call),
            value: call.tool.result,
            call_arguments: call.tool.arguments,
            is_from_user: false,
        });
    }
    for (index, span) in shape.spans.iter().enumerate() {
        for (choice_index, choice) in span.choices.iter().enumerate() {
            contents.push(Content {
                source: Source::Choice(choice_id(span.id, choice_index)),
                available_at: span.end,
                value: choice.choice,
                call_arguments: Raw::NULL,
                is_from_user: false,
            });
        }
        if span.role == Role::Observation && !shape.retrievals.includes_span(index) {
            contents.push(Content {
                source: Source::Observation(index),
                available_at: span.end,
                value: span.tool.result,
                call_arguments: Raw::NULL,
                is_from_user: false,
            });
        }
    }
    contents.retain(|content| content.value.is_some());

    let has_user_message = contents.iter().any(|content| content.is_from_user);
    if !has_user_message
        && let Some(span) = shape.spans_top_down().find(|span| span.input.is_some())
    {
        contents.push(Content {
            source: Source::RunInput,
            available_at: span.start,
            value: span.input.parse_nested_json(shape.arena),
            call_arguments: Raw::NULL,
            is_from_user: true,
        });
    }
    contents.sort_by_key(|content| content.available_at);
    contents
}

/// A document is available no later than the result of the tool that retrieved it, so that the
/// document is the earlier source of a value that both hold.
fn list_documents<'a>(shape: &Shape<'a>) -> Vec<Content<'a>> {
    let mut contents = Vec::new();
    for (retrieval_index, retrieval) in shape.retrievals.all.iter().enumerate() {
        let call = retrieval.call_index.map(|index| &shape.calls[index]);
        let returned_at = call.map_or(u64::MAX, |call| shape.result_available_at(call));
        for (document_index, found) in retrieval.documents.iter().enumerate() {
            if found.is_dropped {
                continue;
            }
            contents.push(Content {
                source: Source::Document(DocumentSource {
                    retrieval_index,
                    document_index,
                }),
                available_at: retrieval.end.min(returned_at),
                value: found.document.record,
                call_arguments: retrieval.query,
                is_from_user: false,
            });
        }
    }
    contents
}

/// Records which contents hold each indexed value.
struct Occurrences<'a> {
    /// Sorted by the time at which each became available.
    contents: Vec<Content<'a>>,
    /// For each value, the indexes of the contents that hold it, in ascending order.
    contents_by_value: Vec<ArenaVec<'a, usize>>,
}

impl<'a> Occurrences<'a> {
    fn find(contents: Vec<Content<'a>>, value_index: &ValueIndex, arena: &'a Bump) -> Self {
        let mut contents_by_value = vec![ArenaVec::new_in(arena); value_index.count()];
        // For each value, the last content in which it was seen, so that it is recorded only once.
        let mut last_seen_in = vec![usize::MAX; value_index.count()];
        for (content_index, content) in contents.iter().enumerate() {
            // A result that repeats its own argument is not the source of that value. Marking the
            // arguments' values as already seen keeps them from being recorded below.
            value_index.find_in_message(content.call_arguments, &mut |value| {
                last_seen_in[value] = content_index;
            });

            let mut record = |value: ValueId| {
                if last_seen_in[value] != content_index {
                    last_seen_in[value] = content_index;
                    contents_by_value[value].push(content_index);
                }
            };
            if content.is_from_user {
                let message = content.value;
                message.leaves(&mut |_, text| value_index.find_in_message(text, &mut record));
            } else {
                value_index.find_in_result(content.value, &mut record);
            }
        }
        Self {
            contents,
            contents_by_value,
        }
    }

    /// The indexes of the contents that hold `value` and were available at `time`.
    fn available_at(&self, value: ValueId, time: u64) -> &[usize] {
        let holders = &self.contents_by_value[value];
        let count = holders.partition_point(|&index| self.contents[index].available_at <= time);
        &holders[..count]
    }

    fn earliest_source(&self, value: ValueId, time: u64) -> Option<Source> {
        let earliest = *self.available_at(value, time).first()?;
        Some(self.contents[earliest].source)
    }
}

/// Returns a flow for each argument that has a source.
fn trace_arguments<'a>(
    arguments: &[IndexedArgument<'_, 'a>],
    occurrences: &Occurrences<'a>,
    shape: &Shape<'a>,
) -> Vec<ArgumentFlow<'a>> {
    let mut flows = Vec::new();
    // The indexes of the contents that hold one of the current argument's values.
    let mut holders: Vec<usize> = Vec::new();
    for argument in arguments {
        let consumer = argument.consumer;
        let mut is_capped = false;
        holders.clear();
        for &value in &argument.values {
            let available = occurrences.available_at(value, consumer.start);
            if available.len() > MAX_SOURCES_PER_VALUE {
                // Keep the earliest, which is where the value first appeared, and the most recent.
                let recent_start = available.len() - (MAX_SOURCES_PER_VALUE - 1);
                holders.push(available[0]);
                holders.extend_from_slice(&available[recent_start..]);
                is_capped = true;
            } else {
                holders.extend_from_slice(available);
            }
        }
        holders.sort_unstable();
        holders.dedup();

        let sources = select_sources(&holders, &occurrences.contents, consumer, shape);
        if !sources.is_empty() {
            flows.push(ArgumentFlow {
                consumer: consumer.index,
                consumer_id: consumer.id,
                path: argument.path,
                sources,
                is_capped,
            });
        }
    }
    flows
}

/// Chooses, from the contents that hold an argument's values, those that count as its sources.
fn select_sources<'a>(
    holders: &[usize],
    contents: &[Content<'a>],
    consumer: &Consumer<'a>,
    shape: &Shape<'a>,
) -> &'a [Source] {
    let mut sources = ArenaVec::with_capacity_in(holders.len(), shape.arena);
    let mut includes_user = false;
    for &content_index in holders {
        let content = &contents[content_index];
        if let Some(call_index) = content.source.call_index(shape)
            && !could_have_seen_result(consumer, call_index, shape)
        {
            continue;
        }
        // The user is a single source, however many of their messages hold the value.
        if content.is_from_user && includes_user {
            continue;
        }
        // Apps paste documents into the user's message. What a document holds is not the user's.
        let is_pasted = content.is_from_user
            && sources
                .iter()
                .any(|source: &Source| source.is_pasted_into_prompt(content.available_at, shape));
        if is_pasted {
            continue;
        }
        includes_user |= content.is_from_user;
        sources.push(content.source);
    }
    sources.into_bump_slice()
}

/// Calls that one model call chose together cannot have used each other's results, even if they ran
/// one after the other. The exception is a tool that the provider ran while the model was replying.
fn could_have_seen_result(consumer: &Consumer<'_>, call_index: usize, shape: &Shape<'_>) -> bool {
    let call = &shape.calls[call_index];
    let chosen_together = consumer.turn_index.is_some()
        && consumer.turn_index == call.turn_index()
        && !call.is_run_by_provider;
    call_index < consumer.calls_before && !chosen_together
}
