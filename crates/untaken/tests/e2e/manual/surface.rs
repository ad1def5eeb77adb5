//! Every public name is a line of `tests/surface.txt`, and no line may disappear. `UPDATE_DOCS=1`
//! adds the new ones.

mod rust;

use std::collections::BTreeSet;
use std::process::Command;

use regex::Regex;
use serde_json::Value;

use crate::harness::{EXAMPLE, Folder, Output, files_under, items, repository, text};

type Lines = BTreeSet<String>;

/// Returns the first group of each match.
fn find_all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|captures| captures[1].into())
        .collect()
}

/// Adds a command, its flags with their variables and choices, and its subcommands.
fn add_command(words: &[&str], lines: &mut Lines) {
    let mut untaken = Command::new(env!("CARGO_BIN_EXE_untaken"));
    let help = Output::of(untaken.args(words).arg("-h").env_clear()).ok();
    let name = [&["command", "untaken"], words].concat().join(" ");

    for wrapped_entry in find_all(r"(?m)^ {2,6}([-<\[].*(?:\n {7,}.*)*)", &help) {
        let entry = Vec::from_iter(wrapped_entry.split_whitespace()).join(" ");
        let flag = find_all(r"^((?:-\w, )?\S+)", &entry).concat();
        let variables = find_all(r"\[env: (\w+)", &entry);
        let choice_list = find_all(r"\[possible values: (.*?)\]", &entry).concat();
        for word in [variables, find_all(r"([\w-]+)", &choice_list)].concat() {
            lines.insert(format!("{name} {flag} {word}"));
        }
        lines.insert(format!("{name} {flag}"));
    }

    let subcommand_list = find_all(r"(?s)Commands:\n(.*?)\n\n", &help).concat();
    for subcommand in find_all(r"(?m)^  ([a-z-]+)", &subcommand_list) {
        if subcommand != "help" {
            add_command(&[words, &[&subcommand]].concat(), lines);
        }
    }
    lines.insert(name);
}

/// Adds the fields of a JSON Schema, and the members of its closed sets.
fn add_schema(name: &str, schema: &Value, lines: &mut Lines) {
    match schema {
        Value::Array(alternatives) => {
            for alternative in alternatives {
                add_schema(name, alternative, lines);
            }
        }
        Value::Object(keywords) => {
            for (keyword, value) in keywords {
                add_schema_keyword(name, keyword, value, lines);
            }
        }
        _ => {}
    }
}

fn add_schema_keyword(name: &str, keyword: &str, value: &Value, lines: &mut Lines) {
    match keyword {
        "properties" => {
            for (field, schema) in value.as_object().unwrap() {
                lines.insert(format!("{name}.{field}"));
                add_schema(&format!("{name}.{field}"), schema, lines);
            }
        }
        "$defs" => {
            for (definition, schema) in value.as_object().unwrap() {
                add_schema(&format!("{name} {definition}"), schema, lines);
            }
        }
        "enum" => lines.extend(
            items(value)
                .iter()
                .map(|member| format!("{name} = {member}")),
        ),
        "const" => {
            lines.insert(format!("{name} = {value}"));
        }
        _ => add_schema(name, value, lines),
    }
}

fn add_routes_and_metrics(folder: &Folder, lines: &mut Lines) {
    let server = folder.serve();
    folder.run(&["import", EXAMPLE]).ok();
    folder.run(&["maintain"]).ok();
    for metric in find_all(r"# TYPE (untaken_.*)", &server.get("/metrics").text()) {
        lines.insert(format!("metric {metric}"));
    }

    let openapi = server.get("/openapi.json").json();
    for (path, methods) in openapi["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let name = format!("route {method} {path}");
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                lines.insert(format!("{name} ?{}", text(&parameter["name"])));
            }
            add_schema(&name, operation, lines);
            lines.insert(name);
        }
    }
    for (name, schema) in openapi["components"]["schemas"].as_object().unwrap() {
        add_schema(&format!("json {name}"), schema, lines);
    }
}

fn add_mcp_tools(folder: &Folder, lines: &mut Lines) {
    for tool in items(&folder.connect_assistant(&["--content"]).list_tools()) {
        add_schema(
            &format!("mcp {}", text(&tool["name"])),
            &tool["inputSchema"],
            lines,
        );
    }
}

/// Returns the keys that the error for the key `unknown` lists in its place.
fn expected_keys(config: &str) -> Vec<String> {
    let error = Folder::with_config(config)
        .run(&["maintain"])
        .fails(2, "")
        .stderr;
    let key_list = find_all(r"(?s)`unknown`, expected(.*)", &error).concat();
    find_all(r"`(\w+)`", &key_list)
}

fn add_settings(lines: &mut Lines) {
    for section in expected_keys("unknown = 1") {
        let header = if ["dialect", "pin"].contains(&section.as_str()) {
            "[[pin]]".into()
        } else {
            format!("[{section}]")
        };
        for key in expected_keys(&format!("{header}\nunknown = 1")) {
            lines.insert(format!("setting {section}.{key}"));
        }
        lines.insert(format!("setting {section}"));
    }
}

/// Adds each migration's checksum. Users' stores have run these files, so they must never change.
fn add_migrations(lines: &mut Lines) {
    for file in files_under(&repository("crates/store/src")) {
        if file.extension().is_none_or(|extension| extension != "sql") {
            continue;
        }
        let mut checksum = flate2::Crc::new();
        checksum.update(&std::fs::read(&file).unwrap());
        let name = file.file_name().unwrap().display();
        lines.insert(format!("migration {name} {:08x}", checksum.sum()));
    }
}

fn current_surface() -> Lines {
    let folder = Folder::new();
    let mut lines = rust::public_items();
    add_command(&[], &mut lines);
    add_routes_and_metrics(&folder, &mut lines);
    add_mcp_tools(&folder, &mut lines);
    add_settings(&mut lines);
    add_migrations(&mut lines);
    add_schema("wire", &untaken_vocabulary::json_schema(), &mut lines);
    for table in untaken_model::public_tables() {
        for column in table.columns {
            lines.insert(format!(
                "column {}.{} {}",
                table.name,
                column.name,
                column.kind.noun()
            ));
        }
    }
    lines
}

fn is_in_this_build(line: &str) -> bool {
    cfg!(feature = "ballista") || !line.starts_with("command untaken ballista")
}

#[test]
fn no_public_name_is_lost_and_none_is_added_by_chance() {
    let path = repository("tests/surface.txt");
    let released: Lines = std::fs::read_to_string(&path)
        .unwrap()
        .lines()
        .map(String::from)
        .collect();
    let current = current_surface();

    let lost: Vec<&String> = released
        .difference(&current)
        .filter(|line| is_in_this_build(line))
        .collect();
    assert!(
        lost.is_empty(),
        "programs that use these would break: {lost:#?}"
    );

    if std::env::var_os("UPDATE_DOCS").is_some() {
        let updated: String = released
            .union(&current)
            .map(|line| format!("{line}\n"))
            .collect();
        std::fs::write(path, updated).unwrap();
        return;
    }
    let added: Vec<&String> = current.difference(&released).collect();
    assert!(
        added.is_empty(),
        "to make these public for good, run the tests with UPDATE_DOCS=1: {added:#?}"
    );
}
