//! Calls of a model.

use std::fmt::Display;

use opentelemetry::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::replay::{self, Answer, Boundary};
use crate::scope::{Here, within, within_async};
use crate::span::{Span, named};
use crate::value::to_value;
use crate::{Error, Failure, error};

type Replied<T, E> = Result<Reply<T>, Error<E>>;

/// One request to a model. The function that makes it must read the model and the instructions from here, since a
/// replay may swap them.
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
    /// The definitions of the tools that it is offered.
    pub tools: Vec<Value>,
    /// Settings such as the temperature.
    pub parameters: Map<String, Value>,
    #[serde(skip)]
    prompt_version: Option<String>,
}

/// What a model gave.
#[derive(Clone, Debug)]
pub struct Reply<T> {
    value: T,
    tokens: Option<(u32, u32)>,
}

impl<T> Reply<T> {
    /// The reply, in the form that the app goes on with.
    pub fn new(value: T) -> Self {
        Self {
            value,
            tokens: None,
        }
    }

    /// How many tokens went in and came out.
    #[must_use]
    pub fn tokens(self, input: u32, output: u32) -> Self {
        Self {
            tokens: Some((input, output)),
            ..self
        }
    }
}

struct Calling {
    span: Span,
    site: String,
    context: Context,
    here: Here,
}

fn message(role: &str, text: String) -> Value {
    json!({ "role": role, "parts": [{ "type": "text", "content": text }] })
}

impl Model {
    /// A request to this model, with no messages yet.
    pub fn new(model: impl Into<String>) -> Self {
        let (messages, tools, parameters) = Default::default();
        Self {
            model: model.into(),
            instructions: None,
            messages,
            tools,
            parameters,
            prompt_version: None,
        }
    }

    /// Sets the system prompt.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: Some(text.into()),
            ..self
        }
    }

    /// Adds a message of plain text from `user` or `assistant`.
    pub fn message(mut self, role: &str, text: impl Into<String>) -> Self {
        self.messages.push(message(role, text.into()));
        self
    }

    /// Sets the version of the prompt.
    pub fn prompt_version(self, version: impl Into<String>) -> Self {
        Self {
            prompt_version: Some(version.into()),
            ..self
        }
    }

    /// Records the request and what `send` makes of it. A replay gives the recorded reply to an unchanged request.
    pub fn call<T, E>(
        mut self,
        send: impl FnOnce(&Self) -> Result<Reply<T>, E>,
    ) -> Result<T, Error<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let (calling, answered) = self.begin();
        let result =
            answered.unwrap_or_else(|| calling.told(within(&calling.context, || send(&self))));
        calling.end(result)
    }

    /// As [`Model::call`].
    pub async fn call_async<T, E>(
        mut self,
        send: impl AsyncFnOnce(&Self) -> Result<Reply<T>, E>,
    ) -> Result<T, Error<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let (calling, answered) = self.begin();
        let result = match answered {
            Some(result) => result,
            None => calling.told(within_async(&calling.context, async || send(&self).await).await),
        };
        calling.end(result)
    }

    fn begin<T: DeserializeOwned, E: 'static>(&mut self) -> (Calling, Option<Replied<T, E>>) {
        let here = Here::or_own_run("model");
        let site = here.scope.frame.next_site("model");
        let answered = match replay::ask(&site, || Boundary::Model(self)) {
            Answer::Use { value } => Some(Ok(Reply::new(replay::rebuild(&site, value)))),
            Answer::Fail { error } => Some(Err(error.replayed())),
            Answer::Live {
                model,
                instructions,
            } => {
                model.into_iter().for_each(|model| self.model = model);
                self.instructions = instructions.or(self.instructions.take());
                None
            }
            _ => None,
        };
        let mut span = here.start(
            SpanKind::Model,
            named(format!("chat {}", self.model)),
            &site,
        );
        span.set("gen_ai.operation.name", Some("chat"));
        span.set_text("gen_ai.request.model", &self.model);
        span.set(attribute::PROMPT_VERSION, self.prompt_version.clone());
        span.confide_json(payload::INPUT_MESSAGES, &self.messages);
        span.confide_json(payload::TOOLS, &self.tools);
        span.confide_json(payload::PARAMETERS, &self.parameters);
        if let Some(text) = &self.instructions {
            span.confide_json(
                payload::INSTRUCTIONS,
                &json!([{ "type": "text", "content": text }]),
            );
        }
        let (_, context) = here.inside(SpanKind::Model, site.clone(), &span);
        (
            Calling {
                span,
                site,
                context,
                here,
            },
            answered,
        )
    }
}

/// A reply's value, and that value as the assistant's message.
fn said<T: Serialize>(reply: &Reply<T>) -> (Value, Value) {
    let value = to_value(&reply.value);
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    (value, message("assistant", text))
}

impl Calling {
    fn told<T: Serialize, E: Display + 'static>(
        &self,
        result: Result<Reply<T>, E>,
    ) -> Result<Reply<T>, Error<E>> {
        let failure = |error: &E| Failure::new(error::class_of(error), error.to_string());
        match &result {
            Ok(reply) => replay::tell_reply(&self.site, || said(reply)),
            Err(error) => replay::tell(&self.site, || Err::<(), _>(failure(error))),
        }
        result.map_err(Error::Failed)
    }

    fn end<T: Serialize, E: Display>(
        mut self,
        result: Result<Reply<T>, Error<E>>,
    ) -> Result<T, Error<E>> {
        let reply = result.inspect_err(|error| {
            self.span.fail(error::type_name::<E>(), &error.to_string());
            self.here
                .own_run
                .iter_mut()
                .for_each(|run| run.has_failed = true);
        })?;
        let (input, output) = reply.tokens.unzip();
        self.span
            .set("gen_ai.usage.input_tokens", input.map(i64::from));
        self.span
            .set("gen_ai.usage.output_tokens", output.map(i64::from));
        let (value, message) = said(&reply);
        self.span.confide_json(payload::OUTPUT_MESSAGES, &[message]);
        self.span.confide_json(payload::OUTPUT, &value);
        Ok(reply.value)
    }
}
