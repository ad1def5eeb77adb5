//! Records calls of a model.

use std::fmt::Display;

use opentelemetry::trace::SpanBuilder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::context::{run_in, run_in_async};
use crate::environment::is_replaying;
use crate::error::Error;
use crate::failure::{Failure, classify_error, short_type_name};
use crate::replay::{self, Boundary, EditableRequest, ReplayAnswer};
use crate::serialize::to_json_value;
use crate::span::SpanRecorder;
use crate::step_parent::{StepParent, StepScope};

/// The name of every model call in sites, as in `support/model#1`.
const STEP_NAME: &str = "model";

type ReplyResult<T, E> = Result<Reply<T>, Error<E>>;

/// One request to a model.
///
/// The function that sends the request must read the model's id, the instructions, the messages and
/// the tools from this struct, because a replay may change them.
#[derive(Clone, Debug, Serialize)]
#[must_use]
#[non_exhaustive]
pub struct Model {
    /// The model's id.
    pub model: String,
    /// The system prompt.
    pub instructions: Option<String>,
    /// The conversation, in the form of OpenTelemetry's GenAI conventions.
    pub messages: Vec<Value>,
    /// The definitions of the tools that the model is offered.
    pub tools: Vec<Value>,
    /// Settings such as the temperature.
    pub parameters: Map<String, Value>,
    #[serde(skip)]
    prompt_version: Option<String>,
    /// How many of a replay's edits have changed this request.
    #[serde(skip)]
    edits_applied: usize,
}

/// A model's reply.
#[derive(Clone, Debug)]
pub struct Reply<T> {
    value: T,
    usage: Option<TokenUsage>,
}

#[derive(Clone, Debug)]
struct TokenUsage {
    input: u32,
    output: u32,
}

impl<T> Reply<T> {
    /// Wraps a reply. `value` is what [`Model::call`] returns to the app.
    pub fn new(value: T) -> Self {
        Self { value, usage: None }
    }

    /// Sets how many tokens the request and the reply used.
    #[must_use]
    pub fn tokens(self, input: u32, output: u32) -> Self {
        Self {
            usage: Some(TokenUsage { input, output }),
            ..self
        }
    }
}

impl Model {
    /// Creates a request to the model with this id. It has no messages yet.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            instructions: None,
            messages: Vec::new(),
            tools: Vec::new(),
            parameters: Map::new(),
            prompt_version: None,
            edits_applied: 0,
        }
    }

    /// Sets the system prompt.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: Some(text.into()),
            ..self
        }
    }

    /// Adds a message of plain text. `role` is `user` or `assistant`.
    pub fn message(mut self, role: &str, text: impl Into<String>) -> Self {
        self.messages.push(text_message(role, text.into()));
        self
    }

    /// Sets the version of the prompt.
    pub fn prompt_version(self, version: impl Into<String>) -> Self {
        Self {
            prompt_version: Some(version.into()),
            ..self
        }
    }

    /// Calls `send` with this request, and records the request and the reply. If a replay meets
    /// the same request as was recorded, it returns the recorded reply without calling `send`.
    pub fn call<T, E>(
        mut self,
        send: impl FnOnce(&Self) -> Result<Reply<T>, E>,
    ) -> Result<T, Error<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let parent = StepParent::current_or_new_run(STEP_NAME);
        let site = parent.next_site(STEP_NAME);
        let replayed = self.ask_replay(&site);
        let call = OpenModelCall::start(&self, parent, site);
        if let Some(result) = replayed {
            return call.finish(result);
        }
        let result = run_in(&call.scope.context, || send(&self));
        call.finish_live(result)
    }

    /// The async form of [`Model::call`].
    pub async fn call_async<T, E>(
        mut self,
        send: impl AsyncFnOnce(&Self) -> Result<Reply<T>, E>,
    ) -> Result<T, Error<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let parent = StepParent::current_or_new_run(STEP_NAME);
        let site = parent.next_site(STEP_NAME);
        let replayed = self.ask_replay(&site);
        let call = OpenModelCall::start(&self, parent, site);
        if let Some(result) = replayed {
            return call.finish(result);
        }
        let result = run_in_async(&call.scope.context, async || send(&self).await).await;
        call.finish_live(result)
    }

    /// Returns the result that a replay supplies, or `None` if the request has to be sent. In that
    /// case the replay may have changed this request.
    fn ask_replay<T: DeserializeOwned, E: 'static>(
        &mut self,
        site: &str,
    ) -> Option<ReplyResult<T, E>> {
        let answer = replay::ask(site, || Boundary::Model {
            model: &self.model,
            instructions: self.instructions.as_deref(),
            messages: &self.messages,
            tools: &self.tools,
            parameters: &self.parameters,
        });
        match answer {
            ReplayAnswer::Use { value } => {
                let reply = Reply::new(replay::deserialize_or_stop(site, value));
                Some(Ok(reply))
            }
            ReplayAnswer::Fail { error } => Some(Err(Error::from_replayed(error))),
            ReplayAnswer::Live {
                model,
                instructions,
                edits,
            } => {
                if let Some(model) = model {
                    self.model = model;
                }
                if instructions.is_some() {
                    self.instructions = instructions;
                }
                let mut request = EditableRequest {
                    instructions: self.instructions.as_mut(),
                    messages: &mut self.messages,
                    tools: &mut self.tools,
                };
                self.edits_applied = request.apply(&edits);
                None
            }
            _ => None,
        }
    }
}

