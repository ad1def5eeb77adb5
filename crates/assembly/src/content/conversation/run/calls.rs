//! Adds the calls and their results, and what the run's data flow says about their arguments.

use std::ptr;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use untaken_conversation::{
    Block, Call, CallResult, CallState, EntryBody, MissingPart, is_altered_by_parsing,
};
use untaken_dialects::{ContentSide, MessagePart};
use untaken_model::{ActionKind, Origin};
use untaken_privacy::{CREDENTIAL_MASK, Raw, Revealer, Segment};

use super::{Place, RunWriter};
use crate::content::conversation::draft::EntryId;
use crate::content::conversation::items::{CallItem, Fingerprint, ResultItem, hash_value};
use crate::content::conversation::matching::Key;
use crate::content::conversation::sources::{CallContext, TracedArgument, write_path};
use crate::data_flow::{self, ArgumentFlow, ConsumerIndex, Source};
use crate::shape::Shape;

/// What has been added of the shape's calls.
pub(super) struct Calls {
    /// The entry of each call that has been added. Calls are added in the order of their rows.
    pub(super) entries: Vec<EntryId>,
    has_ended: Vec<bool>,

    /// The entry of each call that did not run, by its index in the shape.
    unexecuted_entries: HashMap<usize, EntryId>,
    /// The calls that did not run, by the call that the model asked for just before them.
    pub(super) followers: HashMap<usize, Vec<usize>>,
    /// The names of the agents, and the values that tools' definitions list as choices or defaults.
    listed_values: Rc<HashSet<Fingerprint>>,
}

impl Calls {
    pub(super) fn new(shape: &Shape<'_>) -> Self {
        Self {
            entries: Vec::new(),
            has_ended: vec![false; shape.calls.len()],

            unexecuted_entries: HashMap::default(),
            followers: HashMap::default(),
            listed_values: Rc::new(listed_values(shape)),
        }
    }
}

impl RunWriter<'_, '_> {
    /// Adds the call and all those before it, unless that has been done.
    pub(super) fn add_call(&mut self, call_index: usize) -> EntryId {
        while self.calls.entries.len() <= call_index {
            let next_index = self.calls.entries.len();
            self.add_next_call(next_index);
            for follower in self.calls.followers.remove(&next_index).unwrap_or_default() {
                self.add_unexecuted_call(follower);
            }
        }
        self.calls.entries[call_index]
    }

    fn add_next_call(&mut self, call_index: usize) {
        let call = &self.shape.calls[call_index];
        let tool = &call.tool;
        let arguments = if tool.is_summarised {
            Raw::NULL
        } else {
            tool.arguments
        };
        let item = self.reveal_call(tool.call_id, tool.name, arguments);
        let place = self.place_of_call(call_index);
        let id = self.add_call_item(place, &item, CallState::Attempted);
        self.draft[id].entry.agent = self.reader.revealer.text(call.agent);
        self.calls.entries.push(id);

        if let Some(position) = call.chosen_by {
            self.credit_to_turn(id, position.turn_index);
            // A history has the arguments that the model wrote, which a framework may have changed.
            let output = self.shape.turns[position.turn_index].output();
            if let Some(&MessagePart::Call {
                name, arguments, ..
            }) = output.get(position.part_index)
            {
                let asked = self.reveal_call(Raw::NULL, name, arguments.json(self.shape.arena));
                self.index
                    .add(Key::of_call(&asked.name, &asked.arguments), id);
            }
        }
        let is_cut = self
            .shape
            .call_span(call)
            .is_some_and(|span| span.is_redacted_or_truncated(ContentSide::Input));
        if (is_cut && !tool.arguments.is_map()) || (tool.lacks_arguments && arguments.is_some()) {
            self.add_missing(place, MissingPart::PartOfArguments);
        }
    }

    pub(super) fn add_unexecuted_call(&mut self, index: usize) {
        let call = &self.shape.unexecuted_calls[index];
        let item = self.reveal_call(call.call_id, call.name, call.arguments);
        let mut place = self.place_of_turn(call.turn_index);
        let decisions = &self.outcomes.stopped_call_decisions;
        if let Some(&decision_id) = decisions.get(&call.call_id).or(decisions.get(&call.name)) {
            place.span_id = decision_id;
        }
        let state = match call.stopped_by {
            Some(_) => CallState::Stopped,
            None => CallState::Requested,
        };
        let id = self.add_call_item(place, &item, state);
        self.calls.unexecuted_entries.insert(index, id);
        self.credit_to_turn(id, call.turn_index);
    }

