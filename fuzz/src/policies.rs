//! Policies, tried on a stored run and on a call.
#![no_main]

use untaken_reports::whatif::WhatIf;
use untaken_vocabulary::policy::Policy;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(policy) = Policy::parse(text) {
        policy.check(
            "refund",
            &serde_json::json!({ "amount": 49.5, "to": ["a", { "b": null }] }),
        );
        let mut what_if = WhatIf::new(policy);
        what_if.add(&untaken_fuzz::EXAMPLE);
        what_if.finish();
    }
});
