//! Finding a person, erasing only them, and keeping who they are out of the tables.

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, chat, own, request, run_id, span, tool};

use crate::harness::{Folder, JSON, assert_hidden, everything, items, text};

/// A model call whose input is this message from the user.
fn user_message(number: u64, message: &str) -> Value {
    let messages = json!([{ "role": "user", "parts": [{ "type": "text", "content": message }] }]);
    chat(number, json!({ "gen_ai.input.messages": messages }))
}

/// A whole run that has this one span under its root.
fn run_with(run: u64, span: Value) -> Vec<Value> {
    vec![span.in_run(run), agent().in_run(run)]
}

fn run_with_call(run: u64, name: &str, arguments: Value) -> Vec<Value> {
    run_with(run, tool(2, name, arguments, json!("ok")))
}

#[test]
fn an_identifier_is_found_and_erased_wherever_the_run_holds_it() {
    const EMAIL: &str = "li.wei@example.com";
    let long_list = json!(["x".repeat(900), "sent to Li.Wei@Example.com."]);
    let deep_result = json!({ "a": { "b": [{ "c": { "d": long_list } }] } });
    let session = json!({ "session.id": "Li.Wei@example.com" });
    let mentions = [
        user_message(2, "我的邮箱是li.wei@example.com请查一下"),
        user_message(2, "メールはLI.WEI@EXAMPLE.COMです"),
        user_message(2, "이메일은li.wei@example.com입니다"),
        user_message(2, "it is...li.wei@example.com.Thanks"),
        tool(
            2,
            "get_file",
            json!({}),
            json!("export_li.wei@example.com_2026.csv"),
        ),
        tool(2, "get_thread", json!({}), deep_result),
        tool(2, "get_thread", json!({}), json!("ok")).with(session),
    ];
    let mut spans = Vec::new();
    for (run, mention) in (1..).zip(mentions) {
        spans.extend(run_with(run, mention));
    }
    let folder = Folder::new();
    folder.import(&spans);
    // This is someone else, whose address only ends in the same way.
    folder.import(&run_with(9, user_message(2, "I am eli.wei@example.com")));
    assert_eq!(folder.count_found(EMAIL), 7);

    folder
        .run(&["erase", "--person", EMAIL])
        .prints(2, "Would erase 7 runs")
        .fails(2, "give --yes");
    assert_eq!(folder.count_found(EMAIL), 7);

    folder
        .run(&["erase", "--person", EMAIL, "--yes"])
        .prints(0, "Erased 7 runs");
    assert_eq!(folder.rows("SELECT run_id FROM runs"), [run_id(9)]);
}

#[test]
fn a_word_that_merely_equals_a_name_is_not_the_person() {
    let folder = Folder::new();
    folder.import(&run_with_call(
        1,
        "get_customer",
        json!({ "first_name": "Jordan" }),
    ));
    folder.import(&run_with_call(
        2,
        "ship_parcel",
        json!({ "country": "Jordan" }),
    ));

    folder
        .run(&["erase", "--person", "Jordan", "--yes"])
        .prints(0, "Erased 1 run")
        .prints(0, "Not erased: 1 other run");
    assert_eq!(folder.rows("SELECT run_id FROM runs"), [run_id(2)]);
}

#[test]
fn erasure_names_the_tenants_that_it_did_not_search() {
    let spans = run_with(1, user_message(2, "I am ada@example.com"));
    let folder = Folder::new();
    folder.import(&spans);
    let file = folder.write("acme.json", request(&spans));
    folder.run(&["import", &file, "--tenant", "acme"]).ok();

    folder
        .run(&["erase", "--person", "ada@example.com", "--yes"])
        .prints(0, "Not searched: the other tenants, acme");
}

#[test]
fn of_a_writes_numbers_only_its_amount_outlives_erasure() {
    let arguments = json!({ "amount": 4950, "klantnummer": 77120934, "pc": 10117 });
    let folder = Folder::with_config("[actions]\nirreversible = ['pay']");
    folder.import(&run_with_call(1, "pay", arguments));
    folder.run(&["maintain"]).ok();
    folder.run(&["erase", RUN, "--yes"]).ok();

    let kept = folder.rows("SELECT args FROM cold_actions").concat();
    assert!(kept.contains("4950"), "{kept}");
    assert!(!kept.contains("10117"), "{kept}");
    assert_hidden(&everything(&folder, true), &["77120934"]);
}

#[test]
fn a_session_id_that_identifies_someone_is_a_pseudonym_and_is_still_found() {
    let folder = Folder::new();
    for (run, session) in [
        (1, "dana@example.com"),
        (2, "whatsapp:+14155550134"),
        (3, "chat-17"),
    ] {
        let root = agent().with(json!({ "gen_ai.conversation.id": session }));
        folder.import(&[root.in_run(run)]);

        let listed = folder.run(&["runs", "--session", session, "--json"]).json();
        let found: Vec<&str> = items(&listed)
            .iter()
            .map(|row| text(&row["run_id"]))
            .collect();
        assert_eq!(found, [run_id(run)]);
    }

    let readable_sessions = folder.rows("SELECT session FROM runs WHERE session NOT LIKE '%<%'");
    assert_eq!(readable_sessions, ["chat-17"]);
    assert_hidden(
        &everything(&folder, true),
        &["dana@example.com", "4155550134"],
    );
}

fn decision(number: u64, rationale: &str) -> Value {
    let attributes = json!({ "decision.name": "match", "decision.rationale": rationale });
    own(number, 1, "decision", attributes)
}

#[test]
fn national_ids_names_streets_and_birth_dates_reach_no_table_or_default_fixture() {
    const PERSON: &str = "Margarethe Oyelaran of 14 Elm Street, born 2 March 1984";
    let record = json!({
        "证件号码": "11010519491231002X",
        "cf": "RSSMRA85T10A562S",
        "order_id": "ORD-1042",
        "naam": "jan de vries",
        "姓名": "王小明",
        "nr": "84031212345",
    });
    let folder = Folder::new();
    folder.import(&[
        user_message(2, &format!("I'm {PERSON}")),
        tool(3, "update_record", record, json!("ok")),
        span(4, 1, "Ticket for Tobias Quennell", json!({})),
        decision(5, &format!("It is {PERSON}")),
        decision(6, "Matched on VAT number"),
        decision(
            7,
            "QQ123456C checked for 王小明, who moved to Germany in March",
        ),
        agent(),
    ]);
    let note = json!({ "run": RUN, "text": format!("Wrong: {PERSON}") });
    folder
        .serve()
        .post("/api/v1/notes", &[JSON], note.to_string())
        .says(200, "");
    folder.run(&["maintain"]).ok();

    let mut readable = everything(&folder, true);
    readable += &folder.run(&["fixture", RUN]).ok().to_lowercase();
    let personal = [
        "11010519491231002X",
        "RSSMRA85T10A562S",
        "Margarethe",
        "Oyelaran",
        "Quennell",
        "14 Elm",
        "2 March 1984",
        "de vries",
        "王小明",
        "84031212345",
        "QQ123456C",
    ];
    assert_hidden(&readable, &personal);
    for harmless in [
        "matched on vat number",
        "ord-1042",
        "moved to germany in march",
    ] {
        assert!(readable.contains(harmless), "{harmless} was hidden");
    }
}
