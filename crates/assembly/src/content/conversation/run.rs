//! Adds the entries of one run to a conversation, step by step.
//!
//! The child modules each add one kind of step, as methods of [`RunWriter`].

mod calls;
mod documents;
mod outer;
mod prompts;
mod replies;
mod retellings;

use foldhash::HashMap;
use untaken_conversation::{Entry, EntryBody, MissingPart};
use untaken_model::{RunId, SpanId};

use self::calls::Calls;
use self::prompts::Prompts;
use self::replies::MissingReplies;
use super::draft::{Draft, EntryId, Scope};
use super::items::TextItem;
use super::matching::{EntryIndex, Key};
use super::own_values::outer_spans;
use super::timeline::{self, Step};
use crate::content::reader::ContentReader;
use crate::data_flow::DocumentSource;
use crate::rows::CallOutcomes;
use crate::shape::Shape;

/// Whose entry it is, and which row it belongs to.
#[derive(Clone, Copy)]
struct Place {
    /// The span whose agent and scope the entry has.
    span_index: usize,
    span_id: SpanId,
}

pub(super) struct RunWriter<'w, 'a> {
    run_id: RunId,
    shape: &'w Shape<'a>,
    reader: &'w ContentReader<'w, 'a>,
    outcomes: &'w CallOutcomes<'a>,
    draft: &'w mut Draft,
    index: &'w mut EntryIndex,
    first_entry: EntryId,
    first_model_call: usize,
    /// For each span, the span of the sub-agent or the tool that it ran in.
    host_spans: Vec<Option<usize>>,
    calls: Calls,
    prompts: Prompts<'w, 'a>,
    missing_replies: MissingReplies,
    /// The entry for what the run was started with, until a prompt has been compared with it.
    own_input: Option<outer::OwnInput>,
    has_own_input: bool,
    documents: HashMap<DocumentSource, EntryId>,
    /// The entries of observations and of decision models' choices, by their ids.
    observations: HashMap<SpanId, EntryId>,
}

impl<'w, 'a> RunWriter<'w, 'a> {
    pub(super) fn new(
        run_id: RunId,
        reader: &'w ContentReader<'w, 'a>,
        outcomes: &'w CallOutcomes<'a>,
        draft: &'w mut Draft,
        index: &'w mut EntryIndex,
    ) -> Self {
        let shape = reader.shape;
        Self {
            run_id,
            shape,
            reader,
            outcomes,
            first_entry: draft.next_id(),
            first_model_call: draft.model_calls.len(),
            draft,
            index,
            host_spans: host_spans(shape),
            calls: Calls::new(shape),
            prompts: Prompts::new(reader),
            missing_replies: MissingReplies::default(),
            own_input: None,
            has_own_input: false,
            documents: HashMap::default(),
            observations: HashMap::default(),
        }
    }

    pub(super) fn write(mut self) {
        for step in timeline::steps(self.shape, &outer_spans(self.shape)) {
            match step {
                Step::Input(span_index) => self.add_own_input(span_index),
                Step::Prompt(turn_index) => self.add_prompt(turn_index),
                Step::Reply(turn_index) => self.add_reply(turn_index),
                Step::Call(call_index) => _ = self.add_call(call_index),
                Step::Result(call_index) => self.add_result(call_index),
                Step::Retrieval(index) => self.add_retrieval(index),
                Step::Observation(span_index) => self.add_observation(span_index),
                Step::Choices(span_index) => self.add_choices(span_index),
                Step::Answer(span_index) => self.add_own_answer(span_index),
            }
        }
        self.add_last_messages();
        self.add_data_flow();
    }

    fn place_of_span(&self, span_index: usize) -> Place {
        Place {
            span_index,
            span_id: self.shape.spans[span_index].id,
        }
    }

    fn place_of_turn(&self, turn_index: usize) -> Place {
        self.place_of_span(self.shape.turns[turn_index].span_index)
    }

    fn scope_of(&self, place: Place) -> Scope {
        Scope {
            run_start: self.first_entry,
            host_span: self.host_spans[place.span_index],
        }
    }

    fn agent_of(&self, place: Place) -> Option<String> {
        let agent = self.shape.tree.nodes[place.span_index].agent;
        self.reader.revealer.text(agent)
    }

    fn add(&mut self, place: Place, body: EntryBody) -> EntryId {
        let scope = self.scope_of(place);
        let entry = Entry {
            span_id: Some(place.span_id),
            agent: self.agent_of(place),
            is_nested: scope.host_span.is_some(),
            ..Entry::new(self.run_id, body)
        };
        self.draft.add(entry, scope)
    }

    fn add_text(&mut self, place: Place, text: &TextItem) -> EntryId {
        let id = self.add(place, text.to_entry_body());
        self.index.add(Key::of_text(text), id);
        id
    }

    fn add_missing(&mut self, place: Place, part: MissingPart) -> EntryId {
        self.add(place, EntryBody::Missing { part })
    }
}

fn host_spans(shape: &Shape<'_>) -> Vec<Option<usize>> {
    let mut hosts = vec![None; shape.spans.len()];
    for &index in &shape.tree.top_down {
        let node = &shape.tree.nodes[index];
        let inherited = node.parent.and_then(|parent| hosts[parent]);
        let is_sub_agent = shape.sub_agent_spans.contains(&index);
        // Spans are in order of their start, so the later of two ancestors is the nearer.
        hosts[index] = is_sub_agent
            .then_some(index)
            .or(inherited.max(node.enclosing_tool));
    }
    hosts
}
