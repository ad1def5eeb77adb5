//! Which facts of a run can be factors, and how each is tested.

use untaken_model::{
    Candidate, Decision, DecisionKind, Effect, Evidence, Gap, GapKind, PolicyOutcome, Run, SpanId,
    Status,
};
use untaken_reports::explanation::Explanation;

use crate::runs::{call, explain, label_if, run};

/// Builds runs from their numbers.
pub(crate) fn many(count: usize, build: impl Fn(&mut Run, usize)) -> Vec<Run> {
    let mut runs: Vec<_> = (0..count).map(run).collect();
    for (number, run) in runs.iter_mut().enumerate() {
        build(run, number);
    }
    runs
}

pub(crate) fn titles(explanation: &Explanation) -> Vec<&str> {
    let factors = explanation.factors.iter();
    factors.map(|factor| factor.title.as_str()).collect()
}

pub(crate) fn commit(run: &mut Run, name: &str) {
    let action = call(run, name);
    action.effect = Effect::Irreversible;
    run.overview.commitment_span_id = Some(action.span_id);
}

pub(crate) fn retrieve<'r>(run: &'r mut Run, name: &str) -> &'r mut Candidate {
    let decision_id = SpanId([run.decisions.len() as u8 + 1; 8]);
    run.overview.model_calls = 1;
    run.overview.model = Some("small".into());
    run.decisions.push(Decision {
        decision_id,
        after_position: run.overview.actions,
        name: "search".into(),
        kind: DecisionKind::Context,
        picker: None,
        agent: None,
        site: None,
        iteration: None,
        actions: 0,
        rationale: None,
        rationale_author: None,
        state_summary: None,
        state_ref: None,
        policy_outcome: None,
        policy_version: None,
        policy_mode: None,
        model: None,
        started_at: None,
        decision_ms: None,
        evidence: Evidence::Recorded,
        source: None,
        top_k: None,
        threshold: None,
        entities: None,
    });
    run.candidates.push(Candidate {
        decision_id,
        name: name.into(),
        selected: true,
        is_document: Some(true),
        ..Candidate::default()
    });
    run.candidates.last_mut().unwrap()
}

/// Every fifth run is wrong, and `build` is told whether its run is.
fn explain_wrong(build: impl Fn(&mut Run, bool)) -> Explanation {
    let runs = many(100, |run, number| {
        build(run, number % 5 == 0);
        label_if(run, number % 5 == 0);
    });
    explain("labels=wrong", &runs)
}

#[track_caller]
fn check(expected: &[&str], build: impl Fn(&mut Run, bool)) {
    assert_eq!(titles(&explain_wrong(build)), expected);
}

fn either<T>(is_wrong: bool, if_wrong: T, otherwise: T) -> T {
    if is_wrong { if_wrong } else { otherwise }
}

