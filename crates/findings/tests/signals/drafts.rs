//! The gate rules that are drafted from findings. `script::check_run` also checks that every run
//! which fires a signal in the other tests breaks the rule that is drafted from it.

use serde_json::{Value, json};
use untaken_findings::{
    DraftedCase, GateDraft, RuleDraft, SignalKind, Subject, defining_names, draft_rule,
    draft_rule_against, signals_of,
};
use untaken_gate::Verdict;
use untaken_model::{ClosedSet, Run, RunId};
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{Span, chat, id, own, own_run};

use crate::script::{call, done, failed, in_order, order, orphan, recorded};

fn run_of(steps: &[Value]) -> Run {
    assemble(&in_order(steps))
}

fn refund() -> Value {
    done("issue_refund", order("A-1042"))
}

fn read_order(order_id: &str) -> Value {
    done("get_order", order(order_id))
}

fn subject(kind: SignalKind, name: &str) -> Subject {
    Subject {
        kind,
        name: name.into(),
        detail: None,
    }
}

#[track_caller]
fn verdict(draft: &RuleDraft, turns: &[Run]) -> Verdict {
    draft.check(turns).unwrap().unwrap()
}

/// Drafts the rule of the example's signal, which the example must break and the others must keep.
#[track_caller]
fn check_runs(kind: SignalKind, example: Run, near_misses: Vec<Run>) {
    let mut signals = signals_of(&example).into_iter();
    let signal = signals.find(|signal| signal.subject.kind == kind).unwrap();
    let examples = [example];
    let draft = draft_rule(&signal.subject, &examples, &[]).unwrap();

    assert_eq!(verdict(&draft, &examples), Verdict::Failed, "{draft:?}");
    for (index, run) in near_misses.into_iter().enumerate() {
        let is_same_finding = |other: untaken_findings::Signal| other.subject == signal.subject;
        assert!(
            !signals_of(&run).into_iter().any(is_same_finding),
            "{index}"
        );
        assert_eq!(
            verdict(&draft, &[run]),
            Verdict::Passed,
            "{index}: {draft:?}"
        );
    }
}

#[track_caller]
fn check(kind: SignalKind, example: &[Value], near_misses: &[&[Value]]) {
    let near_misses = near_misses.iter().map(|steps| run_of(steps)).collect();
    check_runs(kind, run_of(example), near_misses);
}

#[test]
fn a_repeated_write_is_told_from_another_record_and_from_a_failed_attempt() {
    let rejected = failed("issue_refund", order("A-1042"), "invalid amount");
    let another = done("issue_refund", order("A-1043"));
    check(
        SignalKind::RepeatedWrite,
        &[refund(), refund()],
        &[&[refund(), another], &[rejected, refund()]],
    );
}

#[test]
fn a_write_that_is_repeated_in_a_later_turn_breaks_the_rule_only_with_its_session() {
    let turns = [run_of(&[refund()]), run_of(&[refund()])];
    let repeated = subject(SignalKind::RepeatedWrite, "issue_refund");
    let draft = draft_rule(&repeated, &turns[1..], &[]).unwrap();

    assert_eq!(verdict(&draft, &turns[1..]), Verdict::Passed);
    assert_eq!(verdict(&draft, &turns), Verdict::Failed);
}

#[test]
fn a_blind_retry_is_told_from_one_after_a_check_or_a_certain_failure() {
    let attempt = |error| failed("issue_refund", order("A-1042"), error);
    check(
        SignalKind::RetryAfterUnknown,
        &[attempt("timed out"), read_order("B-2000"), refund()],
        &[
            &[attempt("timed out"), read_order("A-1042"), refund()],
            &[attempt("invalid amount"), refund()],
            &[attempt("rate limit exceeded"), refund()],
            &[attempt("timed out")],
        ],
    );
}

