//! The small files in `tests/inputs`, each of which has a form that real senders use.

use untaken_model::{GapKind, Run};
use untaken_testkit::import::{Import, repository};
use untaken_testkit::rows::{cells, select};

fn import(name: &str) -> Run {
    let path = repository("tests/inputs").join(format!("{name}.json"));
    Import::new().add_file(&path).run()
}

#[test]
fn each_call_is_one_action_with_its_outcome() {
    let cases: [(&str, &[&str]); 7] = [
        ("server-tools-genai", &["web_search tool success"]),
        ("responses-mcp-call", &["create_ticket tool success"]),
        ("responses-web-search-call", &["web_search tool success"]),
        (
            "mcp-is-error-snake-case",
            &["create_ticket tool failed", "delete_branch tool failed"],
        ),
        ("responses-bare-list", &["cancel_order tool success"]),
        ("handoff-span", &["handoff handoff success"]),
        ("two-libraries-no-counts", &["cancel_order tool success"]),
    ];
    for (name, expected) in cases {
        assert_eq!(
            select(import(name).actions, "name, kind, status"),
            expected,
            "{name}"
        );
    }
}

#[test]
fn each_model_call_and_each_token_counts_once() {
    let cases = [
        ("cache-excluded", "1 9507 50"),
        ("thinking-excluded", "1 100 850"),
        ("thinking-only-in-total", "1 100 850"),
        ("litellm-acompletion", "1 100 10"),
        ("two-libraries-no-counts", "2 - -"),
        ("responses-mcp-call", "1 - -"),
    ];
    for (name, expected) in cases {
        let totals = cells(
            import(name).overview,
            "model_calls, input_tokens, output_tokens",
        );
        assert_eq!(totals, expected, "{name}");
    }
}

#[test]
fn a_result_that_was_cut_leaves_a_gap_and_its_use_is_unknown() {
    let run = import("truncated-json");
    assert_eq!(cells(&run.actions[0], "result_use"), "unknown");
    let cuts = run.gaps.iter().filter(|gap| gap.kind == GapKind::ValueCut);
    assert!(
        select(cuts, "span_id, detail").contains(&format!("{} output", run.actions[0].span_id))
    );
}

#[test]
fn the_sources_of_a_denied_call_belong_to_the_denial() {
    let run = import("refused-call");
    let denial = run
        .decisions
        .iter()
        .find(|decision| decision.name == "check_call");
    let targets: Vec<_> = run
        .influences
        .iter()
        .map(|influence| influence.to_span_id)
        .collect();
    assert_eq!(
        targets,
        [run.actions[0].span_id, denial.unwrap().decision_id]
    );
}
