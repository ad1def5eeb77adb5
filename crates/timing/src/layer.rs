//! Measures each span from its start until its last handle is dropped, and adds up those inside it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::histograms::{observe_operation, observe_work};

/// A span that is inside no other is logged at the level `info` if it takes this long, and at `debug`
/// if not.
const SLOW: Duration = Duration::from_secs(1);
/// The one field that may hold a text: the name of an operation of the service.
const OPERATION_FIELD: &str = "operation";

pub(crate) struct TimingLayer;

struct Timing {
    name: &'static str,
    started: Instant,
    operation: Option<String>,
    counts: Vec<Count>,
    /// The spans inside this one, at any depth, by name.
    parts: BTreeMap<&'static str, Duration>,
}

struct Count {
    name: &'static str,
    value: u64,
}

/// Every other field is ignored, so that no span can bring a user's text into the log.
impl Visit for Timing {
    fn record_u64(&mut self, field: &Field, value: u64) {
        let name = field.name();
        self.counts.push(Count { name, value });
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == OPERATION_FIELD {
            self.operation = Some(value.into());
        }
    }

    fn record_debug(&mut self, _field: &Field, _value: &dyn fmt::Debug) {}
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TimingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut timing = Timing {
            name: attributes.metadata().name(),
            started: Instant::now(),
            operation: None,
            counts: Vec::new(),
            parts: BTreeMap::new(),
        };
        attributes.record(&mut timing);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(timing);
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id) else {
            return;
        };
        let Some(timing) = span.extensions_mut().remove::<Timing>() else {
            return;
        };
        let duration = timing.started.elapsed();
        match &timing.operation {
            Some(operation) => observe_operation(operation, duration),
            None => observe_work(timing.name, duration),
        }

        if let Some(parent) = span.parent() {
            if let Some(outer) = parent.extensions_mut().get_mut::<Timing>() {
                outer.add_part(&timing, duration);
            }
        } else if duration >= SLOW {
            tracing::info!(parent: None, "{}", timing.describe(duration));
        } else {
            tracing::debug!(parent: None, "{}", timing.describe(duration));
        }
    }
}

impl Timing {
    fn add_part(&mut self, inner: &Self, duration: Duration) {
        *self.parts.entry(inner.name).or_default() += duration;
        for (&name, &duration) in &inner.parts {
            *self.parts.entry(name).or_default() += duration;
        }
    }

    /// For example, `settle runs=12 took 1.250 s (settle.commit 0.200 s, settle.prepare 1.000 s)`.
    fn describe(&self, duration: Duration) -> String {
        let mut line = String::from(self.name);
        if let Some(operation) = &self.operation {
            line += &format!(" {operation}");
        }
        for Count { name, value } in &self.counts {
            line += &format!(" {name}={value}");
        }
        line += &format!(" took {:.3} s", duration.as_secs_f64());

        let mut parts = Vec::new();
        for (name, duration) in &self.parts {
            parts.push(format!("{name} {:.3} s", duration.as_secs_f64()));
        }
        if !parts.is_empty() {
            line += &format!(" ({})", parts.join(", "));
        }
        line
    }
}