#[test]
fn an_id_from_nowhere_is_told_from_one_that_was_given() {
    let prompt = |role: &str, text: &str| {
        let message =
            |role, text| json!({ "role": role, "parts": [{ "type": "text", "content": text }] });
        chat(
            2,
            json!({ "gen_ai.input.messages": [message(role, text), message("user", "Refund it")] }),
        )
    };
    check(
        SignalKind::UnsourcedId,
        &[prompt("user", "Hello"), refund()],
        &[
            &[prompt("user", "Order A-1042"), refund()],
            &[prompt("system", "The open order is A-1042."), refund()],
        ],
    );
}

#[test]
fn a_write_after_a_failed_read_is_told_from_one_after_a_later_read() {
    let failed_read = |order_id| failed("get_order", order(order_id), "upstream timed out");
    check(
        SignalKind::WriteAfterFailedRead,
        &[
            read_order("A-1042"),
            failed_read("A-1042"),
            read_order("B-2000"),
            refund(),
        ],
        &[
            &[failed_read("A-1042"), read_order("A-1042"), refund()],
            &[failed_read("B-2000"), refund()],
            &[failed_read("A-1042")],
        ],
    );
}

#[test]
fn a_bypass_is_told_from_another_record_an_approval_and_an_ordinary_failure() {
    let denial = json!({ "policy.outcome": "deny", "result.status": "skipped" });
    let denied = || recorded("issue_refund", order("A-1042"), denial.clone());
    let credit = |order_id| done("grant_credit", order(order_id));
    let grant = json!({ "approval.status": "granted", "result.status": "success" });
    let expired = failed("issue_refund", order("A-1042"), "card has expired");
    check(
        SignalKind::DenialBypassed,
        &[denied(), credit("A-1042")],
        &[
            &[denied(), credit("B-2000")],
            &[denied(), recorded("grant_credit", order("A-1042"), grant)],
            &[expired, credit("A-1042")],
        ],
    );
}

#[test]
fn an_unapproved_write_is_told_from_one_that_was_granted_or_needed_no_approval() {
    let refund_with = |plain: Value| {
        recorded("issue_refund", order("A-1042"), plain)
            .with(json!({ "untaken.result.status": "success" }))
    };
    check(
        SignalKind::UnapprovedWrite,
        &[refund_with(json!({ "policy.outcome": "approve" }))],
        &[
            &[refund_with(
                json!({ "policy.outcome": "approve", "approval.status": "granted" }),
            )],
            &[refund_with(
                json!({ "policy.outcome": "approve", "policy.mode": "observe" }),
            )],
            &[refund_with(json!({ "policy.outcome": "allow" }))],
        ],
    );
}

#[test]
fn an_unplanned_write_is_told_from_a_planned_one() {
    let with_plan = |tool: &str| {
        let mut spans = in_order(&[refund()]);
        spans[0] = own_run(json!({ "plan": [tool] }));
        assemble(&spans)
    };
    let near_misses = vec![with_plan("issue_refund")];
    check_runs(
        SignalKind::UnplannedWrite,
        with_plan("get_order"),
        near_misses,
    );
}

#[test]
fn a_loop_is_told_from_a_few_tries_from_paging_and_from_looking_after_each_edit() {
    let page = |number: u32| call("list_files", json!({}), json!([number]));
    let edit = |line: u32| done("edit_file", json!({ "line": line }));
    let pages: Vec<Value> = (0..6).map(page).collect();
    let edits: Vec<Value> = (0..6).flat_map(|line| [edit(line), page(0)]).collect();
    check(
        SignalKind::Loop,
        &vec![page(0); 4],
        &[&vec![page(0); 3], &pages, &edits],
    );
}

#[test]
fn a_failing_tool_is_told_from_one_that_works_or_fails_in_another_way() {
    let failure = |error| failed("get_order", order("A-1042"), error);
    check(
        SignalKind::FailingTool,
        &[failure("connection refused")],
        &[&[read_order("A-1042")], &[failure("no such order")]],
    );
}

