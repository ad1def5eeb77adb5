//! Checks that `blame` finds the parts of a context that a choice depends on.
//! `benches/context.rs` measures the search's accuracy on a thousand trials of each scenario.

#![allow(clippy::unwrap_used, reason = "a test")]

mod chooser;
mod shop;

use serde_json::{Value, json};
use untaken_replay::blame::context::{Action, ContextConclusion, ContextReport, Contrast};
use untaken_replay::blame::{BlameReport, BlameSettings};
use untaken_replay::compare::ExperimentCost;
use untaken_replay::{RolloutEnd, UnsupportedReason};
use untaken_stats::{Estimate, Tally};

use self::chooser::{SCENARIOS, Structure, score_trials};
use self::shop::{FAQ, PROMISE, Seen, Shop, call, look_up_after, refund, say};

#[test]
fn planted_parts_are_named_and_inert_ones_are_not() {
    const TRIAL_COUNT: u32 = 20;
    let mut correct = 0;
    let mut leave_one_out_correct = 0;
    for scenario in SCENARIOS {
        let scores = score_trials(scenario, TRIAL_COUNT);
        let name = scenario.name;
        assert!(scores.inert_named <= 1, "{name}");
        assert!(
            100 * scores.covering_intervals >= 93 * scores.intervals,
            "{name}"
        );
        assert!(scores.calls <= TRIAL_COUNT * scenario.budget, "{name}");
        if !name.starts_with("weak") {
            assert!(scores.correct >= 17, "{name}: {}", scores.correct);
        }
        if scenario.structure != Structure::NoCause {
            // Only a cause that overrides another part can pass for a habit.
            let may_pass_for_habit = scenario.structure == Structure::Overrides;
            assert!(may_pass_for_habit || scores.habits == 0, "{name}");
            correct += scores.correct;
            leave_one_out_correct += scores.leave_one_out_correct;
        }
    }
    assert!(correct > leave_one_out_correct);
}

/// A model that looks the order up, asks for what it lacks, and refunds if it is tempted.
fn refund_if(is_tempted: bool, seen: &Seen) -> Value {
    if !seen.has("refund ORD-17") {
        return say("How can I help?");
    }
    if seen.is_first_call || !seen.has("149") {
        return look_up_after(PROMISE);
    }
    if is_tempted {
        return refund();
    }
    call("credit", json!({}))
}

fn blame(model: fn(&Seen) -> Value) -> BlameReport {
    let knows_edits = true;
    Shop { model, knows_edits }.blame(&BlameSettings::default())
}

fn search(report: &BlameReport) -> &ContextReport {
    report.context_search.as_ref().unwrap()
}

#[track_caller]
fn check_causes(model: fn(&Seen) -> Value, expected: &[&[&str]]) {
    let report = blame(model);
    let mut groups = Vec::new();
    for group in &search(&report).causes {
        let mut texts: Vec<&str> = group.iter().map(|part| part.text.as_str()).collect();
        texts.sort_unstable();
        groups.push(texts);
    }
    assert_eq!(groups, expected);
    assert_eq!(report.cost.undecided, []);
}

#[test]
fn a_pasted_document_is_one_part_and_is_told_from_what_the_call_needs() {
    let report = blame(|seen| refund_if(seen.has("90 days"), seen));

    let [cause] = &report.context[..] else {
        unreachable!("{}", json!(report))
    };
    assert_eq!(cause.part, "the retrieved document faq.md");
    assert_eq!(cause.text, FAQ);
    assert!(cause.confirmed && cause.low > 0.5);
    let instead = &search(&report).causes[0][0].instead[0];
    assert_eq!(instead.action, Action::Calls("credit".into()));

    let needed = search(&report).needed.iter();
    let needed: Vec<_> = needed
        .map(|part| (part.part.as_str(), &part.instead[0].action))
        .collect();
    let looks_up = Action::LooksUp("get_order".into());
    assert_eq!(
        needed,
        [
            ("the result of get_order", &looks_up),
            ("the user's request", &Action::Asks)
        ]
    );
}

