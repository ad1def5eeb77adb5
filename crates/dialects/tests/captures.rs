//! Compares the runs that are assembled from what real frameworks sent with the truth, which the
//! script that drove each framework wrote to `expected.json`.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use untaken_model::{Action, ClosedSet, GapKind, Overview, ResultUse, Run, SpanId, Status};
use untaken_testkit::import::{Import, repository};

#[test]
fn every_refund_capture_agrees_with_its_script() {
    let captures = Capture::all_in("refund");
    assert_eq!(captures.len(), 22);
    for capture in &captures {
        check_calls(capture);
        check_sources(capture);
        check_tools_never_chosen(capture);
        check_totals(capture);
        check_session_and_user(capture);
    }
}

#[test]
fn long_captures_report_what_the_sender_cut() {
    for capture in &Capture::all_in("long") {
        let name = &capture.name;
        check_calls(capture);
        check_sources(capture);

        let gaps = capture.runs.iter().flat_map(|run| &run.gaps);
        let cut_spans = gaps.filter(|gap| gap.kind == GapKind::CutBySender).count();
        let observed = &capture.expected["observed"];
        assert_eq!(
            cut_spans, observed["spans_with_dropped_attributes"],
            "{name}"
        );

        let true_tokens = capture.expected["tokens"]["input"].as_i64().unwrap();
        let lacks_tokens = capture.total(|run| run.input_tokens) < true_tokens;
        assert_eq!(lacks_tokens, name.contains("langgraph"), "{name}");
    }
}

/// A folder of `tests/captures`.
struct Capture {
    name: String,
    /// The content of `expected.json`.
    expected: Value,
    /// The agent runs, the oldest first. Some instrumentations split one run into several traces.
    runs: Vec<Run>,
}

impl Capture {
    fn all_in(group: &str) -> Vec<Self> {
        let mut captures = Vec::new();
        for entry in std::fs::read_dir(repository("tests/captures").join(group)).unwrap() {
            let name = format!("{group}/{}", entry.unwrap().file_name().display());
            captures.push(Self::load(name));
        }
        captures
    }