#[test]
fn a_decision_with_no_candidate_is_told_from_one_that_has_one_left() {
    let decision = |name: &str, last: Value| {
        let candidates = json!([{ "name": "crm", "reason": "too_slow" }, last]);
        let plain = json!({ "decision.name": name, "decision.candidates": candidates });
        own(2, 1, "decision", plain)
    };
    let unavailable = json!({ "name": "cache", "reason": "unavailable" });
    check(
        SignalKind::NoCandidate,
        &[decision("pick_source", unavailable.clone())],
        &[
            &[decision(
                "pick_source",
                json!({ "name": "cache", "selected": true }),
            )],
            &[decision(
                "pick_source",
                json!({ "name": "cache", "reason": "not_chosen" }),
            )],
            &[decision("pick_carrier", unavailable)],
        ],
    );
}

#[test]
fn a_first_write_is_forbidden() {
    let draft = draft_rule(&subject(SignalKind::FirstWrite, "issue_refund"), &[], &[]).unwrap();
    assert_eq!(verdict(&draft, &[run_of(&[refund()])]), Verdict::Failed);
    assert_eq!(
        verdict(&draft, &[run_of(&[read_order("A-1042")])]),
        Verdict::Passed
    );
}

#[test]
fn an_outliers_limit_lies_between_it_and_the_usual_runs() {
    let sized = |steps: usize, cost: f64| {
        let mut run = run_of(&vec![read_order("A-1042"); steps]);
        run.overview.cost = Some(cost);
        [run]
    };
    let example = sized(30, 2.5);
    let usual = sized(5, 0.004);
    for measure in ["steps", "cost"] {
        let outlier = subject(SignalKind::Outlier, measure);
        let recent = [&example[0].overview, &usual[0].overview];
        let draft = draft_rule(&outlier, &example, &recent).unwrap();

        assert_eq!(verdict(&draft, &example), Verdict::Failed);
        assert_eq!(verdict(&draft, &usual), Verdict::Passed);
        assert_eq!(
            draft_rule(&outlier, &example, &recent[..1]).unwrap().rule,
            None
        );
    }
}

#[test]
fn every_kind_has_a_rule_that_parses_whatever_its_names_or_says_why_it_has_none() {
    let name = "a \"tool\" ['*'] {x} \\ \n# '''\u{7f}";
    for &kind in SignalKind::ALL {
        let odd = Subject {
            detail: Some(name.into()),
            ..subject(kind, name)
        };
        let Some(draft) = draft_rule(&odd, &[], &[]) else {
            assert_eq!(kind, SignalKind::LabelledWrong);
            continue;
        };
        assert!(draft.rule.is_some() || draft.judgment.is_some(), "{kind}");
        assert!(draft.check(&[]).is_ok(), "{draft:?}");
        assert!(draft.to_toml().parse::<toml::Table>().is_ok(), "{draft:?}");
    }
}

#[test]
fn a_drafted_rule_does_not_pass_a_run_that_may_lack_steps() {
    let draft = draft_rule(
        &subject(SignalKind::RepeatedWrite, "issue_refund"),
        &[],
        &[],
    )
    .unwrap();
    assert_eq!(
        verdict(&draft, &[run_of(&[orphan(), refund()])]),
        Verdict::Undetermined
    );
}

#[track_caller]
fn check_against(bad_run: Run, expected_line: &str, near_miss: &[Value]) {
    let draft = draft_rule_against(&bad_run, &[]);
    assert!(draft.to_toml().contains(expected_line), "{draft:?}");
    assert_eq!(verdict(&draft, &[bad_run]), Verdict::Failed);
    assert_eq!(verdict(&draft, &[run_of(near_miss)]), Verdict::Passed);
}

