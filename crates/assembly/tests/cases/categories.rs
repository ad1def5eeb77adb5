//! A summary keeps what is a category, and fails closed for the rest.

use serde_json::{Value, json};
use untaken_assembly::revision::keep_earlier_masks;
use untaken_model::Run;
use untaken_privacy::is_summary;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::spans::{agent, chat, tool};

/// The texts that the last call's summary keeps, in order.
fn kept_texts(run: &Run) -> String {
    fn collect(value: &Value, kept: &mut Vec<String>) {
        match value {
            Value::String(text) if !is_summary(text) => kept.push(text.clone()),
            Value::Array(items) => {
                for item in items {
                    collect(item, kept);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    collect(field, kept);
                }
            }
            _ => {}
        }
    }
    let summary = run.actions.last().unwrap().args.as_deref().unwrap();
    let mut kept = Vec::new();
    collect(&summary.parse().unwrap(), &mut kept);
    kept.join("|")
}

#[track_caller]
fn check(name: &str, arguments: Value, expected: &str) {
    let run = assemble(&[agent(), tool(2, name, arguments, json!("ok"))]);
    assert_eq!(kept_texts(&run), expected);
}

#[track_caller]
fn check_defined(name: &str, parameters: Value, arguments: Value, expected: &str) {
    let definitions = json!([{ "type": "function", "name": name, "description": "Ships by SEA or by rail.", "parameters": { "properties": parameters } }]);
    let offer = chat(
        2,
        json!({ "gen_ai.tool.definitions": definitions.to_string() }),
    );
    let run = assemble(&[agent(), offer, tool(3, name, arguments, json!("ok"))]);
    assert_eq!(kept_texts(&run), expected);
}

#[test]
fn a_category_needs_both_its_key_and_its_words() {
    check(
        "act",
        json!({ "status": "Return requested", "cabin": "basic_economy", "tier": "gold", "insurance": "no" }),
        "Return requested|basic_economy|gold|no",
    );
    check(
        "act",
        json!({ "who": "gold", "status": "ask priya", "type": "heart scan", "schwanger": "yes" }),
        "",
    );
}

#[test]
fn nothing_is_a_category_near_a_private_topic() {
    check(
        "act",
        json!({ "hiv_status": "active", "pregnant": "yes" }),
        "",
    );
    check(
        "act",
        json!({ "diagnosis": "F32", "status": "confirmed" }),
        "",
    );
    check(
        "act",
        json!({ "therapy": { "frequency": "weekly", "start_date": "2026-05-01" } }),
        "",
    );
    check("update_prescription", json!({ "status": "active" }), "");
}

#[test]
fn an_airport_is_kept_only_in_air_travel() {
    check(
        "search_flights",
        json!({ "origin": "JFK", "destination": "SEA", "by": "ADA" }),
        "JFK|SEA",
    );
    check("act", json!({ "departure_airport": "OSL" }), "OSL");
    check("add_applicant", json!({ "origin": "IRN" }), "");
    check("book_flight", json!({ "country_of_origin": "IRN" }), "");
}

#[test]
fn the_date_of_an_event_is_kept() {
    check(
        "search_flights",
        json!({ "date": "2026-05-17", "user_id": "u1" }),
        "2026-05-17",
    );
    check(
        "act",
        json!({ "flights": [{ "date": "2026-05-17" }] }),
        "2026-05-17",
    );
    check(
        "act",
        json!({ "surname": "Okafor", "created_at": "2026-05-17T10:00:00Z" }),
        "2026-05-17T10:00:00Z",
    );
}

#[test]
fn a_date_that_may_be_a_birth_date_is_masked() {
    let date = "2019-03-02";
    check("verify", json!({ "date": date }), "");
    check(
        "find_booking",
        json!({ "last_name": "Okafor", "date": date }),
        "",
    );
    check(
        "book_flight",
        json!({ "passengers": [{ "details": { "date": date } }] }),
        "",
    );
    check(
        "book_flight",
        json!({ "syntymäaika": date, "d": date, "bday": date }),
        "",
    );
    check(
        "book_flight",
        json!({ "dob": date, "departure_date": date }),
        "",
    );
    check("book_flight", json!({ "date": "1984-03-02" }), "");
}

#[test]
fn a_value_that_the_definition_names_is_kept() {
    let parameters = json!({ "a": { "enum": ["Zendra"] }, "b": { "const": "Quux" }, "c": { "description": "One of 'fragile', 'bulky'" } });
    check_defined(
        "ship",
        parameters,
        json!({ "a": "Zendra", "b": "Quux", "c": "bulky", "d": "SEA", "e": "frozen goods" }),
        "Zendra|Quux|bulky|SEA",
    );
}

#[test]
fn a_definition_does_not_make_a_name_or_a_private_topic_harmless() {
    let parameters = json!({ "who": { "description": "such as 'John' or 'grace'" }, "meal": { "enum": ["kosher"] } });
    check_defined(
        "act",
        parameters,
        json!({ "who": "John", "other": "grace", "meal": "kosher" }),
        "",
    );
    check_defined(
        "act",
        json!({ "religion": { "enum": ["A"] } }),
        json!({ "religion": "A" }),
        "",
    );
}

#[test]
fn equal_arguments_of_one_run_have_equal_summaries() {
    let run = assemble(&[
        agent(),
        tool(
            2,
            "search_flights",
            json!({ "date": "2026-05-17" }),
            json!("ok"),
        ),
        tool(3, "remind", json!({ "date": "2026-05-17" }), json!("ok")),
    ]);
    assert_eq!(run.actions[0].args, run.actions[1].args);
}

#[test]
fn the_state_names_the_facts_that_were_kept_and_no_others() {
    let order = json!({ "order_id": "ORD-7777", "email": "a@b.co", "lines": [{ "n": 1 }], "status": "shipped" });
    let spans = [
        agent(),
        tool(2, "get_order", json!({}), order),
        tool(3, "cancel", json!({}), json!("Error: too late")),
        tool(4, "reply", json!({}), json!("ok")),
    ];
    let mut run = assemble(&spans);
    assert_eq!(
        run.actions[2].state_summary.as_deref(),
        Some("get_order (order:ORD-7777, status shipped); cancel failed")
    );

    let strict = Import::with_config("[privacy]\nstrict = true")
        .add_spans(&spans)
        .run();
    keep_earlier_masks(&mut run, &strict);
    assert_eq!(
        run.actions[2].state_summary.as_deref(),
        Some("get_order; cancel failed")
    );
}
