//! Tail sampling and thinning.

use serde_json::{Value, json};

use crate::harness::Folder;
use crate::spans::*;

const DROP_ALL: &str = "[actions]\nread = ['look', 'poll', 'find']\nirreversible = ['pay', 'touch']\n[sampling]\nkeep_rate = 0\ngrace = '0s'\n";

fn verdicts(folder: &Folder) -> Vec<String> {
    folder.rows("SELECT sampling FROM runs ORDER BY run_id")
}

#[test]
fn each_reason_keeps_a_run_whole_and_the_rest_say_that_they_were_sampled_out() {
    let folder = Folder::new();
    let look = |run, more: Value| {
        vec![
            own(
                2,
                1,
                "action",
                json!({ "gen_ai.tool.name": "look", "effect": "read" }),
            )
            .with(more)
            .in_run(run),
            agent().in_run(run),
        ]
    };
    let asking = own(
        2,
        1,
        "approval",
        json!({ "approval.ref": "a-1", "approval.status": "requested" }),
    );
    let exempt = agent().with(
        json!({ "untaken.schema": 1, "untaken.kind": "run", "untaken.workflow": "payments" }),
    );
    let runs = [
        (calls(1, &["look"]), "first_action"),
        (calls(2, &["find"]), "first_action"),
        (calls(3, &["look", "find"]), "novel_route"),
        (calls(4, &["look", "look", "find"]), ""),
        (calls(5, &["look!"]), "failure"),
        (calls(6, &["pay"]), "write"),
        (calls(7, &["get_guessed"]), "undeclared_effect"),
        (
            look(8, json!({ "untaken.policy.outcome": "transform" })),
            "governed",
        ),
        (look(9, json!({ "untaken.recovers": id(9) })), "recovery"),
        (vec![exempt.in_run(10)], "exempt"),
        (calls(11, &["look"]), "pinned"),
        (calls(12, &["look"])[..1].to_vec(), "-"),
        (vec![asking.in_run(13), agent().in_run(13)], "-"),
        (calls(14, &["look"]), ""),
    ];
    folder.import(&runs.iter().flat_map(|it| it.0.clone()).collect::<Vec<_>>());
    folder.run(&["pin", &run_id(11)]).ok();
    let (counted, config) = (
        folder.rows("SELECT * FROM aggregates ORDER BY workflow, action, status"),
        format!("{DROP_ALL}never = ['pay*']"),
    );
    assert_eq!(
        folder.maintain(&config.replace("0s", "1h"))["tended"]["verdicts"],
        json!({})
    );

    let before = folder.dump();
    let trial = folder
        .run(&[
            "maintain",
            "--dry-run",
            "--json",
            "--config",
            &folder.write("trial.toml", &config),
        ])
        .json();
    assert_eq!(
        (
            folder.run(&["maintain", "--json"]).json()["tended"]["verdicts"].clone(),
            folder.dump()
        ),
        (json!({}), before)
    );
    let done = folder.maintain(&config);
    assert_eq!(done["tended"], trial["tended"]);
    assert_eq!(
        verdicts(&folder),
        Vec::from_iter(runs.iter().map(|it| it.1).filter(|it| !it.is_empty()))
    );
    assert_eq!(
        [
            &done["records"]["sampled_out"],
            &done["tended"]["verdicts"]["sampled_out"]
        ],
        [6, 2]
    );
    assert_eq!(
        folder.rows("SELECT * FROM aggregates ORDER BY workflow, action, status"),
        counted
    );

    folder
        .run(&["show", &run_id(4)])
        .prints(0, "This run was sampled out: it only read")
        .prints(0, "Its 3 actions are still counted");
    folder
        .run(&["show", &run_id(5)])
        .prints(0, "Kept         because something failed");
    folder
        .run(&["show", &run_id(4), "--raw"])
        .fails(2, "have been sampled out");
    folder
        .run(&["diff", &run_id(4), &run_id(14)])
        .prints(3, "sampled out");
}

#[test]
fn a_dropped_run_knows_its_repeats_and_keeps_a_late_failure() {
    let folder = Folder::new();
    folder
        .import(&[calls(1, &["look"]), calls(2, &["look"])].concat())
        .maintain(DROP_ALL);
    folder.import(&calls(2, &["look"]));
    assert_eq!(verdicts(&folder), ["first_action"]);
    folder.import(&calls(2, &["look", "find!"]));
    let records = &folder.maintain(DROP_ALL)["records"];
    assert_eq!(
        ["received", "stored", "duplicate", "sampled_out"].map(|it| &records[it]),
        [9, 3, 4, 2]
    );
    assert_eq!(verdicts(&folder), ["first_action", "failure"]);
    folder
        .run(&["show", &run_id(2)])
        .prints(0, "  2. find()")
        .prints(0, "2 spans sampled out");
    assert_eq!(
        folder.rows("SELECT sum(runs), sum(calls) FROM aggregates"),
        ["2 3"]
    );
}

