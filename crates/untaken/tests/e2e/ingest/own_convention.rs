//! An in-house convention: first not understood, then drafted by the doctor, then read.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, span};

use crate::harness::{Folder, blocks, gate, items, text};

fn model_call(number: u64, reply: Value) -> Value {
    let attributes = json!({
        "acme.step": "llm",
        "acme.model": "small",
        "acme.prompt": [{ "role": "user", "content": "Please refund order ORD-77120" }],
        "acme.reply": reply,
        "acme.usage": { "in": 100, "out": 10 },
    });
    span(number, 1, "step", attributes)
}

fn tool_call(number: u64, name: &str, arguments: Value, outcome: Value) -> Value {
    span(
        number,
        1,
        "step",
        json!({ "acme.step": "tool", "acme.tool": name, "acme.args": arguments }),
    )
    .with(outcome)
}

fn folder_with_unread_run() -> Folder {
    let order = json!({ "order_id": "ORD-77120" });
    let refund = json!({ "charge_id": "ch_3PqB94zDup", "amount": 149 });
    let folder = Folder::new();
    folder.import(&[
        span(
            1,
            0,
            "support",
            json!({ "acme.step": "job", "acme.ticket": "chat-17" }),
        )
        .during(10, 1000),
        model_call(2, json!("Let me look.")),
        tool_call(
            3,
            "get_order",
            order.clone(),
            json!({ "acme.error": "timed out" }),
        ),
        tool_call(
            4,
            "get_order",
            order,
            json!({ "acme.result": { "charge_id": "ch_3PqB94zDup" } }),
        ),
        tool_call(
            5,
            "issue_refund",
            refund,
            json!({ "acme.result": { "status": "succeeded" } }),
        ),
        model_call(6, json!("It is refunded.")),
    ]);
    folder
}

fn assert_read_wholly(folder: &Folder) {
    assert_eq!(
        folder.rows("SELECT name, status FROM actions ORDER BY position"),
        [
            "get_order failed",
            "get_order success",
            "issue_refund success"
        ]
    );
    assert_eq!(
        folder.rows("SELECT session, model, model_calls, input_tokens, output_tokens FROM runs"),
        ["chat-17 small 2 200 20"]
    );
    assert_eq!(
        folder.rows("SELECT argument, source FROM influences ORDER BY 1"),
        ["charge_id action", "order_id user", "order_id user"]
    );
    assert_eq!(folder.rows("SELECT kind FROM gaps"), [""; 0]);
    assert_eq!(folder.rows("SELECT sum(calls) FROM aggregates"), ["3"]);
    assert_eq!(
        folder.rows("SELECT name FROM cold_actions"),
        ["issue_refund"]
    );
    gate(folder, "never = 'issue_refund'", &[]).prints(1, "issue_refund (step 3)");
}

#[test]
fn a_run_that_is_not_understood_claims_nothing_about_its_writes() {
    let folder = folder_with_unread_run();
    let run_id = folder
        .rows("SELECT run_id FROM runs WHERE is_agent")
        .remove(0);

    let story = folder
        .run(&["show", &run_id])
        .prints(0, "not understood")
        .stdout;
    assert!(!story.contains("no irreversible write"), "{story}");
    gate(&folder, "never = 'issue_refund'", &[]).prints(3, "not understood");
}

#[test]
fn a_trace_with_no_sign_of_an_agent_passes_no_gate_that_names_it() {
    let folder = Folder::new();
    folder.import(&[
        span(1, 0, "job", json!({})),
        span(2, 1, "step", json!({ "x": 1 })),
    ]);
    let run_id = folder
        .rows("SELECT run_id FROM runs WHERE NOT is_agent")
        .remove(0);

    let story = folder.run(&["show", &run_id]).ok();
    assert!(!story.contains("no irreversible write"), "{story}");
    gate(&folder, "never = 'issue_refund'", &[&run_id]).prints(3, "recognised as an agent's");
}

#[test]
fn the_doctors_draft_reads_the_stored_run() {
    let folder = folder_with_unread_run();
    let report = folder.run(&["doctor", "--json"]).report(1);
    let finding = &items(&report["workflows"][0]["findings"])[0];
    assert_eq!(finding["kind"], "not_understood");

    let (_advice, draft) = text(&finding["mend"]).split_once('\n').unwrap();
    assert!(
        draft.contains("acme.args, acme.error, acme.model"),
        "{draft}"
    );
    assert!(draft.lines().count() < 25, "{draft}");
    assert_eq!(folder.maintain(draft)["revised"]["reread"], 1);
    assert_read_wholly(&folder);
}

#[test]
fn the_documented_mapping_reads_the_stored_run() {
    let folder = folder_with_unread_run();
    folder.maintain(&blocks("docs/dialects.md", "toml")[0]);
    assert_read_wholly(&folder);
    assert_eq!(folder.rows("SELECT workflow FROM runs"), ["support"]);
}

#[test]
fn a_mistake_in_a_table_is_named() {
    for (table, message) in [
        ("role = 'tool'", "needs `when`"),
        ("name = 'acme.tool'", "needs a `role`"),
        ("when = { a = 'b' }\nrole = 'tol'", "unknown variant `tol`"),
        ("argumnets = 'acme.args'", "`arguments`"),
        ("when = { a = '*b*' }", "the condition on `a`"),
        ("session = 7", "an attribute's key"),
        ("tokens = 'acme.usage'", "a table such as"),
    ] {
        Folder::with_config(&format!("[[dialect]]\n{table}"))
            .run(&["maintain"])
            .fails(2, message);
    }
}
