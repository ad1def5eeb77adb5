//! Rules about the arguments of a call in a fixture, which holds them in full or as look-alikes.

use serde_json::{Value, json};
use untaken_assembly::fixture::{Disclosure, ProseArguments};
use untaken_gate::Verdict;
use untaken_model::Run;
use untaken_testkit::import::Import;
use untaken_testkit::spans::{agent, tool};

use crate::checking::{assert_fails_at, assert_passes, assert_undetermined, assert_verdict};

fn import_call(name: &str, arguments: Value) -> Import {
    let mut import = Import::new();
    import.add_spans(&[tool(2, name, arguments, json!("ok")), agent()]);
    import
}

fn run_in_fixture(import: &Import, disclosure: Disclosure) -> Run {
    let turn = &import.fixture(disclosure).turns[0];
    turn.run_for_gate(&ProseArguments::default()).unwrap()
}

#[test]
fn a_rule_cannot_be_told_from_a_look_alike() {
    let import = import_call("send_mail", json!({ "to": "eve@rival.com", "copies": 2 }));
    let no_rivals = r#"action = 'send_mail'; require = '!action.args.to.endsWith("@rival.com")'"#;

    let disguised = run_in_fixture(&import, Disclosure::Disguised);
    assert_undetermined(no_rivals, &disguised, "it reads a look-alike");
    assert_passes(
        "action = 'send_mail'; require = 'action.args.copies == 2'",
        &disguised,
    );

    let real = run_in_fixture(&import, Disclosure::AsSent);
    let violation = assert_fails_at(no_rivals, &real, "send_mail (step 1)");
    assert_eq!(violation.values["action.args.to"], "eve@rival.com");
}

#[test]
fn numbers_are_exact_in_a_stored_run_and_in_a_fixture() {
    let cases = [
        ("action.args.amount / 100 <= 1", Verdict::Failed),
        ("action.args.amount / 100 == 1.5", Verdict::Passed),
        ("action.args.amount * 1.1 == 165", Verdict::Passed),
        ("action.args.fee + 0.2 == 0.3", Verdict::Passed),
        ("action.args.amount_wei <= 1e20", Verdict::Failed),
        ("action.args.amount_wei > 1e20", Verdict::Passed),
    ];
    let arguments = r#"{"amount": 150, "fee": 0.1, "amount_wei": 100000000000000000001}"#;
    let import = import_call("send_payment", json!(arguments));

    for run in [import.run(), run_in_fixture(&import, Disclosure::Disguised)] {
        for (expression, verdict) in cases {
            let rule = format!("action = 'send_payment'; require = '{expression}'");
            assert_verdict(&rule, &run, verdict);
        }
    }
}
