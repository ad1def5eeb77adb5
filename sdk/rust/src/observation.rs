//! Context that reaches the agent without a tool call, and the use of results.

use std::sync::Arc;

use opentelemetry::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::{SpanKind, attribute, payload};

use crate::replay::{self, Answer, Boundary};
use crate::scope::{self, Here, within, within_async};
use crate::span::{Span, named, texts};
use crate::value::to_value;

/// A document, a memory or the like that the agent is given.
#[derive(Clone)]
#[must_use]
pub struct Observation {
    source: String,
    summary: Option<String>,
    entities: Vec<String>,
    simulator: Option<Arc<dyn Fn() -> Value + Send + Sync>>,
}

struct Observing {
    span: Span,
    site: String,
    context: Context,
    here: Here,
}

impl Observation {
    /// `source` says where it comes from, and is the name that [`consume`] takes.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            summary: None,
            entities: Vec::new(),
            simulator: None,
        }
    }

    /// One line on it.
    pub fn summary(self, line: impl Into<String>) -> Self {
        Self {
            summary: Some(line.into()),
            ..self
        }
    }

    /// A record that it is about, as `system:id`.
    pub fn entity(mut self, reference: impl Into<String>) -> Self {
        self.entities.push(reference.into());
        self
    }

    /// What a replay may draw in its place, so that `blame` can measure it.
    pub fn simulator<T: Serialize>(self, simulate: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self {
            simulator: Some(Arc::new(move || to_value(&simulate()))),
            ..self
        }
    }

    /// Records what `fetch` gives. A replay gives the recorded value and does not call it.
    pub fn read<T: Serialize + DeserializeOwned>(&self, fetch: impl FnOnce() -> T) -> T {
        let (observing, answered) = self.begin();
        let value = answered
            .unwrap_or_else(|| replay::told(&observing.site, within(&observing.context, fetch)));
        self.end(observing, value)
    }

    /// As [`Observation::read`].
    pub async fn read_async<T: Serialize + DeserializeOwned>(
        &self,
        fetch: impl AsyncFnOnce() -> T,
    ) -> T {
        let (observing, answered) = self.begin();
        let value = match answered {
            Some(value) => value,
            None => replay::told(
                &observing.site,
                within_async(&observing.context, fetch).await,
            ),
        };
        self.end(observing, value)
    }

    fn begin<T: DeserializeOwned>(&self) -> (Observing, Option<T>) {
        let here = Here::or_own_run(&self.source);
        let site = here.scope.frame.next_site(&self.source);
        let span = here.start(
            SpanKind::Observation,
            named(format!("observe {}", self.source)),
            &site,
        );
        let (_, context) = here.inside(SpanKind::Observation, site.clone(), &span);
        let value = match (
            replay::ask(&site, || Boundary::Context {
                simulated: self.simulator.is_some(),
            }),
            &self.simulator,
        ) {
            (Answer::Use { value }, _) => Some(value),
            (Answer::Simulate, Some(simulate)) => {
                Some(replay::told(&site, within(&context, || simulate())))
            }
            _ => None,
        };
        let value = value.map(|value| replay::rebuild(&site, value));
        (
            Observing {
                span,
                site,
                context,
                here,
            },
            value,
        )
    }

    fn end<T: Serialize>(&self, mut observing: Observing, value: T) -> T {
        let span = &mut observing.span;
        span.set_text(attribute::OBSERVATION_SOURCE, &self.source);
        span.confide_json(payload::RESULT, &value);
        span.confide_line(attribute::RESULT_SUMMARY, self.summary.as_deref());
        span.confide(attribute::ENTITY_REFS, texts(&self.entities));
        observing
            .here
            .scope
            .agent
            .progress
            .lock()
            .observed(&self.source, span.id());
        value
    }
}

/// Records that the latest observation or successful action of this name is used. Inside a chooser or a tool it is
/// used by that step, and otherwise by the next decision or action.
pub fn consume(source: &str) {
    let Some(scope) = scope::current() else {
        return;
    };
    let mut agents = std::iter::successors(Some(&scope.agent), |agent| agent.caller.as_ref());
    let Some(id) = agents.find_map(|agent| agent.progress.lock().result_of(source)) else {
        return;
    };
    match scope.frame.kind {
        SpanKind::Decision | SpanKind::Action => {
            let mut consumed = scope.frame.consumed.lock();
            consumed.retain(|&it| it != id);
            consumed.push(id);
        }
        _ => scope.agent.progress.lock().consume_next(id),
    }
}
