//! Each argument names the entries that held its value, or says why it names none.

use serde_json::{Value, json};
use untaken_conversation::{Conversation, EntryBody, SourceFinding};
use untaken_testkit::spans::{Span, agent, chat, span};

use crate::messages::{asks, conversation_of, executes, reply, result, system, turn, user};

pub(crate) fn describe_sources(conversation: &Conversation) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in &conversation.entries {
        let EntryBody::Call(call) = &entry.body else {
            continue;
        };
        for source in &call.sources {
            lines.push(match source.finding {
                SourceFinding::Found => {
                    format!("{}.{} {:?}", call.name, source.argument, source.entries)
                }
                finding => format!("{}.{} {finding:?}", call.name, source.argument),
            });
        }
    }
    lines
}

/// A model call with this prompt, which asks for `pay`, and then that call.
fn pays(number: u64, prompt: &[&Value], arguments: Value) -> [Value; 2] {
    [
        turn(number, prompt, &asks(&[("pay", "pay", arguments.clone())])),
        executes(number + 1, "pay", "pay", arguments, "ok"),
    ]
}

#[test]
fn a_value_names_the_very_entries_that_held_it() {
    let [rules, hello, ask] = [
        system("Bill account ACC-100."),
        user("hello"),
        user("Pay order A-1042, 49 dollars"),
    ];
    let greeting = reply("Your case is CASE-77881.");
    let find = asks(&[("c1", "find", json!({ "order": "A-1042" }))]);
    let found = r#"{"order": "A-1042", "card": "card_7731", "note": "a refund takes a week"}"#;
    let history = [&rules, &hello, &greeting, &ask, &find, &result("c1", found)];
    let arguments = json!({
        "account": "ACC-100", "case": "CASE-77881", "items": [{ "order": "A-1042" }], "card": "card_7731",
        "iban": "GB29NWBK6016", "amount": 49, "notify": true, "kind": "refund",
    });
    let mut spans = vec![
        agent(),
        turn(2, &history[..2], &greeting),
        turn(3, &history[..4], &find),
        executes(4, "c1", "find", json!({ "order": "A-1042" }), found),
    ];
    spans.extend(pays(5, &history, arguments));
    let expected = [
        "find.order [3]",
        "pay.account [0]",
        "pay.case [2]",
        "pay.items[0].order [3]",
        "pay.card [5]",
        "pay.iban NoSource",
        "pay.amount TooCommon",
        "pay.notify TooCommon",
        "pay.kind TooCommon",
    ];
    assert_eq!(describe_sources(&conversation_of(&spans)), expected);
}

#[test]
fn a_value_that_only_the_reply_beside_the_call_has_was_written_by_the_model() {
    let arguments = json!({ "day": "2031-03-09", "iban": "GB29NWBK6016", "ref": "INV-55120" });
    let mut answer = asks(&[("c1", "pay", arguments)]);
    answer["content"] = "Paying GB29NWBK6016 on March 9, 2031.".into();
    let spans = [agent(), turn(2, &[&user("pay")], &answer)];
    assert_eq!(
        describe_sources(&conversation_of(&spans)),
        [
            "pay.day WrittenByModel",
            "pay.iban WrittenByModel",
            "pay.ref NoSource"
        ]
    );
}

#[test]
fn no_source_is_claimed_only_if_all_that_came_before_can_be_read() {
    let arguments = json!({ "iban": "GB29NWBK6016" });
    let picture = json!({ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } }] });
    let cases = [
        [
            &[chat(2, json!({}))][..],
            &pays(3, &[&user("pay")], arguments.clone()),
        ]
        .concat(),
        pays(3, &[&picture], arguments.clone()).to_vec(),
        vec![executes(3, "c1", "pay", arguments, "ok")],
    ];
    for mut spans in cases {
        spans.push(agent());
        assert_eq!(
            describe_sources(&conversation_of(&spans)),
            ["pay.iban CannotTell"]
        );
    }
}

#[test]
fn a_choice_that_the_tools_definition_lists_is_not_marked() {
    let schema = json!({ "properties": { "speed": { "enum": ["next_day", "by_sea"] } } });
    let tools = json!({ "gen_ai.tool.definitions": [{ "type": "function", "name": "pay", "parameters": schema }] });
    let [asking, call] = pays(2, &[&user("pay")], json!({ "speed": "next_day" }));
    assert_eq!(
        describe_sources(&conversation_of(&[agent(), asking.with(tools), call])),
        ["pay.speed TooCommon"]
    );
}

#[test]
fn a_document_that_was_pasted_into_the_prompt_is_the_source_and_not_the_user() {
    let text = "Refunds for broken kettles are paid from account ACC-55012 within a week.";
    let retrieval = json!({
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.id": "faq.md",
        "retrieval.documents.0.document.content": text,
    });
    let prompt = user(&format!("Context: {text}\nQuestion: my kettle?"));
    let mut spans = vec![agent(), span(2, 1, "search", retrieval)];
    spans.extend(pays(3, &[&prompt], json!({ "account": "ACC-55012" })));
    let conversation = conversation_of(&spans);
    assert!(
        matches!(&conversation.entries[0].body, EntryBody::Document(document) if document.name == "faq.md")
    );
    assert_eq!(describe_sources(&conversation), ["pay.account [0]"]);
}

