//! What real frameworks sent, posted to the real server, against the truth from the script that drove them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{Capture, Folder, items, text};

pub(crate) fn rows<'r>(runs: &'r [Value], table: &'r str) -> impl Iterator<Item = &'r Value> {
    runs.iter().flat_map(move |run| items(&run[table]))
}

pub(crate) fn total(runs: &[Value], column: &str) -> i64 {
    runs.iter()
        .filter_map(|run| run["run"][column].as_i64())
        .sum()
}

/// The runs, which must read the same from the live server, after a kill, and once they have settled.
pub(crate) fn record(capture: &Capture) -> (Folder, Vec<Value>) {
    let folder = Folder::new();
    let server = folder.serve();
    capture.post(&server);
    let runs = folder.runs();
    drop(server);
    folder.run(&["maintain"]).ok();
    assert_eq!(folder.runs(), runs, "{}", capture.name);
    (folder, runs)
}

fn carries(capture: &Capture, fact: &str) -> bool {
    let present = &capture.expected["present"][fact];
    [present, &present["on_tool_span"], &present["elsewhere"]]
        .iter()
        .any(|it| **it == true || it.as_array().is_some_and(|keys| !keys.is_empty()))
}

fn tool_calls(capture: &Capture) -> Vec<&Value> {
    items(&capture.expected["tool_calls"])
        .iter()
        .filter(|call| call["kind"] == "tool")
        .collect()
}

fn check_calls(capture: &Capture, runs: &[Value]) {
    let (name, present) = (&capture.name, &capture.expected["present"]);
    let actions: BTreeMap<_, _> = rows(runs, "actions")
        .map(|action| (text(&action["call_id"]), action))
        .collect();
    let calls = tool_calls(capture);
    assert_eq!(
        (rows(runs, "actions").count(), actions.len()),
        (calls.len(), calls.len()),
        "{name}"
    );
    let shows_outcomes = runs.len() == 1
        && (carries(capture, "result") || present["failed_tool_span"]["status"] == "ERROR");
    let shows_use = runs.len() == 1 && carries(capture, "consumption_derivable");
    for call in calls {
        let action = actions[text(&call["call_id"])];
        let status = match text(&call["status"]) {
            _ if !shows_outcomes => "unknown",
            "ok" => "success",
            _ => "failed",
        };
        let result_use = match call {
            _ if status == "failed" => Value::Null,
            _ if !shows_use => "unknown".into(),
            _ if items(&capture.expected["unused_results"]).contains(&call["call_id"]) => {
                "no_use_seen".into()
            }
            // The sender's limit cut this capture's reply.
            _ if call["result_used_in_answer"] == true
                && name == "long/langgraph-openinference" =>
            {
                "no_use_seen".into()
            }
            _ if call["result_used_in_answer"] == true => "in_reply".into(),
            _ => "used".into(),
        };
        let found = json!([action["name"], action["status"], action["result_use"]]);
        assert_eq!(
            found,
            json!([call["name"], status, result_use]),
            "{name}: {}",
            call["call_id"]
        );
        if status == "success"
            && call["call_id"] == capture.expected["consequential_action"]["call_id"]
        {
            assert_eq!(
                runs[0]["run"]["commitment_span_id"], action["span_id"],
                "{name}"
            );
        }
    }
}

fn check_sources(capture: &Capture, runs: &[Value]) {
    let call_ids: BTreeMap<_, _> = rows(runs, "actions")
        .map(|it| (text(&it["span_id"]), text(&it["call_id"])))
        .collect();
    let found = rows(runs, "influences").map(|it| {
        let source = it["from_span_id"]
            .as_str()
            .map(|span| call_ids[span])
            .or(it["from_call_id"].as_str());
        (
            call_ids[text(&it["to_span_id"])],
            text(&it["argument"]),
            source.unwrap_or(text(&it["source"])),
        )
    });
    let mut expected = BTreeSet::new();
    for call in tool_calls(capture)
        .into_iter()
        .filter(|_| carries(capture, "consumption_derivable"))
    {
        for (argument, sources) in call["argument_sources"].as_object().unwrap() {
            expected.extend(
                items(sources)
                    .iter()
                    .map(|source| (text(&call["call_id"]), argument.as_str(), text(source))),
            );
        }
    }
    assert_eq!(found.collect::<BTreeSet<_>>(), expected, "{}", capture.name);
}

fn check_passed_over(capture: &Capture, runs: &[Value]) {
    let names = |selected: bool| {
        rows(runs, "candidates")
            .filter(move |it| it["selected"] == selected)
            .map(|it| text(&it["name"]))
    };
    let never: BTreeSet<_> = names(false)
        .filter(|name| !names(true).any(|chosen| chosen == *name))
        .collect();
    let expected = items(&capture.expected["never_chosen"]["support_agent"])
        .iter()
        .map(text);
    assert_eq!(
        never,
        expected
            .filter(|_| carries(capture, "tools_offered"))
            .collect(),
        "{}",
        capture.name
    );
}

fn check_totals(capture: &Capture, runs: &[Value]) {
    let (name, expected) = (&capture.name, &capture.expected);
    let cached = if carries(capture, "cached_input_tokens") {
        expected["tokens"]["cached_input"].clone()
    } else {
        0.into()
    };
    assert_eq!(
        json!(
            [
                "input_tokens",
                "output_tokens",
                "cached_input_tokens",
                "model_calls"
            ]
            .map(|column| total(runs, column))
        ),
        json!([
            expected["tokens"]["input"],
            expected["tokens"]["output"],
            cached,
            items(&expected["model_calls"]).len()
        ]),
        "{name}"
    );
    let session = if carries(capture, "session_id") {
        &expected["session_id"]
    } else {
        &Value::Null
    };
    assert_eq!(&runs[0]["run"]["session"], session, "{name}");
    assert!(
        !carries(capture, "user_id") || text(&runs[0]["run"]["user_id"]).starts_with("<person:"),
        "{name}"
    );
}

#[test]
fn every_refund_capture_agrees_with_its_script() {
    let captures = Capture::all_in("refund");
    assert_eq!(captures.len(), 22);
    for capture in &captures {
        let (_folder, runs) = record(capture);
        for check in [check_calls, check_sources, check_passed_over, check_totals] {
            check(capture, &runs);
        }
    }
}

#[test]
fn long_captures_report_what_the_sender_cut() {
    for capture in &Capture::all_in("long") {
        let (folder, runs) = record(capture);
        for check in [check_calls, check_sources] {
            check(capture, &runs);
        }
        let cut = rows(&runs, "gaps")
            .filter(|gap| gap["kind"] == "cut_by_sender")
            .count();
        assert_eq!(
            cut, capture.expected["observed"]["spans_with_dropped_attributes"],
            "{}",
            capture.name
        );
        let story = folder.run(&["show", text(&runs[0]["run_id"])]).ok();
        assert_eq!(
            story.contains("dropped by the sender's limits"),
            cut > 0,
            "{story}"
        );
        let is_short =
            total(&runs, "input_tokens") < capture.expected["tokens"]["input"].as_i64().unwrap();
        assert_eq!(is_short, capture.name.contains("langgraph"));
        assert_eq!(
            story.contains("at least 11,611 tokens in"),
            is_short,
            "{story}"
        );
    }
}
