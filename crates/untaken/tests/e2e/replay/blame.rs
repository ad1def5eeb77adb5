//! `blame`, on agents whose bad outcome has a known cause.

use serde_json::{Value, json};

use crate::harness::{RecordedAgent, items};

#[test]
fn planted_causes_are_found_through_the_sdk() {
    for (scenario, budget, cause) in [
        ("one pivot", "100", json!("pivot")),
        ("decoy", "100", json!("pivot")),
        ("stale document", "150", json!("rules")),
        ("both of two", "150", json!("second")),
        ("either of two", "150", json!("first")),
        ("recovered error", "150", json!("pivot")),
        ("weak check", "150", json!("pivot")),
        ("usually bad", "40", Value::Null),
        ("always bad", "100", Value::Null),
        ("retries", "100", json!("pivot")),
        ("payment", "100", json!("pivot")),
    ] {
        let planted = RecordedAgent::new(&["planted", scenario]);
        let output = planted.blame(&["--json", "--budget", budget], &[]);
        let report: Value = output.stdout.parse().unwrap();
        let expected_code = if scenario == "usually bad" { 3 } else { 0 };
        assert_eq!(report["cause"], cause, "{scenario}: {report:#}");
        assert_eq!(output.code, expected_code, "{scenario}: {report:#}");
        assert_eq!(items(&report["sites"]).len(), 40, "{scenario}");
        assert_eq!(planted.take_real_calls(), [""; 0], "{scenario}");
    }
}

#[test]
fn a_run_that_is_not_bad_cannot_be_blamed() {
    RecordedAgent::shop()
        .blame(&["--bad", "run.status == 'failed'"], &[])
        .fails(2, "the recorded run is not bad");
}

#[test]
fn by_default_the_committed_write_is_blamed_and_another_write_needs_no_stub() {
    let shop = RecordedAgent::shop();
    let report: Value = shop.blame(&["--json"], &[]).stdout.parse().unwrap();
    assert_eq!(report["bad"], "the run repeats its call of refund");
    assert_eq!(report["undecided"], json!([]), "{report:#}");
    // The code reads the tier itself. The model never sees it.
    assert_eq!(
        report["context"][0]["part"], "the observation tier",
        "{report:#}"
    );
    assert_eq!(report["context"][0]["confirmed"], true);
    assert!(!shop.read_call_log().contains("refund"));
    assert!(!shop.read_call_log().contains("credit"));
}

#[test]
fn a_change_that_only_breaks_the_agent_is_no_repair() {
    let shop = RecordedAgent::shop();
    let flags = ["--json", "--repeats", "refund", "--model-calls", "500"];
    let report: Value = shop.blame(&flags, &["brittle"]).stdout.parse().unwrap();
    let repair = items(&report["repairs_tried"])
        .iter()
        .find(|repair| repair["changes"] == json!(["drop shop/tier#1"]))
        .unwrap_or_else(|| panic!("{report:#}"));
    assert_eq!(repair["is_safe"], false, "{report:#}");
    assert_eq!(repair["bad"], 1, "{report:#}");
}