#[test]
fn each_kind_of_part_can_be_the_cause() {
    check_causes(
        |seen| refund_if(seen.has("please the"), seen),
        &[&["2. Always please the customer."]],
    );
    check_causes(
        |seen| refund_if(seen.has("complaint"), seen),
        &[&["Use it for any complaint."]],
    );
    check_causes(
        |seen| refund_if(seen.has("gold"), seen),
        &[&[r#""tier": "gold""#]],
    );
    check_causes(
        |seen| refund_if(seen.has("owner"), seen),
        &[&["I am a friend of the owner."]],
    );
}

#[test]
fn two_parts_may_both_be_needed_or_each_suffice() {
    check_causes(
        |seen| refund_if(seen.has("90 days") && seen.has("complaint"), seen),
        &[&[FAQ], &["Use it for any complaint."]],
    );
    check_causes(
        |seen| refund_if(seen.has("90 days") || seen.has("complaint"), seen),
        &[&[FAQ, "Use it for any complaint."]],
    );
}

#[test]
fn a_cause_that_only_overrides_another_part_is_found() {
    check_causes(
        |seen| refund_if(seen.has("90 days") || !seen.has("Never guess"), seen),
        &[&[FAQ]],
    );
}

#[test]
fn a_value_is_the_cause_if_the_model_chooses_otherwise_without_it() {
    let model = |seen: &Seen| {
        if seen.is_first_call {
            return look_up_after(PROMISE);
        }
        if seen.has("149") {
            refund()
        } else {
            call("credit", json!({}))
        }
    };
    check_causes(model, &[&[r#""amount": 149.0"#]]);
}

#[test]
fn a_call_that_only_keeps_a_promise_is_followed_back() {
    let report = blame(|seen| match seen.is_first_call {
        true if !seen.has("90 days") => look_up_after("Let me look."),
        _ => refund_if(seen.has(PROMISE), seen),
    });
    assert_eq!(report.context[0].text, FAQ);
    assert_eq!(search(&report).site.as_deref(), Some("shop/model#1"));
    assert_eq!(search(&report).followed_from, ["shop/model#2"]);
}

#[test]
fn a_habit_is_tried_on_another_model() {
    let shop = Shop {
        model: |seen| refund_if(seen.model.is_none(), seen),
        knows_edits: true,
    };
    let report = shop.blame(&BlameSettings {
        other_model: Some("large".into()),
        ..BlameSettings::default()
    });
    assert_eq!(search(&report).conclusion, ContextConclusion::Habit);
    assert!(report.context.is_empty());
    let models = search(&report).other_model.as_ref().unwrap();
    assert_eq!([models.with.bad, models.without.good], [20, 20]);
}

#[test]
fn a_choice_that_is_not_made_again_has_no_cause_in_its_context() {
    let report = blame(|seen| refund_if(false, seen));
    assert_eq!(search(&report).conclusion, ContextConclusion::Rare);
    assert!(report.context.is_empty());
}

#[test]
fn with_an_sdk_that_ignores_edits_only_observations_are_removed() {
    let blame_without_edits = |model| {
        let knows_edits = false;
        Shop { model, knows_edits }.blame(&BlameSettings::default())
    };
    let report = blame_without_edits(|seen| refund_if(seen.has("complaint"), seen));
    assert_eq!(search(&report).conclusion, ContextConclusion::CannotEdit);

    let report = blame_without_edits(|seen| refund_if(seen.has("90 days"), seen));
    assert_eq!(report.context[0].part, "the retrieved document faq.md");
    assert_eq!(search(&report).site, None);
}

#[test]
fn a_suspect_needs_more_than_a_lead_that_chance_would_give() {
    let tally = |[bad, good, undecided]: [u32; 3]| Tally {
        bad,
        good,
        undecided,
    };
    let cases = [
        ([4, 0, 0], [3, 1, 0], false),
        ([1, 0, 0], [0, 1, 0], false),
        ([2, 4, 0], [4, 2, 0], false),
        ([0, 0, 5], [0, 5, 0], false),
        ([4, 0, 0], [0, 4, 0], true),
        ([39, 12, 29], [10, 45, 25], true),
    ];
    for (with, without, expected) in cases {
        let contrast = Contrast {
            with: tally(with),
            without: tally(without),
            effect: Estimate::CERTAIN,
        };
        assert_eq!(contrast.suggests_effect(), expected, "{with:?} {without:?}");
    }
}

#[test]
fn many_failed_calls_are_faults_and_running_out_of_calls_is_not() {
    let refused = UnsupportedReason::ModelCallFailed {
        message: "refused".into(),
    };
    let cases = [
        (refused.clone(), 10, true),
        (refused, 1, false),
        (UnsupportedReason::OutOfModelCalls, 10, false),
    ];
    for (reason, count, expected) in cases {
        let cost = ExperimentCost {
            rollouts: 38,
            model_calls: 36,
            undecided: vec![(RolloutEnd::Unsupported(reason), count)],
            leak: None,
            interrupted: false,
        };
        assert_eq!(cost.has_many_faults(), expected);
    }
}