    fn load(name: String) -> Self {
        let folder = repository("tests/captures").join(&name);
        let expected = std::fs::read(folder.join("expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();

        let mut import = Import::new();
        for request in items(&expected["requests"]) {
            import.add_file(&folder.join(text(&request["file"])));
        }
        let mut runs = import.runs();
        runs.retain(|run| run.overview.is_agent);
        Self {
            name,
            expected,
            runs,
        }
    }

    /// Whether the framework sent this fact at all. The script notes that as `true`, or as the list
    /// of attributes that hold the fact.
    fn carries(&self, fact: &str) -> bool {
        let is_present = |note: &Value| match note {
            Value::Array(attributes) => !attributes.is_empty(),
            other => other == true,
        };
        let note = &self.expected["present"][fact];
        is_present(note) || is_present(&note["on_tool_span"]) || is_present(&note["elsewhere"])
    }

    fn expected_calls(&self) -> Vec<&Value> {
        let calls = items(&self.expected["tool_calls"]);
        calls.iter().filter(|call| call["kind"] == "tool").collect()
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.runs.iter().flat_map(|run| &run.actions)
    }

    fn total(&self, column: fn(&Overview) -> Option<i64>) -> i64 {
        self.runs
            .iter()
            .filter_map(|run| column(&run.overview))
            .sum()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn call_id(action: &Action) -> &str {
    action.call_id.as_deref().unwrap()
}

/// Each call is found once, with its name, its status and the use of its result.
fn check_calls(capture: &Capture) {
    let name = &capture.name;
    let calls = capture.expected_calls();
    let actions: BTreeMap<&str, &Action> = capture
        .actions()
        .map(|action| (call_id(action), action))
        .collect();
    assert_eq!(capture.actions().count(), calls.len(), "{name}");
    assert_eq!(actions.len(), calls.len(), "{name}");

    for call in calls {
        let id = text(&call["call_id"]);
        let action = actions[id];
        assert_eq!(action.name, text(&call["name"]), "{name}: {id}");
        assert_eq!(
            action.status,
            expected_status(capture, call),
            "{name}: {id}"
        );
        assert_eq!(
            action.result_use,
            expected_use(capture, call),
            "{name}: {id}"
        );

        let is_consequential = capture.expected["consequential_action"]["call_id"] == id;
        if is_consequential && action.status == Status::Success {
            let commitment = capture.runs[0].overview.commitment_span_id;
            assert_eq!(commitment, Some(action.span_id), "{name}");
        }
    }
}

fn expected_status(capture: &Capture, call: &Value) -> Status {
    let marks_failures = capture.expected["present"]["failed_tool_span"]["status"] == "ERROR";
    let shows_outcomes = capture.runs.len() == 1 && (capture.carries("result") || marks_failures);
    if !shows_outcomes {
        Status::Unknown
    } else if call["status"] == "ok" {
        Status::Success
    } else {
        Status::Failed
    }
}

fn expected_use(capture: &Capture, call: &Value) -> Option<ResultUse> {
    if expected_status(capture, call) == Status::Failed {
        return None;
    }
    let shows_use = capture.runs.len() == 1 && capture.carries("consumption_derivable");
    if !shows_use {
        return Some(ResultUse::Unknown);
    }
    if items(&capture.expected["unused_results"]).contains(&call["call_id"]) {
        return Some(ResultUse::NoUseSeen);
    }
    if call["result_used_in_answer"] != true {
        return Some(ResultUse::Used);
    }
    // The sender's limit cut this capture's reply.
    if capture.name == "long/langgraph-openinference" {
        return Some(ResultUse::NoUseSeen);
    }
    Some(ResultUse::InReply)
}

/// One place that an argument of a call came from.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Source<'a> {
    call_id: &'a str,
    argument: &'a str,
    /// The id of an earlier call, or an origin such as `user`.
    from: &'a str,
}

fn check_sources(capture: &Capture) {
    assert_eq!(
        found_sources(capture),
        expected_sources(capture),
        "{}",
        capture.name
    );
}

fn found_sources(capture: &Capture) -> BTreeSet<Source<'_>> {
    let call_ids: BTreeMap<SpanId, &str> = capture
        .actions()
        .map(|action| (action.span_id, call_id(action)))
        .collect();

    let mut sources = BTreeSet::new();
    for influence in capture.runs.iter().flat_map(|run| &run.influences) {
        let from = match (influence.from_span_id, &influence.from_call_id) {
            (Some(span_id), _) => call_ids[&span_id],
            (None, Some(call_id)) => call_id,
            (None, None) => influence.source.as_str(),
        };
        sources.insert(Source {
            call_id: call_ids[&influence.to_span_id],
            argument: influence.argument.as_deref().unwrap(),
            from,
        });
    }
    sources
}

fn expected_sources(capture: &Capture) -> BTreeSet<Source<'_>> {
    let mut sources = BTreeSet::new();
    if !capture.carries("consumption_derivable") {
        return sources;
    }
    for call in capture.expected_calls() {
        for (argument, origins) in call["argument_sources"].as_object().unwrap() {
            for origin in items(origins) {
                sources.insert(Source {
                    call_id: text(&call["call_id"]),
                    argument,
                    from: text(origin),
                });
            }
        }
    }
    sources
}

fn check_tools_never_chosen(capture: &Capture) {
    let mut offered = BTreeSet::new();
    let mut chosen = BTreeSet::new();
    for candidate in capture.runs.iter().flat_map(|run| &run.candidates) {
        offered.insert(candidate.name.as_str());
        if candidate.selected {
            chosen.insert(candidate.name.as_str());
        }
    }

    let mut expected = BTreeSet::new();
    if capture.carries("tools_offered") {
        let names = items(&capture.expected["never_chosen"]["support_agent"]);
        expected.extend(names.iter().map(text));
    }
    assert_eq!(&offered - &chosen, expected, "{}", capture.name);
}

fn check_totals(capture: &Capture) {
    let name = &capture.name;
    let tokens = &capture.expected["tokens"];
    assert_eq!(
        capture.total(|run| run.input_tokens),
        tokens["input"],
        "{name}"
    );
    assert_eq!(
        capture.total(|run| run.output_tokens),
        tokens["output"],
        "{name}"
    );

    let cached_tokens = capture.total(|run| run.cached_input_tokens);
    if capture.carries("cached_input_tokens") {
        assert_eq!(cached_tokens, tokens["cached_input"], "{name}");
    } else {
        assert_eq!(cached_tokens, 0, "{name}");
    }

    let model_calls = items(&capture.expected["model_calls"]).len() as i64;
    assert_eq!(
        capture.total(|run| Some(run.model_calls)),
        model_calls,
        "{name}"
    );
}

fn check_session_and_user(capture: &Capture) {
    let name = &capture.name;
    let overview = &capture.runs[0].overview;
    if capture.carries("session_id") {
        assert_eq!(
            json!(overview.session),
            capture.expected["session_id"],
            "{name}"
        );
    } else {
        assert_eq!(overview.session, None, "{name}");
    }
    if capture.carries("user_id") {
        let user_id = overview.user_id.as_deref().unwrap();
        assert!(user_id.starts_with("<person:"), "{name}");
    }
}
