//! What `erase` removes, what it keeps, and when it refuses.

mod on_disk;

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, calls, own, run_id, span, tool};

use crate::harness::{Folder, NO_HOT, assert_hidden, everything, text};

/// A run of three spans in which an approved payment is made to `PERSON@example.com`.
fn refund(run: u64, person: &str, session: &str) -> Vec<Value> {
    let action = json!({
        "effect": "irreversible",
        "mutation.id": format!("re_{run}000"),
        "approval.ref": "apr-1",
        "approval.approver": "role:lead",
    });
    let call = json!({
        "gen_ai.tool.name": "pay",
        "gen_ai.tool.call.arguments": {
            "email": format!("{person}@example.com"),
            "amount": 49,
            "order_id": format!("ORD-10{run}42"),
        },
    });
    let decision = json!({
        "decision.name": "pick",
        "decision.rationale": format!("Parcel {run} was lost twice"),
    });
    vec![
        own(2, 1, "action", action).with(call).in_run(run),
        own(3, 2, "decision", decision).in_run(run),
        agent()
            .with(json!({ "gen_ai.conversation.id": session }))
            .in_run(run),
    ]
}

/// A store with refunds to two people.
///
/// Ada's run 1 is only in the cold tier, her run 2 is hot and has an earlier version, and her run 3
/// has not settled. Bob's runs 4 and 5 are hot, and are one session.
struct AdaAndBob {
    folder: Folder,
    /// The pseudonym of Ada's email address.
    pseudonym: String,
    /// The digest of the arguments in run 1.
    digest: String,
}

impl AdaAndBob {
    fn new() -> Self {
        let folder = Folder::new();
        folder.import(&refund(1, "ada", "chat-one"));
        let action = folder
            .sql("SELECT args, args_digest FROM actions")
            .remove(0);
        let pseudonym = text(&action["args"]).split(['<', '>']).nth(1).unwrap();
        folder.maintain(NO_HOT);
        folder.maintain("[retention]");

        let hot_runs = [
            refund(2, "ada", "chat-two"),
            refund(4, "bob", "chat-bob"),
            refund(5, "bob", "chat-bob"),
        ];
        folder.import(&hot_runs.concat());
        folder.import(&[span(9, 1, "late", json!({})).in_run(2)]);
        folder.serve().send(&refund(3, "ada", "chat-two"));
        Self {
            folder,
            pseudonym: pseudonym.to_owned(),
            digest: text(&action["args_digest"]).to_owned(),
        }
    }
}

#[test]
fn a_legal_hold_blocks_erasure_and_expiry_until_it_is_removed() {
    let folder = AdaAndBob::new().folder;
    let held = run_id(4);
    folder.run(&["pin", &held, "--hold"]).ok();
    folder.run(&["pin", &held]).fails(2, "under a legal hold");

    folder
        .run(&["erase", "--yes", &held])
        .prints(1, "a legal hold keeps run");
    folder
        .run(&["erase", "--yes", "--session", "chat-bob"])
        .prints(1, "Erased 1 run.");
    folder.maintain(&format!("{NO_HOT}\ncold = '0s'"));
    folder
        .run(&["show", &held, "--raw"])
        .prints(0, "bob@example.com");

    folder.run(&["pin", &held, "--remove"]).ok();
    folder
        .run(&["erase", "--yes", &held])
        .prints(0, "Erased 1 run.");
}

#[test]
fn a_late_span_does_not_hide_a_person_and_only_an_amount_outlasts_them() {
    let lookup =
        json!({ "gen_ai.tool.name": "look", "effect": "read", "entity.refs": ["crm:4471"] });
    let payment = json!({
        "amount": { "value": "1250.00", "currency": "EUR" },
        "by_order": { "ORD-99887": 3 },
    });
    let folder = Folder::new();
    folder.import(&[
        agent(),
        own(2, 1, "action", lookup),
        tool(3, "refund_payment", payment, json!("ok")),
    ]);
    folder.maintain(NO_HOT);
    folder.maintain("[retention]");
    folder.import(&[span(9, 1, "late", json!({}))]);

    folder
        .run(&["erase", "--yes", "--person", "crm:4471"])
        .prints(0, "Erased 1 run.");
    assert_eq!(
        folder.rows("SELECT args FROM cold_actions"),
        [r#"{"amount":{"value":"1250.00","currency":"EUR"},"by_order":{"<erased>0":"<erased>"}}"#]
    );
    assert_hidden(&everything(&folder, true), &["ORD-99887"]);
}

/// Runs the check on a refund of order ORD-1001, while it is hot and again when it is only cold.
fn check_hot_and_cold(check: impl Fn(&Folder)) {
    let arguments = json!({ "note": "", "order_id": "ORD-1001" });
    let folder = Folder::new();
    folder.import(&[agent(), tool(2, "issue_refund", arguments, json!({}))]);
    for config in ["", NO_HOT] {
        folder.maintain(config);
        check(&folder);
        // The check must have erased nothing.
        folder
            .run(&["erase", "--person", "#ORD-1001", "--dry-run"])
            .prints(0, "Would erase 1 run");
    }
}

#[test]
fn a_value_with_no_letter_or_digit_finds_and_erases_nothing() {
    check_hot_and_cold(|folder| {
        for value in ["#", "## ", "---------", "order:", "order:#"] {
            folder
                .run(&["erase", "--yes", "--person", value])
                .fails(2, "a letter or a digit");
            for flag in ["--find", "--entity"] {
                let found = folder
                    .run(&["runs", "--json", &format!("{flag}={value}")])
                    .json();
                assert_eq!(found, json!([]), "{flag}={value}");
            }
        }
    });
}

#[test]
fn a_blank_or_unknown_person_erases_nothing() {
    check_hot_and_cold(|folder| {
        folder
            .run(&["erase", "--yes", "--person", " "])
            .fails(2, "name one");
        folder
            .run(&["erase", "--yes", "--person", "nobody@example.com"])
            .prints(0, "nothing was erased");
    });
}

#[test]
fn a_mistyped_tenant_erases_nothing() {
    check_hot_and_cold(|folder| {
        let erase = [
            "erase", "--yes", "--person", "ORD-1001", "--tenant", "defualt",
        ];
        folder.run(&erase).fails(2, "It has: default");
    });
}

#[test]
fn a_dry_run_that_is_asked_for_in_the_url_is_refused_and_erases_nothing() {
    let folder = Folder::new();
    folder.import(&calls(1, &["look"]));
    let server = folder.serve();

    let body = json!({ "run": run_id(1) }).to_string();
    server
        .post("/api/v1/erase?dry_run=true", &[server.owner()], body)
        .says(400, "in the body");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["1"]);
}

#[test]
fn spaces_around_a_session_id_do_not_hide_its_runs() {
    let folder = Folder::new();
    folder.import(&refund(1, "ada", "chat-one"));
    for config in ["", NO_HOT] {
        folder.maintain(config);
        folder
            .run(&["erase", "--dry-run", "--session", " chat-one\n"])
            .prints(0, "Would erase 1 run.");
    }
    folder
        .run(&["erase", "--yes", "--session", "chat"])
        .prints(0, "No stored run has that session id");
}
