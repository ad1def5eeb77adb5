//! Each message appears once, whatever the prompts do with their history.

use serde_json::{Value, json};
use untaken_testkit::import::Import;
use untaken_testkit::spans::{Span, agent, chat, span};

use crate::messages::{
    asks, check, executes, outline, reply, result, saw, system, turn, unanswered_turn, user,
};

#[test]
fn a_user_who_says_yes_twice_appears_twice() {
    let [yes, sure, done] = [user("yes"), reply("Sure?"), reply("Done.")];
    let first = turn(2, &[&yes], &sure);
    let expected = ["user yes", "reply Sure?", "user yes", "reply Done."];
    for history in [&[&yes, &sure, &yes][..], &[&sure, &yes]] {
        check(
            &[agent(), first.clone(), turn(3, history, &done)],
            &expected,
        );
    }
}

#[test]
fn a_window_over_equal_messages_loses_none() {
    let [start, yes, ok] = [user("start"), user("yes"), reply("ok")];
    let spans = [
        agent(),
        turn(2, &[&start], &ok),
        turn(3, &[&start, &ok, &yes], &ok),
        turn(4, &[&yes, &ok, &yes], &ok),
    ];
    let expected = [
        "user start",
        "reply ok",
        "user yes",
        "reply ok",
        "user yes",
        "reply ok",
    ];
    let conversation = check(&spans, &expected);
    assert_eq!(saw(&conversation, 2), [2, 3, 4]);
}

#[test]
fn a_prompt_that_is_sent_again_adds_nothing() {
    let hello = user("hello");
    let spans = [
        agent(),
        unanswered_turn(2, &[&hello]).failing("429"),
        turn(3, &[&hello], &reply("hi")),
    ];
    check(&spans, &["user hello", "missing FailedReply", "reply hi"]);
}

#[test]
fn a_message_that_is_sent_again_after_its_answer_appears_again() {
    let [rules, yes, other] = [system("A"), user("yes"), user("what?")];
    let spans = [
        agent(),
        turn(2, &[&rules, &yes], &reply("1")),
        turn(3, &[&rules, &yes], &reply("2")),
        turn(4, &[&rules, &other], &reply("3")),
        unanswered_turn(5, &[&rules, &yes]).failing("429"),
        turn(6, &[&rules, &yes], &reply("4")),
    ];
    let expected = [
        "system A",
        "user yes",
        "reply 1",
        "user yes",
        "reply 2",
        "user what?",
        "reply 3",
        "user yes",
        "missing FailedReply",
        "reply 4",
    ];
    check(&spans, &expected);
}

#[test]
fn a_prompt_that_is_sent_again_after_a_broken_answer_adds_nothing() {
    let hello = user("hello");
    let spans = [
        agent(),
        turn(2, &[&hello], &reply("h")).failing("reset"),
        turn(3, &[&hello], &reply("hi")),
    ];
    check(&spans, &["user hello", "reply h", "reply hi"]);
}

#[test]
fn a_runs_own_input_appears_once_however_many_answers_are_drawn() {
    let hello = user("hello");
    let spans = [
        agent().with(serde_json::json!({ "gen_ai.input.messages": [hello] })),
        turn(2, &[&hello], &reply("hi")),
        turn(3, &[&hello], &reply("hey")),
    ];
    check(&spans, &["user hello", "reply hi", "reply hey"]);
}

#[test]
fn a_summary_is_shown_where_it_took_the_place_of_the_history() {
    let [rules, one, two, three] = [system("Be brief."), user("one"), user("two"), user("three")];
    let [first, second] = [reply("1"), reply("2")];
    let spans = [
        agent(),
        turn(2, &[&rules, &one], &first),
        turn(3, &[&rules, &one, &first, &two], &second),
        turn(
            4,
            &[&rules, &user("So far: counting."), &second, &three],
            &reply("3"),
        ),
    ];
    let expected = [
        "system Be brief.",
        "user one",
        "reply 1",
        "user two",
        "reply 2",
        "user So far: counting.",
        "user three",
        "reply 3",
    ];
    let conversation = check(&spans, &expected);
    assert_eq!(saw(&conversation, 2), [0, 5, 4, 6]);
}

