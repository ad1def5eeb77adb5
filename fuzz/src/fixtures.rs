//! Fuzzes the reading of fixtures, which people edit by hand.
#![no_main]

use untaken_assembly::fixture::{Fixture, ProseArguments};
use untaken_fuzz::describe_run;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(fixture) = Fixture::parse(text) else {
        return;
    };
    for turn in &fixture.turns {
        if let Some(run) = turn.run_for_comparison(&ProseArguments::default()) {
            describe_run(&run);
        }
    }
    _ = untaken_replay::Recording::new(fixture, ProseArguments::default());
});
