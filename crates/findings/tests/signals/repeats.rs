//! Repeated writes, blind retries and loops.

use serde_json::{Value, json};
use untaken_findings::SignalKind::{Loop, RepeatedWrite, RetryAfterUnknown};
use untaken_findings::{Rank, Subject, draft_rule, once_only_writes, rank, signals_of, title};
use untaken_gate::Verdict;
use untaken_model::{Effect, RunId};
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::spans::Span;

use crate::script::{call, check, check_run, done, failed, in_order, order, orphan, recorded};

fn refund() -> Value {
    done("issue_refund", order("A-1042"))
}

fn timed_out_refund() -> Value {
    failed("issue_refund", order("A-1042"), "request timed out")
}

fn search() -> Value {
    call("search_help", json!({ "query": "returns" }), json!([]))
}

fn poll(state: &str) -> Value {
    call(
        "get_job",
        json!({ "job_id": "J-2077" }),
        json!({ "status": state }),
    )
}

#[test]
fn a_refund_made_twice_is_repeated_whatever_came_between() {
    let update = done("update_order", order("A-1042"));
    check(RepeatedWrite, &[refund(), refund()], &["issue_refund"]);
    check(
        RepeatedWrite,
        &[refund(), update, orphan(), refund()],
        &["issue_refund"],
    );
}

#[test]
fn another_record_or_a_failed_first_attempt_is_no_repeat() {
    let rejected = failed("issue_refund", order("A-1042"), "invalid amount");
    check(
        RepeatedWrite,
        &[refund(), done("issue_refund", order("A-1043"))],
        &[],
    );
    check(RepeatedWrite, &[rejected, refund()], &[]);
}

#[test]
fn a_write_that_was_undone_may_be_made_again() {
    let book = done("book_room", json!({ "room": 12 }));
    let cancel = done("cancel_room", json!({ "room": 12 }));
    check(
        RepeatedWrite,
        &[book.clone(), cancel.clone(), book, cancel],
        &[],
    );
}

#[test]
fn a_write_that_the_other_system_carries_out_once_is_no_repeat() {
    let keyed = done(
        "issue_refund",
        json!({ "order_id": "A-1042", "idempotencyKey": "k" }),
    );
    let unkeyed = done(
        "issue_refund",
        json!({ "order_id": "A-1042", "idempotency_key": null }),
    );
    let same_id = recorded(
        "issue_refund",
        order("A-1042"),
        json!({ "mutation.id": "re_1" }),
    );
    check(RepeatedWrite, &[keyed.clone(), keyed], &[]);
    check(RepeatedWrite, &[same_id.clone(), same_id], &[]);
    check(
        RepeatedWrite,
        &[unkeyed.clone(), unkeyed],
        &["issue_refund"],
    );
}

#[test]
fn a_write_that_sets_a_value_is_repeated_only_with_no_other_write_between() {
    let edit = |text: &str| done("write_file", json!({ "path": "a.py", "text": text }));
    let shell = done("bash", json!({ "command": "git checkout ." }));
    check(
        RepeatedWrite,
        &[edit("a"), search(), edit("a")],
        &["write_file"],
    );
    check(RepeatedWrite, &[edit("a"), edit("b"), edit("a")], &[]);
    check(RepeatedWrite, &[edit("a"), shell, edit("a")], &[]);
    check(RepeatedWrite, &[edit("a"), orphan(), edit("a")], &[]);
}

#[test]
fn a_chat_message_said_twice_is_not_ranked_as_irreversible() {
    let say = done("send_message", json!({ "text": "Anything else?" }));
    check(RepeatedWrite, &[say.clone(), refund(), say.clone()], &[]);

    let run = assemble(&in_order(&[say.clone(), say]));
    assert_eq!(signals_of(&run)[0].effect, Effect::Reversible);
    assert_eq!(once_only_writes(&run).count(), 0);
}

