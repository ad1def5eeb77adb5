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
fn a_reply_that_was_written_with_the_call_is_not_its_source() {
    let mut answer = asks(&[("c1", "pay", json!({ "iban": "GB29NWBK6016" }))]);
    answer["content"] = "Paying GB29NWBK6016.".into();
    let spans = [agent(), turn(2, &[&user("pay")], &answer)];
    assert_eq!(
        describe_sources(&conversation_of(&spans)),
        ["pay.iban NoSource"]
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
