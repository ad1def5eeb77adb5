//! What the fuzz targets share: the steps that the server takes with a batch once it has accepted
//! it. Whatever the input, these steps must not panic, hang or run out of memory.

use std::convert::Infallible;
use std::sync::LazyLock;

use untaken_assembly::fixture::{self, Disclosure, Fixture};
use untaken_assembly::{Rules, assemble, content};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, BatchRun, Limits};
use untaken_model::{Run, Tenant, Time};
use untaken_privacy::Keys;
use untaken_reports::diff::RunDiff;
use untaken_retention::aggregates::AggregateDelta;
use untaken_retention::cold_extract::{self, ReadableNumbers};
use untaken_wording::Story;

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::new(Tenant::default(), &[1; 32], &[2; 32]));

/// A run that has decision envelopes, an approval and a write, for rules and policies to act on.
pub static EXAMPLE_RUN: LazyLock<Run> = LazyLock::new(|| {
    let request = include_bytes!("../../examples/refund-with-envelopes.json");
    let batch = decode(Signal::Traces, Encoding::Json, request);
    process_batch(batch).remove(0)
});

/// Decodes a request. An error is ignored, because the batch then holds losses, which are stored
/// and assembled too.
pub fn decode(signal: Signal, encoding: Encoding, body: &[u8]) -> Batch {
    let mut batch = Batch::new(Limits::default());
    _ = otlp::decode(signal, encoding, body.to_vec().into(), &mut batch);
    batch
}

/// Assembles each run of the batch, and passes it to everything that consumes a run.
pub fn process_batch(batch: Batch) -> Vec<Run> {
    let rules = Rules::default();
    let mut runs = Vec::new();
    for BatchRun { run_id, bundle, .. } in batch.into_runs() {
        let Some(run) = assemble(run_id, &bundle, &rules, &KEYS) else {
            continue;
        };

        _ = content::conversation(run_id, &bundle, &rules, &KEYS);
        let load = |_turn| Ok::<_, Infallible>(bundle.clone());
        let Ok(fixture) = fixture::build(&[run_id], load, &rules, &KEYS, Disclosure::Disguised);
        let fixture_json = serde_json::json!(fixture).to_string();
        Fixture::parse(&fixture_json).expect("a fixture that Untaken wrote must parse");

        describe_run(&run);
        AggregateDelta::default().add_run(&run, Time(0));
        check_cold_extract_round_trip(&run);
        runs.push(run);
    }
    runs
}

/// Puts the run into words, as `untaken show` and `untaken diff` do.
pub fn describe_run(run: &Run) {
    let story = Story::new(run);
    _ = story.describe_actions();
    _ = story.describe_rationales();
    _ = story.describe_alternatives();
    _ = story.describe_result_use();
    _ = story.describe_permissions();
    _ = story.describe_commitment();
    _ = story.steps();
    _ = story.describe_gaps();

    let conversation = std::slice::from_ref(run);
    _ = RunDiff::new([conversation, conversation]);
}

/// Checks that redacting a run's cold extract and then restoring it changes nothing.
fn check_cold_extract_round_trip(run: &Run) {
    let Some(extract) = cold_extract::extract(run) else {
        return;
    };
    let mut round_tripped = extract.clone();
    let originals = cold_extract::redact(&mut round_tripped, ReadableNumbers::Amounts);
    cold_extract::unredact(&mut round_tripped, Some(originals));

    // The two are compared as text, because NaN does not equal itself as a number.
    assert_eq!(format!("{round_tripped:?}"), format!("{extract:?}"));
}
