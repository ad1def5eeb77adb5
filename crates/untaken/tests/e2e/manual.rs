//! The commands in the manual, run as they are written, on the demo's runs. The examples' tests run those of the guide.

use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use regex::{Captures, Regex};
use serde_json::json;

use crate::docs::blocks;
use crate::harness::{EXAMPLE, Folder, Output, files_under, gzip, repository};
use crate::spans::{Span, agent, attributes, own};

/// These go on for ever or need other servers, so only their flags are checked.
const NOT_RUN: [&str; 5] = ["serve", "open", "ballista", "migrate", "demo"];

/// A run of the demo's that went wrong, and one that did not.
struct Demo {
    folder: Folder,
    bad: String,
    good: String,
}

impl Demo {
    fn new() -> Self {
        let folder = Folder::new();
        let told = folder.run(&["demo", "--no-serve"]).ok();
        let bad = Regex::new(r" show (\w+)").unwrap().captures(&told).unwrap()[1].to_owned();
        let good = folder
            .rows("SELECT run_id FROM actions WHERE name = 'escalate_to_human' LIMIT 1")
            .remove(0);
        let (now, day) = (UNIX_EPOCH.elapsed().unwrap(), Duration::from_secs(86_400));
        let february_2026 = Duration::from_secs(1_770_000_000);
        let releases = [
            ("1.3", february_2026),
            ("1.4", now - 10 * day),
            ("1.5", now),
        ];
        for (run, (release, began)) in (1..).zip(releases.repeat(8)) {
            let write = own(
                2,
                1,
                "action",
                json!({ "gen_ai.tool.name": format!("pay_{}", run % 2), "effect": "irreversible" }),
            );
            let spans = [
                write,
                agent().with(json!({ "untaken.workflow": "support" })),
            ]
            .map(|span| {
                let began = began.as_nanos().to_string();
                span.in_run(run)
                    .set("startTimeUnixNano", began.clone())
                    .set("endTimeUnixNano", began)
            });
            let resource =
                json!({ "attributes": attributes(&json!({ "service.version": release })) });
            let request = json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "spans": spans }] }] });
            folder
                .run(&["import", &folder.write("release.json", request.to_string())])
                .ok();
        }
        Self { folder, bad, good }
    }

    /// A copy of the store, with the files that the manual speaks of.
    fn desk(&self) -> Folder {
        let desk = Folder::new();
        crate::ledger::copy(&self.folder, &desk, "data");
        desk.write("rules.toml", "[[rule]]\nnever = 'issue_refund'");
        desk.write("stricter.toml", &blocks("docs/policies.md", "toml")[0]);
        desk.write(
            "traces/one.json",
            std::fs::read(repository(EXAMPLE)).unwrap(),
        );
        desk.write(
            "chats.jsonl.gz",
            gzip(br#"{"id": "chat-17", "messages": [{"role": "user", "content": "Hello"}]}"#),
        );
        for (run, name) in [
            (&self.bad, "refund.json"),
            (&self.good, "good.json"),
            (&self.good, "fixtures/good.json"),
        ] {
            desk.run(&["fixture", run, "-o", &desk.path(name).display().to_string()])
                .ok();
        }
        desk.run(&[
            "fixture",
            &self.good,
            "--case",
            &desk.path("cases/first").display().to_string(),
        ])
        .ok();
        desk
    }

    /// With real values in the place of the examples, and the demo's agent as the reader's.
    fn filled_in(&self, line: &str) -> String {
        let examples = Regex::new(
            r"\b(RUN|BAD|GOOD|A|B|01JB3|01JB7|93ea|KEY|SHELL)\b|/mnt/|=search_billing:[^']*| -- .*",
        )
        .unwrap();
        let value = |it: &Captures| match &it[0] {
            "RUN" | "BAD" | "A" | "01JB3" | "93ea" => self.bad.clone(),
            "GOOD" | "B" | "01JB7" => self.good.clone(),
            "KEY" => "data/ledger/default/public-key".into(),
            "SHELL" => "bash".into(),
            "/mnt/" => String::new(),
            tool if tool.starts_with('=') => "=escalate_to_human".into(),
            _ => " -- untaken demo-agent".into(),
        };
        examples
            .replace_all(line.split(" #").next().unwrap(), value)
            .into()
    }
}

#[test]
fn each_command_in_the_manual_works() {
    let (demo, mut failures, mut ran) = (Demo::new(), Vec::new(), 0);
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_untaken"))
        .parent()
        .unwrap()
        .display();
    let pages = files_under(&repository("docs"))
        .into_iter()
        .map(|it| format!("docs/{}", it.file_name().unwrap().display()));
    for page in pages
        .chain(["README.md".into()])
        .filter(|it| it.ends_with(".md") && it != "docs/guide.md")
    {
        let (script, desk) = (
            blocks(&page, "sh").concat().replace("\\\n", ""),
            std::cell::LazyCell::new(|| demo.desk()),
        );
        for line in script.lines().filter(|it| it.starts_with("untaken ")) {
            let (mut command, name) = (demo.filled_in(line), line.split(' ').nth(1).unwrap());
            if name == "ballista" && !cfg!(feature = "ballista") {
                continue;
            } else if NOT_RUN.contains(&name) || page == "docs/fleet.md" {
                command = format!("{} --help", command.trim_end_matches([' ', '&']));
            }
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &command])
                .current_dir(desk.path(""))
                .env_clear()
                .env("HOME", desk.path(""));
            let output = Output::of(
                shell
                    .env("PATH", format!("{binaries}:/usr/bin"))
                    .env("UNTAKEN_DATA", desk.path("data")),
            );
            let may_find_fault = ["diff", "doctor", "gate"].contains(&name);
            if output.code > i32::from(may_find_fault) {
                failures.push(format!("{page}: {line}\n{output:#?}"));
            }
            ran += 1;
        }
    }
    assert!(
        failures.is_empty() && ran > 40,
        "of {ran}: {}",
        failures.join("\n\n")
    );
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(untaken "$@"); COMP_CWORD=$#
        _untaken untaken "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        (&["dem"][..], "demo\n"),
        (&["token", "create", "--sc"], "--scope\n"),
        (&["export", "--format", "p"], "parquet\n"),
    ] {
        let output = Output::of(
            Command::new("bash")
                .args(["-c", script, env!("CARGO_BIN_EXE_untaken")])
                .args(typed),
        );
        assert_eq!(output.ok(), offered);
    }
}
