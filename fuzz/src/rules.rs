//! Fuzzes the parsing of selectors and of gate rules. Whatever parses is applied to a run.
#![no_main]

use untaken_fuzz::EXAMPLE_RUN;
use untaken_gate::{Gate, Rule, Selector};
use untaken_model::{Completeness, Time};

const NOW: Time = Time(0);

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(selector) = Selector::parse(text, NOW) {
        _ = selector.selects(&EXAMPLE_RUN, NOW);
    }
    if let Ok(rules) = Rule::parse_all(text) {
        let mut gate = Gate::new(rules);
        gate.check(&EXAMPLE_RUN, &Completeness::Whole, None);
        gate.finish(None);
    }
});
