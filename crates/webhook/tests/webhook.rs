//! The messages, and what the client makes of each reply. The receiver is a mock on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use serde_json::{Value, json};
use untaken_findings::{Finding, FindingNews, WithdrawnFinding};
use untaken_model::{Tenant, Time};
use untaken_testkit::mock_model::{Answer, MockModel};
use untaken_webhook::{
    Cause, Message, Outcome, Pace, SecretSource, SigningKey, Webhook, WebhookConfig,
};

/// The bytes 0 to 23.
const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX";

fn finding(title: &str) -> Finding {
    let finding = json!({
        "id": "0123456789ab", "kind": "rule_violation", "subject": "a rule", "title": title,
        "state": "open", "runs": 2, "examples": [], "rank": "high", "trend": "new", "daily_runs": [],
        "first_seen": Time(0), "last_seen": Time(0),
    });
    serde_json::from_value(finding).unwrap()
}

fn with_message<T>(title: &str, use_message: impl FnOnce(&Message<'_>) -> T) -> T {
    use_message(&Message {
        tenant: &Tenant::default(),
        news: &FindingNews::Opened(finding(title)),
        noticed_at: Time(7),
    })
}

fn body(title: &str) -> Value {
    with_message(title, |message| message.body(None))
}

fn config(url: &str, secret: Option<&str>) -> WebhookConfig {
    WebhookConfig {
        url: SecretSource::Value(url.into()),
        secret: secret.map(|secret| SecretSource::Value(secret.into())),
        pages_url: None,
        ca_file: None,
    }
}

fn send(config: &WebhookConfig) -> Outcome {
    with_message("a title", |message| {
        Webhook::new(config).unwrap().send(message)
    })
}

fn reply(status: u16, headers: &[&str], body: &str) -> Answer {
    Answer::Http {
        status,
        headers: headers.iter().map(ToString::to_string).collect(),
        body: body.into(),
    }
}

fn outcome_of(answer: Answer) -> Outcome {
    let receiver = MockModel::start(move |_request| answer.clone());
    send(&config(&format!("{}/tokenword", receiver.url()), None))
}

#[test]
fn the_signature_is_that_of_the_specifications_own_library() {
    let signature =
        SigningKey::parse(SECRET)
            .unwrap()
            .sign("msg_1", 1_790_000_000, r#"{"text":"é"}"#);
    assert_eq!(signature, "v1,4H6/40D0PvY01RzJPbB7HVhjv+cmoBL/AEJwKMAfaHA=");
}

#[test]
fn a_request_has_a_stable_id_and_is_signed_if_there_is_a_secret() {
    let receiver = MockModel::start(|_request| reply(200, &[], "ok"));
    send(&config(&receiver.url(), Some(SECRET)));
    send(&config(&receiver.url(), None));

    let [signed, unsigned] = receiver.requests().try_into().unwrap();
    let id = &signed.headers["webhook-id"];
    let sent_at = signed.headers["webhook-timestamp"].parse().unwrap();
    let expected = SigningKey::parse(SECRET)
        .unwrap()
        .sign(id, sent_at, &signed.body.to_string());
    assert_eq!(signed.headers["webhook-signature"], expected);
    assert_eq!(signed.headers["content-type"], "application/json");
    assert_eq!(&unsigned.headers["webhook-id"], id);
    assert!(!unsigned.headers.contains_key("webhook-signature"));
}

#[test]
fn a_title_brings_no_mention_link_or_markup() {
    let title = "<!channel> @here <https://a.example|x> [x](b.example) *a* &lt;\n\u{202E}";
    let body = body(title);

    let text = body["text"].as_str().unwrap();
    for active in [
        "<",
        ">",
        "@here",
        "://",
        "a.example",
        "](",
        "\n",
        "\u{202E}",
    ] {
        assert!(!text.contains(active), "{active} in {text}");
    }
    assert_eq!(body["mrkdwn"], false);
    assert!(!body["blocks"].to_string().contains("mrkdwn"));
    let shown = "New finding: &lt;!channel&gt; @here &lt;https://a.example|x&gt; [x](b.example) *a* &amp;lt;  ";
    assert_eq!(
        body["blocks"][0]["text"],
        json!({ "type": "plain_text", "text": shown, "emoji": false })
    );
    assert_eq!(body["data"]["title"], title);
}

#[test]
fn a_long_title_stays_within_slacks_limit() {
    let body = body(&"&".repeat(10_000));
    assert!(
        body["blocks"][0]["text"]["text"]
            .as_str()
            .unwrap()
            .chars()
            .count()
            <= 3000
    );
}

#[test]
fn the_only_link_is_to_the_findings_page() {
    let body = with_message("a title", |message| {
        message.body(Some("https://pages.example"))
    });
    let link = "https://pages.example/findings/0123456789ab";
    assert_eq!(
        body["blocks"][2]["elements"][1]["text"],
        format!("<{link}|Open the finding>")
    );
    assert_eq!(body["data"]["url"], link);
}

#[test]
fn only_a_reply_about_the_message_itself_is_a_refusal() {
    let cases = [
        (reply(204, &[], ""), "accepted"),
        (
            reply(400, &[], "invalid_payload"),
            "refused: it answered 400 Bad Request: invalid_payload",
        ),
        (
            reply(410, &[], "channel_is_archived"),
            "failed: it answered 410 Gone: channel_is_archived",
        ),
        (
            reply(404, &[], "Cannot POST /v1/tokenword"),
            "failed: it answered 404 Not Found",
        ),
        (
            reply(401, &[], "tokenword"),
            "failed: it answered 401 Unauthorized",
        ),
        (
            reply(500, &[], ""),
            "failed: it answered 500 Internal Server Error",
        ),
        (
            Answer::HangUp,
            "failed: the connection failed: unexpected end of file",
        ),
    ];
    for (answer, expected) in cases {
        let described = match outcome_of(answer) {
            Outcome::Accepted => "accepted".into(),
            Outcome::Refused(cause) => format!("refused: {cause}"),
            Outcome::Failed { cause, .. } => format!("failed: {cause}"),
        };
        assert_eq!(described, expected);
    }
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = MockModel::start(|_request| reply(200, &[], "ok"));
    for status in [302, 307] {
        let outcome = outcome_of(reply(
            status,
            &[&format!("location: {}", elsewhere.url())],
            "",
        ));
        assert!(matches!(outcome, Outcome::Failed { .. }));
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn the_pause_doubles_up_to_a_minute_until_a_message_is_accepted() {
    let failed = Outcome::Failed {
        cause: Cause::Timeout,
        retry_after: None,
    };
    let mut pace = Pace::default();
    for seconds in [1, 2, 4, 8, 16, 32].into_iter().chain([60; 100]) {
        let share = pace.pause_after(&failed).as_secs_f64() / f64::from(seconds);
        assert!((1.0..=1.2).contains(&share));
    }
    assert_eq!(pace.pause_after(&Outcome::Accepted), Duration::from_secs(1));
    assert!(pace.pause_after(&failed) < Duration::from_secs(2));
}

#[test]
fn retry_after_is_honoured_for_up_to_an_hour() {
    for (header, seconds) in [("retry-after: 30", 30), ("retry-after: 999999", 3600)] {
        let outcome = outcome_of(reply(429, &[header], "rate_limited"));
        assert_eq!(
            Pace::default().pause_after(&outcome),
            Duration::from_secs(seconds)
        );
    }
}

#[test]
fn a_wrong_setting_is_refused_without_being_quoted() {
    let cases = [
        (config("hooks.example/tokenword", None), "must be a URL"),
        (
            config("ftp://hooks.example/tokenword", None),
            "must be a URL",
        ),
        (
            config("http://hooks.example/tokenword", None),
            "needs https:// or a secret",
        ),
        (
            config("https://hooks.example", Some("whsec_tokenword")),
            "24 random bytes",
        ),
        (
            WebhookConfig {
                url: SecretSource::Variable("tokenword".into()),
                ..config("", None)
            },
            "`webhook_env` names is not set",
        ),
        (
            WebhookConfig {
                pages_url: Some("https://pages.example/?token=tokenword".into()),
                ..config("https://hooks.example", None)
            },
            "`pages_url` must be",
        ),
    ];
    for (config, expected) in cases {
        let message = Webhook::new(&config).err().unwrap().to_string();
        assert!(
            message.contains(expected) && !message.contains("tokenword"),
            "{message}"
        );
    }
}

#[test]
fn a_withdrawal_names_its_finding_and_has_no_link_to_it() {
    let Finding { id, subject, .. } = finding("a title");
    let message = Message {
        tenant: &Tenant::default(),
        news: &FindingNews::Withdrawn(WithdrawnFinding::new(id, None, subject)),
        noticed_at: Time(7),
    };
    let body = message.body(Some("https://pages.example"));

    assert_eq!(body["type"], "finding.withdrawn");
    assert_eq!(body["data"]["id"], "0123456789ab");
    assert!(
        body["text"]
            .as_str()
            .unwrap()
            .starts_with("Withdrawn finding: ")
    );
    assert!(!body.to_string().contains("pages.example"));
    assert_ne!(
        message.id(),
        with_message("a title", |opening| opening.id())
    );
}
