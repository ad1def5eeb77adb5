//! Finding a person, erasing only them, and keeping who they are out of the tables.

use serde_json::{Value, json};

use crate::harness::{Folder, JSON, items, text};
use crate::privacy::{assert_hidden, everything};
use crate::spans::*;

fn said(number: u64, words: &str) -> Value {
    let messages = json!([{ "role": "user", "parts": [{ "type": "text", "content": words }] }]);
    chat(number, json!({ "gen_ai.input.messages": messages }))
}

fn run(number: u64, span: Value) -> Vec<Value> {
    vec![span.in_run(number), agent().in_run(number)]
}

fn found(folder: &Folder, value: &str) -> usize {
    items(&folder.run(&["runs", "--find", value, "--json"]).json()).len()
}

#[test]
fn an_identifier_is_found_and_erased_wherever_the_run_holds_it() {
    let deep = json!({ "a": { "b": [{ "c": { "d": ["x".repeat(900), "sent to Li.Wei@Example.com."] } }] } });
    let holders = [
        said(2, "我的邮箱是li.wei@example.com请查一下"),
        said(2, "メールはLI.WEI@EXAMPLE.COMです"),
        said(2, "이메일은li.wei@example.com입니다"),
        said(2, "it is...li.wei@example.com.Thanks"),
        tool(
            2,
            "get_file",
            json!({}),
            json!("export_li.wei@example.com_2026.csv"),
        ),
        tool(2, "get_thread", json!({}), deep),
        tool(2, "get_thread", json!({}), json!("ok"))
            .with(json!({ "session.id": "Li.Wei@example.com" })),
    ];
    let folder = Folder::new();
    folder.import(&Vec::from_iter(
        holders
            .into_iter()
            .zip(1..)
            .flat_map(|(span, number)| run(number, span)),
    ));
    folder.import(&run(9, said(2, "I am eli.wei@example.com")));
    assert_eq!(found(&folder, "li.wei@example.com"), 7);

    let erase = ["erase", "--person", "li.wei@example.com"];
    folder
        .run(&erase)
        .prints(2, "Would erase 7 runs")
        .fails(2, "give --yes");
    assert_eq!(found(&folder, "li.wei@example.com"), 7);
    folder
        .run(&[&erase[..], &["--yes"]].concat())
        .prints(0, "Erased 7 runs");
    assert_eq!(folder.rows("SELECT run_id FROM runs"), [run_id(9)]);
}

#[test]
fn a_word_that_merely_equals_a_name_is_not_the_person() {
    let folder = Folder::new();
    folder.import(&run(
        1,
        tool(
            2,
            "get_customer",
            json!({ "first_name": "Jordan" }),
            json!("ok"),
        ),
    ));
    folder.import(&run(
        2,
        tool(
            2,
            "ship_parcel",
            json!({ "country": "Jordan" }),
            json!("ok"),
        ),
    ));
    folder
        .run(&["erase", "--person", "Jordan", "--yes"])
        .prints(0, "Erased 1 run")
        .prints(0, "Left alone: 1 other run");
    assert_eq!(folder.rows("SELECT run_id FROM runs"), [run_id(2)]);
}

#[test]
fn erasure_names_the_tenants_that_it_did_not_search() {
    let (folder, hers) = (Folder::new(), run(1, said(2, "I am ada@example.com")));
    folder
        .import(&hers)
        .run(&[
            "import",
            &folder.write("acme.json", request(&hers)),
            "--tenant",
            "acme",
        ])
        .ok();
    folder
        .run(&["erase", "--person", "ada@example.com", "--yes"])
        .prints(0, "Not searched: the other tenants, acme");
}

#[test]
fn of_a_writes_numbers_only_its_amount_outlives_erasure() {
    let folder = Folder::with_config("[actions]\nirreversible = ['pay']");
    folder.import(&run(
        1,
        tool(
            2,
            "pay",
            json!({ "amount": 4950, "klantnummer": 77120934, "pc": 10117 }),
            json!("ok"),
        ),
    ));
    folder.run(&["maintain"]).ok();
    folder.run(&["erase", RUN, "--yes"]).ok();
    let kept = folder.rows("SELECT args FROM cold_actions").concat();
    assert!(kept.contains("4950") && !kept.contains("10117"), "{kept}");
    assert_hidden(&everything(&folder, true), &["77120934"]);
}

#[test]
fn a_session_id_that_identifies_someone_is_a_pseudonym_and_is_still_found() {
    let folder = Folder::new();
    for (session, number) in ["dana@example.com", "whatsapp:+14155550134", "chat-17"]
        .into_iter()
        .zip(1..)
    {
        folder.import(&[agent()
            .with(json!({ "gen_ai.conversation.id": session }))
            .in_run(number)]);
        let listed = folder.run(&["runs", "--session", session, "--json"]).json();
        assert_eq!(
            Vec::from_iter(items(&listed).iter().map(|it| text(&it["run_id"]))),
            [run_id(number)]
        );
    }
    assert_eq!(
        folder.rows("SELECT session FROM runs WHERE session NOT LIKE '%<%'"),
        ["chat-17"]
    );
    assert_hidden(
        &everything(&folder, true),
        &["dana@example.com", "4155550134"],
    );
}

#[test]
fn national_ids_names_streets_and_birth_dates_reach_no_table_or_default_fixture() {
    const LINE: &str = "Margarethe Oyelaran of 14 Elm Street, born 2 March 1984";
    let ids = json!({ "证件号码": "11010519491231002X", "cf": "RSSMRA85T10A562S", "order_id": "ORD-1042", "naam": "jan de vries", "姓名": "王小明", "nr": "84031212345" });
    let why = |number, rationale: &str| {
        own(
            number,
            1,
            "decision",
            json!({ "decision.name": "match", "decision.rationale": rationale }),
        )
    };
    let folder = Folder::new();
    folder.import(&[
        said(2, &format!("I'm {LINE}")),
        tool(3, "update_record", ids, json!("ok")),
        span(4, 1, "Ticket for Tobias Quennell", json!({})),
        why(5, &format!("It is {LINE}")),
        why(6, "Matched on VAT number"),
        why(
            7,
            "QQ123456C checked for 王小明, who moved to Germany in March",
        ),
        agent(),
    ]);
    let note = json!({ "run": RUN, "text": format!("Wrong: {LINE}") });
    folder
        .serve()
        .post("/api/v1/notes", &[JSON], note.to_string())
        .says(200, "");
    folder.run(&["maintain"]).ok();

    let readable = everything(&folder, true) + &folder.run(&["fixture", RUN]).ok().to_lowercase();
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
    assert!(
        readable.contains("matched on vat number")
            && readable.contains("ord-1042")
            && readable.contains("moved to germany in march")
    );
}
