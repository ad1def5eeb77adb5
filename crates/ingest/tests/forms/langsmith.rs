//! LangSmith's runs, whole or as posts and patches.

use serde_json::{Value, json};

use crate::helpers::{import, is_marked_incomplete, lines, summary};

const RUN: &str = "1 100 10: cancel_order failed";

/// The ids differ only at their ends, as those that are made in the same millisecond may.
fn id(number: u8) -> String {
    format!("019c5e97-f228-7e20-93ef-00000000000{number}")
}

fn runs() -> Vec<Value> {
    let run = |number: u8, run_type: &str| {
        let is_root = number == 1;
        json!({
            "id": id(number), "trace_id": id(1), "parent_run_id": (!is_root).then(|| id(1)),
            "name": "cancel_order", "run_type": run_type, "inputs": {},
            "start_time": format!("2026-10-01T10:00:0{number}"),
            "end_time": format!("2026-10-01T10:00:0{}", if is_root { 9 } else { number }),
            "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110,
        })
    };
    let mut tool = run(3, "tool");
    tool["error"] = json!("ValueError('shipped')");
    vec![run(1, "chain"), run(2, "llm"), tool]
}

fn posts_and_patches() -> (Vec<Value>, Vec<Value>) {
    let mut posts = runs();
    let mut patches = Vec::new();
    for post in &mut posts {
        post["operation"] = json!("post");
        patches.push(json!({
            "operation": "patch", "id": post["id"], "trace_id": id(1),
            "end_time": post["end_time"].take(), "error": post["error"].take(),
        }));
    }
    (posts, patches)
}

#[track_caller]
fn check(content: impl ToString) {
    let run = import(content);
    assert_eq!(summary(&run), RUN);
    assert!(!is_marked_incomplete(&run));
}

#[test]
fn whole_runs_may_be_lines_a_page_or_a_tree() {
    check(lines(&runs()));
    check(json!({ "runs": runs(), "cursors": { "next": null } }));
    let mut root = runs().remove(0);
    root["child_runs"] = json!(runs()[1..]);
    check(format!("{root:#}"));
}

#[test]
fn version_2_of_the_api_lists_ancestors_and_writes_in_capitals() {
    let mut runs = runs();
    for run in &mut runs {
        let parent = run["parent_run_id"].take();
        run["parent_run_ids"] = json!(Vec::from_iter(parent.as_str()));
        run["run_type"] = run["run_type"].as_str().unwrap().to_uppercase().into();
    }
    runs[2]["error"] = Value::Null;
    runs[2]["status"] = json!("ERROR");
    let page = json!({ "items": runs, "next_cursor": null });
    check(&page);
    assert!(import(page).actions[0].parent_span_id.is_some());
}

#[test]
fn posts_and_patches_are_joined_in_either_order() {
    let (posts, patches) = posts_and_patches();
    check(lines(&posts) + &lines(&patches));
    check(lines(&patches) + &lines(&posts));
    check(json!({ "post": posts, "patch": patches }));
}

#[test]
fn a_post_without_its_patch_is_no_success() {
    let (posts, patches) = posts_and_patches();
    let run = import(lines(&posts) + &lines(&patches[..2]));
    assert!(run.actions.is_empty() && is_marked_incomplete(&run));
}

#[test]
fn a_root_without_its_descendants_is_incomplete() {
    let mut root = runs().remove(0);
    assert!(is_marked_incomplete(&import(&root)));
    root["child_run_ids"] = json!([id(2), id(3)]);
    assert!(is_marked_incomplete(&import(lines(&[
        root.clone(),
        runs().remove(1)
    ]))));
    check(lines(&[root]) + &lines(&runs()[1..]));
}
