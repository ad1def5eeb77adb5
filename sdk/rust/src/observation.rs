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

pub(crate) type Simulator = Arc<dyn Fn() -> Value + Send + Sync>;

/// Something that the agent is given to read, such as a document or a memory.
#[derive(Clone)]
#[must_use]
pub struct Observation {
    source: String,
    summary: Option<String>,
    entities: Vec<String>,
    simulator: Option<Simulator>,
}

/// An observation whose span has started and whose value is not yet known.
pub(crate) struct OpenObservation {
    pub(crate) span: SpanRecorder,
    pub(crate) scope: StepScope,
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
        let open = OpenObservation::start(&self.source);
        if let Some(value) = self.value_from_replay(&open) {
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
        let open = OpenObservation::start(&self.source);
        if let Some(value) = self.value_from_replay(&open) {
            return self.finish(open, value);
        }
        let value = run_in_async(&open.scope.context, fetch).await;
        replay::tell_value(open.scope.site(), &value);
        self.finish(open, value)
    }

    /// Returns the recorded or simulated value, or `None` if the app's code has to fetch it.
    fn value_from_replay<T: DeserializeOwned>(&self, open: &OpenObservation) -> Option<T> {
        match open.ask_replay(self.simulator.as_ref(), None) {
            ReplayAnswer::Use { value } => {
                Some(replay::deserialize_or_stop(open.scope.site(), value))
            }
            _ => None,
        }
    }

    fn finish<T: Serialize>(&self, mut open: OpenObservation, value: T) -> T {
        open.record_value(&self.source, &value);
        let span = &mut open.span;
        if let Some(summary) = &self.summary {
            span.set_payload_line(attribute::RESULT_SUMMARY, summary);
        }
        span.set_payload_list(attribute::ENTITY_REFS, &self.entities);
        value
    }
}

impl OpenObservation {
    pub(crate) fn start(source: &str) -> Self {
        let parent = StepParent::current_or_new_run(source);
        let site = parent.next_site(source);
        let builder = SpanBuilder::from_name(format!("observe {source}"));
        let mut span = parent.start_span(SpanKind::Observation, builder, &site);
        span.set_text(attribute::OBSERVATION_SOURCE, source);
        let scope = parent.new_scope(SpanKind::Observation, site, &span);
        Self {
            span,
            scope,
            parent,
        }
    }

    /// Asks what to do at this observation. If that is to simulate it, this runs the simulator and
    /// answers with its value.
    pub(crate) fn ask_replay(
        &self,
        simulator: Option<&Simulator>,
        query: Option<&str>,
    ) -> ReplayAnswer {
        let site = self.scope.site();
        let answer = replay::ask(site, || Boundary::Observation {
            simulated: simulator.is_some(),
            query,
        });
        if let ReplayAnswer::Simulate = answer
            && let Some(simulate) = simulator
        {
            let value = run_in(&self.scope.context, simulate.as_ref());
            replay::tell_value(site, &value);
            return ReplayAnswer::Use { value };
        }
        answer
    }

    /// Records the value that a replay gives back, and makes it the latest result of `source`.
    pub(crate) fn record_value(&mut self, source: &str, value: &impl Serialize) {
        self.span.set_payload_json(payload::RESULT, value);
        let span_id = self.span.id();
        self.parent.run.progress().add_result(source, span_id);
    }

    pub(crate) fn record_failure(&mut self, error_type: &str, message: &str) {
        self.span.set_error(error_type, message);
        self.parent.mark_step_failed();
    }
}