#[test]
fn writes_whose_arguments_are_hidden_are_not_compared() {
    let hidden_forms = [
        json!("__REDACTED__"),
        json!({ "order_id": "[REDACTED]" }),
        json!(r#"{"note": "the same start", "order_id": "A-"#),
    ];
    for arguments in hidden_forms {
        let write = done("issue_refund", arguments);
        let run = assemble(&in_order(&[write.clone(), write]));
        assert_eq!(signals_of(&run), []);
        assert_eq!(once_only_writes(&run).count(), 0);
    }
}

#[test]
fn a_duplicate_of_another_run_has_no_signals() {
    let mut run = assemble(&in_order(&[refund(), refund()]));
    run.overview.duplicate_of_run_id = Some(RunId::default());
    assert_eq!(signals_of(&run), []);
}

#[test]
fn a_write_sent_again_after_an_unknown_outcome_is_a_blind_retry() {
    let doubtful_attempts = [
        timed_out_refund(),
        call(
            "issue_refund",
            order("A-1042"),
            json!({ "status": "unknown" }),
        ),
    ];
    for attempt in doubtful_attempts {
        let unrelated = done("get_order", order("B-2000"));
        check(
            RetryAfterUnknown,
            &[attempt, unrelated, refund()],
            &["issue_refund"],
        );
    }

    let lost_ticket = failed("create_ticket", order("A-1042"), "read timeout");
    let ticket = done("create_ticket", order("A-1042"));
    check(
        RetryAfterUnknown,
        &[lost_ticket, ticket],
        &["create_ticket"],
    );
}

#[test]
fn a_retry_after_a_certain_failure_is_not_blind() {
    for error in [
        "rate limit exceeded",
        "invalid amount",
        "503 Service Unavailable",
    ] {
        let attempt = failed("issue_refund", order("A-1042"), error);
        check(RetryAfterUnknown, &[attempt, refund()], &[]);
    }
}

#[test]
fn a_retry_after_a_check_or_with_a_key_is_not_blind() {
    let look = done("list_refunds", order("A-1042"));
    check(
        RetryAfterUnknown,
        &[timed_out_refund(), look, refund()],
        &[],
    );

    let keyed = json!({ "order_id": "A-1042", "idempotency_key": "k-1" });
    let attempt = failed("issue_refund", keyed.clone(), "timed out");
    check(
        RetryAfterUnknown,
        &[attempt, done("issue_refund", keyed)],
        &[],
    );
}

#[test]
fn a_retry_is_not_judged_if_the_check_may_be_missing() {
    check(
        RetryAfterUnknown,
        &[timed_out_refund(), orphan(), refund()],
        &[],
    );
}

#[test]
fn the_same_call_with_the_same_result_four_times_is_a_loop() {
    check(Loop, &vec![search(); 4], &["search_help"]);
    check(Loop, &vec![search(); 3], &[]);
}

#[test]
fn a_cycle_of_calls_is_one_loop() {
    let cycle = [search(), done("get_order", order("A-1042"))];
    let steps: Vec<Value> = cycle.into_iter().cycle().take(9).collect();
    check(Loop, &steps, &["search_help"]);
}

#[test]
fn polling_is_a_loop_only_if_it_is_long_and_gets_nowhere() {
    let mut steps = vec![poll("running"); 9];
    check(Loop, &steps, &[]);
    steps.push(poll("running"));
    check(Loop, &steps, &["get_job"]);
    steps.push(poll("finished"));
    check(Loop, &steps, &[]);
}

#[test]
fn paging_and_testing_after_each_edit_are_no_loops() {
    let mut pages = Vec::new();
    let mut edits = Vec::new();
    for number in 0..6 {
        pages.push(call("next_page", json!({}), json!([number])));
        edits.push(done("edit_file", json!({ "line": number })));
        edits.push(failed("run_tests", json!({}), "1 failed"));
    }
    check(Loop, &pages, &[]);
    check(Loop, &edits, &[]);
}

#[test]
fn a_loop_needs_its_results_and_the_steps_between() {
    let unseen = call(
        "search_help",
        json!({ "query": "returns" }),
        json!("__REDACTED__"),
    );
    check(Loop, &vec![unseen; 6], &[]);

    let mut steps = vec![search(); 6];
    steps.push(orphan());
    check(Loop, &steps, &[]);
}

#[test]
fn a_loop_is_seen_before_its_run_ends() {
    let spans = in_order(&vec![search(); 6]);
    assert_eq!(signals_of(&assemble(&spans[1..])).len(), 1);
}

#[test]
fn looking_again_each_time_that_the_user_speaks_is_no_loop() {
    let transcript = |between: &[Value]| {
        let mut messages = vec![json!({ "role": "user", "content": "Is my line up?" })];
        for number in 0..5 {
            let id = format!("call_{number}");
            let function = json!({ "name": "get_line", "arguments": "{}" });
            messages.push(
                json!({ "role": "assistant", "tool_calls": [{ "id": id, "function": function }] }),
            );
            messages.push(json!({ "role": "tool", "tool_call_id": id, "content": "down" }));
            messages.extend_from_slice(between);
        }
        Import::new()
            .add_content(json!({ "messages": messages }).to_string())
            .run()
    };
    let exchange = [
        json!({ "role": "assistant", "content": "Not yet." }),
        json!({ "role": "user", "content": "And now?" }),
    ];
    check_run(Loop, &transcript(&[]), &["get_line"]);
    check_run(Loop, &transcript(&exchange), &[]);
}

fn keyed_refund(fields: Value) -> Value {
    let mut arguments = fields;
    arguments["order_id"] = json!("A-1042");
    done("issue_refund", arguments)
}

#[test]
fn a_key_that_is_fresh_on_each_call_hides_no_repeat() {
    for key in ["idempotency_key", "Idempotency-Key", "requestId", "nonce"] {
        let steps = ["a81f22c9", "b7710e3d"].map(|value| keyed_refund(json!({ key: value })));
        check(RepeatedWrite, &steps, &["issue_refund"]);
    }
    let in_header = keyed_refund(json!({ "headers": { "idempotency_key": "k-1" } }));
    let in_other_header = keyed_refund(json!({ "headers": { "idempotency_key": "k-2" } }));
    check(
        RepeatedWrite,
        &[in_header, in_other_header],
        &["issue_refund"],
    );
}

#[test]
fn an_equal_key_or_another_amount_is_no_repeat() {
    let pairs = [
        [
            json!({ "idempotency_key": "k", "nonce": "a" }),
            json!({ "idempotency_key": "k", "nonce": "b" }),
        ],
        [
            json!({ "nonce": "a", "amount": 5 }),
            json!({ "nonce": "b", "amount": 6 }),
        ],
        [json!({ "time": "10:00" }), json!({ "time": "11:00" })],
        [
            json!({ "nonce": "a", "note": "[REDACTED]" }),
            json!({ "nonce": "b", "note": "[REDACTED]" }),
        ],
    ];
    for pair in pairs {
        check(RepeatedWrite, &pair.map(keyed_refund), &[]);
    }
}

#[test]
fn a_request_id_that_names_a_record_tells_writes_apart() {
    let ids = ["R-1001", "R-1002"];
    let alone = ids.map(|id| done("cancel_leave", json!({ "request_id": id })));
    let of_requests = ids.map(|id| {
        done(
            "cancel_request",
            json!({ "request_id": id, "team_id": "T-900" }),
        )
    });
    let mut listed = vec![call("list_leave", json!({}), json!(ids))];
    listed.extend(ids.map(|id| {
        done(
            "cancel_leave",
            json!({ "request_id": id, "team_id": "T-900" }),
        )
    }));
    check(RepeatedWrite, &alone, &[]);
    check(RepeatedWrite, &of_requests, &[]);
    check(RepeatedWrite, &listed, &[]);
}

#[test]
fn a_retry_with_a_fresh_key_is_blind() {
    let arguments = json!({ "order_id": "A-1042", "idempotency_key": "k-1" });
    let steps = [
        failed("issue_refund", arguments, "timed out"),
        keyed_refund(json!({ "idempotency_key": "k-2" })),
    ];
    check(RetryAfterUnknown, &steps, &["issue_refund"]);
}

fn credit(result: Value) -> Value {
    call("comp_order", order("A-1042"), result)
}

#[test]
fn a_tool_of_unknown_effect_that_answers_as_a_write_may_be_one() {
    let new_ids = ["CR-5001", "CR-5002"].map(|id| credit(json!({ "credit_id": id })));
    let acknowledged = [credit(json!({ "ok": true })), credit(json!({ "ok": true }))];
    for steps in [new_ids, acknowledged] {
        check(RepeatedWrite, &steps, &["comp_order may be a write"]);
        let signal = signals_of(&assemble(&in_order(&steps))).remove(0);
        assert_eq!(
            title(None, &signal.subject),
            "comp_order, which may be a write, ran twice with the same arguments"
        );
        assert_eq!(rank(RepeatedWrite, signal.effect, 1, 1), Rank::Low);
    }
}

#[test]
fn a_tool_of_unknown_effect_that_answers_with_data_is_taken_for_a_read() {
    let pairs = [
        [
            json!({ "credit_id": "CR-5001" }),
            json!({ "credit_id": "CR-5001" }),
        ],
        [json!({ "status": "pending" }), json!({ "status": "done" })],
        [
            json!({ "total": 4, "request_id": "R-1001" }),
            json!({ "total": 4, "request_id": "R-1002" }),
        ],
    ];
    for pair in pairs {
        check(RepeatedWrite, &pair.map(credit), &[]);
    }
}

#[test]
fn a_possible_write_is_not_judged_if_it_may_have_been_undone() {
    let acknowledged = credit(json!({ "ok": true }));
    for between in [orphan(), done("uncomp_order", order("A-1042"))] {
        check(
            RepeatedWrite,
            &[acknowledged.clone(), between, acknowledged.clone()],
            &[],
        );
    }
}

fn twelve_looks(result: impl Fn(u32) -> Value) -> Vec<Value> {
    (0..12)
        .map(|number| call("get_order", order("A-1042"), result(number)))
        .collect()
}

#[test]
fn a_fresh_request_id_or_timestamp_hides_no_loop() {
    for key in ["request_id", "timestamp", "elapsed_ms"] {
        let mut steps = twelve_looks(|number| json!({ "status": "missing", key: number }));
        check(Loop, &steps, &["get_order"]);
        steps.push(orphan());
        check(Loop, &steps, &[]);
    }
    let nested = twelve_looks(|number| json!({ "data": [], "meta": { "requestId": number } }));
    check(Loop, &nested, &["get_order"]);
}

#[test]
fn results_that_change_in_more_than_their_ids_are_no_loop() {
    let results: [fn(u32) -> Value; 4] = [
        |number| json!({ "percent": number, "request_id": number }),
        |number| json!({ "status": "open", "updated_at": number }),
        |number| json!({ "events": [{ "timestamp": number }] }),
        |number| json!({ "timestamp": number }),
    ];
    for result in results {
        check(Loop, &twelve_looks(result), &[]);
    }
}

#[test]
fn the_rule_against_blind_retries_sees_an_earlier_turn() {
    let turn = |number, steps: &[Value]| {
        let spans: Vec<Value> = in_order(steps)
            .into_iter()
            .map(|span| span.in_run(number))
            .collect();
        assemble(&spans)
    };
    let subject = Subject::of_tool(RetryAfterUnknown, &"issue_refund".into(), None);
    let draft = draft_rule(&subject, &[turn(2, &[refund()])], &[]).unwrap();
    let look = done("list_refunds", order("A-1042"));
    let cases = [
        (vec![refund()], Verdict::Failed),
        (vec![look, refund()], Verdict::Passed),
    ];
    for (steps, expected) in cases {
        let turns = [turn(1, &[timed_out_refund()]), turn(2, &steps)];
        assert_eq!(draft.check(&turns).unwrap(), Some(expected));
    }
}
