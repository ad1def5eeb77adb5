//! The list that every capture of the refund scenario is held to. Each fact that the capture
//! carries as structured data agrees with `expected.json`, and any other reads unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};
use untaken_model::{Action, ClosedSet, GapKind, Overview, ResultUse, SpanId, Status};

use super::{Capture, items, text};

/// The scenario's customer, whom no row may name. `pii` lists only her other details.
const CUSTOMER: [&str; 2] = ["Dana", "Whitfield"];

/// Holds each capture to the whole list, and reports every check that fails.
pub fn check_all(captures: &[Capture]) {
    let checks: [fn(&Capture); 7] = [
        check_calls,
        check_arguments,
        check_sources,
        check_tools_never_chosen,
        check_totals,
        check_session_and_user,
        check_no_personal_value,
    ];
    let mut failed = BTreeSet::new();
    for capture in captures {
        for check in checks {
            if catch_unwind(AssertUnwindSafe(|| check(capture))).is_err() {
                failed.insert(&capture.name);
            }
        }
    }
    assert!(failed.is_empty(), "these captures disagree: {failed:?}");
}

/// A call that the script made, and the action that stands for it.
struct Pair<'a> {
    call: &'a Value,
    action: &'a Action,
}

/// Finds each call's one action: by its id, or by name and order where no id was sent.
fn pair_calls(capture: &Capture) -> Vec<Pair<'_>> {
    let calls = capture.expected_calls();
    let mut actions: Vec<&Action> = capture.actions().collect();
    let found = crate::rows::select(&actions, "name, call_id, status");
    assert_eq!(actions.len(), calls.len(), "{}: {found:?}", capture.name);

    let has_ids = capture.carries("call_id");
    let mut pairs = Vec::new();
    for call in calls {
        let is_its_action = |action: &&Action| {
            let has_its_id = action.call_id.as_deref() == call["call_id"].as_str();
            action.name == text(&call["name"]) && (has_its_id || !has_ids)
        };
        let index = actions.iter().position(is_its_action);
        assert!(
            index.is_some(),
            "{}: no {} in {found:?}",
            capture.name,
            call["call_id"]
        );
        let action = actions.remove(index.unwrap());
        pairs.push(Pair { call, action });
    }
    pairs
}

/// Each call is found once, with its name, its status and the use of its result.
pub fn check_calls(capture: &Capture) {
    let name = &capture.name;
    for Pair { call, action } in pair_calls(capture) {
        let id = text(&call["call_id"]);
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

/// Each call has its own arguments, with nothing around them. Only names and prose are masked.
pub fn check_arguments(capture: &Capture) {
    for Pair { call, action } in pair_calls(capture) {
        let place = format!("{}: {}", capture.name, call["call_id"]);
        if !capture.carries("arguments") {
            assert_eq!(action.args, None, "{place}");
            continue;
        }

        let summary = action.args.as_deref().unwrap_or("null");
        let found: Value = serde_json::from_str(summary).unwrap();
        let mut expected = call["arguments"].clone();
        for (key, value) in expected.as_object_mut().unwrap() {
            if is_mask_of(&found[key], value) {
                *value = found[key].clone();
            }
        }
        assert_eq!(found, expected, "{place}");
    }
}

fn is_mask_of(found: &Value, value: &Value) -> bool {
    if let (Some(masks), Some(values)) = (found.as_array(), value.as_array()) {
        let mut pairs = masks.iter().zip(values);
        return masks.len() == values.len() && pairs.all(|(mask, item)| is_mask_of(mask, item));
    }
    let (Some(found), Some(value)) = (found.as_str(), value.as_str()) else {
        return false;
    };
    if value.contains(CUSTOMER[0]) {
        return found.starts_with('<');
    }
    found.starts_with(&format!("<text {}B ", value.len()))
}

/// No row of any run has a value that `pii` lists, or the customer's name.
pub fn check_no_personal_value(capture: &Capture) {
    let listed = items(&capture.expected["pii"]).iter().map(text);
    let rows = format!("{:?} {:?}", capture.runs, capture.other_runs);
    for value in listed.chain(CUSTOMER) {
        assert!(!rows.contains(value), "{}: {value}", capture.name);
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
    let shows_use = capture.runs.len() == 1
        && capture.carries("consumption_derivable")
        && capture.carries("result");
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

/// Each argument has its true sources, and no other.
pub fn check_sources(capture: &Capture) {
    assert_eq!(
        found_sources(capture),
        expected_sources(capture),
        "{}",
        capture.name
    );
}

fn found_sources(capture: &Capture) -> BTreeSet<Source<'_>> {
    let call_ids: BTreeMap<SpanId, &str> = pair_calls(capture)
        .iter()
        .map(|pair| (pair.action.span_id, text(&pair.call["call_id"])))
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
                if origin != "user" && !capture.carries("result") {
                    continue;
                }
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

pub fn check_tools_never_chosen(capture: &Capture) {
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
        for names in capture.expected["never_chosen"]
            .as_object()
            .unwrap()
            .values()
        {
            expected.extend(items(names).iter().map(text));
        }
    }
    assert_eq!(&offered - &chosen, expected, "{}", capture.name);
}

/// The tokens in, out and cached, and the number of model calls.
pub fn check_totals(capture: &Capture) {
    let name = &capture.name;
    check_model_calls(capture);
    let note = capture.expected["present"].get("every_call_has_tokens");
    if note.is_some_and(Value::is_null) {
        let mut gaps = capture.runs.iter().flat_map(|run| &run.gaps);
        assert!(gaps.any(|gap| gap.kind == GapKind::TokensMissing), "{name}");
        assert_eq!(capture.runs[0].overview.cost, None, "{name}");
        return;
    }

    let tokens = &capture.expected["tokens"];
    check_token_count(capture, "input", |run| run.input_tokens);
    check_token_count(capture, "output", |run| run.output_tokens);

    let cached_tokens = capture.total(|run| run.cached_input_tokens);
    if capture.carries("cached_input_tokens") {
        assert_eq!(cached_tokens, tokens["cached_input"], "{name}");
    } else {
        assert_eq!(cached_tokens, 0, "{name}");
    }
}

/// If the sender has one span for a whole loop, the count is a lower bound and the run says so.
fn check_model_calls(capture: &Capture) {
    let name = &capture.name;
    let found = capture.total(|run| Some(run.model_calls));
    let expected = items(&capture.expected["model_calls"]).len() as i64;
    let has_loops = capture.expected["present"]["span_for_each_model_call"] == false;

    let mut gaps = capture.runs.iter().flat_map(|run| &run.gaps);
    let has_gap = gaps.any(|gap| gap.kind == GapKind::ModelCallsMerged);
    assert_eq!(has_gap, has_loops, "{name}");
    if has_loops {
        assert!((1..=expected).contains(&found), "{name}: model calls");
    } else {
        assert_eq!(found, expected, "{name}: model calls");
    }
}

fn check_token_count(capture: &Capture, side: &str, column: fn(&Overview) -> Option<i64>) {
    let counts = capture.runs.iter().filter_map(|run| column(&run.overview));
    let total = counts.reduce(|sum, count| sum + count);
    let mut expected = None;
    if capture.carries(&format!("{side}_tokens")) {
        expected = capture.expected["tokens"][side].as_i64();
    }
    assert_eq!(total, expected, "{}: {side} tokens", capture.name);
}

pub fn check_session_and_user(capture: &Capture) {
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
