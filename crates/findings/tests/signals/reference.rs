//! Signals on the public runs and captures that are not in the repository.

use std::path::{Path, PathBuf};

use serde_json::Value;
use untaken_findings::across_runs::outlier::Measure;
use untaken_findings::across_runs::{RunProfile, WorkflowHistory};
use untaken_findings::{Signal, SignalKind, is_finding, signals_of};
use untaken_model::Time;
use untaken_testkit::captures::text;
use untaken_testkit::import::{Import, repository};

use crate::captures::is_scripted_timeout;
use crate::script::describe;

struct GradedRun {
    has_passed: bool,
    actions: usize,
    signals: Vec<Signal>,
    profile: RunProfile,
}

fn reference(path: &str) -> PathBuf {
    Path::new(&std::env::var("UNTAKEN_REFERENCE_DATA").unwrap()).join(path)
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn graded_runs() -> Vec<GradedRun> {
    let answers = std::fs::read(reference("runs/answers.json")).unwrap();
    let answers: Value = serde_json::from_slice(&answers).unwrap();
    let mut runs = Vec::new();
    for transcript in transcripts() {
        let run = Import::new().add_content(transcript.to_string()).run();
        runs.push(GradedRun {
            has_passed: answers[text(&transcript["id"])]["passed"] == true,
            actions: run.actions.len(),
            signals: signals_of(&run),
            profile: RunProfile::of(&run, Time(0)).unwrap(),
        });
    }
    runs
}

fn transcripts() -> Vec<Value> {
    let mut transcripts = Vec::new();
    for file in ["airline", "retail", "telecom-base", "telecom-tuned"] {
        let lines = std::fs::read_to_string(reference(&format!("runs/{file}.jsonl"))).unwrap();
        transcripts.extend(
            lines
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()),
        );
    }
    transcripts
}

/// Gives the first call that changes an order, a reservation or a line an id that nothing has.
/// Returns false if there is no such call.
fn invent_an_id(transcript: &mut Value) -> bool {
    let verbs = [
        "cancel", "disable", "enable", "exchange", "modify", "resume", "return", "update",
    ];
    for message in transcript["messages"].as_array_mut().unwrap() {
        let Some(function) = message.pointer_mut("/tool_calls/0/function") else {
            continue;
        };
        if !verbs
            .iter()
            .any(|verb| text(&function["name"]).starts_with(verb))
        {
            continue;
        }
        let mut arguments: Value = text(&function["arguments"]).parse().unwrap();
        for key in ["order_id", "reservation_id", "line_id"] {
            if let Some(id) = arguments.get_mut(key) {
                *id = "ZQ99871".into();
                function["arguments"] = arguments.to_string().into();
                return true;
            }
        }
    }
    false
}

fn docs() -> String {
    std::fs::read_to_string(repository("docs/signals.md")).unwrap()
}

/// A row of the table in `docs/signals.md`.
fn row(name: &str, runs: &[GradedRun], fires: impl Fn(&GradedRun) -> bool) -> String {
    let cell = |has_passed: bool| {
        let graded = runs.iter().filter(|run| run.has_passed == has_passed);
        let fired = graded.clone().filter(|run| fires(run)).count();
        format!(
            "{fired} ({:.0}%)",
            100.0 * fired as f64 / graded.count() as f64
        )
    };
    format!("| {name} | {} | {} |", cell(false), cell(true))
}

fn has_kind(run: &GradedRun, kind: SignalKind) -> bool {
    run.signals.iter().any(|signal| signal.subject.kind == kind)
}

fn is_finding_by_itself(run: &GradedRun) -> bool {
    let mut signals = run.signals.iter();
    signals.any(|signal| is_finding(signal.subject.kind, signal.times.into()))
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_docs_say_how_often_each_signal_fires_on_failed_and_passed_runs() {
    let runs = graded_runs();
    let mut rows = vec![row("All runs", &runs, |_| true)];
    for kind in [
        SignalKind::FailingTool,
        SignalKind::Loop,
        SignalKind::RepeatedWrite,
        SignalKind::RetryAfterUnknown,
        SignalKind::UnsourcedId,
        SignalKind::WriteAfterFailedRead,
        SignalKind::DenialBypassed,
    ] {
        rows.push(row(&format!("`{kind}`"), &runs, |run| has_kind(run, kind)));
    }
    let mut history = WorkflowHistory::default();
    for run in &runs {
        history.add(&run.profile);
    }
    let most_steps = history.usual_sizes.limit(Measure::Steps);
    assert!(most_steps < i64::MAX);
    rows.push(row(
        "`outlier`, with all runs as one workflow",
        &runs,
        |run| run.profile.sizes.get(Measure::Steps) > Some(most_steps),
    ));
    rows.push(row("Any signal", &runs, |run| !run.signals.is_empty()));
    rows.push(row(
        "A loop, or one error three times in the run",
        &runs,
        is_finding_by_itself,
    ));
    for least in [12, 16] {
        let name = format!("Baseline: {least} actions or more");
        rows.push(row(&name, &runs, |run| run.actions >= least));
    }
    println!("{}", rows.join("\n"));

    let docs = docs();
    for row in rows {
        assert!(docs.contains(&row), "{row}");
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn captures_and_exports_give_only_their_scripted_failures() {
    let mut sources = vec![reference("exports")];
    for group in [
        "captures",
        "captures-decisions",
        "captures-long",
        "captures-more",
    ] {
        sources.extend(
            paths_in(&reference(group))
                .into_iter()
                .filter(|path| path.is_dir()),
        );
    }
    for folder in sources {
        let mut import = Import::new();
        for file in paths_in(&folder).iter().filter(|path| path.is_file()) {
            // Such a folder also holds files that are not telemetry.
            import.try_add_content(std::fs::read(file).unwrap());
        }
        for signal in import.runs().iter().flat_map(describe) {
            // Each coding agent runs a test that fails, before it mends the code.
            let shells = ["Bash", "exec_command", "run_shell_command"];
            let is_failing_test = shells
                .iter()
                .any(|shell| signal.starts_with(&format!("failing_tool {shell} ")));
            let line = format!("{}: {signal}", folder.display());
            assert!(is_scripted_timeout(&line) || is_failing_test, "{line}");
        }
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_docs_say_how_often_an_invented_id_is_found() {
    let mut changed = 0;
    let mut found = 0;
    for mut transcript in transcripts() {
        if invent_an_id(&mut transcript) {
            let run = Import::new().add_content(transcript.to_string()).run();
            let mut signals = signals_of(&run).into_iter();
            changed += 1;
            found +=
                usize::from(signals.any(|signal| signal.subject.kind == SignalKind::UnsourcedId));
        }
    }
    let figure = format!("fired on {found} of {changed}");
    println!("{figure}");
    assert!(docs().contains(&figure), "{figure}");
}
