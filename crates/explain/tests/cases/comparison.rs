//! Which runs are compared with which, and what counts as one piece of evidence.

use untaken_model::{Note, Run, Sampled, Status};
use untaken_reports::explanation::ExplanationConclusion;

use crate::factors::{commit, many, retrieve, titles};
use crate::runs::{call, explain, label_if};

/// Sessions of three turns. `build` is given the session's number and the turn's.
fn sessions(count: usize, build: impl Fn(&mut Run, usize, usize)) -> Vec<Run> {
    many(3 * count, |run, number| {
        run.overview.session = Some(format!("chat-{}", number / 3).into());
        call(run, &format!("step_{}", number % 3));
        build(run, number / 3, number % 3);
    })
}

fn score(run: &mut Run, score: f64) {
    run.notes.push(Note {
        span_id: None,
        noted_at: None,
        name: "tone".into(),
        label: None,
        score: Some(score),
        text: None,
        noted_by: None,
        is_current: true,
        fingerprint: None,
    });
}

#[test]
fn an_empty_selection_and_a_full_one_are_said_to_be_so() {
    let runs = many(10, |_, _| {});
    let conclusion = |selector| explain(selector, &runs).conclusion;
    assert_eq!(
        conclusion("labels=wrong"),
        ExplanationConclusion::NoneSelected
    );
    assert_eq!(
        conclusion("workflow=support"),
        ExplanationConclusion::NothingToCompare
    );
}