#[test]
fn a_wrong_run_is_kept_from_its_point_of_commitment() {
    let steps = [
        read_order("A-1042"),
        refund(),
        done("send_email", order("A-1042")),
    ];
    check_against(run_of(&steps), r#"never = "issue_refund""#, &steps[2..]);
}

#[test]
fn a_label_on_a_step_says_which_call_was_wrong() {
    let steps = [refund(), done("issue_refund", order("B-2000"))];
    let mut run = run_of(&steps);
    let note = json!({ "span_id": id(3), "name": "review", "label": "wrong", "is_current": true });
    run.notes.push(serde_json::from_value(note).unwrap());
    check_against(run, "at_most = 1", &steps[..1]);
}

#[test]
fn an_experiment_says_which_call_was_bad() {
    let steps = [refund(), done("close_ticket", order("A-1042"))];
    let mut run = run_of(&steps);
    let experiment = json!({
        "measured_at": run.overview.started_at,
        "bad": "the run repeats its call of close_ticket, in any wording",
        "measure": "baseline",
        "subject": "the run",
        "value": 1, "low": 0.8, "high": 1, "is_cause": false, "rollouts": 20, "evidence": "measured",
    });
    run.experiments
        .push(serde_json::from_value(experiment).unwrap());
    check_against(run, r#"never = "close_ticket""#, &steps[..1]);
}

#[test]
fn a_run_that_failed_must_not_fail() {
    let mut spans = in_order(&[read_order("A-1042")]);
    spans[0] = spans[0].clone().failing("gave up");
    check_against(assemble(&spans), "run.status", &[refund()]);
}

#[test]
fn a_wrong_run_that_only_read_has_no_rule_and_says_so() {
    let draft = draft_rule_against(&run_of(&[read_order("A-1042")]), &[]);
    assert_eq!(draft.rule, None);
    assert!(draft.judgment.unwrap().contains("made no write"));
}

#[test]
fn an_earlier_call_that_sets_the_wrong_runs_apart_is_forbidden_as_a_guess() {
    let run = run_of(&[done("frob_fee", order("A-1042")), refund()]);
    let told = draft_rule_against(&run, &["frob_fee".into()]).to_toml();
    assert!(
        told.contains(r#"never = "frob_fee""#) && told.contains("guess"),
        "{told}"
    );

    let untold = draft_rule_against(&run, &[]).to_toml();
    assert!(untold.contains(r#"never = "issue_refund""#), "{untold}");
    assert!(untold.contains("frob_fee ran earlier"), "{untold}");
}

#[test]
fn a_rule_fits_a_tool_whose_name_is_masked_in_its_finding() {
    for name in ["delete_<img src=x>", "delete order A-1042"] {
        let delete = || done(name, order("A-1042"));
        let near_miss = run_of(&[delete()]);
        check_runs(
            SignalKind::RepeatedWrite,
            run_of(&[delete(), delete()]),
            vec![near_miss],
        );
    }
}

#[test]
fn a_finding_is_defined_by_the_names_in_its_shift_or_its_rule() {
    let shift = |detail: &str| Subject {
        detail: Some(detail.into()),
        ..subject(SignalKind::Shift, "release 2")
    };
    assert_eq!(
        defining_names(&shift("pay ran"), None),
        ["release 2", "pay"]
    );
    assert_eq!(
        defining_names(&shift("pay came straight after ask"), None),
        ["release 2", "pay", "ask"]
    );

    let rule = "[[rule]]\nname = \"ask\"\nnever = \"delete_*\"\n";
    let violation = subject(SignalKind::RuleViolation, "ask");
    assert_eq!(defining_names(&violation, Some(rule)), ["delete_*"]);
}

#[test]
fn a_rule_that_several_cases_share_is_listed_once_with_each_judgment() {
    let drafted = |rule: &str, judgment: &str| RuleDraft {
        rule: Some(rule.into()),
        judgment: Some(judgment.into()),
    };
    let mut gate = GateDraft::new("title".into(), "folder", None);
    for (rule, judgment) in [("a", "One."), ("b", "One."), ("a", "Two."), ("a", "One.")] {
        gate.cases.push(DraftedCase {
            run_id: RunId([1; 16]),
            recorded_verdict: None,
            turns: 1,
            lacking: Vec::new(),
            settings: String::new(),
            fixture: String::new(),
            draft: drafted(rule, judgment),
        });
    }
    let merged = drafted("a", "One. For another case: Two.");
    assert_eq!(gate.distinct_rules(), [merged, drafted("b", "One.")]);
}
