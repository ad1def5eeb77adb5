//! Fuzzes the parsing of policies. A policy that parses is applied to a tool call and to a run.
#![no_main]

use serde_json::json;
use untaken_fuzz::EXAMPLE_RUN;
use untaken_reports::whatif::WhatIf;
use untaken_vocabulary::policy::Policy;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(policy) = Policy::parse(text) else {
        return;
    };
    let arguments = json!({ "amount": 49.5, "to": ["a", { "b": null }] });
    policy.check("refund", &arguments);

    let mut what_if = WhatIf::new(Some(policy), None);
    what_if.add(&EXAMPLE_RUN);
    what_if.finish();
});
