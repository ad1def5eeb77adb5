//! Every public name is a line of `tests/surface.txt`, and no line ever goes. `UPDATE_DOCS=1` adds the new ones.

mod rust;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use regex::Regex;
use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, Output, files_under, items, repository, text};

type Lines = BTreeSet<String>;

fn found(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|it| it[1].into())
        .collect()
}

/// A command, its flags with their variables and choices, and the commands under it.
fn commands(words: &[&str], lines: &mut Lines) {
    let help = Output::of(
        Command::new(env!("CARGO_BIN_EXE_untaken"))
            .args(words)
            .arg("-h")
            .env_clear(),
    )
    .ok();
    let name = [&["command", "untaken"], words].concat().join(" ");
    for entry in found(r"(?m)^ {2,6}([-<\[].*(?:\n {7,}.*)*)", &help) {
        let entry = Vec::from_iter(entry.split_whitespace()).join(" ");
        let flag = found(r"^((?:-\w, )?\S+)", &entry).concat();
        let choices = found(r"\[possible values: (.*?)\]", &entry);
        let more = found(r"\[env: (\w+)", &entry)
            .into_iter()
            .chain(found(r"([\w-]+)", &choices.concat()));
        lines.extend(
            more.map(|it| format!("{name} {flag} {it}"))
                .chain([format!("{name} {flag}")]),
        );
    }
    let listed = found(r"(?s)Commands:\n(.*?)\n\n", &help).concat();
    for under in found(r"(?m)^  ([a-z-]+)", &listed)
        .iter()
        .filter(|it| *it != "help")
    {
        commands(&[words, &[under]].concat(), lines);
    }
    lines.insert(name);
}

/// The fields of a JSON Schema, and the members of its closed sets.
fn fields(name: &str, schema: &Value, lines: &mut Lines) {
    if let Some(list) = schema.as_array() {
        return list.iter().for_each(|it| fields(name, it, lines));
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        match key.as_str() {
            "properties" => value
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(field, schema)| {
                    lines.insert(format!("{name}.{field}"));
                    fields(&format!("{name}.{field}"), schema, lines);
                }),
            "$defs" => value
                .as_object()
                .unwrap()
                .iter()
                .for_each(|it| fields(&format!("{name} {}", it.0), it.1, lines)),
            "enum" => lines.extend(items(value).iter().map(|it| format!("{name} = {it}"))),
            "const" => _ = lines.insert(format!("{name} = {value}")),
            _ => fields(name, value, lines),
        }
    }
}

fn routes_and_metrics(folder: &Folder, lines: &mut Lines) {
    let server = folder.serve();
    folder.run(&["import", EXAMPLE]).ok();
    folder.run(&["maintain"]).ok();
    lines.extend(
        found(r"# TYPE (untaken_.*)", &server.get("/metrics").text())
            .iter()
            .map(|it| format!("metric {it}")),
    );
    let api = server.get("/openapi.json").json();
    for (path, methods) in api["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let (name, parameters) = (
                format!("route {method} {path}"),
                operation["parameters"].as_array(),
            );
            lines.extend(
                parameters
                    .into_iter()
                    .flatten()
                    .map(|it| format!("{name} ?{}", text(&it["name"]))),
            );
            fields(&name, operation, lines);
            lines.insert(name);
        }
    }
    for (name, schema) in api["components"]["schemas"].as_object().unwrap() {
        fields(&format!("json {name}"), schema, lines);
    }
}

fn mcp_tools(folder: &Folder, lines: &mut Lines) {
    let mut server = folder
        .command(&["mcp"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ] {
        writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    let answer: Value = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .nth(1)
        .unwrap()
        .unwrap()
        .parse()
        .unwrap();
    server.wait().unwrap();
    for tool in items(&answer["result"]["tools"]) {
        fields(
            &format!("mcp {}", text(&tool["name"])),
            &tool["inputSchema"],
            lines,
        );
    }
}

/// The error for an unknown key lists the known ones.
fn settings(section: &str, lines: &mut Lines) {
    let config = match section {
        "" => "unknown = 1".into(),
        "pin" => "[[pin]]\nunknown = 1".into(),
        _ => format!("[{section}]\nunknown = 1"),
    };
    let refusal = Folder::with_config(&config)
        .run(&["maintain"])
        .fails(2, "")
        .stderr;
    for key in found(
        r"`(\w+)`",
        &found(r"(?s)`unknown`, expected(.*)", &refusal).concat(),
    ) {
        lines.insert(format!("setting {section}.{key}").replace(" .", " "));
        if section.is_empty() {
            settings(&key, lines);
        }
    }
}

/// Stores have run these as they are, so a change to the schema is one more file.
fn migrations(lines: &mut Lines) {
    for file in files_under(&repository("crates/store/src/catalog")) {
        if file.extension().is_some_and(|it| it == "sql") {
            let mut sum = flate2::Crc::new();
            sum.update(&std::fs::read(&file).unwrap());
            lines.insert(format!(
                "migration {} {:08x}",
                file.file_name().unwrap().display(),
                sum.sum()
            ));
        }
    }
}

#[test]
fn no_public_name_is_lost_and_none_is_added_by_chance() {
    let (folder, path, mut now) = (
        Folder::new(),
        repository("tests/surface.txt"),
        rust::items(),
    );
    commands(&[], &mut now);
    routes_and_metrics(&folder, &mut now);
    mcp_tools(&folder, &mut now);
    settings("", &mut now);
    migrations(&mut now);
    fields("wire", &untaken_vocabulary::json_schema(), &mut now);
    for table in untaken_model::public_tables() {
        now.extend(
            table
                .columns
                .iter()
                .map(|it| format!("column {}.{} {}", table.name, it.name, it.kind.noun())),
        );
    }

    let kept = Lines::from_iter(
        std::fs::read_to_string(&path)
            .unwrap()
            .lines()
            .map(String::from),
    );
    let is_built = |line: &&String| {
        cfg!(feature = "ballista") || !line.starts_with("command untaken ballista")
    };
    let lost = Vec::from_iter(kept.difference(&now).filter(is_built));
    assert!(
        lost.is_empty(),
        "programs that use these would break: {lost:#?}"
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(
            path,
            String::from_iter(kept.union(&now).map(|it| format!("{it}\n"))),
        )
        .unwrap();
    }
    let new = Vec::from_iter(now.difference(&kept));
    assert!(
        new.is_empty(),
        "to make these public for good, run the tests with UPDATE_DOCS=1: {new:#?}"
    );
}
