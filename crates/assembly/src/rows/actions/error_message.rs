//! Finds the message of a failed call's error, and masks it.

use bumpalo::Bump;
use untaken_model::{Origin, Text};
use untaken_privacy::{FailedCall, Raw, UserPhrases};

use crate::outcome::is_explicit_error_text;
use crate::rows::RunBuilder;
use crate::shape::{Call, Shape};

/// The keys under which an object holds its error or the error's message, the likeliest first.
#[rustfmt::skip]
const MESSAGE_KEYS: &[&str] = &[
    "error_message", "errorMessage", "error_description", "error", "errors", "message", "msg",
    "detail", "reason", "stderr", "content", "text",
];
const MAX_DEPTH: usize = 4;

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn error_message(&self, call: &Call<'a>, tool: &str) -> Option<Text> {
        let failed_call = FailedCall {
            tool,
            arguments: call.tool.arguments,
            user_phrases: self.user_phrases.get_or_init(|| user_phrases(self.shape)),
        };
        let message = find_message(call, self.shape.arena);
        self.summariser.error_message(message, failed_call)
    }
}

fn user_phrases(shape: &Shape<'_>) -> UserPhrases {
    let mut phrases = UserPhrases::default();
    for input in &shape.external_inputs {
        if input.origin == Origin::User {
            phrases.add_message(input.value);
        }
    }
    phrases
}

/// A failed span may also have a result that is not its error, such as a command's output.
fn find_message<'a>(call: &Call<'a>, arena: &'a Bump) -> Raw<'a> {
    let in_result = message_in(call.tool.result, MAX_DEPTH);
    let in_span = message_in(call.failure.text.json(arena), MAX_DEPTH);
    if is_explicit_error_text(in_result) && !is_explicit_error_text(in_span) {
        return in_result;
    }
    in_span.or(in_result)
}

fn message_in(value: Raw<'_>, depth_left: usize) -> Raw<'_> {
    if value.is_text() {
        return value.non_empty();
    }
    if depth_left == 0 {
        return Raw::NULL;
    }
    if value.is_list() {
        return message_in(value.first(), depth_left - 1);
    }
    for key in MESSAGE_KEYS {
        if let Some(child) = value.get(key).some()
            && let Some(message) = message_in(child, depth_left - 1).some()
        {
            return message;
        }
    }
    Raw::NULL
}