    /// Does nothing for a model call that has not begun, which is then only shown the call.
    fn credit_to_turn(&mut self, id: EntryId, turn_index: usize) {
        let Some(model_call) = self
            .draft
            .model_calls
            .get_mut(self.first_model_call + turn_index)
        else {
            return;
        };
        model_call.call.wrote.push(id);
        let span_id = model_call.call.span_id;
        if let Some(context) = &mut self.draft[id].context {
            context.chosen_by = Some(span_id);
        }
        self.missing_replies.note_call(id, turn_index);
    }

    fn reveal_call(&self, id: Raw<'_>, name: Raw<'_>, arguments: Raw<'_>) -> CallItem {
        let revealer = self.reader.revealer;
        CallItem {
            id: revealer.text(id),
            name: revealer.text(name).unwrap_or_default(),
            arguments: revealer.value(arguments),
        }
    }

    pub(super) fn add_call_item(
        &mut self,
        place: Place,
        item: &CallItem,
        state: CallState,
    ) -> EntryId {
        let body = EntryBody::Call(Call {
            name: item.name.clone(),
            arguments: Some(item.arguments.clone()).filter(|value| !value.is_null()),
            state,
            sources: Vec::new(),
        });
        let id = self.add(place, body);
        if let Some(call_id) = &item.id {
            self.index.add(Key::of_call_id(call_id), id);
        }
        self.index
            .add(Key::of_call(&item.name, &item.arguments), id);
        if state != CallState::Retold {
            self.index.add(Key::of_tool(&item.name), id);

            self.draft[id].context = Some(CallContext::new(self.calls.listed_values.clone()));
        }
        id
    }

    /// A call that only messages show has the place of the model call around it. A sub-agent's own
    /// span is inside the call, so such a call has the place of the span above.
    fn place_of_call(&self, call_index: usize) -> Place {
        let shape = self.shape;
        let call = &shape.calls[call_index];
        let span_index = match call.span_index {
            Some(index) if shape.sub_agent_spans.contains(&index) => shape.tree.nodes[index].parent,
            Some(index) => Some(index),
            None => call.parent.and_then(|parent| shape.tree.index_of(parent)),
        };
        Place {
            span_index: span_index.or(call.span_index).unwrap_or_default(),
            span_id: call.id,
        }
    }

    /// Adds the call's result, or says that it is missing, unless that has been done.
    pub(super) fn add_result(&mut self, call_index: usize) {
        let call_entry = self.add_call(call_index);
        if std::mem::replace(&mut self.calls.has_ended[call_index], true) {
            return;
        }
        let call = &self.shape.calls[call_index];
        let place = self.place_of_call(call_index);
        let returned = if call.tool.is_summarised {
            Raw::NULL
        } else {
            call.tool.result
        };
        let is_error = self.outcomes.has_failed[call_index];
        let error = call.failure.text.or(call.failure.kind);
        let value = if is_error {
            returned.non_empty().or(error).or(returned)
        } else {
            returned
        };
        if value.is_null() {
            if call.kind != ActionKind::Handoff && !call.failure.is_interrupt {
                let mark = self.add_missing(place, MissingPart::Result);
                self.draft[call_entry].result_mark = Some(mark);
            }
            return;
        }

        let mut item = self.reveal_result(value);
        item.is_error = is_error;
        // A framework may hide the error from the model. A reader needs both.
        let is_reworded = error.is_text()
            && value.is_text()
            && !value.contains_text_of(error)
            && !error.contains_text_of(value);
        if is_error && is_reworded {
            item.content =
                json!({ "error": self.reader.revealer.value(error), "result": item.content });
        }
        let id = self.add_result_item(place, &item, Some(call_entry));
        self.draft[id].entry.agent = self.draft[call_entry].entry.agent.clone();
        if let Some(span) = self.shape.call_span(call)
            && item.media.is_empty()
            && let Some(text) = self.text_if_altered(span.sent_result, value)
        {
            self.draft[id].sent_text = Some(text);
        }
        let is_cut = self
            .shape
            .call_span(call)
            .is_some_and(|span| span.is_redacted_or_truncated(ContentSide::Output));
        if is_cut {
            self.add_missing(place, MissingPart::PartOfResult);
        }
    }

    /// The text that was sent for `value`, if parsing altered it. Credentials are masked more surely
    /// in parsed JSON, so a value that has one is left parsed.
    fn text_if_altered(&self, sent: Raw<'_>, value: Raw<'_>) -> Option<String> {
        let revealer = self.reader.revealer;
        let text = altered_json(&revealer.value(sent))?;
        let is_same = sent.parse_nested_json(self.shape.arena) == value;
        if !is_same || revealer.value(value).to_string().contains(CREDENTIAL_MASK) {
            return None;
        }
        Some(text)
    }

