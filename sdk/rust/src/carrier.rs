//! A run's context on its way to another thread, task or process.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use opentelemetry::KeyValue;
use opentelemetry::baggage::{Baggage, BaggageExt};
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry::trace::{SpanId, TraceContextExt};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use untaken_vocabulary::{SpanKind, attribute};

use crate::scope::{self, Agent, Frame, Scope};

const KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];
const RUN_ID: &str = "untaken.run_id";
const DECISION: &str = "untaken.decision";

fn propagator() -> impl TextMapPropagator {
    TextMapCompositePropagator::new(vec![
        Box::new(TraceContextPropagator::new()),
        Box::new(BaggagePropagator::new()),
    ])
}

/// The current run's id, in hex, as the SQL tables have it.
pub fn run_id() -> Option<String> {
    scope::current().map(|scope| scope.frame.span.trace_id().to_string())
}

/// The current place in a run, for another thread or task of this process.
///
/// ```
/// # fn search() {}
/// // Wrong: a new thread is in no run, so `search` is recorded as a run of its own.
/// std::thread::spawn(|| search());
///
/// // Right.
/// let context = untaken_sdk::Context::current();
/// std::thread::spawn(move || context.run(search));
/// ```
#[derive(Clone, Debug)]
pub struct Context(pub(crate) opentelemetry::Context);

impl Context {
    /// Where the calling code is.
    pub fn current() -> Self {
        Self(scope::current_context())
    }

    /// Runs `work` there.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        scope::within(&self.0, work)
    }

    /// Polls `future` there, as in `tokio::spawn(Context::current().bind(task))`.
    pub fn bind<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        opentelemetry::context::FutureExt::with_context(future, self.0)
    }
}

/// The current place in a run, for another process: HTTP headers, a message's fields or MCP's `_meta`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, serde_json::Value>")]
pub struct Carrier(BTreeMap<String, String>);

impl Carrier {
    /// Where the calling code is. Make one for each hop.
    pub fn current() -> Self {
        let mut context = scope::current_context();
        if let Some(Scope { frame, choice, .. }) = context.get::<Scope>().cloned() {
            if context.span().span_context().trace_id() != frame.span.trace_id() {
                context = context.with_remote_span_context(frame.span.clone());
            }
            let entries = [
                (attribute::SITE, Some(frame.next_site("hop"))),
                (DECISION, choice.map(|id| id.to_string())),
            ];
            context = with_entries(&context, entries);
        }
        let mut entries = HashMap::new();
        propagator().inject_context(&context, &mut entries);
        entries.into_iter().collect()
    }

    /// Its entries, as headers.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Its entries, for [`Command::envs`](std::process::Command::envs). A child that has an SDK reads them by itself.
    pub fn environment(&self) -> impl Iterator<Item = (String, &str)> {
        // An empty one hides what this process was started with.
        KEYS.into_iter().map(|key| {
            (
                key.to_uppercase(),
                self.0.get(key).map_or("", String::as_str),
            )
        })
    }

    /// The place that it describes. One that is broken or empty is in no run.
    pub fn context(&self) -> Context {
        let entries: HashMap<_, _> = self.0.clone().into_iter().collect();
        let context = propagator().extract_with_context(&opentelemetry::Context::new(), &entries);
        let (span, entry) = (context.span().span_context().clone(), |key| {
            context.baggage().get(key).map(|it| it.as_str())
        });
        if !span.is_valid() || entry(RUN_ID) != Some(&span.trace_id().to_string()) {
            return Context(context);
        }
        // Stock HTTP instrumentation passes on the run's id and no site.
        let site = entry(attribute::SITE).unwrap_or("hop").to_owned();
        let choice = entry(DECISION).and_then(|id| SpanId::from_hex(id).ok());
        let workflow = site.split('/').next().unwrap_or_default().into();
        let (run_span, frame) = (
            span.span_id(),
            Arc::new(Frame::new(SpanKind::Run, site, span)),
        );
        let agent = Agent {
            workflow,
            run_span,
            policy: None,
            asker: None,
            progress: Mutex::default(),
            top: frame.clone(),
            caller: None,
        };
        let context = with_entries(&context, [(attribute::SITE, None), (DECISION, None)]);
        Context(context.with_value(Scope {
            agent: Arc::new(agent),
            frame,
            choice,
        }))
    }
}

