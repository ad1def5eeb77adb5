//! The histograms of this process's spans.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, Registry};

const BUCKET_SECONDS: [f64; 13] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0,
];

static WORK: LazyLock<Option<HistogramVec>> = LazyLock::new(|| {
    let help = "How long this node took over each kind of work.";
    new_histograms("untaken_work_duration_seconds", "work", help)
});

static OPERATIONS: LazyLock<Option<HistogramVec>> = LazyLock::new(|| {
    let help =
        "How long this node took over each query, or other operation of the API or the pages.";
    new_histograms("untaken_operation_duration_seconds", "operation", help)
});

/// Returns `None` only if Prometheus allows no such name.
fn new_histograms(name: &str, label: &str, help: &str) -> Option<HistogramVec> {
    let options = HistogramOpts::new(name, help).buckets(BUCKET_SECONDS.into());
    HistogramVec::new(options, &[label]).ok()
}

pub fn register_histograms(registry: &Registry) -> prometheus::Result<()> {
    for histograms in WORK.iter().chain(&*OPERATIONS) {
        registry.register(Box::new(histograms.clone()))?;
    }
    Ok(())
}

/// For work that is done in pieces too small for spans, whose times the caller has added up.
pub fn observe_work(name: &str, duration: Duration) {
    observe(&WORK, name, duration);
}

pub(crate) fn observe_operation(name: &str, duration: Duration) {
    observe(&OPERATIONS, name, duration);
}

fn observe(histograms: &Option<HistogramVec>, label: &str, duration: Duration) {
    if let Some(histograms) = histograms {
        histograms
            .with_label_values(&[label])
            .observe(duration.as_secs_f64());
    }
}
