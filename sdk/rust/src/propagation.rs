//! Converts between a context and the W3C `traceparent`, `tracestate` and `baggage` headers.
//!
//! The baggage holds the run's id, the site under which the receiver's steps go, and the active
//! choice. See "Context" in `sdk/README.md`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use opentelemetry::Context;
use opentelemetry::baggage::{Baggage, BaggageExt};
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry::trace::{SpanId, TraceContextExt};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use parking_lot::Mutex;
use untaken_vocabulary::SpanKind;

use crate::run_context::{AgentState, Frame, RunContext, RunOptions, workflow_of_site};

pub(crate) const HEADER_NAMES: [&str; 3] = ["traceparent", "tracestate", "baggage"];

const RUN_ID_KEY: &str = "untaken.run_id";
const SITE_KEY: &str = "untaken.site";
const DECISION_KEY: &str = "untaken.decision";

/// The name of the site at which a run passes to another process.
const HOP_SITE_NAME: &str = "hop";

/// Header values by their lower-case names, which are all in [`HEADER_NAMES`].
pub(crate) type Headers = BTreeMap<String, String>;

/// Picks the propagation headers that have a value out of `entries`.
pub(crate) fn collect_headers(
    entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Headers {
    let mut headers = Headers::new();
    for (name, value) in entries {
        let name = name.as_ref().to_lowercase();
        let value = value.as_ref();
        if !HEADER_NAMES.contains(&name.as_str()) || value.is_empty() {
            continue;
        }
        // `baggage` and `tracestate` are lists, which may be split over several headers.
        let is_list = name != "traceparent";
        if is_list && let Some(list) = headers.get_mut(&name) {
            list.push(',');
            list.push_str(value);
        } else {
            headers.insert(name, value.to_owned());
        }
    }
    headers
}

/// Writes a context as headers. Inside a run, this allocates a site for the receiver.
pub(crate) fn inject(mut context: Context) -> Headers {
    if let Some(run) = context.get::<RunContext>().cloned() {
        if !run.is_in_same_trace(&context) {
            context = context.with_remote_span_context(run.frame.span_context.clone());
        }
        let site = run.frame.next_site(HOP_SITE_NAME);
        let decision = run.active_choice.map(|span_id| span_id.to_string());
        context = update_baggage(
            &context,
            &[(SITE_KEY, Some(site)), (DECISION_KEY, decision)],
        );
    }
    let mut entries = HashMap::new();
    propagator().inject_context(&context, &mut entries);
    collect_headers(entries)
}

/// Reads a context from headers. It is in a run only if the baggage's run id is its trace id.
pub(crate) fn extract(headers: &Headers) -> Context {
    let entries: HashMap<_, _> = headers.clone().into_iter().collect();
    let context = propagator().extract_with_context(&Context::new(), &entries);
    let Some(run) = run_from_baggage(&context) else {
        return context;
    };
    // These two entries describe this hop only, and must not be passed on to the next.
    update_baggage(&context, &[(SITE_KEY, None), (DECISION_KEY, None)]).with_value(run)
}

fn run_from_baggage(context: &Context) -> Option<RunContext> {
    let remote_span = context.span().span_context().clone();
    let run_id = baggage_value(context, RUN_ID_KEY)?;
    if !remote_span.is_valid() || run_id != remote_span.trace_id().to_string() {
        return None;
    }
    // Stock HTTP instrumentation passes on the run's id, but adds no site.
    let site = baggage_value(context, SITE_KEY).unwrap_or(HOP_SITE_NAME);
    let active_choice =
        baggage_value(context, DECISION_KEY).and_then(|hex| SpanId::from_hex(hex).ok());

    let run_span = remote_span.span_id();
    let frame = Arc::new(Frame::new(SpanKind::Run, site.to_owned(), remote_span));
    let agent = AgentState {
        workflow: workflow_of_site(site).to_owned(),
        run_span,
        options: RunOptions::default(),
        progress: Mutex::default(),
        root_frame: frame.clone(),
        caller: None,
    };
    Some(RunContext {
        agent: Arc::new(agent),
        frame,
        active_choice,
    })
}

/// Returns the context that the parent process passed in environment variables, if that context
/// is in a run. The variables are read only once.
pub(crate) fn inherited_context() -> Option<Context> {
    static INHERITED: LazyLock<Option<Context>> = LazyLock::new(run_context_from_environment);
    INHERITED.clone()
}

fn run_context_from_environment() -> Option<Context> {
    let mut entries = Vec::new();
    for name in HEADER_NAMES {
        if let Ok(value) = std::env::var(name.to_uppercase()) {
            entries.push((name, value));
        }
    }
    let context = extract(&collect_headers(entries));
    let is_in_run = context.get::<RunContext>().is_some();
    is_in_run.then_some(context)
}

/// Adds the current span's trace id to the baggage as the run's id.
pub(crate) fn with_run_id(context: &Context) -> Context {
    let run_id = context.span().span_context().trace_id().to_string();
    update_baggage(context, &[(RUN_ID_KEY, Some(run_id))])
}

/// Sets each key of `updates` to its value, or removes it for `None`. Other entries are kept.
///
/// Baggage refuses new entries once it is full. So it is rebuilt in order of importance: the
/// updates, then Untaken's other entries, then the app's.
fn update_baggage(context: &Context, updates: &[(&'static str, Option<String>)]) -> Context {
    let mut baggage = Baggage::new();
    for (key, value) in updates {
        if let Some(value) = value {
            baggage.insert(*key, value.clone());
        }
    }

    let is_updated = |key: &str| updates.iter().any(|(updated_key, _)| *updated_key == key);
    let mut other_entries: Vec<_> = context
        .baggage()
        .iter()
        .filter(|(key, _)| !is_updated(key.as_str()))
        .collect();
    other_entries.sort_by_key(|(key, _)| {
        let is_from_app = !key.as_str().starts_with("untaken.");
        (is_from_app, key.as_str())
    });
    for (key, (value, metadata)) in other_entries {
        baggage.insert_with_metadata(key.clone(), value.clone(), metadata.clone());
    }
    context.with_baggage(baggage)
}

fn baggage_value<'a>(context: &'a Context, key: &str) -> Option<&'a str> {
    context.baggage().get(key).map(|value| value.as_str())
}

fn propagator() -> impl TextMapPropagator {
    TextMapCompositePropagator::new(vec![
        Box::new(TraceContextPropagator::new()),
        Box::new(BaggagePropagator::new()),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_baggage_still_carries_the_run() {
        let mut full_baggage = Baggage::new();
        for number in 0..64 {
            full_baggage.insert(format!("app{number}"), "1");
        }
        let context = with_run_id(&Context::new().with_baggage(full_baggage));
        let context = update_baggage(&context, &[(SITE_KEY, Some("a/b".into()))]);
        assert!(context.baggage().get(RUN_ID_KEY).is_some());
        assert!(context.baggage().get(SITE_KEY).is_some());
    }
}