#[test]
fn changed_instructions_are_shown_where_they_changed() {
    let [one, two, first] = [user("one"), user("two"), reply("1")];
    let spans = [
        agent(),
        turn(2, &[&system("A"), &one], &first),
        turn(3, &[&system("B"), &one, &first, &two], &reply("2")),
    ];
    let conversation = check(
        &spans,
        &[
            "system A", "user one", "reply 1", "system B", "user two", "reply 2",
        ],
    );
    assert_eq!(saw(&conversation, 1), [3, 1, 2, 4]);
}

#[test]
fn a_reply_is_recognised_in_other_blocks_and_spacing() {
    let blocks =
        json!([{ "type": "text", "text": "Hello, " }, { "type": "text", "text": "Ann.\n" }]);
    let in_blocks = json!({ "role": "assistant", "content": blocks });
    let spans = [
        agent(),
        turn(2, &[&user("hi")], &in_blocks),
        turn(
            3,
            &[&user("hi"), &reply("Hello, Ann."), &user("bye")],
            &reply("Bye."),
        ),
    ];
    check(
        &spans,
        &["user hi", "reply Hello, \nAnn.\n", "user bye", "reply Bye."],
    );
}

#[test]
fn a_result_that_a_later_prompt_shortens_is_marked_as_altered() {
    let [ask, next] = [user("look"), user("and?")];
    let call = asks(&[("c1", "read", json!({}))]);
    let spans = [
        agent(),
        turn(2, &[&ask], &call),
        executes(3, "c1", "read", json!({}), "long"),
        turn(4, &[&ask, &call, &result("c1", "long")], &reply("seen")),
        turn(
            5,
            &[
                &ask,
                &call,
                &result("c1", "[cleared]"),
                &reply("seen"),
                &next,
            ],
            &reply("no"),
        ),
    ];
    let conversation = check(
        &spans,
        &[
            "user look",
            "call read",
            "result long",
            "reply seen",
            "user and?",
            "reply no",
        ],
    );
    let altered: Vec<_> = conversation
        .model_calls
        .iter()
        .map(|call| &call.altered[..])
        .collect();
    assert_eq!(altered, [&[][..], &[], &[2]]);
}

#[test]
fn a_reminder_that_moves_to_the_end_of_each_prompt_appears_once() {
    let [ask, reminder] = [user("look"), user("Stay on task.")];
    let call = asks(&[("c1", "read", json!({}))]);
    let spans = [
        agent(),
        turn(2, &[&ask, &reminder], &call),
        turn(
            4,
            &[&ask, &call, &result("c1", "text"), &reminder],
            &reply("seen"),
        ),
    ];
    check(
        &spans,
        &[
            "user look",
            "user Stay on task.",
            "call read",
            "result text",
            "reply seen",
        ],
    );
}

#[test]
fn what_was_said_before_the_run_is_history() {
    let old_call = asks(&[("c0", "read", json!({}))]);
    let history = [
        &system("A"),
        &user("yes"),
        &old_call,
        &result("c0", "text"),
        &reply("Sure?"),
        &user("yes"),
    ];
    let expected = [
        "system A",
        "history user yes",
        "history call read Retold",
        "history result text",
        "history reply Sure?",
        "user yes",
        "reply Done.",
    ];
    check(&[agent(), turn(2, &history, &reply("Done."))], &expected);
}

#[test]
fn a_history_comes_before_a_message_that_a_router_saw_first() {
    let now = user("yes");
    let spans = [
        agent(),
        turn(2, &[&system("Route."), &now], &reply("billing")),
        turn(
            3,
            &[&system("Help."), &now, &reply("Sure?"), &now],
            &reply("Done."),
        ),
    ];
    check(
        &spans,
        &[
            "system Route.",
            "history user yes",
            "history reply Sure?",
            "user yes",
            "reply billing",
            "system Help.",
            "reply Done.",
        ],
    );
}

#[test]
fn a_reply_that_was_not_recorded_is_taken_from_the_next_prompt() {
    let yes = user("yes");
    let spans = [
        agent(),
        unanswered_turn(2, &[&yes]),
        unanswered_turn(3, &[&yes, &reply("Sure?"), &yes]),
    ];
    let conversation = check(
        &spans,
        &["user yes", "reply Sure?", "user yes", "missing Reply"],
    );
    assert_eq!(conversation.model_calls[0].wrote, [1]);
}

