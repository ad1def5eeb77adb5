//! Notes and scores, from people and from evaluators.

use serde_json::{Value, json};

use crate::harness::{Folder, JSON, Reply, Server};
use crate::privacy::{assert_hidden, everything};
use crate::spans::*;

const ALL: &str = "SELECT span_id, name, label, score, text, noted_by, is_current FROM notes ORDER BY noted_at, name";

fn evaluation(name: &str, label: &str) -> Value {
    json!({ "gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": label })
}

fn record(span: u64, second: u64, plain: &Value) -> Value {
    let time = format!("{}000000000", 1_790_100_000 + second);
    json!({ "traceId": RUN, "spanId": id(span), "timeUnixNano": time, "eventName": "gen_ai.evaluation.result", "attributes": attributes(plain) })
}

fn note(server: &Server, mut fields: Value) -> Reply {
    fields["run"] = RUN.into();
    server.post("/api/v1/notes", &[JSON], fields.to_string())
}

#[test]
fn evaluations_are_kept_from_log_records_and_span_events_in_any_order() {
    let scored = json!({
        "gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": 4, "gen_ai.response.id": "resp-1",
        "gen_ai.evaluation.explanation": "It wrote to dana@example.com twice",
    });
    let spans = request(&[
        agent(),
        chat(2, json!({ "gen_ai.response.id": "resp-1" })),
        tool(3, "get_bill", json!({}), json!("ok")).set(
            "events",
            event("gen_ai.evaluation.result", evaluation("args", "pass")),
        ),
    ]);
    let records = logs(&[
        record(1, 1, &evaluation("task", "fail")),
        record(1, 2, &evaluation("task", "pass")),
        record(77, 3, &scored),
    ]);
    let tables = [[&spans, &records, &records], [&records, &spans, &spans]].map(|files| {
        let folder = Folder::new();
        files.iter().for_each(|file| {
            _ = folder
                .run(&["import", &folder.write("file.json", file)])
                .ok()
        });
        assert_hidden(&everything(&folder, false), &["dana@example.com"]);
        assert_eq!(
            folder.rows("SELECT labels, spans FROM runs"),
            [r#"["pass"] 3"#]
        );
        folder.rows(&ALL.replace("text,", "split_part(text, ':', 1),"))
    });
    let expected = [
        "- task fail - - - false".to_owned(),
        "- task pass - - - true".into(),
        format!("{} relevance - 4.0 It wrote to <email - true", id(2)),
        format!("{} args pass - - - true", id(3)),
    ];
    assert_eq!(tables, [expected.clone(), expected]);
}

#[test]
fn a_run_that_is_marked_wrong_is_found_told_gated_on_and_kept() {
    let folder = Folder::with_config("[actions]\nread = ['get_*']");
    folder.import(&Vec::from_iter(
        (1..=4).rev().flat_map(|run| calls(run, &["get_bill"])),
    ));
    let (server, rules) = (
        folder.serve(),
        folder.write(
            "rules.toml",
            "[[rule]]\neach = 'run'\nrequire = \"!notes.exists(n, n.is_current && n.label == 'wrong')\"",
        ),
    );
    folder.run(&["gate", &rules]).ok();
    note(
        &server,
        json!({ "label": "wrong", "text": "The wrong bill" }),
    )
    .says(200, r#""noted_by":"loopback""#);
    note(&server, json!({ "span_id": id(2), "score": 0.25 })).says(200, "0.25");
    folder.run(&["show", RUN]).prints(
        0,
        "review: wrong: The wrong bill\n  review: score 0.25, on get_bill (step 1)",
    );
    assert_eq!(
        folder.run(&["runs", "--label", "wrong", "--json"]).json()[0]["run_id"],
        RUN
    );
    folder.run(&["gate", &rules]).prints(1, RUN);
    folder
        .run(&[
            "gate",
            &folder.write(
                "documented.toml",
                &crate::docs::blocks("docs/pages.md", "toml")[0],
            ),
        ])
        .prints(1, RUN);

    note(&server, json!({ "score": 0.5 })).says(200, "");
    server
        .post(
            "/v1/logs",
            &[JSON],
            logs(&[record(1, 1_000_000_000, &evaluation("review", "Pass"))]),
        )
        .says(200, "");
    assert_eq!(
        folder.rows("SELECT labels FROM runs WHERE cardinality(labels) > 0"),
        [r#"["pass","wrong"]"#]
    );

    note(&server, json!({ "label": "right" })).says(200, "");
    folder.run(&["gate", &rules]).ok();
    assert_eq!(
        folder.run(&["runs", "--label", "wrong", "--json"]).json(),
        json!([])
    );
    drop(server);
    folder.maintain("[actions]\nread = ['get_*']\n[sampling]\nkeep_rate = 0.0\ngrace = '0s'");
    assert_eq!(
        folder.rows(&format!("SELECT sampling FROM runs WHERE run_id = '{RUN}'")),
        ["noted"]
    );
}

#[test]
fn a_note_can_follow_the_payloads_and_goes_with_an_erasure() {
    let folder = Folder::new();
    folder
        .import(&calls(1, &["issue_refund"]))
        .maintain("[retention]\npayloads = '0s'");
    let (server, late) = (
        folder.serve(),
        logs(&[record(2, 1, &evaluation("audit", "fail"))]),
    );
    (0..2).for_each(|_| _ = server.post("/v1/logs", &[JSON], &late).says(200, ""));
    note(&server, json!({ "text": "Paid twice" })).says(200, "Paid twice");
    let expected = [
        format!("{} audit fail - - - true", id(2)),
        "- review - - Paid twice loopback true".into(),
    ];
    for _ in 0..2 {
        assert_eq!(folder.rows(ALL), expected);
        folder.run(&["maintain"]).ok();
        server.post("/v1/logs", &[JSON], &late).says(200, "");
    }
    assert_eq!(
        folder.rows("SELECT actions, spans, route, labels FROM runs"),
        [r#"1 2 issue_refund ["fail"]"#]
    );
    server
        .post(
            "/api/v1/erase",
            &[JSON, server.owner()],
            json!({ "run": RUN }).to_string(),
        )
        .says(200, "");
    assert_hidden(
        &(folder.run(&["show", RUN]).ok() + &everything(&folder, false)),
        &["Paid twice"],
    );
    note(&server, json!({ "text": "Again" })).says(400, "erased");
}

#[test]
fn a_note_that_says_nothing_or_too_much_is_refused() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["get_bill"])).serve();
    let cases = [
        (json!({ "text": " " }), "needs a label"),
        (json!({ "text": "é".repeat(101) }), "200 bytes"),
        (json!({ "text": "a", "span_id": id(9) }), "no such step"),
        (json!({ "txet": "a" }), "unknown field"),
    ];
    cases
        .into_iter()
        .for_each(|(fields, why)| _ = note(&server, fields).says(400, why));
    assert_eq!(folder.rows("SELECT count(*) FROM notes"), ["0"]);
}

#[test]
fn a_note_keeps_its_ending_when_its_names_become_pseudonyms() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["get_bill"])).serve();
    let text = format!(
        "{}and that is the end",
        "it wrote to a@example.com, b@example.com, ".repeat(4)
    );
    note(&server, json!({ "text": text })).says(200, "");
    assert!(folder.rows("SELECT text FROM notes")[0].ends_with("and that is the end"));
}

#[test]
fn marking_a_run_right_clears_every_wrong_and_a_double_click_is_one_note() {
    let folder = Folder::new();
    let judged = agent().set(
        "events",
        event("gen_ai.evaluation.result", evaluation("judge", "wrong")),
    );
    let server = folder
        .import(&[tool(2, "get_bill", json!({}), json!("ok")), judged])
        .serve();
    note(&server, json!({ "span_id": id(2), "label": "wrong" })).says(200, "");
    for _ in 0..2 {
        note(&server, json!({ "label": "right" })).says(200, "");
    }
    assert_eq!(folder.rows("SELECT labels FROM runs"), [r#"["right"]"#]);
    assert_eq!(folder.rows("SELECT count(*) FROM notes"), ["3"]);
}
