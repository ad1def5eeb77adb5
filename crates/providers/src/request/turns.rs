//! Arranges a prompt's messages so that every API accepts them: each call has an id of its own and
//! exactly one result, which follows it at once, and no part is empty.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;
use untaken_conversation::{Block, Message, Speaker};

use super::media::Attachment;
use super::tools::{Tools, is_name_character};

/// The longest id that Chat Completions takes.
const MAX_ID_BYTES: usize = 40;

const NO_RESULT: &str = "(no result)";
const NO_MEDIA: &str = "(an attachment that is not available)";
pub(super) const NO_MESSAGE: &str = "(no message)";

pub(super) enum Turn {
    /// The role is `system` or `developer`.
    Instructions {
        role: &'static str,
        text: String,
    },
    User(Vec<Part>),
    /// It has text, or calls, or both.
    Assistant {
        text: String,
        calls: Vec<Call>,
    },
}

pub(super) enum Part {
    Text(String),
    Attachment(Attachment),
}

pub(super) struct Call {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: Value,
    pub(super) result: String,
    pub(super) is_error: bool,
    /// The media in the result.
    pub(super) attachments: Vec<Part>,
}

impl Call {
    /// Arguments that the model did not write as JSON are sent as it wrote them.
    pub(super) fn arguments_as_text(&self) -> String {
        match &self.arguments {
            Value::Null => "{}".into(),
            Value::String(text) if text.trim().is_empty() => "{}".into(),
            arguments => as_text(arguments),
        }
    }
}

/// Returns at least one turn.
pub(super) fn from_messages(messages: &[Message], tools: &Tools) -> Vec<Turn> {
    let mut builder = TurnBuilder::default();
    for message in messages {
        builder.add_message(message, tools);
    }
    if builder.turns.is_empty() {
        builder
            .turns
            .push(Turn::User(vec![Part::Text(NO_MESSAGE.into())]));
    }
    builder.turns
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallPlace {
    turn_index: usize,
    call_index: usize,
}

/// A call of the latest reply that has no result yet.
struct OpenCall<'p> {
    place: CallPlace,
    has_id: bool,
    name: &'p str,
}

#[derive(Default)]
struct TurnBuilder<'p> {
    turns: Vec<Turn>,
    used_ids: HashSet<String>,
    /// The unanswered calls that have each recorded id. Some models use one id for every call.
    open_by_id: HashMap<&'p str, VecDeque<CallPlace>>,
    latest_calls: Vec<OpenCall<'p>>,
    /// The last turn is still being written, so a block of its speaker's joins it.
    is_turn_open: bool,
}

impl<'p> TurnBuilder<'p> {
    fn add_message(&mut self, message: &'p Message, tools: &Tools) {
        // A sender may record the calls of one reply as several messages.
        let continues_reply = message.role == Speaker::Assistant
            && self.is_turn_open
            && matches!(self.turns.last(), Some(Turn::Assistant { calls, .. }) if !calls.is_empty());
        self.is_turn_open = continues_reply;

        let mut answered = None;
        for block in &message.blocks {
            match block {
                Block::Text { text } => self.add_text(message.role, text),
                // What the model wrote in such a form is a provider's own bookkeeping.
                Block::Other { .. } | Block::Media(_) if message.role == Speaker::Assistant => {}
                Block::Other { value } => self.add_text(message.role, &as_text(value)),
                Block::Media(media) => {
                    let part = Attachment::new(media)
                        .map_or(Part::Text(NO_MEDIA.into()), Part::Attachment);
                    match answered.and_then(|place| self.call_at(place)) {
                        Some(call) => call.attachments.push(part),
                        None => self.add_user_part(part),
                    }
                }
                Block::ToolCall {
                    id,
                    name,
                    arguments,
                } => self.add_call(id.as_deref(), name, arguments, tools),
                Block::ToolResult {
                    id,
                    name,
                    content,
                    is_error,
                } => {
                    answered = self.take_open_call(id.as_deref(), name.as_deref());
                    self.add_result(answered, name.as_deref(), content, *is_error);
                }
            }
        }
    }