#[test]
fn a_cause_in_an_earlier_turn_is_found() {
    let runs = sessions(100, |run, session, turn| {
        if session < 30 && turn == session % 2 {
            retrieve(run, "faq.md");
        }
        label_if(run, session < 20 && turn == 2);
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(
        titles(&explanation),
        ["the document faq.md was retrieved, in this turn or an earlier one"]
    );
    let others = explanation.factors[0].others;
    assert_eq!([others.count, others.of], [10, 80]);
}

#[test]
fn the_place_of_the_labelled_turn_is_no_explanation() {
    let runs = sessions(100, |run, session, turn| {
        label_if(run, session < 30 && turn == 2);
    });
    assert_eq!(titles(&explain("labels=wrong", &runs)), [""; 0]);
}

#[test]
fn labelled_sessions_are_counted_as_sessions() {
    let runs = sessions(100, |run, session, turn| {
        if session < 30 && turn == session % 3 {
            retrieve(run, "faq.md");
        }
        label_if(run, session < 20);
    });
    let explanation = explain("labels=wrong", &runs);
    let factor = &explanation.factors[0];
    assert!(explanation.counts_sessions);
    assert_eq!([factor.selected.count, factor.selected.of], [20, 20]);
    assert_eq!([factor.others.count, factor.others.of], [10, 80]);
}

#[test]
fn one_long_session_is_one_piece_of_evidence() {
    let runs = many(400, |run, number| {
        if number < 200 {
            run.overview.session = Some("long".into());
            retrieve(run, "faq.md");
        }
        label_if(run, (number < 200 && number % 2 == 0) || number % 10 == 0);
    });
    assert_eq!(titles(&explain("labels=wrong", &runs)), [""; 0]);
}

#[test]
fn a_paused_run_and_its_continuation_are_one_turn() {
    let runs = sessions(100, |run, session, turn| {
        if turn == 0 {
            run.overview.interrupted = true;
            run.overview.status = Status::AwaitingApproval;
            retrieve(run, if session < 30 { "faq.md" } else { "new.md" });
        } else if turn == 1 {
            commit(run, "issue_refund");
            label_if(run, session < 20);
        }
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation), ["the document faq.md was retrieved"]);
}

#[test]
fn a_workflows_own_tools_are_no_explanation() {
    let runs = many(600, |run, number| {
        let workflow = ["billing", "support", "sales"][number / 200];
        run.overview.workflow = Some(workflow.into());
        call(run, &format!("{workflow}_tool"));
        label_if(run, number < 100 || (200..210).contains(&number));
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation), [""; 0]);
    assert_eq!(explanation.others.runs, 290);
}

#[test]
fn a_low_score_is_compared_only_with_other_scores() {
    // The evaluator sees only the runs that reply.
    let runs = many(400, |run, number| {
        if number < 100 {
            call(run, "reply");
            score(run, if number < 30 { 0.1 } else { 0.9 });
        }
    });
    let explanation = explain("score.tone<0.5", &runs);
    assert_eq!(titles(&explanation), [""; 0]);
    assert_eq!(explanation.others.runs, 70);
}

#[test]
fn a_kept_run_counts_for_those_that_were_sampled_out() {
    // A tenth of all runs write, wrong or not. A tenth of the unlabelled readers is kept.
    let runs = many(1480, |run, number| {
        let is_wrong = number < 400;
        let writes = number < 40 || (400..970).contains(&number);
        call(run, if writes { "write" } else { "read" });
        label_if(run, is_wrong);
        if !is_wrong && !writes {
            run.overview.sampling = Some(Sampled::Share);
            run.overview.weight = Some(10.0);
        }
    });
    assert_eq!(titles(&explain("labels=wrong", &runs)), [""; 0]);
}

#[test]
fn a_large_store_is_sampled_and_keeps_every_selected_session() {
    let runs = many(125_000, |run, number| {
        if number % 100 == 0 {
            call(run, "guess");
        }
        label_if(run, number % 2500 == 0);
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation), ["guess was called"]);
    assert_eq!(explanation.selected.runs, 50);
    assert!((59_000..61_000).contains(&explanation.others.runs));
    assert!(explanation.limits[0].contains("of 124,950 others"));
}

#[test]
fn of_two_documents_that_come_together_the_one_that_other_turns_lack_leads() {
    let runs = sessions(100, |run, session, turn| {
        if turn != 1 || session < 30 {
            retrieve(run, "a_policy.md");
        }
        if turn == 1 && session < 30 {
            retrieve(run, "faq.md");
        }
        label_if(run, session < 20 && turn == 1);
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation), ["the document faq.md was retrieved"]);
    let command = explanation.factors[0].command.as_ref().unwrap();
    assert!(command.contains("--drop faq.md"));
}

#[test]
fn blame_is_left_to_choose_between_two_documents_that_never_part() {
    let runs = many(100, |run, number| {
        if number < 30 {
            retrieve(run, "a_policy.md");
            retrieve(run, "faq.md");
        }
        commit(run, "issue_refund");
        label_if(run, number < 20);
    });
    let explanation = explain("labels=wrong", &runs);
    let command = explanation.factors[0].command.as_ref().unwrap();
    assert!(command.starts_with("untaken blame"));
}

#[test]
fn a_label_on_the_last_turn_leads_to_the_turn_that_committed() {
    let runs = sessions(100, |run, session, turn| {
        if turn == 1 {
            retrieve(run, if session < 30 { "faq.md" } else { "new.md" });
            commit(run, "issue_refund");
        }
        label_if(run, session < 20 && turn == 2);
    });
    let test = explain("labels=wrong", &runs).factors.remove(0).test;
    let committing_run = runs[3 * 19 + 1].run_id.to_string();
    assert_eq!(test.unwrap().arguments, ["blame", &committing_run]);
}

#[test]
fn an_empty_selection_names_the_nearest_values() {
    let runs = many(10, |run, number| {
        crate::runs::call(run, "waive_fee");
        label_if(run, number == 0);
    });
    let limits = |selector| explain(selector, &runs).limits;
    assert_eq!(
        limits("labels=wrnog"),
        ["No run has `labels=wrnog`. Did you mean `labels=wrong`?"]
    );
    assert_eq!(
        limits("labels=wrong,action=waive_fe"),
        ["No run has `action=waive_fe`. Did you mean `action=waive_fee`?"]
    );
    assert_eq!(
        limits("workflow=x"),
        ["No run has `workflow=x`. Its values include `support`."]
    );
}

#[test]
fn a_listed_factor_is_not_also_said_to_follow_length() {
    // Long sessions go wrong more often, and most of them read the document in their first turn.
    // Only in the last turn does it do harm.
    let runs = sessions(1000, |run, session, turn| {
        let is_long = session < 500;
        let is_misled = session < 30;
        if turn == 0 && is_long {
            for _step in 0..4 {
                call(run, "step_0");
            }
        }
        let reads_first = if is_long {
            session < 400
        } else {
            session >= 950
        };
        if (turn == 0 && reads_first) || (turn == 2 && is_misled) {
            retrieve(run, "faq.md");
        }
        let is_unlucky = session % if is_long { 3 } else { 25 } == 0;
        label_if(run, turn == 2 && (is_misled || is_unlucky));
    });
    let explanation = explain("labels=wrong", &runs);
    assert_eq!(titles(&explanation)[0], "the document faq.md was retrieved");
    let limits = explanation.limits.concat();
    assert!(!limits.contains("faq.md"), "{limits}");
}
