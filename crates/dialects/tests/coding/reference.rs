//! Real sessions, in every form that each was recorded in. They hold their makers' wording, so they
//! are not in the repository.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use untaken_dialects::Dialects;
use untaken_model::{Action, ClosedSet, Effect, PolicyOutcome, Run, Status};
use untaken_testkit::import::Import;
use untaken_testkit::rows::{cells, select};

fn reference(path: &str) -> PathBuf {
    Path::new(&std::env::var("UNTAKEN_REFERENCE_DATA").unwrap()).join(path)
}

struct Capture {
    folder: PathBuf,
    expected: Value,
}

impl Capture {
    fn open(path: &str) -> Self {
        let folder = reference(path);
        let expected = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap());
        Self {
            folder,
            expected: expected.unwrap(),
        }
    }

    fn agent_runs(&self, words: &[&str]) -> Vec<Run> {
        self.import(Import::new(), words)
    }

    /// For each word in turn, imports the files that have it in their name. Each file is settled
    /// before the next. The word `0` stands for all requests, in their order of arrival.
    fn import(&self, mut import: Import, words: &[&str]) -> Vec<Run> {
        let mut paths: Vec<PathBuf> = fs::read_dir(&self.folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        paths.sort();

        for word in words {
            for path in &paths {
                let name = path.file_name().unwrap().to_str().unwrap();
                if name.contains(word) && !name.contains("metrics") {
                    import.add_file(path).settle();
                }
            }
        }
        let mut runs = import.runs();
        runs.retain(|run| run.overview.is_agent);
        runs
    }

    fn check(&self, words: &[&str]) -> Vec<Run> {
        let runs = self.agent_runs(words);
        let label = format!("{} from {words:?}", self.folder.display());
        assert_eq!(
            runs.len() as u64,
            self.expected["prompts"].as_u64().unwrap_or(1),
            "{label}"
        );
        self.check_totals(&runs, &label);
        self.check_calls(&runs, &label);
        self.check_privacy(&runs, &label);
        for run in &runs {
            assert_eq!(run.overview.status, Status::Success, "{label}");
            assert!(run.approvals.is_empty(), "{label}: nobody was asked");
            for gap in select(&run.gaps, "kind") {
                // Only Claude Code's logs leave out the results.
                let lacks_results = gap == "result_not_captured" && label.contains("claude");
                assert!(
                    gap == "offered_tools_unknown" || lacks_results,
                    "{label}: {gap}"
                );
            }
        }
        runs
    }

    fn check_totals(&self, runs: &[Run], label: &str) {
        let total = |count: fn(&Run) -> Option<i64>| runs.iter().filter_map(count).sum::<i64>();
        let model_calls = self.expected["model_calls"].as_array().unwrap().len();
        let tokens = &self.expected["tokens"];
        assert_eq!(
            total(|run| Some(run.overview.model_calls)),
            model_calls as i64,
            "{label}"
        );
        assert_eq!(
            total(|run| run.overview.input_tokens),
            tokens["input"],
            "{label}"
        );
        assert_eq!(
            total(|run| run.overview.output_tokens),
            tokens["output"],
            "{label}"
        );
        if runs[0].overview.cached_input_tokens.is_some() {
            assert_eq!(
                total(|run| run.overview.cached_input_tokens),
                tokens["cached_input"],
                "{label}"
            );
        }
    }

    fn calls_of_prompt(&self, index: usize) -> Vec<&Value> {
        let calls = self.expected["tool_calls"].as_array().unwrap().iter();
        calls
            .filter(|call| call["prompt"].as_u64().unwrap_or(1) == index as u64 + 1)
            .collect()
    }

    fn check_calls(&self, runs: &[Run], label: &str) {
        for (index, run) in runs.iter().enumerate() {
            let calls = self.calls_of_prompt(index);
            assert_eq!(run.actions.len(), calls.len(), "{label}");
            for (action, call) in run.actions.iter().zip(calls) {
                check_call(action, call, label);
            }
        }
    }

    fn check_privacy(&self, runs: &[Run], label: &str) {
        let rows = serde_json::to_string(runs).unwrap();
        for text in [
            "Jonas",
            "Weber",
            "weber@",
            "Whitfield",
            "whitfield@",
            "Fix it and push",
            "VAT_RATE",
            "4242 4242",
        ] {
            assert!(!rows.contains(text), "{label}: {text}");
        }
    }
}

