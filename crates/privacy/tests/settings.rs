//! What the `[privacy]` section of the configuration changes in the rows of a run.

use serde_json::json;
use untaken_model::Action;
use untaken_testkit::import::Import;
use untaken_testkit::rows::cells;
use untaken_testkit::spans::{agent, chat, tool};

/// A call of a tool whose schema lists the values of `cabin`, and says nothing of other arguments.
fn booking(config: &str) -> Action {
    let schema = json!({ "properties": { "cabin": { "enum": ["economy", "business"] } } });
    let offered = json!([{ "name": "book", "parameters": schema }]);
    let arguments =
        json!({ "cabin": "economy", "fare": 420, "meal": "halal", "trip": "to the sea" });
    let spans = [
        agent(),
        chat(2, json!({ "gen_ai.tool.definitions": offered })),
        tool(3, "book", arguments, json!({})),
    ];

    let mut run = Import::with_config(config).add_spans(&spans).run();
    assert_eq!(run.actions.len(), 1);
    run.actions.remove(0)
}

/// Which of the cabin, the fare and the meal can be read in the stored arguments.
fn readable_values(config: &str) -> Vec<&'static str> {
    let arguments = cells(booking(config), "args");
    let mut values = vec!["economy", ":420", "halal"];
    values.retain(|value| arguments.contains(value));
    values
}

#[test]
fn numbers_and_the_values_in_a_tools_enum_are_kept_by_default() {
    assert_eq!(readable_values(""), ["economy", ":420"]);
}

#[test]
fn strict_mode_keeps_only_what_is_declared_safe() {
    let config = "[privacy]\nstrict = true\nsafe = ['book.fare']";
    assert_eq!(readable_values(config), [":420"]);
}

#[test]
fn an_argument_can_be_declared_to_name_an_entity() {
    assert!(booking("").entities.is_empty());

    let config = "[privacy.entities]\njourney = ['trip']";
    assert_eq!(booking(config).entities, ["journey:to the sea"]);
}