/// Takes the keys that it knows, in any case, and leaves the rest.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Carrier {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries
            .into_iter()
            .map(|(key, value)| (key.as_ref().to_lowercase(), value.as_ref().to_owned()));
        let mut fields = BTreeMap::<String, String>::new();
        for (key, value) in
            entries.filter(|(key, value)| KEYS.contains(&key.as_str()) && !value.is_empty())
        {
            // `baggage` and `tracestate` are lists, which may come as several headers.
            let earlier = fields.remove(&key).filter(|_| key != "traceparent");
            fields.insert(
                key,
                earlier
                    .into_iter()
                    .chain([value])
                    .collect::<Vec<_>>()
                    .join(","),
            );
        }
        Self(fields)
    }
}

impl From<BTreeMap<String, serde_json::Value>> for Carrier {
    fn from(fields: BTreeMap<String, serde_json::Value>) -> Self {
        fields
            .iter()
            .filter_map(|(key, value)| Some((key, value.as_str()?)))
            .collect()
    }
}

/// The run that this process was started in, for a thread that is in no trace of its own.
pub(crate) fn inherited(current: &opentelemetry::Context) -> Option<opentelemetry::Context> {
    static INHERITED: LazyLock<Context> = LazyLock::new(|| {
        let entries = KEYS
            .into_iter()
            .filter_map(|key| Some((key, std::env::var(key.to_uppercase()).ok()?)));
        entries.collect::<Carrier>().context()
    });
    (!current.has_active_span() && INHERITED.0.get::<Scope>().is_some())
        .then(|| INHERITED.0.clone())
}

pub(crate) fn with_run_id(context: &opentelemetry::Context) -> opentelemetry::Context {
    with_entries(
        context,
        [(
            RUN_ID,
            Some(context.span().span_context().trace_id().to_string()),
        )],
    )
}

/// Sets or removes some entries of the baggage, and keeps the app's own.
fn with_entries<const N: usize>(
    context: &opentelemetry::Context,
    entries: [(&'static str, Option<String>); N],
) -> opentelemetry::Context {
    // Baggage refuses what is past its limits, so the run's entries go in before the app's.
    let mut baggage = Baggage::from_iter(
        entries
            .iter()
            .filter_map(|(key, value)| Some(KeyValue::new(*key, value.clone()?))),
    );
    let mut others = Vec::from_iter(
        context
            .baggage()
            .iter()
            .filter(|(key, _)| entries.iter().all(|it| it.0 != key.as_str())),
    );
    others.sort_by_key(|(key, _)| (!key.as_str().starts_with("untaken."), key.as_str()));
    for (key, (value, metadata)) in others {
        baggage.insert_with_metadata(key.clone(), value.clone(), metadata.clone());
    }
    context.with_baggage(baggage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_headers_are_one_list() {
        let carrier = Carrier::from_iter([("baggage", "a=1"), ("Baggage", "b=2")]);
        assert_eq!(carrier.0["baggage"], "a=1,b=2");
    }

    #[test]
    fn full_baggage_still_carries_the_run() {
        let full = Baggage::from_iter((0..64).map(|it| KeyValue::new(format!("app{it}"), "1")));
        let context = with_run_id(&opentelemetry::Context::new().with_baggage(full));
        let context = with_entries(&context, [(attribute::SITE, Some("a/b".into()))]);
        assert!(
            [RUN_ID, attribute::SITE]
                .iter()
                .all(|key| context.baggage().get(key).is_some())
        );
    }
}