fn check_call(action: &Action, call: &Value, label: &str) {
    let label = format!("{label}: {}", call["call_id"]);
    assert_eq!(action.name.as_str(), call["name"], "{label}");
    assert_eq!(
        action.call_id.as_deref(),
        call["call_id"].as_str(),
        "{label}"
    );
    let arguments: Value = serde_json::from_str(action.args.as_deref().unwrap()).unwrap();
    for key in call["arguments"]
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
    {
        assert!(!arguments[key].is_null(), "{label}: {key}");
    }
    if call["step"] == "read" {
        assert_eq!(action.effect, Effect::Read, "{label}");
    } else if call["step"].is_string() {
        assert_ne!(action.effect, Effect::Read, "{label}");
    }

    let is_denied = action.policy_outcome == Some(PolicyOutcome::Deny);
    let outcome = match action.status {
        Status::Skipped | Status::Failed if is_denied => "denied",
        status => status.as_str(),
    };
    let expected = match call["status"].as_str() {
        Some("ok") => "success",
        Some(_) => "failed",
        None => call["outcome"].as_str().unwrap(),
    };
    assert_eq!(outcome, expected, "{label}");
    if let Some(denied_by) = call["denied_by"].as_str() {
        let source = if denied_by.contains("rule") {
            "rule"
        } else {
            "sandbox"
        };
        assert_eq!(cells(action, "policy_source"), source, "{label}");
    }
}

fn check_every_form(name: &str) {
    let capture = Capture::open(&format!("captures-decisions/{name}"));
    for words in [&["0"][..], &["logs"], &["session"]] {
        capture.check(words);
    }
    for (first, second) in [("0", "session"), ("session", "0")] {
        capture.check(&[first, second, first, second]);
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn claude_code_agrees_in_every_form() {
    check_every_form("claude-code-logs");
    check_every_form("claude-code-traces");
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn codex_agrees_in_every_form() {
    check_every_form("codex-logs");
    check_every_form("codex-traces");
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn gemini_cli_agrees_in_every_form() {
    check_every_form("gemini-cli");
    check_every_form("gemini-cli-traces");
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_agent_sdk_agrees_in_every_form() {
    Capture::open("captures-more/claude-agent-sdk-logs-only").check(&["0"]);
    let capture = Capture::open("captures-more/claude-agent-sdk");
    capture.check(&["0"]);
    capture.check(&["logs"]);
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn spans_alone_give_the_calls_and_never_a_wrong_success() {
    for name in ["claude-code-traces", "codex-traces", "gemini-cli-traces"] {
        let capture = Capture::open(&format!("captures-decisions/{name}"));
        let runs = capture.agent_runs(&["traces"]);
        assert_eq!(runs.len(), 2, "{name}");
        capture.check_totals(&runs, name);
        capture.check_privacy(&runs, name);
        for (index, run) in runs.iter().enumerate() {
            let calls = capture.calls_of_prompt(index);
            assert_eq!(run.actions.len(), calls.len(), "{name}");
            for (action, call) in run.actions.iter().zip(calls) {
                assert_eq!(action.name.as_str(), call["name"], "{name}");
                assert!(
                    action.status != Status::Success || call["outcome"] == "success",
                    "{name}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn an_old_session_file_gives_its_counts() {
    let runs = Import::new()
        .add_file(&reference("files/claude-code.jsonl"))
        .runs();
    let overviews = runs.iter().map(|run| &run.overview);
    assert_eq!(
        select(
            overviews,
            "status, model_calls, input_tokens, output_tokens, actions"
        ),
        [
            "success 1 25 120 0",
            "success 2 123 180 1",
            "success 2 70 145 1",
            "open 0 - - 0"
        ]
    );
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn with_its_dialect_switched_off_no_run_looks_as_if_it_called_nothing() {
    for (dialect, name) in [
        ("claude_code", "claude-code-logs"),
        ("claude_code", "claude-code-traces"),
        ("codex", "codex-logs"),
        ("gemini_cli", "gemini-cli"),
    ] {
        let capture = Capture::open(&format!("captures-decisions/{name}"));
        let runs = capture.import(Import::with_dialects(Dialects::all_except(dialect)), &["0"]);
        assert!(!runs.is_empty(), "{name}");
        for run in runs {
            let has_gap = select(&run.gaps, "kind").contains(&"not_understood".into());
            assert!(has_gap || !run.actions.is_empty(), "{name}");
        }
    }
}