#[test]
fn the_share_is_the_same_in_any_store_and_its_weights_estimate_the_whole() {
    let spans = Vec::from_iter((1..=2000).flat_map(|run| calls(run, &["look"])));
    let [first, second] = [(); 2].map(|()| {
        let folder = Folder::new();
        folder
            .import(&spans)
            .maintain(&DROP_ALL.replace("= 0\n", "= 0.1\n"));
        // Three standard errors of 2,000 draws at 10% are 402 runs.
        let estimate = folder.sql("SELECT sum(weight) AS runs FROM runs")[0]["runs"]
            .as_f64()
            .unwrap();
        assert!(
            (estimate - 2000.0).abs() < 402.0
                && folder.rows("SELECT sum(runs) FROM aggregates") == ["2000"],
            "{estimate}"
        );
        folder.rows("SELECT run_id, weight FROM runs WHERE sampling = 'share' ORDER BY 1")
    });
    assert!(first == second && first.iter().all(|it| it.ends_with(" 10.0")));
}

#[test]
fn only_declared_repeats_are_thinned_and_a_late_failure_brings_them_back() {
    let folder = Folder::new();
    let route = [
        "poll", "poll", "poll", "look", "look", "touch", "touch", "pay", "pay",
    ];
    let checks = (20..23).map(|at| span(at, 1, "GET /health", json!({})));
    let changed = tool(15, "poll", json!({}), json!("done"));
    folder.import(
        &[
            calls(1, &route),
            checks.chain([changed]).collect(),
            calls(2, &["poll", "poll", "pay!"]),
        ]
        .concat(),
    );
    let config =
        format!("{DROP_ALL}routine = ['poll', 'pay', 'GET /health']\nno_op_writes = ['touch']");
    assert_eq!(folder.maintain(&config)["tended"]["thinned_spans"], 5);
    let left = "SELECT string_agg(name, ' ' ORDER BY position) FROM actions GROUP BY run_id ORDER BY run_id";
    assert_eq!(
        folder.rows(left),
        ["poll look look touch pay pay poll", "poll poll pay"]
    );
    folder
        .run(&["show", &run_id(1)])
        .prints(0, "5 routine spans thinned out");
    assert_eq!(
        folder.rows("SELECT count(*) FROM cold_actions WHERE name = 'touch'"),
        ["2"]
    );

    folder
        .import(&[tool(30, "find", json!({}), json!("no")).failing("timed out")])
        .maintain(&config);
    assert_eq!(
        folder.rows("SELECT count(*) FROM actions UNION ALL SELECT sum(calls) FROM aggregates"),
        ["14"; 2]
    );
}

#[test]
fn a_setting_drops_traces_with_no_agent_span() {
    let folder = Folder::new();
    folder.import(
        &[
            calls(1, &["look"]),
            vec![
                span(1, 0, "GET /", json!({})).in_run(2),
                span(2, 1, "SELECT", json!({})).in_run(3),
            ],
        ]
        .concat(),
    );
    assert_eq!(
        folder.maintain("[sampling]\ngrace = '0s'\ndrop_non_agent = true")["tended"]["verdicts"]["no_agent"],
        2
    );
    folder
        .run(&["show", &run_id(2)])
        .prints(0, "sampled out: it had no agent span");
}

#[test]
fn the_server_samples_and_expires_by_itself() {
    let folder = Folder::with_config(&format!("{DROP_ALL}[retention]\npayloads = '1s'"));
    let server = folder.serve();
    server.send(&[calls(1, &["look"]), calls(2, &["look"]), calls(3, &["pay"])].concat());
    let is_done =
        || verdicts(&folder) == ["first_action", "write"] && folder.objects("payloads").is_empty();
    assert!((0..600).any(|_| {
        (
            std::thread::sleep(std::time::Duration::from_millis(200)),
            is_done(),
        )
            .1
    }));
    assert_eq!(folder.rows("SELECT name FROM cold_actions"), ["pay"]);
}

#[test]
fn gates_diffs_and_pages_weight_what_sampling_kept() {
    let folder = Folder::with_config(
        "[actions]\nread = ['get_*', 'search_*']\n[sampling]\nkeep_rate = 0.1\ngrace = '0s'",
    );
    // Of each release 30% search the web, and 20% make a refund, which sampling always keeps.
    let release = |name: &str, first: u64| {
        let tools = |run: u64| {
            [["search_web"], ["get_order"], ["issue_refund"]]
                [[0, 0, 0, 1, 1, 1, 1, 1, 2, 2][run as usize % 10]]
        };
        let spans = Vec::from_iter((first..first + 1000).flat_map(|run| calls(run, &tools(run))));
        let mut export: serde_json::Value = request(&spans).parse().unwrap();
        export["resourceSpans"][0]["resource"] =
            json!({ "attributes": attributes(&json!({ "service.version": name })) });
        folder
            .run(&["import", &folder.write("release.json", export.to_string())])
            .ok();
    };
    release("1.4", 1);
    folder.run(&["maintain"]).ok();
    crate::gate::gate(&folder, "never = 'search_web'; max_rate = 0.2", &[]).prints(1, "weighted");

    release("1.5", 1001);
    folder
        .run(&["diff", "release=1.4", "release=1.5"])
        .prints(0, "weighted");
    folder
        .run(&[
            "diff",
            "release=1.4",
            "release=1.5",
            "--group-by",
            "nothing",
        ])
        .fails(2, "nothing");
}