    fn add_text(&mut self, speaker: Speaker, new_text: &str) {
        if new_text.trim().is_empty() {
            return;
        }
        let text = new_text.to_owned();
        let open_turn = if self.is_turn_open {
            self.turns.last_mut()
        } else {
            None
        };
        match (speaker, open_turn) {
            (Speaker::User | Speaker::Tool, _) => self.add_user_part(Part::Text(text)),
            (Speaker::Assistant, Some(Turn::Assistant { text: earlier, .. }))
            | (
                Speaker::System | Speaker::Developer,
                Some(Turn::Instructions { text: earlier, .. }),
            ) => {
                if !earlier.is_empty() {
                    earlier.push('\n');
                }
                earlier.push_str(new_text);
            }
            (Speaker::Assistant, _) => self.open_turn(Turn::Assistant {
                text,
                calls: Vec::new(),
            }),
            (Speaker::System, _) => self.open_turn(Turn::Instructions {
                role: "system",
                text,
            }),
            (Speaker::Developer, _) => self.open_turn(Turn::Instructions {
                role: "developer",
                text,
            }),
        }
    }

    fn add_user_part(&mut self, part: Part) {
        match self.turns.last_mut() {
            Some(Turn::User(parts)) if self.is_turn_open => parts.push(part),
            _ => self.open_turn(Turn::User(vec![part])),
        }
    }

    fn open_turn(&mut self, turn: Turn) {
        self.turns.push(turn);
        self.is_turn_open = true;
    }

    fn add_call(
        &mut self,
        recorded_id: Option<&'p str>,
        name: &'p str,
        arguments: &Value,
        tools: &Tools,
    ) {
        if !self.is_turn_open || !matches!(self.turns.last(), Some(Turn::Assistant { .. })) {
            self.open_turn(Turn::Assistant {
                text: String::new(),
                calls: Vec::new(),
            });
        }
        let id = self.unused_id(recorded_id);
        let turn_index = self.turns.len() - 1;
        let Turn::Assistant { calls, .. } = &mut self.turns[turn_index] else {
            return;
        };
        let place = CallPlace {
            turn_index,
            call_index: calls.len(),
        };
        calls.push(Call {
            id,
            name: tools.sent_name(name),
            arguments: arguments.clone(),
            result: NO_RESULT.into(),
            is_error: false,
            attachments: Vec::new(),
        });

        if place.call_index == 0 {
            self.latest_calls.clear();
        }
        self.latest_calls.push(OpenCall {
            place,
            has_id: recorded_id.is_some(),
            name,
        });
        if let Some(recorded_id) = recorded_id {
            let places = self.open_by_id.entry(recorded_id).or_default();
            // A result that has a reused id answers the latest reply.
            if places
                .back()
                .is_some_and(|earlier| earlier.turn_index != turn_index)
            {
                places.clear();
            }
            places.push_back(place);
        }
    }

    fn unused_id(&mut self, recorded_id: Option<&str>) -> String {
        let is_valid =
            |id: &&str| (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(is_name_character);
        let mut id = recorded_id.filter(is_valid).unwrap_or_default().to_owned();
        let mut number = self.used_ids.len();
        while id.is_empty() || self.used_ids.contains(&id) {
            number += 1;
            // Mistral's models take only ids of nine letters and digits.
            id = format!("call{number:05}");
        }
        self.used_ids.insert(id.clone());
        id
    }

    /// A result goes to the call with its id. If either has no id, it goes to the first open call of
    /// the same tool, or else to the first open call.
    fn take_open_call(&mut self, id: Option<&str>, name: Option<&str>) -> Option<CallPlace> {
        let by_id = id.and_then(|id| self.open_by_id.get_mut(id)?.pop_front());
        let may_match = |call: &&OpenCall<'_>| id.is_none() || !call.has_id;
        let mut candidates = self.latest_calls.iter().filter(may_match);
        let place = by_id.or_else(|| {
            let of_same_tool = candidates.clone().find(|call| Some(call.name) == name);
            Some(of_same_tool.or(candidates.next())?.place)
        })?;
        self.latest_calls.retain(|call| call.place != place);
        Some(place)
    }

    /// A result that answers no call is told to the model as a user's text.
    fn add_result(
        &mut self,
        place: Option<CallPlace>,
        name: Option<&str>,
        content: &Value,
        is_error: bool,
    ) {
        let text = as_text(content);
        match place.and_then(|place| self.call_at(place)) {
            Some(call) => {
                call.result = text;
                call.is_error = is_error;
                self.is_turn_open = false;
            }
            None => match name {
                Some(name) => self.add_text(Speaker::User, &format!("Result of {name}:\n{text}")),
                None => self.add_text(Speaker::User, &text),
            },
        }
    }

    fn call_at(&mut self, place: CallPlace) -> Option<&mut Call> {
        match self.turns.get_mut(place.turn_index)? {
            Turn::Assistant { calls, .. } => calls.get_mut(place.call_index),
            Turn::Instructions { .. } | Turn::User(_) => None,
        }
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
