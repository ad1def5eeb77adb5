//! Rules and selectors, tried on a stored run.
#![no_main]

use untaken_fuzz::EXAMPLE;
use untaken_gate::{Gate, Rule, Selector};
use untaken_model::Completeness;

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = Selector::parse(text, untaken_model::Time(0))
        .map(|selector| selector.fits(&EXAMPLE, untaken_model::Time(0)));
    if let Ok(rules) = Rule::parse_all(text) {
        let mut gate = Gate::new(rules);
        gate.check(&EXAMPLE, &Completeness::Whole, None);
        gate.finish(None);
    }
});
