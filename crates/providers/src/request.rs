//! Writes a prompt in the form of an API, and reads that API's reply.
//!
//! [`turns`] and [`tools`] first make the prompt valid by the rules that all three APIs share. The
//! same prompt always gives the same bytes, and a longer history only adds to their end, so that a
//! provider can cache the prefix.

mod anthropic;
mod chat;
mod media;
mod parameters;
mod replies;
mod responses;
mod tools;
mod turns;

use serde_json::Value;
use untaken_conversation::Prompt;

pub use self::anthropic::ANTHROPIC_MAX_TOKENS;
use self::parameters::Parameters;
use self::tools::Tools;
use self::turns::Turn;
use crate::api::Api;
use crate::completion::Completion;
use crate::error::CallError;

/// A prompt in the form of one API.
pub struct Request {
    api: Api,
    body: Value,
    tools: Tools,
    omitted_parameters: Vec<String>,
}

/// A prompt that keeps the rules which all the APIs share.
struct ValidPrompt<'p> {
    model: &'p str,
    turns: Vec<Turn>,
    tools: &'p Tools,
}

impl Request {
    /// Fails only if the prompt names no model.
    pub fn new(api: Api, prompt: &Prompt) -> Result<Self, CallError> {
        let model = prompt.model.as_deref().filter(|name| !name.is_empty());
        let tools = Tools::new(prompt.tools.as_deref().unwrap_or_default());
        let valid = ValidPrompt {
            model: model.ok_or(CallError::NoModel)?,
            turns: turns::from_messages(&prompt.messages, &tools),
            tools: &tools,
        };
        let mut parameters = Parameters::new(&prompt.parameters, &tools);
        let body = match api {
            Api::Chat => chat::write_request(&valid, &mut parameters),
            Api::Responses => responses::write_request(&valid, &mut parameters),
            Api::Anthropic => anthropic::write_request(&valid, &mut parameters),
        };
        Ok(Self {
            api,
            body,
            omitted_parameters: parameters.into_unused_names(),
            tools,
        })
    }

    /// The JSON to post.
    pub fn body(&self) -> &Value {
        &self.body
    }

    /// The names of the prompt's parameters that this API does not take.
    pub fn omitted_parameters(&self) -> &[String] {
        &self.omitted_parameters
    }

    /// Reads the body of a successful response to this request.
    pub fn read_reply(&self, body: &Value) -> Result<Completion, CallError> {
        let reply = match self.api {
            Api::Chat => chat::read_reply(body),
            Api::Responses => responses::read_reply(body),
            Api::Anthropic => anthropic::read_reply(body),
        };
        reply
            .ok_or(CallError::Unreadable)?
            .into_completion(&self.tools)
    }
}
