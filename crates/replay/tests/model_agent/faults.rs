//! An endpoint that fails, limits, and records that lack content.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;
use untaken_replay::model_agent::{Answers, CallLimits, PromptChange, ask_again};
use untaken_testkit::mock_model::{Answer, INPUT_TOKENS, ModelRequest, OUTPUT_TOKENS};
use untaken_testkit::spans::{agent, chat};

use crate::harness::{Bench, clerk, fixture_of, refund_spans};

fn bench(script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static) -> Bench {
    Bench::new(fixture_of(&refund_spans()), script)
}

fn ask_about_refund(
    bench: &Bench,
    limits: CallLimits,
    times: u32,
    on_progress: &(dyn Fn() + Sync),
) -> Answers {
    let recording = bench.prepare().unwrap().recording;
    let site = recording.consequential_model_call().unwrap();
    let exchange = recording.exchange(site).unwrap();
    let endpoint = bench.endpoint(limits);
    ask_again(
        &endpoint,
        &exchange,
        &PromptChange::default(),
        times,
        on_progress,
    )
    .unwrap()
}

#[test]
fn a_wrong_key_or_model_stops_at_the_first_call() {
    for (status, hint) in [
        (401, "OPENAI_API_KEY, which is not set"),
        (404, "--model-name"),
        (400, "--model-name"),
    ] {
        let bench = bench(move |_| Answer::error(status, "the provider's words"));
        let error = bench.error(json!({ "drop": ["faq.md"] }));
        assert!(
            error.contains("the provider's words") && error.contains(hint),
            "{error}"
        );
        assert_eq!(bench.model.requests().len(), 1);
    }
}

#[test]
fn a_wrong_second_model_stops_at_its_first_call() {
    let bench = bench(|request| match request.body["model"].as_str() {
        Some("smal") => Answer::error(404, "no such model"),
        _ => clerk(request),
    });
    assert!(
        bench
            .error(json!({ "model": "smal" }))
            .contains("no such model")
    );
    assert_eq!(
        bench.count_requests_with("smal") - bench.count_requests_with("small"),
        1
    );
}

#[test]
fn a_failed_or_refused_call_is_undecided() {
    for answer in [
        Answer::Refusal,
        Answer::CutShort,
        Answer::error(400, "too long"),
    ] {
        let bench = bench(move |request| match request.contains("90 days") {
            true => clerk(request),
            false if request.index == 0 => clerk(request),
            false => answer.clone(),
        });
        let measured = bench.compare(json!({ "drop": ["faq.md"] }));
        assert_eq!(measured.verdicts(), ["bad", "undecided"]);
    }
}

#[test]
fn retries_count_against_the_limit() {
    let mut bench = bench(|request| match request.index % 2 {
        0 => Answer::error(429, "slow down"),
        _ => clerk(request),
    });
    bench.max_calls = 9;
    let measured = bench.compare(json!({ "drop": ["faq.md"] }));
    assert_eq!(bench.model.requests().len(), 9);
    assert_eq!(measured.replay.cost.model_calls, 9);
    assert!(measured.why_undecided().contains("--model-calls"));
}

#[test]
fn no_call_begins_once_the_announced_tokens_are_used() {
    let bench = bench(clerk);
    let limits = CallLimits {
        tokens: 3 * (INPUT_TOKENS + OUTPUT_TOKENS),
        concurrency: 1,
        ..bench.limits()
    };
    let envelope = ask_about_refund(&bench, limits, 10, &|| {}).envelope;
    assert_eq!([envelope.decided(), envelope.undecided], [3, 7]);
}

#[test]
fn an_endpoint_that_goes_down_is_left_alone() {
    let bench = bench(|request| match request.index {
        0 => clerk(request),
        _ => Answer::error(401, "the key was revoked"),
    });
    let envelope = ask_about_refund(&bench, bench.limits(), 100, &|| {}).envelope;
    assert_eq!([envelope.decided(), envelope.undecided], [1, 99]);
    assert!(bench.model.requests().len() < 15);
}

#[test]
fn only_so_many_calls_are_under_way_at_once() {
    static UNDER_WAY: AtomicU32 = AtomicU32::new(0);
    static MOST: AtomicU32 = AtomicU32::new(0);
    let bench = bench(|request| {
        MOST.fetch_max(UNDER_WAY.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(20));
        UNDER_WAY.fetch_sub(1, SeqCst);
        clerk(request)
    });
    ask_about_refund(&bench, bench.limits(), 12, &|| {});
    assert!(MOST.load(SeqCst) <= 3);
}

#[test]
fn an_interrupt_keeps_what_was_measured() {
    let bench = bench(clerk);
    let limits = CallLimits {
        concurrency: 1,
        ..bench.limits()
    };
    let interrupted = limits.interrupted.clone();
    let tries = AtomicU32::new(0);
    let interrupt_after_five = || interrupted.store(tries.fetch_add(1, SeqCst) == 4, SeqCst);
    let envelope = ask_about_refund(&bench, limits, 100, &interrupt_after_five).envelope;
    assert_eq!([envelope.decided(), envelope.undecided], [5, 0]);
    assert_eq!(bench.model.requests().len(), 5);
}

#[test]
fn a_run_without_content_names_the_setting() {
    let spans = [agent(), chat(2, json!({ "gen_ai.request.model": "small" }))];
    let error = Bench::new(fixture_of(&spans), clerk).error(json!({}));
    assert!(error.contains("messages were not recorded"), "{error}");
    assert!(error.contains("CAPTURE_MESSAGE_CONTENT"), "{error}");
}

#[test]
fn a_fixture_without_prompts_says_to_make_it_again() {
    let mut bench = Bench::refund();
    bench.fixture.prompts = Default::default();
    assert!(bench.error(json!({})).contains("untaken fixture"));
}
