//! The documents say what the code does. `UPDATE_DOCS=1` rewrites the generated ones.

use serde_json::{Map, Value, json};

use crate::harness::{EXAMPLE, Folder, Output, blocks, items, json_file, python, repository, text};

const SCHEMA: &str = "schema/wire-v1.json";

/// Given a schema's path and a JSON list, prints 1 for each valid item and 0 for each other.
const VALIDATE: &str = "\
import json, sys
from jsonschema import Draft202012Validator
schema = json.load(open(sys.argv[1]))
Draft202012Validator.check_schema(schema)
for each in json.loads(sys.argv[2]):
    print(int(Draft202012Validator(schema).is_valid(each)), end='')
";

fn read(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

#[track_caller]
fn check_generated(name: &str, content: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(repository(name), content).unwrap();
    }
    assert!(
        read(name) == content,
        "{name} is out of date: run the tests with UPDATE_DOCS=1"
    );
}

#[test]
fn the_readmes_query_names_what_was_too_slow() {
    let statement = &blocks("README.md", "sql")[0];
    assert_eq!(
        Folder::with_example().rows(statement),
        ["query_warehouse sla 5000 8000 1"]
    );
}

#[test]
fn the_documented_configuration_is_accepted() {
    Folder::with_config(&blocks("docs/configuration.md", "toml")[0])
        .run(&["maintain"])
        .ok();
}

#[test]
fn the_tables_page_lists_every_column() {
    const MARKER: &str = "<!-- Generated from crates/model. -->\n";
    let current_page = read("docs/tables.md");
    let (introduction, _) = current_page.split_once(MARKER).unwrap();

    let mut page = format!("{introduction}{MARKER}");
    for table in untaken_model::public_tables() {
        page += &format!("\n## {}\n\n{}\n\n", table.name, table.meaning);
        page += "| Column | Type | Meaning |\n|---|---|---|\n";
        for column in table.columns {
            page += &format!(
                "| `{}` | {} | {} |\n",
                column.name,
                column.kind.noun(),
                column.meaning
            );
        }
    }
    check_generated("docs/tables.md", &page);
}

#[test]
fn the_wire_page_names_every_attribute_of_the_schema() {
    let page = read("docs/wire.md");
    let schema = untaken_vocabulary::json_schema();
    for name in schema["properties"].as_object().unwrap().keys() {
        assert!(
            page.contains(&format!("`{name}`")),
            "docs/wire.md lacks {name}"
        );
    }
}

/// Turns an OTLP attribute's value into the plain JSON that the schema describes.
fn plain_value(attribute: &Value) -> Value {
    let (type_name, value) = attribute["value"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    match type_name.as_str() {
        "intValue" => text(value).parse().unwrap(),
        "arrayValue" => items(&value["values"])
            .iter()
            .map(|item| item["stringValue"].clone())
            .collect(),
        _ if text(&attribute["key"]).ends_with("candidates") => text(value).parse().unwrap(),
        _ => value.clone(),
    }
}

fn plain_attributes(span: &Value) -> Value {
    let mut attributes = Map::new();
    for attribute in items(&span["attributes"]) {
        attributes.insert(text(&attribute["key"]).into(), plain_value(attribute));
    }
    attributes.into()
}

#[test]
fn the_published_schema_takes_the_example_and_refuses_a_wrong_value() {
    check_generated(
        SCHEMA,
        &format!("{:#}\n", untaken_vocabulary::json_schema()),
    );

    let example = json_file(EXAMPLE);
    let spans = items(&example["resourceSpans"][0]["scopeSpans"][0]["spans"]);
    let mut objects: Vec<Value> = spans.iter().map(plain_attributes).collect();
    objects.push(json!({
        "untaken.schema": 1,
        "untaken.kind": "decision",
        "untaken.decision.candidates": [{ "name": "a", "reason": "too_ugly" }],
    }));

    let mut validate = python();
    validate
        .args(["-c", VALIDATE])
        .arg(repository(SCHEMA))
        .arg(json!(objects).to_string());
    assert_eq!(Output::of(&mut validate).ok(), "1111111110");
}

#[test]
fn the_documented_rules_hold_of_the_example() {
    let folder = Folder::with_example();
    let documented_rules = blocks("docs/gates.md", "toml");

    let rules = folder.write("rules.toml", &documented_rules[0]);
    let report: Value = folder
        .run(&["gate", "--json", &rules])
        .stdout
        .parse()
        .unwrap();
    assert_eq!(report["rules"][0]["verdict"], "passed");
    assert_eq!(report["rules"][2]["verdict"], "passed");

    let rules = folder.write("rules.toml", &documented_rules[1]);
    folder
        .run(&["gate", &rules])
        .prints(0, "pass  nothing slow is picked  (held 2 times)");
}

#[test]
fn the_documented_retention_is_accepted_and_its_query_runs() {
    let folder = Folder::with_config(&blocks("docs/retention.md", "toml")[0]);
    folder.run(&["import", EXAMPLE]).ok();
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows(&blocks("docs/retention.md", "sql")[0]).len(), 3);
}
