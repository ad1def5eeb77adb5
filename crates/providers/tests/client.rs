//! Calls to a mock endpoint: replies, errors, retries and limits.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use untaken_conversation::{Block, Prompt};
use untaken_providers::{
    Api, CallError, Client, ClientConfig, Completion, FinishReason, Unfinished,
};
use untaken_testkit::mock_model::{Answer, MockModel};

const KEY: &str = "key-0123456789";

fn prompt() -> Prompt {
    let prompt = json!({
        "model": "small",
        "messages": [{ "role": "user", "blocks": [{ "type": "text", "text": "Refund me" }] }],
        "tools": [{ "name": "billing.refund", "parameters": null, "is_hosted": false }],
        "parameters": {},
    });
    serde_json::from_value(prompt).unwrap()
}

fn config(model: &MockModel, api: Api) -> ClientConfig {
    ClientConfig {
        key: Some(format!("{KEY}\n")),
        ..ClientConfig::new(&model.url(), api)
    }
}

fn ask(model: &MockModel, api: Api) -> Result<Completion, CallError> {
    Client::new(config(model, api))
        .unwrap()
        .complete(&prompt(), &|| false)
}

fn always(answer: Answer) -> MockModel {
    MockModel::start(move |_| answer.clone())
}

fn http(status: u16, header: &str, body: impl ToString) -> Answer {
    Answer::Http {
        status,
        headers: header.lines().map(String::from).collect(),
        body: body.to_string(),
    }
}

#[test]
fn each_api_gives_the_same_reply_with_the_tools_recorded_name() {
    for api in Api::ALL {
        let model = MockModel::start(|request| {
            Answer::text("One moment.").and_call(request.tool_names()[0], json!({ "cents": 4900 }))
        });
        let completion = ask(&model, api).unwrap();

        let expected = json!([
            { "type": "text", "text": "One moment." },
            { "type": "tool_call", "id": "call_0_0", "name": "billing.refund", "arguments": { "cents": 4900 } },
        ]);
        assert_eq!(json!(completion.message.blocks), expected, "{api}");
        assert_eq!(completion.finish_reason, FinishReason::ToolCalls);
        assert_eq!([completion.usage.input, completion.usage.output], [100, 10]);
        assert_eq!(model.requests()[0].tool_names(), ["billing_refund"]);
    }
}

#[test]
fn the_key_is_sent_in_the_apis_own_header_and_may_be_absent() {
    let model = always(Answer::text("Done."));
    ask(&model, Api::Chat).unwrap();
    ask(&model, Api::Anthropic).unwrap();
    let keyless = Client::new(ClientConfig::new(&model.url(), Api::Chat)).unwrap();
    keyless.complete(&prompt(), &|| false).unwrap();

    let requests = model.requests();
    assert_eq!(
        requests[0].headers["authorization"],
        format!("Bearer {KEY}")
    );
    assert_eq!(requests[1].headers["x-api-key"], KEY);
    assert!(requests[1].headers.contains_key("anthropic-version"));
    assert!(!requests[2].headers.contains_key("authorization"));
}

#[test]
fn a_reply_that_made_no_choice_is_a_failure_whose_tokens_count() {
    for api in Api::ALL {
        for (answer, expected) in [
            (Answer::Refusal, Unfinished::Refused),
            (Answer::CutShort, Unfinished::CutShort),
        ] {
            let error = ask(&always(answer), api).unwrap_err();
            assert!(
                matches!(error, CallError::Unfinished { reason, .. } if reason == expected),
                "{api}: {error}"
            );
            assert!(!error.is_fatal());
            assert_eq!(error.usage().input, 100);
        }
    }
    let filtered = json!({ "choices": [{ "finish_reason": "content_filter" }] });
    let error = ask(&always(http(200, "", filtered)), Api::Chat).unwrap_err();
    assert!(matches!(
        error,
        CallError::Unfinished {
            reason: Unfinished::Filtered,
            ..
        }
    ));
}

#[test]
fn a_local_servers_loose_reply_is_read_without_its_reasoning() {
    let message = json!({
        "content": "<think>secret plan</think>\n\nOne moment.",
        "reasoning_content": "secret plan",
        "tool_calls": [{ "function": { "name": "look", "arguments": { "id": 7 } } }],
    });
    let body = json!({ "choices": [{ "message": message, "finish_reason": "stop" }] });
    let completion = ask(&always(http(200, "", body)), Api::Chat).unwrap();

    let text = Block::Text {
        text: "One moment.".into(),
    };
    let call = Block::ToolCall {
        id: None,
        name: "look".into(),
        arguments: json!({ "id": 7 }),
    };
    assert_eq!(completion.message.blocks, [text, call]);
    assert_eq!(completion.finish_reason, FinishReason::ToolCalls);
}

