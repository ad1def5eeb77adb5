//! Records context that reaches the agent without a tool call.

use std::sync::Arc;

use opentelemetry::trace::SpanBuilder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::context::{run_in, run_in_async};
use crate::replay::{self, Boundary, ReplayAnswer};
use crate::serialize::to_json_value;
use crate::span::SpanRecorder;
use crate::step_parent::{StepParent, StepScope};

/// Something that the agent is given to read, such as a document or a memory.
#[derive(Clone)]
#[must_use]
pub struct Observation {
    source: String,
    summary: Option<String>,
    entities: Vec<String>,
    simulator: Option<Arc<dyn Fn() -> Value + Send + Sync>>,
}

/// An observation whose span has started and whose value is not yet known.
struct OpenObservation {
    span: SpanRecorder,
    scope: StepScope,
    parent: StepParent,
}

impl Observation {
    /// `source` says where the value comes from. It is also the name to pass to
    /// [`consume`](crate::consume).
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            summary: None,
            entities: Vec::new(),
            simulator: None,
        }
    }

    /// Sets a one-line summary of the value.
    pub fn summary(self, line: impl Into<String>) -> Self {
        Self {
            summary: Some(line.into()),
            ..self
        }
    }

    /// Adds a record that the value is about, as `system:id`.
    pub fn entity(mut self, reference: impl Into<String>) -> Self {
        self.entities.push(reference.into());
        self
    }

    /// Sets a function from which a replay may draw another value. With it, `untaken blame` can
    /// measure how much this observation mattered.
    pub fn simulator<T: Serialize>(self, simulate: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self {
            simulator: Some(Arc::new(move || to_json_value(&simulate()))),
            ..self
        }
    }

    /// Calls `fetch` and records its value. A replay returns the recorded value without calling it.
    pub fn read<T: Serialize + DeserializeOwned>(&self, fetch: impl FnOnce() -> T) -> T {
        let open = self.start();
        if let Some(value) = self.value_from_replay(&open.scope) {
            return self.finish(open, value);
        }
        let value = run_in(&open.scope.context, fetch);
        replay::tell_value(open.scope.site(), &value);
        self.finish(open, value)
    }

    /// The async form of [`Observation::read`].
    pub async fn read_async<T: Serialize + DeserializeOwned>(
        &self,
        fetch: impl AsyncFnOnce() -> T,
    ) -> T {
        let open = self.start();
        if let Some(value) = self.value_from_replay(&open.scope) {
            return self.finish(open, value);
        }
        let value = run_in_async(&open.scope.context, fetch).await;
        replay::tell_value(open.scope.site(), &value);
        self.finish(open, value)
    }

    fn start(&self) -> OpenObservation {
        let parent = StepParent::current_or_new_run(&self.source);
        let site = parent.next_site(&self.source);
        let builder = SpanBuilder::from_name(format!("observe {}", self.source));
        let span = parent.start_span(SpanKind::Observation, builder, &site);
        let scope = parent.new_scope(SpanKind::Observation, site, &span);
        OpenObservation {
            span,
            scope,
            parent,
        }
    }

    /// Returns the recorded or simulated value, or `None` if the app's code has to fetch it.
    fn value_from_replay<T: DeserializeOwned>(&self, scope: &StepScope) -> Option<T> {
        let site = scope.site();
        let answer = replay::ask(site, || Boundary::Observation {
            simulated: self.simulator.is_some(),
        });
        let value = match answer {
            ReplayAnswer::Use { value } => value,
            ReplayAnswer::Simulate => {
                let simulate = self.simulator.as_deref()?;
                let value = run_in(&scope.context, simulate);
                replay::tell_value(site, &value);
                value
            }
            _ => return None,
        };
        Some(replay::deserialize_or_stop(site, value))
    }

    fn finish<T: Serialize>(&self, mut open: OpenObservation, value: T) -> T {
        let span = &mut open.span;
        span.set_text(attribute::OBSERVATION_SOURCE, &self.source);
        span.set_payload_json(payload::RESULT, &value);
        if let Some(summary) = &self.summary {
            span.set_payload_line(attribute::RESULT_SUMMARY, summary);
        }
        span.set_payload_list(attribute::ENTITY_REFS, &self.entities);
        open.parent
            .run
            .progress()
            .add_result(&self.source, span.id());
        value
    }
}
