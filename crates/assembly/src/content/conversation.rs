//! Builds the conversation of a run, or of several runs of a session.

use bumpalo::Bump;
use untaken_codec::{Bundle, Records};
use untaken_conversation::{
    Block, Call, CallResult, CallState, Conversation, Entry, EntryBody, MissingPart,
};
use untaken_dialects::MessagePart;
use untaken_model::{RunId, SpanId};
use untaken_privacy::{Disclosure, Keys, Raw, Summariser};

use crate::rules::Rules;
use crate::shape::Shape;

/// Takes the runs of a session, oldest first.
pub struct ConversationBuilder<'r> {
    rules: &'r Rules,
    keys: &'r Keys,
    conversation: Conversation,
}

impl<'r> ConversationBuilder<'r> {
    pub fn new(rules: &'r Rules, keys: &'r Keys) -> Self {
        Self {
            rules,
            keys,
            conversation: Conversation::default(),
        }
    }

    pub fn add_run(&mut self, run_id: RunId, bundle: &Bundle) {
        let arena = Bump::new();
        let records = Records::new(bundle);
        let spans = untaken_dialects::translate(&records, &self.rules.dialects, &arena);
        let shape = Shape::new(spans, &arena);
        let summariser = Summariser::new(self.keys, &self.rules.privacy);
        let disclose = |value: Raw<'_>| summariser.disclose(value, Disclosure::AsSent);
        let blocks = |value: Raw<'_>| {
            let text = disclose(value).as_str().unwrap_or_default().to_owned();
            vec![Block::Text { text }]
        };

        let mut calls = shape.calls.iter().peekable();
        for turn_index in 0..=shape.turns.len() {
            let span = (turn_index < shape.turns.len()).then(|| shape.turn_span(turn_index));
            while let Some(call) =
                calls.next_if(|call| span.is_none_or(|span| call.start < span.start))
            {
                let name = disclose(call.tool.name)
                    .as_str()
                    .unwrap_or_default()
                    .to_owned();
                let result = CallResult {
                    call: Some(self.conversation.entries.len()),
                    name: Some(name.clone()),
                    value: disclose(call.tool.result),
                    is_error: call.failure.has_failed,
                };
                let body = EntryBody::Call(Call {
                    name,
                    arguments: call.tool.arguments.some().map(disclose),
                    state: CallState::Attempted,
                    sources: Vec::new(),
                });
                self.add(run_id, Some(call.id), body);
                self.add(run_id, Some(call.id), EntryBody::Result(result));
            }
            let Some(span) = span else {
                break;
            };
            let turn = &shape.turns[turn_index];
            for &part in turn.model.new_input_parts.iter().chain(turn.output()) {
                let body = match part {
                    MessagePart::UserText(text) => EntryBody::User {
                        blocks: blocks(text),
                    },
                    MessagePart::ModelText(text) => EntryBody::Reply {
                        blocks: blocks(text),
                    },
                    MessagePart::Call { .. } | MessagePart::Result { .. } => continue,
                };
                self.add(run_id, Some(span.id), body);
            }
        }
    }

    /// Adds a run whose payloads have gone.
    pub fn add_missing_run(&mut self, run_id: RunId, part: MissingPart) {
        self.add(run_id, None, EntryBody::Missing { part });
    }

    pub fn finish(self) -> Conversation {
        self.conversation
    }

    fn add(&mut self, run_id: RunId, span_id: Option<SpanId>, body: EntryBody) {
        self.conversation.entries.push(Entry {
            run_id,
            span_id,
            agent: None,
            is_history: false,
            is_nested: false,
            cuts: Vec::new(),
            body,
        });
    }
}

/// The conversation of one run.
pub fn conversation(run_id: RunId, bundle: &Bundle, rules: &Rules, keys: &Keys) -> Conversation {
    let mut builder = ConversationBuilder::new(rules, keys);
    builder.add_run(run_id, bundle);
    builder.finish()
}

/// The start of what the user said in this run, on one line and at most `max_chars` long.
pub fn first_words(
    bundle: &Bundle,
    rules: &Rules,
    keys: &Keys,
    max_chars: usize,
) -> Option<String> {
    for entry in conversation(RunId::default(), bundle, rules, keys).entries {
        if let EntryBody::User { blocks } = entry.body
            && let Some(Block::Text { text }) = blocks.first()
        {
            return Some(text.chars().take(max_chars).collect());
        }
    }
    None
}

/// Whether a run's conversation would have any content.
pub fn has_content(bundle: &Bundle, rules: &Rules, keys: &Keys) -> bool {
    conversation(RunId::default(), bundle, rules, keys).has_content()
}
