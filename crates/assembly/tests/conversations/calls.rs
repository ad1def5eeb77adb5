//! Each call and its result appear once, wherever the telemetry has them.

use serde_json::json;
use untaken_conversation::EntryBody;
use untaken_testkit::import::Import;
use untaken_testkit::spans::{Span, agent, chat, tool};

use crate::messages::{
    asks, check, conversation_of, executes, outline, reply, result, saw, turn, user,
};

#[test]
fn a_repeated_identical_call_appears_twice() {
    let ask = user("poll");
    for id in ["call_0", ""] {
        let call = asks(&[(id, "poll", json!({ "job": 7 }))]);
        let busy = result(id, "busy");
        let spans = [
            agent(),
            turn(2, &[&ask], &call),
            executes(3, id, "poll", json!({ "job": 7 }), "busy"),
            turn(4, &[&ask, &call, &busy], &call),
            executes(5, id, "poll", json!({ "job": 7 }), "busy"),
            turn(6, &[&ask, &call, &busy, &call, &busy], &reply("later")),
        ];
        let conversation = check(
            &spans,
            &[
                "user poll",
                "call poll",
                "result busy",
                "call poll",
                "result busy",
                "reply later",
            ],
        );
        assert_eq!(saw(&conversation, 2), [0, 1, 2, 3, 4]);
    }
}

#[test]
fn calls_that_only_messages_show_have_the_ids_of_their_rows() {
    let ask = user("both");
    let calls = asks(&[("c1", "first", json!({})), ("c2", "second", json!({}))]);
    let spans = [
        turn(2, &[&ask], &calls),
        turn(
            3,
            &[&ask, &calls, &result("c2", "2"), &result("c1", "1")],
            &reply("ok"),
        ),
    ];
    let conversation = check(
        &spans,
        &[
            "user both",
            "call first",
            "call second",
            "result 1",
            "result 2",
            "reply ok",
        ],
    );
    let run = Import::new().add_spans(&spans).run();
    let ids: Vec<_> = conversation.entries[1..5]
        .iter()
        .map(|entry| entry.span_id.unwrap())
        .collect();
    assert_eq!(ids, [0, 1, 0, 1].map(|index| run.actions[index].span_id));
}

#[test]
fn a_denied_call_keeps_its_place_and_has_the_id_of_its_decision() {
    let ask = user("go");
    let calls = asks(&[("c1", "read", json!({})), ("c2", "delete", json!({}))]);
    let spans = [
        agent(),
        turn(2, &[&ask], &calls),
        executes(3, "c1", "read", json!({}), "text"),
        turn(
            4,
            &[
                &ask,
                &calls,
                &result("c1", "text"),
                &result("c2", "Blocked by policy"),
            ],
            &reply("no"),
        ),
    ];
    let expected = [
        "user go",
        "call read",
        "call delete Stopped",
        "result text",
        "result Blocked by policy",
        "reply no",
    ];
    let conversation = check(&spans, &expected);
    let run = Import::new().add_spans(&spans).run();
    let decision = run
        .decisions
        .iter()
        .find(|decision| decision.name == "check_call");
    assert_eq!(
        conversation.entries[2].span_id,
        Some(decision.unwrap().decision_id)
    );
}

#[test]
fn a_result_that_the_next_prompt_wraps_in_text_appears_once() {
    let ask = user("weather?");
    let thought = reply("Action: weather");
    let wrapped = user("Observation: {'sky': 'clear', 'degrees': 21.0, 'wind': None}");
    let spans = [
        agent(),
        turn(2, &[&ask], &thought),
        tool(
            3,
            "weather",
            json!({}),
            json!({ "sky": "clear", "degrees": 21, "wind": null }),
        ),
        turn(4, &[&ask, &thought, &wrapped], &reply("Clear.")),
    ];
    let expected = [
        "user weather?",
        "reply Action: weather",
        "call weather",
        r#"result {"sky":"clear","degrees":21,"wind":null}"#,
        "reply Clear.",
    ];
    let conversation = check(&spans, &expected);
    assert_eq!(saw(&conversation, 1), [0, 1, 3]);
}

#[test]
fn a_users_message_that_quotes_a_result_is_kept() {
    let ask = user("status?");
    let call = asks(&[("c1", "status", json!({}))]);
    let spans = [
        agent(),
        turn(2, &[&ask], &call),
        executes(3, "c1", "status", json!({}), "ok"),
        turn(
            4,
            &[&ask, &call, &result("c1", "ok"), &user("ok, thanks")],
            &reply("bye"),
        ),
    ];
    check(
        &spans,
        &[
            "user status?",
            "call status",
            "result ok",
            "user ok, thanks",
            "reply bye",
        ],
    );
}

#[test]
fn what_the_user_says_after_a_tool_that_the_application_ran_is_never_hidden() {
    let faq = "Returns are accepted for ninety days after delivery.";
    let pasted = format!("Context: {faq} Question: and my kettle?");
    for (returned, said) in [("", "thanks"), ("ok", "ok"), (faq, &pasted)] {
        let [hello, greeting] = [user("hello"), reply("Hi.")];
        let spans = [
            agent(),
            turn(2, &[&hello], &greeting),
            tool(3, "prepare", json!({}), json!(returned)),
            turn(4, &[&hello, &greeting, &user(said)], &reply("Bye.")),
        ];
        let lines = outline(&conversation_of(&spans));
        assert_eq!(lines[4..], [format!("user {said}"), "reply Bye.".into()]);
    }
}

#[test]
fn tool_spans_are_told_without_any_model_content() {
    let spans = [
        agent(),
        chat(2, json!({})),
        tool(3, "read", json!({}), json!("text")),
        tool(4, "write", json!({}), json!("")).failing("disk full"),
        tool(5, "send", json!({}), json!("Error: no such address")),
    ];
    let expected = [
        "missing Messages",
        "call read",
        "result text",
        "call write",
        "error disk full",
        "call send",
        "error Error: no such address",
    ];
    check(&spans, &expected);
}

#[test]
fn a_value_that_the_sender_cut_is_said_to_be_cut() {
    let spans = [
        agent(),
        tool(2, "read", json!({}), json!(r#"{"rows": [1, 2"#)),
    ];
    check(
        &spans,
        &[
            "call read",
            r#"result {"rows": [1, 2"#,
            "missing PartOfResult",
        ],
    );
}

#[test]
fn a_picture_in_a_result_is_set_apart() {
    let content = json!([{ "type": "text", "text": "A cat" }, { "type": "image", "mimeType": "image/png", "data": "AAAA" }]);
    let conversation = check(
        &[
            agent(),
            tool(2, "look", json!({}), json!({ "content": content })),
        ],
        &["call look", "result A cat"],
    );
    assert!(
        matches!(&conversation.entries[1].body, EntryBody::Result(result) if result.media.len() == 1)
    );
}
