//! Fixtures, which people edit.
#![no_main]

use untaken_assembly::fixture::{Fixture, Prose};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(fixture) = Fixture::parse(text) {
        let runs = fixture
            .turns
            .iter()
            .filter_map(|turn| turn.run_to_compare(&Prose::default()));
        runs.for_each(|run| untaken_fuzz::read(&run));
        _ = untaken_replay::Record::new(fixture, Prose::default());
    }
});