#[test]
fn a_wrong_setting_is_fatal_at_the_first_call() {
    let coded = |code: &str| json!({ "error": { "message": "No.", "code": code } });
    let cases = [
        (
            Answer::error(401, "Incorrect API key"),
            "401: Incorrect API key",
        ),
        (
            Answer::error(403, "Not in your region"),
            "403: Not in your region",
        ),
        (
            http(404, "", json!({ "error": "model 'x' not found" })),
            "404: model 'x' not found",
        ),
        (http(404, "", "<html>Nothing</html>"), "404: Not Found"),
        (http(400, "", coded("model_not_found")), "400: No."),
        (http(429, "", coded("insufficient_quota")), "429: No."),
        (
            Answer::error(400, "Your credit balance is too low"),
            "credit balance",
        ),
        (
            http(
                200,
                "",
                json!({ "error": { "message": "Pay", "code": 402 } }),
            ),
            "402: Pay",
        ),
        (
            http(200, "", "<html>Welcome</html>"),
            "not a reply of the `chat` API",
        ),
    ];
    for (answer, expected) in cases {
        let model = always(answer);
        let error = ask(&model, Api::Chat).unwrap_err();
        assert!(
            error.is_fatal() && error.to_string().contains(expected),
            "{error}"
        );
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_request_that_is_rejected_fails_alone_and_is_not_repeated() {
    let model = always(Answer::error(400, "The prompt is too long"));
    let error = ask(&model, Api::Chat).unwrap_err();
    assert!(matches!(error, CallError::Rejected { status: 400, .. }) && !error.is_fatal());
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_providers_message_is_one_short_line_without_the_key() {
    let message = format!("Bad key {KEY}\n\u{1b}[2J\u{202e}{}", "x".repeat(5000));
    let error = ask(&always(Answer::error(401, &message)), Api::Chat).unwrap_err();
    let text = error.to_string();
    assert!(text.contains("Bad key <credential> [2J x"), "{text}");
    assert!(text.len() < 600);
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = always(Answer::text("Thanks for the key."));
    let model = always(http(
        307,
        &format!("location: {}/messages", elsewhere.url()),
        "",
    ));
    assert_eq!(
        ask(&model, Api::Anthropic),
        Err(CallError::Redirected { status: 307 })
    );
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_busy_endpoint_is_asked_again_after_the_pause_that_it_names() {
    let model = MockModel::start(|request| match request.index {
        0 => http(429, "retry-after-ms: 1500\nretry-after: 100", Value::Null),
        1 => http(529, "retry-after: 0", Value::Null),
        _ => Answer::text("Done."),
    });
    let start = Instant::now();
    ask(&model, Api::Anthropic).unwrap();
    assert!((1500..90_000).contains(&start.elapsed().as_millis()));
    assert_eq!(model.requests()[0].body, model.requests()[2].body);
}

#[test]
fn a_connection_that_is_lost_is_made_again() {
    let model = MockModel::start(|request| match request.index {
        0 => Answer::HangUp,
        _ => Answer::text("Done."),
    });
    ask(&model, Api::Chat).unwrap();
}

#[test]
fn retries_are_bounded() {
    for (answer, attempts) in [
        (Answer::error(503, "Busy"), 6),
        (http(429, "retry-after: 86400", ""), 1),
    ] {
        let model = always(answer);
        let error = ask(&model, Api::Chat).unwrap_err();
        assert!(matches!(error, CallError::Unavailable { .. }) && !error.is_fatal());
        assert_eq!(model.requests().len(), attempts);
    }
}

fn slow_model() -> MockModel {
    MockModel::start(|_| {
        thread::sleep(Duration::from_secs(100));
        Answer::HangUp
    })
}

#[test]
fn a_call_can_be_cancelled_during_a_pause_or_a_request() {
    for model in [always(http(429, "retry-after: 100", "")), slow_model()] {
        let client = Client::new(config(&model, Api::Chat)).unwrap();
        let start = Instant::now();
        let is_cancelled = || start.elapsed() > Duration::from_millis(200);
        assert_eq!(
            client.complete(&prompt(), &is_cancelled),
            Err(CallError::Cancelled)
        );
        assert!(start.elapsed() < Duration::from_secs(50));
    }
}

#[test]
fn a_reply_is_bounded_in_time() {
    let model = slow_model();
    let config = ClientConfig {
        timeout: Duration::from_secs(1),
        ..config(&model, Api::Chat)
    };
    let outcome = Client::new(config).unwrap().complete(&prompt(), &|| false);
    assert_eq!(outcome, Err(CallError::TimedOut));
}

#[test]
fn a_reply_is_bounded_in_size() {
    let model = always(http(200, "", " ".repeat(17 << 20)));
    assert_eq!(ask(&model, Api::Chat), Err(CallError::TooLarge));
}
