//! What the server does with a batch once it has been accepted. It must never panic, hang or run out of memory.

use std::sync::LazyLock;

use untaken_assembly::fixture::{Disclosure, Fixture};
use untaken_assembly::{Rules, assemble, fixture};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, Tenant, Time};
use untaken_privacy::Keys;
use untaken_reports::diff;
use untaken_retention::{aggregates, evidence};
use untaken_wording::Story;

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::new(Tenant::default(), &[1; 32], &[2; 32]));

/// With envelopes, an approval and a write.
pub static EXAMPLE: LazyLock<Run> = LazyLock::new(|| {
    let request = include_bytes!("../../examples/refund-with-envelopes.json");
    settle(decode(Signal::Traces, Encoding::Json, request)).remove(0)
});

pub fn decode(signal: Signal, encoding: Encoding, body: &[u8]) -> Batch {
    let mut batch = Batch::new(Limits::default());
    _ = otlp::decode(signal, encoding, body.to_vec().into(), &mut batch);
    batch
}

pub fn settle(batch: Batch) -> Vec<Run> {
    let rules = Rules::default();
    let runs = batch.into_runs().filter_map(|(run_id, records, _)| {
        let run = assemble(run_id, &records, &rules, &KEYS)?;
        let fixture = fixture::build(&[(run_id, records)], &rules, &KEYS, Disclosure::Disguised);
        Fixture::parse(&serde_json::json!(fixture).to_string()).expect("a fixture that we wrote");
        Some(run)
    });
    runs.inspect(|run| {
        read(run);
        aggregates::Share::default().add(run, Time(0), 1);
        if let Some(extract) = evidence::extract(run) {
            let mut veiled = extract.clone();
            let taken = evidence::veil(&mut veiled, evidence::OpenNumbers::Amounts);
            evidence::unveil(&mut veiled, Some(taken));
            // As text, in which NaN equals itself.
            assert_eq!(format!("{veiled:?}"), format!("{extract:?}"));
        }
    })
    .collect()
}

/// As `show` and `diff` do.
pub fn read(run: &Run) {
    let story = Story::new(run);
    _ = (
        story.did(),
        story.why(),
        story.passed_over(),
        story.results(),
        story.permitted(),
        story.committed(),
    );
    _ = (
        story.steps(),
        story.gaps(),
        diff::Diff::new([std::slice::from_ref(run); 2]),
    );
}
