//! Which factor comes first, and which are folded or dropped.

use untaken_reports::explanation::{FactorKind, FactorTiming};

use crate::factors::{commit, many, retrieve, titles};
use crate::runs::{call, explain, explain_finding, label_if};

#[test]
fn the_document_comes_before_the_commitment_and_the_steps_on_the_way_to_it() {
    // One run in ten refunds. The document is in most of the wrong refunds, and in a fifth of the rest.
    let runs = many(2000, |run, number| {
        let is_wrong = number < 60;
        if number < 40 || (!is_wrong && number % 5 == 0) {
            retrieve(run, "faq.md");
        }
        if number < 200 {
            call(run, "get_order");
            commit(run, "issue_refund");
        } else {
            call(run, "search");
            call(run, "read");
        }
        call(run, if is_wrong { "apologise" } else { "thank" });
        label_if(run, is_wrong);
    });
    let explanation = explain("labels=wrong", &runs);
    let timings: Vec<_> = explanation.factors.iter().map(|line| line.timing).collect();
    assert_eq!(
        titles(&explanation),
        [
            "the document faq.md was retrieved",
            "issue_refund was called",
            "apologise was called"
        ]
    );
    assert_eq!(
        timings,
        [FactorTiming::Before, FactorTiming::At, FactorTiming::After]
    );
    let folded = &explanation.factors[1].folded;
    assert!(folded.contains(&"get_order was called".into()));
}

#[test]
fn a_cause_is_not_folded_into_the_commitment_if_every_such_commitment_is_wrong() {
    let runs = many(300, |run, number| {
        if number < 60 {
            retrieve(run, "faq.md");
        }
        if number < 30 {
            commit(run, "issue_refund");
        }
        label_if(run, number < 30);
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation)[0], "the document faq.md was retrieved");
}

#[test]
fn factors_that_go_together_are_one_line_that_the_most_useful_leads() {
    let runs = many(400, |run, number| {
        // The step fits the labels a little better, by chance.
        call(run, if number < 80 { "browse" } else { "ask" });
        if number < 82 {
            retrieve(run, "faq.md");
        }
        label_if(run, !(30..=395).contains(&number));
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation), ["the document faq.md was retrieved"]);
    let folded = &explanation.factors[0].folded;
    assert!(folded.contains(&"browse was called".into()));
}

#[test]
fn a_proxy_does_not_take_the_place_of_the_cause() {
    let runs = many(2000, |run, number| {
        call(run, if number < 400 { "guess" } else { "ask" });
        if number < 500 {
            retrieve(run, "faq.md");
        }
        label_if(run, number < 400 && number % 2 == 0);
    });
    assert_eq!(
        titles(&explain("labels=wrong", &runs)),
        ["guess was called"]
    );
}

#[test]
fn two_causes_are_two_lines_and_no_pair() {
    let runs = many(1200, |run, number| {
        if number % 4 == 0 {
            retrieve(run, "faq.md");
        }
        call(run, if number % 5 == 0 { "guess" } else { "ask" });
        let has_a_cause = number % 4 == 0 || number % 5 == 0;
        label_if(run, has_a_cause && number % 3 == 0);
    });
    assert_eq!(
        titles(&explain("labels=wrong", &runs)),
        ["the document faq.md was retrieved", "guess was called"]
    );
}

#[test]
fn a_pair_takes_in_its_parts_if_they_matter_only_together() {
    let runs = many(1200, |run, number| {
        if number % 4 == 0 {
            retrieve(run, "faq.md");
        }
        call(run, if number % 5 == 0 { "guess" } else { "ask" });
        label_if(run, number % 20 == 0 || number % 97 == 0);
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(
        titles(&explanation),
        ["the document faq.md was retrieved, and guess was called"]
    );
    assert_eq!(explanation.factors[0].kind, FactorKind::Pair);
}

#[test]
fn a_step_that_long_runs_merely_have_more_of_is_dropped() {
    let runs = many(2100, |run, number| {
        let is_long = number % 2 == 0;
        let steps = if is_long { 5 } else { 1 };
        for step in 0..steps {
            call(run, &format!("tool_{}", (number + step) % 7));
        }
        label_if(run, number % if is_long { 3 } else { 25 } == 0);
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation), [""; 0]);
    assert!(explanation.limits[0].contains("differ in length"));
}

#[test]
fn the_selectors_own_condition_is_not_its_explanation() {
    let runs = many(200, |run, number| {
        run.overview.release = Some(if number < 40 { "2" } else { "1" }.into());
        if number < 40 {
            call(run, "issue_refund").result_summary = Some(r#"{"done":true}"#.into());
        }
    });
    for selector in [
        "action=issue_*",
        "actions.exists(a, a.name == 'issue_refund')",
    ] {
        let explanation = explain(selector, &runs);
        assert_eq!(titles(&explanation), ["the release was 2"]);
        assert!(explanation.factors[0].folded.is_empty());
    }
    let explanation = explain("release=2", &runs);
    assert!(!format!("{:?}", explanation.factors).contains("the release was"));
}

#[test]
fn the_order_of_the_runs_does_not_matter() {
    let mut runs = many(300, |run, number| {
        run.overview.session = Some((number / 3).to_string().into());
        retrieve(run, &format!("page-{}", number % 7));
        call(run, &format!("tool_{}", number % 4));
        label_if(run, number % 7 == 0);
    });
    let forwards = explain("labels=wrong", &runs);
    runs.reverse();
    assert!(!forwards.factors.is_empty());
    assert_eq!(explain("labels=wrong", &runs), forwards);
}

#[test]
fn what_defines_a_finding_is_not_its_explanation() {
    let runs = many(200, |run, number| {
        run.overview.release = Some(if number < 100 { "2" } else { "1" }.into());
        if number < 60 {
            call(run, "create_work_order").result_summary = Some(r#"{"done":true}"#.into());
        }
        label_if(run, number < 60);
    });
    for tool in ["create_work_order", "create_*"] {
        let explanation = explain_finding("labels=wrong", &["release 2", tool], &runs);
        assert_eq!(titles(&explanation), [""; 0]);
    }
}
