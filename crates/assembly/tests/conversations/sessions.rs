//! Several runs read as one conversation.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent};

use crate::messages::{asks, check, conversation_of, executes, reply, result, system, turn, user};
use crate::sources::describe_sources;

/// Later runs must have spans with higher numbers.
fn run(number: u64, start: u64, spans: &[Value]) -> Vec<Value> {
    let root = agent().during(start, start + 1000);
    let all = std::iter::once(root).chain(spans.iter().cloned());
    all.map(|span| span.in_run(number)).collect()
}

#[test]
fn the_history_that_a_later_run_repeats_is_left_out() {
    let [rules, yes, sure] = [system("A"), user("yes"), reply("Sure?")];
    let spans = [
        run(1, 10, &[turn(2, &[&rules, &yes], &sure)]),
        run(2, 2000, &[turn(202, &[&rules, &yes, &sure, &yes], &sure)]),
        run(3, 4000, &[turn(402, &[&rules, &yes], &reply("Done."))]),
    ];
    let expected = [
        "system A",
        "user yes",
        "reply Sure?",
        "user yes",
        "reply Sure?",
        "user yes",
        "reply Done.",
    ];
    check(&spans.concat(), &expected);
}

#[test]
fn a_message_that_got_no_reply_is_not_repeated_by_the_next_run() {
    let hello = user("hello");
    let failed = crate::messages::unanswered_turn(2, &[&hello]).failing("500");
    let spans = [
        run(1, 10, &[failed]),
        run(
            2,
            2000,
            &[turn(202, &[&hello, &user("anyone?")], &reply("Yes."))],
        ),
    ];
    check(
        &spans.concat(),
        &[
            "user hello",
            "missing FailedReply",
            "user anyone?",
            "reply Yes.",
        ],
    );
}

#[test]
fn a_value_is_followed_into_an_earlier_run() {
    let ask = user("find my order");
    let find = asks(&[("c1", "find", json!({}))]);
    let found = result("c1", r#"{"order": "A-1042"}"#);
    let arguments = json!({ "order": "A-1042" });
    let history = [&ask, &find, &found, &reply("Found it."), &user("cancel it")];
    let spans = [
        run(
            1,
            10,
            &[turn(2, &[&ask], &find), turn(3, &history[..3], history[3])],
        ),
        run(
            2,
            2000,
            &[
                turn(202, &history, &asks(&[("c2", "cancel", arguments.clone())])),
                executes(203, "c2", "cancel", arguments, "ok"),
            ],
        ),
    ];
    assert_eq!(
        describe_sources(&conversation_of(&spans.concat())),
        ["cancel.order [2]"]
    );
}

#[test]
fn a_password_is_masked_in_the_run_before_the_one_that_used_it() {
    let spans = [
        run(
            1,
            10,
            &[turn(2, &[&user("try plum7Tiger")], &reply("Shall I?"))],
        ),
        run(
            2,
            2000,
            &[executes(
                203,
                "c1",
                "log_in",
                json!({ "password": "plum7Tiger" }),
                "ok",
            )],
        ),
    ];
    let conversation = check(
        &spans.concat(),
        &[
            "user try <credential>",
            "reply Shall I?",
            "call log_in",
            "result ok",
        ],
    );
    assert!(!json!(conversation).to_string().contains("plum7Tiger"));
}