#[track_caller]
fn check_last_source(spans: &[Value], expected: &str, case: &str) {
    let lines = describe_sources(&conversation_of(spans));
    assert_eq!(
        lines.last().unwrap(),
        &format!("pay.value {expected}"),
        "{case}"
    );
}

/// Entry 1 is a call of `find`, and entry 2 is its result.
fn finds_and_pays(arguments: Value, found: &str, value: &Value) -> Vec<Value> {
    let ask = user("pay");
    let find = asks(&[("c1", "find", arguments.clone())]);
    let mut spans = vec![
        agent(),
        turn(2, &[&ask], &find),
        executes(3, "c1", "find", arguments, found),
    ];
    spans.extend(pays(
        4,
        &[&ask, &find, &result("c1", found)],
        json!({ "value": value }),
    ));
    spans
}

#[test]
fn a_value_that_an_earlier_call_used_is_found_there_and_in_a_result_that_repeats_it() {
    for (found, expected) in [(r#"[{"day": "2031-03-09"}]"#, "[1, 2]"), ("none", "[1]")] {
        let spans = finds_and_pays(json!({ "day": "2031-03-09" }), found, &json!("2031-03-09"));
        check_last_source(&spans, expected, found);
    }
}

#[test]
fn a_call_that_was_written_with_the_call_is_not_its_source() {
    let arguments = json!({ "value": "GB29NWBK6016" });
    let both = asks(&[
        ("c1", "find", arguments.clone()),
        ("c2", "pay", arguments.clone()),
    ]);
    let spans = [
        agent(),
        turn(2, &[&user("pay")], &both),
        executes(3, "c1", "find", arguments.clone(), "GB29NWBK6016 is open"),
        executes(4, "c2", "pay", arguments, "ok"),
    ];
    check_last_source(&spans, "TooCommon", "two calls at once");
}

#[test]
fn a_result_holds_a_small_number_or_a_value_in_another_form() {
    let cases = [
        ("63.0", json!(63), "[2]"),
        ("63", json!("63"), "[2]"),
        ("7", json!(7), "[2]"),
        (r#"{"result": 63}"#, json!(63.0), "[2]"),
        (r#"{"value": "63", "unit": "kg"}"#, json!(63), "[2]"),
        (r#"{"seats": 63}"#, json!(63), "TooCommon"),
        ("1", json!(1), "TooCommon"),
        (
            r#"{"at": "2031-03-09T10:00:00"}"#,
            json!("2031-03-09"),
            "[2]",
        ),
        (r#"{"id": "INV-55120"}"#, json!("55120"), "TooCommon"),
        (r#"{"Lisbon": true}"#, json!("Lisbon"), "TooCommon"),
        (r#"{"id": "INV-55120"}"#, json!("INV-55121"), "NoSource"),
    ];
    for (found, value, expected) in cases {
        check_last_source(&finds_and_pays(json!({}), found, &value), expected, found);
    }
}

#[test]
fn a_date_or_an_amount_is_found_as_the_user_wrote_it() {
    let date = json!("2003-03-09");
    let cases = [
        ("born March 9, 2003.", &date, "[0]"),
        ("on Mar 9th", &date, "[0]"),
        ("the 9th of March", &date, "[0]"),
        ("am 9. März 2003", &date, "[0]"),
        ("09.03.2003", &date, "[0]"),
        ("3/9/2003", &date, "[0]"),
        ("2003年3月9日", &date, "[0]"),
        ("on the 9th", &date, "TooCommon"),
        ("March 9, 2004", &date, "NoSource"),
        ("March 19", &date, "NoSource"),
        ("2004/03/09", &date, "NoSource"),
        ("es waren 219,90 €", &json!(219.9), "[0]"),
        ("219,90", &json!("219.90"), "[0]"),
        ("$3,150", &json!(3150), "[0]"),
        ("3.150,50 €", &json!(3150.5), "[0]"),
        ("3 150 kr", &json!(3150), "[0]"),
        ("$3,150", &json!(3.15), "NoSource"),
        ("219,90 €", &json!(219.95), "NoSource"),
    ];
    for (text, value, expected) in cases {
        let [asking, call] = pays(2, &[&user(text)], json!({ "value": value }));
        check_last_source(&[agent(), asking, call], expected, text);
    }
}

#[test]
fn the_instructions_lead_only_if_nothing_else_holds_the_value() {
    let rules = system("Send by courier or by post.");
    for (text, expected) in [("by courier, please", "[1, 0]"), ("quickly", "[0]")] {
        let [asking, call] = pays(2, &[&rules, &user(text)], json!({ "value": "courier" }));
        check_last_source(&[agent(), asking, call], expected, text);
    }
}