#[test]
fn each_kind_of_factor_is_named() {
    check(&["faq.md was read in the edition old"], |run, is_wrong| {
        retrieve(run, "faq.md").digest = Some(either(is_wrong, "old", "new").into());
    });
    check(&["the prompt version was 7"], |run, is_wrong| {
        run.overview.prompt_version = Some(either(is_wrong, "7", "6").into());
    });
    check(&[r#"track returned state = "lost""#], |run, is_wrong| {
        let state = either(is_wrong, "lost", "delivered");
        call(run, "track").result_summary = Some(format!(r#"{{"state":"{state}"}}"#).into());
    });
    check(&["search returned nothing"], |run, is_wrong| {
        let result = either(is_wrong, "[]", r#"[{"id":"A-100"}]"#);
        call(run, "search").result_summary = Some(result.into());
    });
    check(&["lookup failed: order <id> not found"], |run, is_wrong| {
        let action = call(run, "lookup");
        if is_wrong {
            action.status = Status::Failed;
            action.error_message = Some("order <id> not found".into());
        }
    });
    check(&["the check cap fired on pay"], |run, is_wrong| {
        let action = call(run, "pay");
        if is_wrong {
            action.policy_outcome = Some(PolicyOutcome::Transform);
            action.policy_checks = Some(r#"[{"name":"cap"}]"#.into());
        }
    });
    check(&["verify was not called"], |run, is_wrong| {
        if !is_wrong {
            call(run, "verify");
        }
        commit(run, "refund");
    });
}

#[test]
fn no_pseudonym_or_id_is_a_factor() {
    check(&[], |run, is_wrong| {
        let person = either(is_wrong, "<person:0123456789ab>", "<person:ba9876543210>");
        let order = either(is_wrong, "ORD-100", "ORD-200");
        let result = format!(r#"{{"owner":"{person}","order":"{order}","{person}":true}}"#);
        call(run, "lookup").result_summary = Some(result.into());
        retrieve(run, &format!("customers/{person}.md"));
        run.overview.user_id = Some(person.into());
    });
}

#[test]
fn a_field_with_many_values_is_no_category() {
    let runs = many(200, |run, number| {
        let age = either(number < 20, 99, number % 50);
        call(run, "lookup").result_summary = Some(format!(r#"{{"age":{age}}}"#).into());
        label_if(run, number < 20);
    });
    assert!(explain("labels=wrong", &runs).factors.is_empty());
}

#[test]
fn a_step_that_a_gap_may_hide_was_not_skipped() {
    let explanation = explain_wrong(|run, is_wrong| {
        if is_wrong {
            run.gaps.push(Gap::of(GapKind::Expired, 1));
        } else {
            call(run, "verify");
        }
    });
    assert!(explanation.factors.is_empty());
    assert!(explanation.limits[0].contains("in 20 selected runs and 0 others"));
}

#[test]
fn a_field_that_a_summary_leaves_out_is_unknown() {
    check(&[], |run, is_wrong| {
        let result = either(is_wrong, r#"{"paid":true}"#, r#"{"<more>":1}"#);
        call(run, "lookup").result_summary = Some(result.into());
    });
}

#[test]
fn a_run_with_a_gap_is_in_neither_rate() {
    let runs = many(100, |run, number| {
        if number < 30 {
            retrieve(run, "faq.md");
        } else if number >= 90 {
            run.gaps.push(Gap::of(GapKind::Hidden, 1));
        }
        label_if(run, number < 20);
    });
    let factor = &explain("labels=wrong", &runs).factors[0];
    assert_eq!([factor.others.count, factor.others.of], [10, 70]);
    assert_eq!(factor.unknown, 10);
}

#[test]
fn what_was_recorded_counts_if_every_run_has_a_gap() {
    check(&["the document faq.md was retrieved"], |run, is_wrong| {
        run.gaps.push(Gap::of(GapKind::CutBySender, 1));
        retrieve(run, either(is_wrong, "faq.md", "policy.md"));
    });
}

#[test]
fn the_command_tests_the_factor_and_is_quoted() {
    let command = |build: fn(&mut Run, bool)| explain_wrong(build).factors.remove(0).command;
    assert_eq!(
        command(|run, is_wrong| _ = retrieve(run, either(is_wrong, "-old faq's", "new"))).unwrap(),
        r#"untaken replay --where 'labels=wrong' "--drop=-old faq's" --model-url MODEL_URL"#
    );
    assert_eq!(
        command(|run, is_wrong| {
            run.overview.model_calls = 1;
            run.overview.model = Some(either(is_wrong, "small", "large").into());
        })
        .unwrap(),
        "untaken replay --where 'labels=wrong' --model large --model-url MODEL_URL"
    );
    assert_eq!(
        command(|run, is_wrong| _ = call(run, either(is_wrong, "guess", "ask"))).unwrap(),
        format!(
            "untaken blame {} --repeats guess -- AGENT_COMMAND",
            run(95).run_id
        )
    );
}
