//! Runs the commands in the manual as they are written, on the demo's runs. The guides' commands are
//! run by the tests in `examples` and by `langfuse_guide`.

use std::cell::LazyCell;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use regex::{Captures, Regex};
use serde_json::json;
use untaken_testkit::spans::{Span, agent, attributes, own};

use crate::harness::{EXAMPLE, Folder, Output, blocks, copy, files_under, gzip, repository};

/// These run for ever or need other servers, so only their flags are checked.
const NOT_RUN: [&str; 5] = ["serve", "open", "ballista", "migrate", "demo"];

/// These exit with 1 when they find a difference or a fault.
const MAY_FIND_FAULT: [&str; 3] = ["diff", "doctor", "gate"];

/// The demo's store, with a run that went wrong and one that did not.
struct Demo {
    folder: Folder,
    bad_run_id: String,
    good_run_id: String,
    /// The finding of the wrong refunds.
    finding_id: String,
}

impl Demo {
    fn new() -> Self {
        let folder = Folder::new();
        let introduction = folder.run(&["demo", "--no-serve"]).ok();
        let show_command = Regex::new(r" show (\w+)").unwrap();
        let bad_run_id = show_command.captures(&introduction).unwrap()[1].to_owned();
        let explain_command = Regex::new(r" --explain (\w+)").unwrap();
        let finding_id = explain_command.captures(&introduction).unwrap()[1].to_owned();
        let good_run_id = folder
            .rows("SELECT run_id FROM actions WHERE name = 'escalate_to_human' LIMIT 1")
            .remove(0);
        import_runs_of_releases(&folder);
        Self {
            folder,
            bad_run_id,
            good_run_id,
            finding_id,
        }
    }

    /// A copy of the store, with the files that the manual mentions.
    fn readers_folder(&self) -> Folder {
        let folder = Folder::new();
        copy(&self.folder, &folder, "data");
        folder.write("rules.toml", "[[rule]]\nnever = 'issue_refund'");
        folder.write("stricter.toml", &blocks("docs/policies.md", "toml")[0]);
        folder.write(
            "traces/one.json",
            std::fs::read(repository(EXAMPLE)).unwrap(),
        );
        folder.write(
            "reviews.csv",
            format!("run,label\n{},wrong", self.bad_run_id),
        );
        let chat = br#"{"id": "chat-17", "messages": [{"role": "user", "content": "Hello"}]}"#;
        folder.write("chats.jsonl.gz", gzip(chat));

        for (run_id, flag, name) in [
            (&self.bad_run_id, "-o", "refund.json"),
            (&self.good_run_id, "-o", "good.json"),
            (&self.good_run_id, "-o", "fixtures/good.json"),
            (&self.good_run_id, "--case", "cases/first"),
        ] {
            folder
                .run(&["fixture", run_id, flag, &folder.path_argument(name)])
                .ok();
        }
        folder
    }

    /// Puts real values in the place of a command's placeholders, and the demo's agent after `--`.
    fn fill_in(&self, line: &str) -> String {
        let placeholders = Regex::new(
            r"\b(RUN|BAD|GOOD|A|B|01JB3|01JB7|93ea|FINDING|KEY|SHELL)\b|/mnt/|=search_billing:[^']*| -- .*",
        )
        .unwrap();
        let real_value = |placeholder: &Captures| match &placeholder[0] {
            "RUN" | "BAD" | "A" | "01JB3" | "93ea" => self.bad_run_id.as_str(),
            "GOOD" | "B" | "01JB7" => self.good_run_id.as_str(),
            "FINDING" => self.finding_id.as_str(),
            "KEY" => "data/ledger/default/public-key",
            "SHELL" => "bash",
            "/mnt/" => "",
            tool if tool.starts_with('=') => "=escalate_to_human",
            _ => " -- untaken demo-agent",
        };
        let without_comment = line.split(" #").next().unwrap();
        placeholders.replace_all(without_comment, real_value).into()
    }
}

/// Imports eight runs of each release that the manual compares, at the dates that it selects.
fn import_runs_of_releases(folder: &Folder) {
    let now = UNIX_EPOCH.elapsed().unwrap();
    let ten_days_ago = now - Duration::from_secs(10 * 86_400);
    let february_2026 = Duration::from_secs(1_770_000_000);
    let releases = [("1.3", february_2026), ("1.4", ten_days_ago), ("1.5", now)];

    for (run_number, (release, started_at)) in (1..).zip(releases.repeat(8)) {
        let tool_name = format!("pay_{}", run_number % 2);
        let write = own(
            2,
            1,
            "action",
            json!({ "gen_ai.tool.name": tool_name, "effect": "irreversible" }),
        );
        let root = agent().with(json!({ "untaken.workflow": "support" }));
        let nanos = started_at.as_nanos().to_string();
        let spans = [write, root].map(|span| {
            span.in_run(run_number)
                .set("startTimeUnixNano", nanos.as_str())
                .set("endTimeUnixNano", nanos.as_str())
        });

        let resource = json!({ "attributes": attributes(&json!({ "service.version": release })) });
        let request = json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "spans": spans }] }] });
        folder
            .run(&["import", &folder.write("release.json", request.to_string())])
            .ok();
    }
}

fn manual_pages() -> Vec<String> {
    let mut pages = vec!["README.md".to_owned()];
    for file in files_under(&repository("docs")) {
        let page = format!("docs/{}", file.file_name().unwrap().display());
        if page.ends_with(".md") && !page.ends_with("guide.md") {
            pages.push(page);
        }
    }
    pages
}

pub(super) fn run_in_shell(command: &str, folder: &Folder) -> Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_untaken")).parent().unwrap();
    Output::of(
        Command::new("sh")
            .args(["-c", command])
            .current_dir(folder.path(""))
            .env_clear()
            .env("HOME", folder.path(""))
            .env("PATH", format!("{}:/usr/bin", binaries.display()))
            .env("UNTAKEN_DATA", folder.path("data")),
    )
}

#[test]
fn each_command_in_the_manual_works() {
    let demo = Demo::new();
    let mut failures = Vec::new();
    let mut command_count = 0;

    for page in manual_pages() {
        let script = blocks(&page, "sh").concat().replace("\\\n", "");
        let folder = LazyCell::new(|| demo.readers_folder());
        for line in script.lines().filter(|line| line.starts_with("untaken ")) {
            let name = line.split(' ').nth(1).unwrap();
            if name == "ballista" && !cfg!(feature = "ballista") {
                continue;
            }
            let mut command = demo.fill_in(line);
            // A test must not reach the provider that an example names.
            let calls_model = line.contains("--model-url");
            if NOT_RUN.contains(&name) || page == "docs/fleet.md" || calls_model {
                command = format!("{} --help", command.trim_end_matches([' ', '&']));
            }

            let output = run_in_shell(&command, &folder);
            let highest_good_code = if MAY_FIND_FAULT.contains(&name) { 1 } else { 0 };
            if output.code > highest_good_code {
                failures.push(format!("{page}: {line}\n{output:#?}"));
            }
            command_count += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        command_count > 40,
        "only {command_count} commands were found"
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
        let mut bash = Command::new("bash");
        bash.args(["-c", script, env!("CARGO_BIN_EXE_untaken")])
            .args(typed);
        assert_eq!(Output::of(&mut bash).ok(), offered);
    }
}
