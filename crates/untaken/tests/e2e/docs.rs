//! The documents say what the code does. `UPDATE_DOCS=1` rewrites the generated ones.

use serde_json::{Map, Value, json};

use crate::harness::{EXAMPLE, Folder, Output, items, repository, text};

fn read(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

pub(crate) fn blocks(page: &str, language: &str) -> Vec<String> {
    read(page)
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().into())
        .collect()
}

#[track_caller]
fn check_generated(name: &str, content: String) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(repository(name), &content).unwrap();
    }
    assert!(
        read(name) == content,
        "{name} is out of date: run the tests with UPDATE_DOCS=1"
    );
}

#[test]
fn the_readmes_query_names_what_was_too_slow() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let statement = &blocks("README.md", "sql")[0];
    assert_eq!(folder.rows(statement), ["query_warehouse sla 5000 8000 1"]);
}

#[test]
fn the_documented_configuration_is_accepted() {
    Folder::with_config(&blocks("docs/configuration.md", "toml")[0])
        .run(&["maintain"])
        .ok();
}

#[test]
fn the_tables_page_lists_every_column() {
    const MARK: &str = "<!-- Generated from crates/model. -->\n";
    let mut page = read("docs/tables.md")
        .split(MARK)
        .next()
        .unwrap()
        .to_owned()
        + MARK;
    for table in untaken_model::public_tables() {
        page += &format!(
            "\n## {}\n\n{}\n\n| Column | Type | Meaning |\n|---|---|---|\n",
            table.name, table.meaning
        );
        for column in table.columns {
            page += &format!(
                "| `{}` | {} | {} |\n",
                column.name,
                column.kind.noun(),
                column.meaning
            );
        }
    }
    check_generated("docs/tables.md", page);
}

#[test]
fn the_published_schema_takes_the_example_and_refuses_a_wrong_value() {
    const SCHEMA: &str = "schema/wire-v1.json";
    let schema = untaken_vocabulary::json_schema();
    check_generated(SCHEMA, format!("{schema:#}\n"));
    let page = read("docs/wire.md");
    schema["properties"]
        .as_object()
        .unwrap()
        .keys()
        .for_each(|name| {
            assert!(
                page.contains(&format!("`{name}`")),
                "docs/wire.md lacks {name}"
            )
        });

    let plain = |attribute: &Value| match attribute["value"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap()
    {
        (tag, value) if tag == "intValue" => text(value).parse().unwrap(),
        (tag, value) if tag == "arrayValue" => items(&value["values"])
            .iter()
            .map(|it| it["stringValue"].clone())
            .collect(),
        (_, value) if text(&attribute["key"]).ends_with("candidates") => {
            text(value).parse().unwrap()
        }
        (_, value) => value.clone(),
    };
    let example: Value = read(EXAMPLE).parse().unwrap();
    let spans = items(&example["resourceSpans"][0]["scopeSpans"][0]["spans"]).iter();
    let mut objects: Vec<Value> = spans
        .map(|span| {
            items(&span["attributes"])
                .iter()
                .map(|it| (text(&it["key"]).into(), plain(it)))
                .collect::<Map<_, _>>()
                .into()
        })
        .collect();
    objects.push(json!({ "untaken.schema": 1, "untaken.kind": "decision", "untaken.decision.candidates": [{ "name": "a", "reason": "too_ugly" }] }));
    let script = "import json, sys; from jsonschema import Draft202012Validator as V; schema = json.load(open(sys.argv[1])); \
                  V.check_schema(schema); print(*(int(V(schema).is_valid(each)) for each in json.loads(sys.argv[2])), sep='')";
    let verdicts = Output::of(
        crate::exporters::python()
            .args(["-c", script])
            .arg(repository(SCHEMA))
            .arg(json!(objects).to_string()),
    )
    .ok();
    assert_eq!(verdicts.trim(), "1111111110");
}

#[test]
fn the_documented_rules_hold_of_the_example() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let rules = blocks("docs/gates.md", "toml");
    folder
        .run(&["gate", &folder.write("rules.toml", &rules[1])])
        .prints(0, "pass  nothing slow is picked  (2 checks)");
    let report = folder
        .run(&["gate", "--json", &folder.write("rules.toml", &rules[0])])
        .stdout
        .parse::<Value>()
        .unwrap();
    assert_eq!(
        [
            &report["rules"][0]["verdict"],
            &report["rules"][2]["verdict"]
        ],
        ["passed"; 2]
    );
}

#[test]
fn the_documented_retention_is_accepted_and_its_query_runs() {
    let folder = Folder::with_config(&blocks("docs/retention.md", "toml")[0]);
    folder.run(&["import", EXAMPLE]).ok();
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.rows(&blocks("docs/retention.md", "sql")[0]).len(), 3);
}