    /// Takes any images and files out of the value.
    fn reveal_result(&self, value: Raw<'_>) -> ResultItem {
        let mut blocks = Vec::new();
        if value.is_list() {
            blocks = self.reader.blocks_of_parts(&[MessagePart::Result {
                id: Raw::NULL,
                name: Raw::NULL,
                value,
                is_error: false,
            }]);
        }
        let media = blocks.split_off(blocks.len().min(1));
        let content = match blocks.pop() {
            Some(Block::ToolResult { content, .. }) => content,
            _ => self.reader.revealer.value(value),
        };
        ResultItem {
            id: None,
            name: None,
            content,
            media,
            is_error: false,
        }
    }

    pub(super) fn add_result_item(
        &mut self,
        place: Place,
        item: &ResultItem,
        call: Option<EntryId>,
    ) -> EntryId {
        let mut name = item.name.clone();
        if let Some(EntryBody::Call(call)) = call.map(|id| &self.draft[id].entry.body) {
            name = Some(call.name.clone());
        }
        let body = EntryBody::Result(CallResult {
            call,
            name,
            value: parse_if_json(&item.content),
            media: item.media.clone(),
            is_error: item.is_error,
        });
        let id = self.add(place, body);
        self.draft[id].sent_text = altered_json(&item.content);
        if let Some(call) = call {
            self.draft[call].result = Some(id);
            if let Some(mark) = self.draft[call].result_mark.take() {
                self.draft[mark].is_withdrawn = true;
            }
        }
        id
    }

    /// Gives each call the sources that its rows in `influences` name.
    pub(super) fn add_data_flow(&mut self) {
        let flows = data_flow::trace(self.shape, &self.outcomes.stopped_call_decisions);
        for flow in &flows.arguments {
            let entry = match flow.consumer {
                ConsumerIndex::Call(index) => self.calls.entries.get(index),
                ConsumerIndex::Unexecuted(index) => self.calls.unexecuted_entries.get(&index),
            };
            let Some(&id) = entry else {
                continue;
            };
            let traced = self.trace_argument(flow);
            let path = write_path(flow.path, self.reader.revealer);
            if let Some(context) = &mut self.draft[id].context {
                context.traced.insert(path, traced);
            }
        }
    }

    fn trace_argument(&self, flow: &ArgumentFlow<'_>) -> TracedArgument {
        let mut entries = Vec::new();
        for &source in flow.sources {
            entries.extend(match source {
                Source::Call(index) => self.draft[self.calls.entries[index]].result,
                Source::Document(document) => self.documents.get(&document).copied(),
                Source::Observation(_) | Source::Choice(_) => {
                    let span_id = source.span_id(self.shape);
                    span_id.and_then(|id| self.observations.get(&id).copied())
                }
                // These name no message in particular, so the messages are searched later.
                Source::External(_) | Source::RunInput => None,
            });
        }
        let mut sources = flow.sources.iter();
        let has_document = sources
            .clone()
            .any(|source| matches!(source, Source::Document(_)));
        let has_user = sources.any(|source| source.origin(self.shape) == Origin::User);
        TracedArgument {
            entries,
            is_capped: flow.is_capped,
            is_only_pasted: has_document && !has_user,
        }
    }
}

/// The value's text, if it is JSON in a text and parsing would alter it.
fn altered_json(value: &Value) -> Option<String> {
    let text = value.as_str()?;
    let parsed = parse_if_json(value);
    (!parsed.is_string() && is_altered_by_parsing(text, &parsed)).then(|| text.to_owned())
}

fn parse_if_json(value: &Value) -> Value {
    if let Value::String(text) = value
        && text.trim_start().starts_with(['{', '['])
        && let Ok(parsed) = serde_json::from_str(text)
    {
        return parsed;
    }
    value.clone()
}

fn listed_values(shape: &Shape<'_>) -> HashSet<Fingerprint> {
    let revealer = Revealer::default();
    let mut values = HashSet::default();
    for span in shape.spans.iter().filter(|span| span.agent.is_some()) {
        values.insert(hash_value(&revealer.value(span.agent)));
    }
    let mut previous: &[_] = &[];
    for turn in &shape.turns {
        let offered = turn.model.offered_tools;
        if ptr::eq(previous, offered) {
            continue;
        }
        previous = offered;
        for tool in offered {
            tool.schema.leaves(&mut |path, value| {
                let is_listed = match path {
                    [.., Segment::Field(key), Segment::Item(_)] => key.is("enum"),
                    [.., Segment::Field(key)] => key.is("const") || key.is("default"),
                    _ => false,
                };
                if is_listed {
                    values.insert(hash_value(&revealer.value(value)));
                }
            });
        }
    }
    values
}