#[test]
fn each_sub_agent_has_a_history_of_its_own() {
    let ask = user("audit twice");
    let calls = asks(&[("c1", "audit", json!({})), ("c2", "audit", json!({}))]);
    let inner = |number: u64| {
        turn(number + 1, &[&user("Audit it.")], &reply("fine"))
            .set("parentSpanId", untaken_testkit::spans::id(number))
    };
    let spans = [
        agent(),
        turn(2, &[&ask], &calls),
        executes(3, "c1", "audit", json!({}), "a").during(30, 49),
        inner(3),
        executes(5, "c2", "audit", json!({}), "b").during(50, 69),
        inner(5),
        turn(
            7,
            &[&ask, &calls, &result("c1", "a"), &result("c2", "b")],
            &reply("done"),
        ),
    ];
    let expected = [
        "user audit twice",
        "call audit",
        "> user Audit it.",
        "> reply fine",
        "result a",
        "call audit",
        "> user Audit it.",
        "> reply fine",
        "result b",
        "reply done",
    ];
    let conversation = check(&spans, &expected);
    assert_eq!(saw(&conversation, 3), [0, 1, 5, 4, 8]);
}

#[test]
fn a_model_call_with_no_content_says_so() {
    let conversation = check(&[agent(), chat(2, json!({}))], &["missing Messages"]);
    assert!(!conversation.has_content());
}

#[test]
fn a_transcript_keeps_its_last_messages_and_each_call_sees_all_before_it() {
    let call = asks(&[("c1", "read", json!({}))]);
    let messages = [
        system("A"),
        user("yes"),
        reply("ok"),
        user("yes"),
        call,
        result("c1", "text"),
        reply("ok"),
        user("yes"),
    ];
    let conversation = Import::new()
        .add_content(json!({ "messages": messages }).to_string())
        .conversation();
    let expected = [
        "system A",
        "user yes",
        "reply ok",
        "user yes",
        "call read",
        "result text",
        "reply ok",
        "user yes",
    ];
    assert_eq!(outline(&conversation), expected);
    assert_eq!(saw(&conversation, 2), [0, 1, 2, 3, 4, 5]);
    assert_eq!(conversation.model_calls[2].saw.len(), 1);
}

fn root(input: Value, output: Value) -> Value {
    let plain =
        json!({ "openinference.span.kind": "AGENT", "input.value": input, "output.value": output });
    span(1, 0, "clerk", plain).during(10, 1000)
}

#[test]
fn the_runs_own_input_and_answer_appear_once() {
    let state = |messages: &[Value]| json!({ "messages": messages });
    let cases = [
        (json!("Where is it?"), json!("Here.")),
        (
            json!({ "question": "Where is it?" }),
            json!({ "answer": "Here." }),
        ),
        (
            state(&[user("Where is it?")]),
            state(&[user("Where is it?"), reply("Here.")]),
        ),
    ];
    for (input, output) in cases {
        let root = root(input, output);
        let expected = ["user Where is it?", "reply Here."];
        check(
            &[
                root.clone(),
                turn(2, &[&user("Where is it?")], &reply("Here.")),
            ],
            &expected,
        );
        check(&[root], &expected);
    }
}

#[test]
fn an_input_that_one_prompt_quotes_is_kept_if_a_later_one_has_it_alone() {
    let spans = [
        root(json!("Where is it?"), json!("Here.")),
        turn(2, &[&user("Classify: Where is it?")], &reply("shipping")),
        turn(3, &[&user("Where is it?")], &reply("Here.")),
    ];
    check(
        &spans,
        &[
            "user Where is it?",
            "user Classify: Where is it?",
            "reply shipping",
            "reply Here.",
        ],
    );
}

#[test]
fn an_answer_that_the_application_changed_is_shown_too() {
    let spans = [
        root(json!("Hi"), json!("I cannot help.")),
        turn(2, &[&user("Hi")], &reply("Something rude.")),
    ];
    check(
        &spans,
        &["user Hi", "reply Something rude.", "reply I cannot help."],
    );
}

#[test]
fn first_words_are_those_of_this_run_on_one_line() {
    let history = [
        &system("A"),
        &user("Earlier."),
        &reply("Yes?"),
        &user("My  password is hunter2x9,\nplease log in"),
    ];
    let mut import = Import::new();
    import.add_spans(&[agent(), turn(2, &history, &reply("No."))]);
    assert_eq!(
        import.first_words(80),
        [Some("My password is <credential>, please log in".into())]
    );
    assert_eq!(import.first_words(6), [Some("My pa…".into())]);
}
