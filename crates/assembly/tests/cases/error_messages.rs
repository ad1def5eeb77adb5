//! An error keeps its wording and loses its values.

use serde_json::{Value, json};
use untaken_assembly::revision::{keep_earlier_masks, mask_stored_run};
use untaken_model::{Action, Run};
use untaken_privacy::{Keys, PrivacyRules};
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::spans::{Span, agent, chat, tool};

/// A call whose span failed with this message.
fn failing(number: u64, arguments: Value, message: &str) -> Value {
    tool(number, "act", arguments, Value::Null).failing(message)
}

fn last_message(run: &Run) -> &str {
    let action = run.actions.last().unwrap();
    action.error_message.as_deref().unwrap_or("(none)")
}

/// Each case is a message, an arrow, and what is kept of it.
#[track_caller]
fn check(arguments: &Value, cases: &[&str]) {
    let mut wrong = Vec::new();
    for case in cases {
        let (message, expected) = case.split_once(" => ").unwrap_or((case, case));
        let run = assemble(&[agent(), failing(2, arguments.clone(), message)]);
        if last_message(&run) != expected {
            wrong.push(format!("{message} => {}", last_message(&run)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_wording_is_kept_and_each_value_is_masked_by_its_shape() {
    check(
        &json!({}),
        &[
            "amounts do not add up: the price is 375, but you paid $1,299.50 => amounts do not add up: the price is <number>, but you paid $<number>",
            "Room R-2041 is not free on 2026-05-10 14:00 => Room <id> is not free on <date>",
            "booking UHDAHF is locked => booking <id> is locked",
            "items 311, 312, 313 are out of stock => items <number> are out of stock",
            "timed out after 30s => timed out after <number>",
            "cannot reach https://pay.example/v1?k=9 => cannot reach <url>",
            "ENOENT: no such file /home/ada/tax.pdf => ENOENT: no such file <path>",
            "ValueError: the warehouse doesn't ship on weekends",
            "HTTP 503 Service Unavailable",
            "Invalid card: expired",
            "TypeError: Cannot read properties of undefined",
            "KeyError: 'order_id'",
            "Bestellung 4711 wurde nicht gefunden => Bestellung <number> wurde nicht gefunden",
            "Error code: 429 - {'error': {'message': 'Rate limit reached'}}",
        ],
    );
}

#[test]
fn a_name_is_masked_in_any_case_and_any_script() {
    check(
        &json!({}),
        &[
            "no account for Margarethe van Oyelaran => no account for <text>",
            "no account for priya raghunathan => no account for <text>",
            "no account for MARK BAKER => no account for <id>",
            "grace is not a member => <text> is not a member",
            "will price is not a member => <text> is not a member",
            "Will is not a member => <text> is not a member",
            "Will retry later",
            "Will Okafor is not a member => <text> is not a member",
            "no booking for Price => no booking for <text>",
            "cannot pay to Thunder today => cannot pay to <text> today",
            "no booking for max => no booking for <text>",
            "user thunder not found => user <text> not found",
            "user happy.camper not found => user <text> not found",
            "Thunder Okafor has no seat => <text> has no seat",
            "Kunde müller nicht gefunden => Kunde <text> nicht gefunden",
            "customer 王伟 not found => customer <text> not found",
            "клиент Иванов не найден => (none)",
        ],
    );
}

#[test]
fn addresses_secrets_and_private_topics_are_masked() {
    check(
        &json!({}),
        &[
            "cannot deliver to 9 market square, reading => cannot deliver to <text>",
            "cannot deliver to station road => cannot deliver to <text>",
            "bad address: the old mill, upper town => bad address: <text>",
            "ada@example.com or +1 202 555 0143 is required => <email> or <number> is required",
            "wrong password thunder => wrong password <text>",
            "rejected token=open-the-door => rejected token=<text>",
            "security code 456 is wrong => security code <number> is wrong",
            "born 3 May 1984, too old => <text>, too old",
            "not allowed for pregnant passengers => not allowed for <text> passengers",
            "no halal meal on this flight => no <text> meal on this flight",
        ],
    );
}

#[test]
fn a_stack_trace_is_reduced_to_its_exception() {
    check(
        &json!({}),
        &[
            "Traceback (most recent call last):\n  File \"/home/ada/a.py\", line 3, in pay\n    pay(card)\nValueError: amount is too large => ValueError: amount is too large",
            "Traceback (most recent call last):\n  File \"a.py\", line 3\n    send(the letter) => (none)",
            "TypeError: amount is undefined\n    at pay (/srv/ada/a.js:3:9) => TypeError: amount is undefined",
            "could not send\nDear team, the roof leaks => could not send <more>",
            "request failed:\n\tat com.shop.Pay.run(Pay.java:3) => request failed:",
        ],
    );
}

#[test]
fn repeated_arguments_and_quotations_are_masked() {
    let arguments = json!({ "note": "leaving the company next month, keep it quiet", "q": "garden", "cabin": "economy" });
    check(
        &arguments,
        &[
            "could not save leaving the company next... => could not save <text>...",
            "nothing about garden was found => nothing about <text> was found",
            "economy tickets cannot be changed",
            "unknown cabin: economy => unknown cabin: <text>",
            "cannot parse 'cheap flights home' => cannot parse '<text>'",
            "no results for query: cheap flights => no results for query: <text>",
            "cannot parse: please help, I lost the job => cannot parse: <text>",
        ],
    );
}

#[test]
fn a_repeated_user_message_is_masked() {
    let said = json!([{ "role": "user", "parts": [{ "type": "text", "content": "the landlord changed the locks again" }] }]);
    let run = assemble(&[
        agent(),
        chat(2, json!({ "gen_ai.input.messages": said.to_string() })),
        failing(
            3,
            json!({}),
            "no route matches the landlord changed the locks again",
        ),
    ]);
    assert_eq!(last_message(&run), "no route matches <text>");
}

#[test]
fn a_name_from_elsewhere_in_the_run_is_masked_but_a_word_of_a_product_is_not() {
    let records = json!([{ "name": "Premium Plan" }, { "last_name": "Order" }, { "card": { "kind": "gift_card" } }]);
    let run = assemble(&[
        agent(),
        tool(2, "list", json!({}), records),
        failing(3, json!({}), "Plan or gift card not found for order"),
    ]);
    assert_eq!(last_message(&run), "Plan or gift card not found for <text>");
}

#[test]
fn a_known_person_is_masked_even_if_the_name_is_an_ordinary_word() {
    for (record, name) in [
        (json!({ "customer": "Will Okafor" }), "Will"),
        (json!({ "assignee": "Max" }), "Max"),
        (json!({ "owner": "Maria Price" }), "Price"),
        (json!({ "vorname": "May" }), "May"),
        (json!({ "first_name": "Rose" }), "Rose"),
    ] {
        let run = assemble(&[
            agent(),
            tool(2, "look", json!({}), record),
            failing(3, json!({}), &format!("{name} already paid")),
        ]);
        assert_eq!(last_message(&run), "<text> already paid");
    }
}

#[test]
fn the_words_of_a_team_in_a_persons_field_are_kept() {
    let run = assemble(&[
        agent(),
        tool(2, "look", json!({}), json!({ "owner": "Price Team" })),
        failing(3, json!({}), "Price is too low"),
    ]);
    assert_eq!(last_message(&run), "Price is too low");
}

#[test]
fn the_message_is_found_in_a_result_of_any_form() {
    for result in [
        json!({ "error": "order 17 is locked" }),
        json!({ "error": { "code": 7, "message": "order 18 is locked" } }),
        json!({ "errors": [{ "message": "order 19 is locked" }] }),
        json!({ "ok": false, "detail": "order 20 is locked" }),
    ] {
        let run = assemble(&[agent(), tool(2, "act", json!({}), result)]);
        assert_eq!(last_message(&run), "order <number> is locked");
    }
}

fn locked_order() -> [Value; 2] {
    [
        agent(),
        tool(2, "act", json!({}), json!("Error: order 17 is locked")),
    ]
}

#[test]
fn a_result_that_is_only_an_error_is_summarised_by_its_wording() {
    let run = assemble(&locked_order());
    assert_eq!(
        run.actions[0].result_summary.as_deref(),
        Some(r#""Error: order <number> is locked""#)
    );
}

#[test]
fn no_wording_is_left_under_rules_that_hide_it() {
    let has_wording = |action: &Action| format!("{action:?}").contains("locked");
    for (config, rules) in [
        ("strict = true", json!({ "strict": true })),
        (
            "sensitive = ['error_message']",
            json!({ "sensitive": ["error_message"] }),
        ),
    ] {
        let hidden = Import::with_config(&format!("[privacy]\n{config}"))
            .add_spans(&locked_order())
            .run();
        assert!(!has_wording(&hidden.actions[0]), "{config}");

        let mut relaxed = assemble(&locked_order());
        keep_earlier_masks(&mut relaxed, &hidden);
        assert!(!has_wording(&relaxed.actions[0]), "{config}");

        let mut tightened = assemble(&locked_order());
        let rules: PrivacyRules = serde_json::from_value(rules).unwrap();
        let keys = Keys::new(Default::default(), &[1; 32], &[2; 32]);
        mask_stored_run(&mut tightened, &rules, &keys);
        assert!(!has_wording(&tightened.actions[0]), "{config}");
    }
}
