//! Notes and scores, from people and from evaluators.

use serde_json::{Value, json};
use untaken_testkit::spans::{
    RUN, Span, agent, attributes, calls, chat, event, id, logs, request, tool,
};

use crate::harness::{Folder, JSON, Reply, Server, assert_hidden, blocks, everything};

const EVALUATION_EVENT: &str = "gen_ai.evaluation.result";

const ALL_NOTES: &str = "SELECT span_id, name, label, score, text, noted_by, is_current \
                         FROM notes ORDER BY noted_at, name";

/// The attributes of an evaluation that gives a label.
fn evaluation(name: &str, label: &str) -> Value {
    json!({ "gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": label })
}

/// A log record that evaluates a span. `second` counts from a moment after the run has ended.
fn evaluation_log(span: u64, second: u64, evaluation: &Value) -> Value {
    json!({
        "traceId": RUN,
        "spanId": id(span),
        "timeUnixNano": format!("{}000000000", 1_790_100_000 + second),
        "eventName": EVALUATION_EVENT,
        "attributes": attributes(evaluation),
    })
}

/// Adds a note with these fields to the run [`RUN`], as a person would.
fn post_note(server: &Server, mut fields: Value) -> Reply {
    fields["run"] = RUN.into();
    server.post("/api/v1/notes", &[JSON], fields.to_string())
}

#[track_caller]
fn send_log(server: &Server, record: Value) {
    server
        .post("/v1/logs", &[JSON], logs(&[record]))
        .says(200, "");
}

#[test]
fn evaluations_are_kept_from_log_records_and_span_events_in_any_order() {
    let evaluated_call = tool(3, "get_bill", json!({}), json!("ok")).set(
        "events",
        event(EVALUATION_EVENT, evaluation("args", "pass")),
    );
    let spans = request(&[
        agent(),
        chat(2, json!({ "gen_ai.response.id": "resp-1" })),
        evaluated_call,
    ]);
    // This one names a span that the run lacks, and finds its model call by the response's id.
    let of_response = json!({
        "gen_ai.evaluation.name": "relevance",
        "gen_ai.evaluation.score.value": 4,
        "gen_ai.response.id": "resp-1",
        "gen_ai.evaluation.explanation": "It wrote to dana@example.com twice",
    });
    let records = logs(&[
        evaluation_log(1, 1, &evaluation("task", "fail")),
        evaluation_log(1, 2, &evaluation("task", "pass")),
        evaluation_log(77, 3, &of_response),
    ]);
    // What follows the colon in a pseudonym depends on the store's key.
    let notes_up_to_a_colon = ALL_NOTES.replace("text,", "split_part(text, ':', 1),");

    for files in [[&spans, &records, &records], [&records, &spans, &spans]] {
        let folder = Folder::new();
        for content in files {
            folder
                .run(&["import", &folder.write("file.json", content)])
                .ok();
        }

        assert_hidden(&everything(&folder, false), &["dana@example.com"]);
        assert_eq!(
            folder.rows("SELECT labels, spans FROM runs"),
            [r#"["pass"] 3"#]
        );
        assert_eq!(
            folder.rows(&notes_up_to_a_colon),
            [
                "- task fail - - - false",
                "- task pass - - - true",
                &format!("{} relevance - 4.0 It wrote to <email - true", id(2)),
                &format!("{} args pass - - - true", id(3)),
            ]
        );
    }
}

#[test]
fn a_run_that_is_marked_wrong_is_found_told_gated_on_and_kept() {
    const ACTIONS: &str = "[actions]\nread = ['get_*']";
    const NO_WRONG_RUN: &str = r#"[[rule]]
each = 'run'
require = "!notes.exists(n, n.is_current && n.label == 'wrong')""#;

    let folder = Folder::with_config(ACTIONS);
    let spans: Vec<Value> = (1..=4)
        .rev()
        .flat_map(|run| calls(run, &["get_bill"]))
        .collect();
    let server = folder.import(&spans).serve();
    let rules = folder.write("rules.toml", NO_WRONG_RUN);
    let documented_rules = folder.write("documented.toml", &blocks("docs/notes.md", "toml")[0]);
    let list_wrong_runs = || folder.run(&["runs", "--label", "wrong", "--json"]).json();
    folder.run(&["gate", &rules]).ok();

    post_note(
        &server,
        json!({ "label": "wrong", "text": "The wrong bill" }),
    )
    .says(200, r#""noted_by":"loopback""#);
    post_note(&server, json!({ "span_id": id(2), "score": 0.25 })).says(200, "0.25");
    folder.run(&["show", RUN]).prints(
        0,
        "review: wrong: The wrong bill\n  review: score 0.25, on get_bill (step 1)",
    );
    assert_eq!(list_wrong_runs()[0]["run_id"], RUN);
    folder.run(&["gate", &rules]).prints(1, RUN);
    folder.run(&["gate", &documented_rules]).prints(1, RUN);

    // Neither a later score nor an evaluator's later label takes the person's label away.
    post_note(&server, json!({ "score": 0.5 })).says(200, "");
    send_log(
        &server,
        evaluation_log(1, 1_000_000_000, &evaluation("review", "Pass")),
    );
    assert_eq!(
        folder.rows("SELECT labels FROM runs WHERE cardinality(labels) > 0"),
        [r#"["pass","wrong"]"#]
    );

    post_note(&server, json!({ "label": "right" })).says(200, "");
    folder.run(&["gate", &rules]).ok();
    assert_eq!(list_wrong_runs(), json!([]));

    drop(server);
    folder.maintain(&format!(
        "{ACTIONS}\n[sampling]\nkeep_rate = 0.0\ngrace = '0s'"
    ));
    let sampling = folder.rows(&format!("SELECT sampling FROM runs WHERE run_id = '{RUN}'"));
    assert_eq!(sampling, ["noted"]);
}

#[test]
fn a_note_can_come_after_the_payloads_have_expired_and_goes_with_an_erasure() {
    let folder = Folder::new();
    folder
        .import(&calls(1, &["issue_refund"]))
        .maintain("[retention]\npayloads = '0s'");
    let server = folder.serve();
    let send_late_evaluation =
        || send_log(&server, evaluation_log(2, 1, &evaluation("audit", "fail")));

    send_late_evaluation();
    send_late_evaluation();
    post_note(&server, json!({ "text": "Paid twice" })).says(200, "Paid twice");

    // A repeat adds nothing, before the notes settle or after.
    let evaluation_row = format!("{} audit fail - - - true", id(2));
    let note_row = "- review - - Paid twice loopback true";
    for _ in 0..2 {
        assert_eq!(folder.rows(ALL_NOTES), [evaluation_row.as_str(), note_row]);
        folder.run(&["maintain"]).ok();
        send_late_evaluation();
    }
    assert_eq!(
        folder.rows("SELECT actions, spans, route, labels FROM runs"),
        [r#"1 2 issue_refund ["fail"]"#]
    );

    let erasure = json!({ "run": RUN }).to_string();
    server
        .post("/api/v1/erase", &[JSON, server.owner()], erasure)
        .says(200, "");
    assert_hidden(
        &folder.run(&["show", RUN]).ok().to_lowercase(),
        &["Paid twice"],
    );
    assert_hidden(&everything(&folder, false), &["Paid twice"]);
    post_note(&server, json!({ "text": "Again" })).says(400, "erased");
}

#[test]
fn a_note_that_says_nothing_or_too_much_is_refused() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["get_bill"])).serve();
    for (fields, reason) in [
        (json!({ "text": " " }), "needs a label"),
        (json!({ "text": "é".repeat(101) }), "200 bytes"),
        (json!({ "text": "a", "span_id": id(9) }), "no such step"),
        (json!({ "txet": "a" }), "unknown field"),
    ] {
        post_note(&server, fields).says(400, reason);
    }
    assert_eq!(folder.rows("SELECT count(*) FROM notes"), ["0"]);
}

#[test]
fn a_note_keeps_its_ending_when_its_names_become_pseudonyms() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["get_bill"])).serve();
    let text = "it wrote to a@example.com, b@example.com, ".repeat(4) + "and that is the end";

    post_note(&server, json!({ "text": text })).says(200, "");

    assert!(folder.rows("SELECT text FROM notes")[0].ends_with("and that is the end"));
}

