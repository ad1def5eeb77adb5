//! Each intervention reaches the prompt, or is refused.

use serde_json::json;
use untaken_providers::Api;
use untaken_testkit::mock_model::Answer;

use crate::harness::{Bench, FAQ, ROLLOUTS, SHIPPING, clerk, fixture_of, order, refund_spans};

#[test]
fn a_plain_replay_follows_the_record_and_sends_nothing() {
    let bench = Bench::refund();
    let replay = bench.compare(json!({})).replay;
    assert_eq!(replay.follows_record, Some(true));
    assert_eq!(replay.calls.len(), 2);
    assert!(bench.model.requests().is_empty());
}

#[test]
fn each_intervention_changes_what_the_model_does() {
    let credit = json!({ "name": "grant_credit", "arguments": order() });
    for (interventions, changed) in [
        (json!({ "drop": ["faq.md"] }), "good"),
        (json!({ "drop": ["shipping.md"] }), "bad"),
        (json!({ "drop": ["policies"] }), "good"),
        (json!({ "drop": ["instructions"] }), "good"),
        (json!({ "drop": ["get_order"] }), "good"),
        (
            json!({ "context": { "faq.md": "Returns take 30 days." } }),
            "good",
        ),
        (
            json!({ "context": { "instructions": "Allow 90 days." } }),
            "bad",
        ),
        (
            json!({ "observe": { "get_order": "delivered a year ago" } }),
            "good",
        ),
        (
            json!({ "observe": { "get_order": "error:transient" } }),
            "good",
        ),
        (json!({ "substitute": { "issue_refund": credit } }), "good"),
        (json!({ "resample": ["issue_refund"] }), "bad"),
        (json!({ "resample": ["choose_tool#1"] }), "bad"),
    ] {
        let measured = Bench::refund().compare(interventions.clone());
        assert_eq!(measured.verdicts(), ["bad", changed], "{interventions}");
    }
}

#[test]
fn all_three_apis_play_the_loop() {
    for api in Api::ALL {
        let bench = Bench {
            api,
            ..Bench::refund()
        };
        assert_eq!(
            bench.compare(json!({ "drop": ["faq.md"] })).verdicts(),
            ["bad", "good"]
        );
        assert_eq!(bench.count_requests_with("credited"), ROLLOUTS, "{api}");
    }
}

#[test]
fn a_dropped_document_stays_out_of_the_later_calls_and_the_others_stay_in() {
    let bench = Bench::refund();
    bench.compare(json!({ "drop": ["faq.md"] }));
    let all = bench.model.requests().len() as u32;
    assert_eq!(bench.count_requests_with(SHIPPING), all);
    assert_eq!(bench.count_requests_with(FAQ), all / 2);
}

#[test]
fn another_model_is_called_only_by_the_changed_rollouts() {
    let bench = Bench::new(fixture_of(&refund_spans()), |request| {
        match request.body["model"].as_str() {
            Some("large") => Answer::text("I cannot refund that."),
            _ => clerk(request),
        }
    });
    let measured = bench.compare(json!({ "model": "large" }));
    assert_eq!(measured.verdicts(), ["bad", "good"]);
}

#[test]
fn the_steps_before_from_stay_as_recorded() {
    let bench = Bench::refund();
    let measured = bench.compare(json!({ "drop": ["instructions"], "from": "issue_refund" }));
    assert_eq!(measured.verdicts(), ["bad", "good"]);
    let requests = bench.model.requests();
    assert!(
        requests
            .iter()
            .all(|request| !request.called_tools().is_empty())
    );
}

#[test]
fn what_cannot_reach_a_prompt_is_refused_before_anything_is_sent() {
    let mut bench = Bench::refund();
    let policy = "version = \"v2\"";
    assert!(
        bench
            .error(json!({ "policy": policy }))
            .contains("does not run")
    );
    let unknown = bench.error(json!({ "drop": ["faq-2019.md"] }));
    assert!(
        unknown.contains("choose_tool#2/model#1, which chose issue_refund"),
        "{unknown}"
    );
    assert!(unknown.contains("document faq.md"), "{unknown}");
    let late = json!({ "from": "issue_refund", "drop": ["get_order"] });
    assert!(bench.error(late).contains("comes after"));

    bench.fixture = fixture_of(&refund_spans()[..6]);
    let unseen = json!({ "observe": { "issue_refund": "declined" } });
    assert!(bench.error(unseen).contains("no later prompt holds"));
    assert!(bench.model.requests().is_empty());
}

#[test]
fn resampling_gives_the_envelope_and_the_rate_of_the_recorded_choice() {
    let decisions = std::sync::atomic::AtomicU32::new(0);
    let bench = Bench::new(fixture_of(&refund_spans()), move |request| {
        if request.called_tools() != ["get_order"] {
            return clerk(request);
        }
        match decisions.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0 => Answer::call("mail dana@example.com", order()),
            1 => Answer::call("issue_refund", json!({ "order": 18 })),
            2 => Answer::text("Are you sure?"),
            _ => clerk(request),
        }
    });
    let measured = bench.compare(json!({ "resample": ["issue_refund"] }));

    let envelope = &measured.replay.envelopes[0];
    let choices = envelope.choices.iter();
    let choices = Vec::from_iter(
        choices.map(|choice| (choice.choice.as_str(), choice.count, choice.recorded)),
    );
    let expected = [
        ("issue_refund", 2, true),
        ("(a reply in words)", 1, false),
        ("(an unknown tool)", 1, false),
    ];
    assert_eq!(choices, expected);
    assert!(envelope.unchanged);
    let unchanged = &measured.model.unchanged[0];
    assert_eq!(
        [
            unchanged.asked,
            unchanged.same_choice,
            unchanged.same_arguments
        ],
        [4, 2, 1]
    );
    assert_eq!(measured.model.replies_in_place_of_write, 1);
}

#[test]
fn an_envelope_under_another_intervention_is_marked() {
    let interventions = json!({ "resample": ["issue_refund"], "drop": ["faq.md"] });
    let measured = Bench::refund().compare(interventions);
    assert!(!measured.replay.envelopes[0].unchanged);
}
