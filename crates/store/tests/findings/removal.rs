//! What sampling, erasure, expiry, revision, restoring and repair do to findings.

use untaken_findings::{FindingState, SignalKind};
use untaken_model::Sampled;
use untaken_store::admin::{RepairMode, repair};
use untaken_store::{ALL_TIME, ColdSelection, RevisionRequest};

use crate::script::{Script, double_refund, routine, run, run_id};
use crate::shop::{Shop, rules};

const TABLES_OF_RUNS: [&str; 3] = ["signals", "conversation_writes", "extreme_runs"];

fn looping(number: u64) -> Script {
    let same = |step| {
        untaken_testkit::spans::tool(
            step,
            "get_order",
            serde_json::json!({ "page": 1 }),
            "same".into(),
        )
    };
    (0..6).fold(run(number), |script, _turn| script.step(same))
}

#[test]
fn a_signal_keeps_a_routine_run_unless_its_finding_is_dismissed() {
    let mut shop = Shop::with_runs([routine(1)]);
    shop.pass_days(1);
    shop.apply_retention("[sampling]\nkeep_rate = 0.0");
    shop.send([routine(2), looping(3)]);
    shop.pass_days(1);
    shop.apply_retention("[sampling]\nkeep_rate = 0.0");

    let overview = |shop: &Shop, number| {
        shop.store
            .engine
            .read_run(&shop.tenant, run_id(number))
            .unwrap()
            .overview
    };
    assert_eq!(overview(&shop, 2).sampling, Some(Sampled::Routine));
    assert_eq!(overview(&shop, 3).sampling, Some(Sampled::Signal));
    assert_eq!(overview(&shop, 3).weight, Some(1.0));

    shop.set_state(&shop.only_finding(), FindingState::Dismissed);
    shop.send([looping(4)]);
    shop.pass_days(1);
    shop.apply_retention("[sampling]\nkeep_rate = 0.0");
    assert_eq!(overview(&shop, 4).sampling, Some(Sampled::Routine));
    assert_eq!(shop.runs_with(SignalKind::Loop), [3]);
}

#[test]
fn an_erased_run_leaves_nothing_in_the_findings_and_does_not_come_back() {
    let script = |number| double_refund(number).session("s1").lookups(30);
    let shop = Shop::with_runs([script(1), script(2)]);
    let rows_of_first = |table| shop.count(&format!("{table} WHERE run_id = x'{}'", run_id(1)));
    assert!(TABLES_OF_RUNS.iter().all(|table| rows_of_first(table) > 0));

    shop.erase(1);
    shop.send([script(1).call("get_order", 99)]);
    assert_eq!(shop.only_finding().examples, [run_id(2)]);
    assert_eq!(shop.only_finding().runs, 1);
    assert!(TABLES_OF_RUNS.iter().all(|table| rows_of_first(table) == 0));
}

#[test]
fn expiry_takes_runs_out_and_restoring_brings_them_back_quietly() {
    let mut shop = Shop::with_runs([double_refund(1).session("s1")]);
    shop.pass_days(60);
    shop.send([double_refund(2)]);
    shop.pass_days(60);
    shop.apply_retention("");
    assert_eq!(shop.runs_with(SignalKind::RepeatedWrite), [2]);

    shop.pass_days(60);
    shop.apply_retention("");
    for table in TABLES_OF_RUNS.iter().chain(&[
        "findings",
        "finding_states",
        "signal_counts",
        "finding_notices",
    ]) {
        assert_eq!(shop.count(table), 0, "{table}");
    }

    let everything = ColdSelection::Period(ALL_TIME);
    shop.store
        .retention
        .restore(&shop.tenant, &everything, &shop.requester())
        .unwrap();
    assert_eq!(shop.runs_with(SignalKind::RepeatedWrite), [1, 2]);
    assert_eq!(shop.count("finding_notices"), 0);
}

#[test]
fn declaring_a_write_gives_stored_runs_their_signals() {
    let grant = |number| run(number).session("s1").call("grant_credit", 5);
    let shop = Shop::with_runs([grant(1), grant(2)]);
    assert_eq!(shop.findings(), []);

    let declared = rules("irreversible = ['grant_credit']").into();
    shop.store
        .settings
        .configure(&declared, &Default::default())
        .unwrap();
    let request = RevisionRequest {
        tenant: None,
        may_mask: false,
        is_dry_run: false,
        now: shop.now,
    };
    shop.store.retention.revise(request).unwrap();
    assert_eq!(shop.runs_with(SignalKind::RepeatedWrite), [2]);
}

#[test]
fn a_rebuilt_segment_has_the_same_findings() {
    let shop = Shop::with_runs(
        (1..=400)
            .map(crate::shifts::shifting)
            .chain([double_refund(500)]),
    );
    let before = shop.findings();
    assert_eq!(before.len(), 2);

    for segment in shop.folder.path().join("hot").read_dir().unwrap() {
        std::fs::write(segment.unwrap().path().join("actions.parquet"), "damaged").unwrap();
    }
    let report = repair(
        &shop.store,
        RepairMode::Apply,
        &shop.requester(),
        &Default::default(),
    )
    .unwrap();
    shop.update();
    assert_eq!(report.rebuilt, 401);
    assert_eq!(shop.findings(), before);
}
