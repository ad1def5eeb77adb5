//! Times Untaken's own work. Other crates only open `tracing` spans, and this one turns each into an
//! observation of a histogram and, if it was slow, a line of the log.
//!
//! A span costs about as much as a small allocation or two, so open one for a request or a segment, and
//! never for a record or a run. Its name becomes a label, and is listed in `docs/slow.md`.

mod histograms;
mod layer;

use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::{Layer, SubscriberExt};

pub use self::histograms::{observe_work, register_histograms};
use self::layer::TimingLayer;

/// Times our spans, and logs our events down to `level`. Those of libraries may quote what they handle,
/// so only their warnings and errors are ever logged.
pub fn subscriber(
    level: Level,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let is_logged = move |metadata: &Metadata<'_>| {
        let lowest = if is_ours(metadata) {
            level
        } else {
            level.min(Level::WARN)
        };
        metadata.is_event() && *metadata.level() <= lowest
    };
    let is_timed = |metadata: &Metadata<'_>| metadata.is_span() && is_ours(metadata);

    let log = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false);
    tracing_subscriber::registry()
        .with(log.with_filter(filter_fn(is_logged)))
        .with(TimingLayer.with_filter(filter_fn(is_timed)))
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("untaken")
}
