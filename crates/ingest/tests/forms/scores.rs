//! The labels and scores that a file has beside its runs.

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_testkit::rows::select;

use crate::helpers::import;

fn notes(run: &Run) -> Vec<String> {
    select(&run.notes, "name, label, score, text, is_current")
}

fn transcript(mut fields: Value) -> Run {
    fields["id"] = json!("task-1");
    fields["messages"] = json!([{ "role": "assistant", "content": "Done." }]);
    import(fields)
}

#[test]
fn a_transcript_carries_its_own_labels_and_scores() {
    let cases: [(Value, &[&str]); 7] = [
        (json!({ "label": "Wrong" }), &["label wrong - - true"]),
        (json!({ "score": 0.5 }), &["score - 0.5 - true"]),
        (
            json!({ "labels": ["wrong", "refund"] }),
            &["label wrong - - true", "label_2 refund - - true"],
        ),
        (
            json!({ "scores": { "passed": false, "tone": "curt" } }),
            &["passed - 0.0 - true", "tone curt - - true"],
        ),
        (
            json!({ "scores": [{ "name": "reward", "value": 1, "comment": "it paid" }] }),
            &["reward - 1.0 it paid true"],
        ),
        (
            json!({ "notes": [{ "name": "review", "label": "wrong", "text": "too soon" }] }),
            &["review wrong - too soon true"],
        ),
        (json!({ "labels": [-100, 512], "score": null }), &[]),
    ];
    let plain_id = transcript(json!({})).run_id;
    for (fields, expected) in cases {
        let run = transcript(fields);
        assert_eq!(notes(&run), expected);
        assert_eq!(run.run_id, plain_id);
    }
}

#[test]
fn a_persons_name_in_a_label_is_masked_and_ordinary_words_are_not() {
    let run = transcript(json!({ "labels": ["Dana Whitfield", "Needs Review", "Très bien"] }));
    let labels = select(&run.notes, "label");
    assert!(!labels[0].contains("whitfield"), "{labels:?}");
    assert_eq!(labels[1..], ["needs review", "très bien"]);
}

#[test]
fn a_langfuse_trace_brings_its_scores_and_annotations() {
    let time = "2026-10-01T10:00:00Z";
    let run = import(json!({
        "id": "t-1", "timestamp": time,
        "observations": [{ "id": "a", "type": "AGENT", "name": "clerk", "startTime": time, "endTime": time }],
        "scores": [
            { "name": "a", "dataType": "NUMERIC", "value": 0.8, "source": "EVAL", "comment": "rude" },
            { "name": "b", "dataType": "BOOLEAN", "value": 1, "stringValue": "True" },
            { "name": "c", "dataType": "CATEGORICAL", "value": 0, "stringValue": "wrong", "source": "ANNOTATION" },
            "the-id-of-a-score",
        ],
    }));
    assert_eq!(
        notes(&run),
        ["a - 0.8 rude true", "b - 1.0 - true", "c wrong - - true"]
    );
    assert_eq!(select(&run.notes, "noted_by"), ["-", "-", "import"]);
}

#[test]
fn a_langsmith_run_brings_its_feedback() {
    let run = import(json!({
        "id": "019c5e97-f228-7e20-93ef-000000000001", "name": "clerk", "run_type": "llm",
        "start_time": "2026-10-01T10:00:01", "end_time": "2026-10-01T10:00:02",
        "feedback_stats": {
            "correct": { "n": 2, "avg": 0.5, "values": {}, "comments": ["late"] },
            "disputed": { "n": 2, "avg": null, "values": { "right": 1, "wrong": 1 } },
            "review": { "n": 1, "avg": null, "values": { "wrong": 1 } },
        },
    }));
    assert_eq!(
        notes(&run),
        ["correct - 0.5 late true", "review wrong - - true"]
    );
}
