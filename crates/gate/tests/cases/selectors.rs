//! Selectors on a run's actions and scores, and what a selector says that it reads.

use untaken_gate::{Selector, SelectorInputs};
use untaken_model::{Action, Note, Run, Time};

fn parse(text: &str) -> Selector {
    Selector::parse(text, Time(0)).unwrap()
}

fn score(name: &str, score: f64, is_current: bool) -> Note {
    Note {
        span_id: None,
        noted_at: None,
        name: name.into(),
        label: None,
        score: Some(score),
        text: None,
        noted_by: None,
        is_current,
        fingerprint: None,
    }
}

#[test]
fn a_run_is_selected_by_its_actions_and_its_current_scores() {
    let mut run = Run::default();
    run.overview.release = Some("1.4".into());
    run.actions.push(Action {
        name: "issue_refund".into(),
        ..Action::default()
    });
    run.notes = vec![
        score("tone", 0.1, false),
        score("tone", 0.8, true),
        score("task success", 0.0, true),
    ];

    let cases = [
        ("action=issue_refund", true),
        ("action=issue_*", true),
        ("action!=issue_refund", false),
        ("action=escalate", false),
        ("score<0.5", true),
        ("score.tone<0.5", false),
        ("score.tone >= 0.8", true),
        ("score.tone>0.8", false),
        ("score.task success=0", true),
        ("score.absent!=1", false),
        ("release=1.{4,5},score<=0,action=issue_refund", true),
        ("score<0.5,release=2", false),
    ];
    for (text, expected) in cases {
        let is_selected = parse(text).selects(&run, Time(0)).unwrap();
        assert_eq!(is_selected, expected, "{text}");
    }
}

#[test]
fn a_score_is_compared_only_with_a_number() {
    for text in ["score<low", "score.tone<", "score<NaN"] {
        let error = Selector::parse(text, Time(0)).err().unwrap();
        assert!(error.to_string().contains("with a number"), "{text}");
    }
}

#[test]
fn a_selector_names_the_tools_by_which_it_picks_runs() {
    let cases = [
        ("action=issue_*", true),
        ("route=*get_order → issue_refund*", true),
        ("actions.exists(a, a.name == 'issue_refund')", true),
        ("route=*issue_refund_later*", false),
        ("labels=*", false),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text).names("issue_refund"), expected, "{text}");
    }
}

#[test]
fn an_expression_on_the_overview_needs_no_steps() {
    let mut inputs = SelectorInputs::default();
    inputs.add(&parse("run.actions > 3"));
    assert_eq!(inputs.overview_columns, ["actions"]);
    assert!(!inputs.steps);

    inputs.add(&parse("size(actions) > 3"));
    assert!(inputs.steps);
}