/// A model call whose span has started and whose result is not yet known.
struct OpenModelCall {
    span: SpanRecorder,
    scope: StepScope,
    parent: StepParent,
    edits_applied: usize,
}

impl OpenModelCall {
    fn start(request: &Model, parent: StepParent, site: String) -> Self {
        let builder = SpanBuilder::from_name(format!("chat {}", request.model));
        let mut span = parent.start_span(SpanKind::Model, builder, &site);
        span.set("gen_ai.operation.name", "chat");
        span.set_text("gen_ai.request.model", &request.model);
        if let Some(version) = &request.prompt_version {
            span.set_text(attribute::PROMPT_VERSION, version);
        }
        span.set_payload_json(payload::INPUT_MESSAGES, &request.messages);
        span.set_payload_json(payload::TOOLS, &request.tools);
        span.set_payload_json(payload::PARAMETERS, &request.parameters);
        if let Some(instructions) = &request.instructions {
            let parts = json!([{ "type": "text", "content": instructions }]);
            span.set_payload_json(payload::INSTRUCTIONS, &parts);
        }
        let scope = parent.new_scope(SpanKind::Model, site, &span);
        Self {
            span,
            scope,
            parent,
            edits_applied: request.edits_applied,
        }
    }

    /// Finishes a call that the app's own code has made.
    fn finish_live<T: Serialize, E: Display + 'static>(
        self,
        result: Result<Reply<T>, E>,
    ) -> Result<T, Error<E>> {
        if is_replaying() {
            self.tell_replay(&result);
        }
        self.finish(result.map_err(Error::Failed))
    }

    fn tell_replay<T: Serialize, E: Display + 'static>(&self, result: &Result<Reply<T>, E>) {
        let outcome = match result {
            Ok(reply) => {
                let value = to_json_value(&reply.value);
                json!({ "value": value, "messages": [assistant_message(&value)] })
            }
            Err(error) => {
                let failure = Failure::new(classify_error(error), error.to_string());
                json!({ "error": failure })
            }
        };
        replay::tell_model_outcome(self.scope.site(), outcome, self.edits_applied);
    }

    fn finish<T: Serialize, E: Display>(
        mut self,
        result: ReplyResult<T, E>,
    ) -> Result<T, Error<E>> {
        match result {
            Ok(reply) => {
                self.record_reply(&reply);
                Ok(reply.value)
            }
            Err(error) => {
                self.span
                    .set_error(short_type_name::<E>(), &error.to_string());
                self.parent.mark_step_failed();
                Err(error)
            }
        }
    }

    fn record_reply<T: Serialize>(&mut self, reply: &Reply<T>) {
        let span = &mut self.span;
        if let Some(usage) = &reply.usage {
            span.set("gen_ai.usage.input_tokens", i64::from(usage.input));
            span.set("gen_ai.usage.output_tokens", i64::from(usage.output));
        }
        let value = to_json_value(&reply.value);
        span.set_payload_json(payload::OUTPUT_MESSAGES, &[assistant_message(&value)]);
        span.set_payload_json(payload::OUTPUT, &value);
    }
}

/// Presents a reply as a message. A reply that is not a string is written as JSON text.
fn assistant_message(reply: &Value) -> Value {
    let text = match reply {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    text_message("assistant", text)
}

/// Builds a message in the form of the GenAI conventions.
fn text_message(role: &str, text: String) -> Value {
    json!({ "role": role, "parts": [{ "type": "text", "content": text }] })
}