#[test]
fn marking_a_run_right_clears_every_wrong_and_a_double_click_is_one_note() {
    let folder = Folder::new();
    let judged_root = agent().set(
        "events",
        event(EVALUATION_EVENT, evaluation("judge", "wrong")),
    );
    folder.import(&[tool(2, "get_bill", json!({}), json!("ok")), judged_root]);
    let server = folder.serve();
    post_note(&server, json!({ "span_id": id(2), "label": "wrong" })).says(200, "");

    for _ in 0..2 {
        post_note(&server, json!({ "label": "right" })).says(200, "");
    }

    assert_eq!(folder.rows("SELECT labels FROM runs"), [r#"["right"]"#]);
    assert_eq!(folder.rows("SELECT count(*) FROM notes"), ["3"]);
}

#[test]
fn an_evaluation_with_only_a_response_id_finds_its_run() {
    let folder = Folder::new();
    let response = |response_id: &str| chat(2, json!({ "gen_ai.response.id": response_id }));
    folder.import(&[agent(), response("resp-settled")]);
    folder.maintain("");
    let server = folder.serve();
    for (run, response_id) in [(2, "resp-new"), (3, "resp-reused"), (4, "resp-reused")] {
        server.send(&[agent().in_run(run), response(response_id).in_run(run)]);
    }

    let evaluate = |response_id: &str| {
        let mut plain = evaluation(response_id, "pass");
        plain["gen_ai.response.id"] = response_id.into();
        let record = evaluation_log(0, 1, &plain)
            .set("traceId", "")
            .set("spanId", "");
        server.post("/v1/logs", &[JSON], logs(&[record]))
    };
    for response_id in ["resp-settled", "resp-new", "resp-new"] {
        assert!(!evaluate(response_id).text().contains("rejected"));
    }
    for response_id in ["resp-reused", "resp-unknown"] {
        evaluate(response_id).says(200, "exactly one recent run");
    }
    assert_eq!(
        folder.rows("SELECT right(run_id, 1) AS run, span_id, name FROM notes ORDER BY 1"),
        [
            format!("1 {} resp-settled", id(2)),
            format!("2 {} resp-new", id(2))
        ]
    );
}
