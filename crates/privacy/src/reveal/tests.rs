//! What a reader of the content sees, and what stays masked.

use std::time::{Duration, Instant};

use bumpalo::Bump;
use serde_json::json;

use super::*;

fn reveal(text: &str) -> String {
    Revealer::default().text(text.into()).unwrap()
}

#[test]
fn credentials_in_text_are_masked() {
    // Each credential is between the bars.
    let cases = [
        "use |sk-proj-abcdefghijklmnop1234| for it",
        "curl -H 'Authorization: Bearer |abc123def456ghi|' https://a.example",
        "My password is |hunter2|.",
        "My API key is |f00dfeed|, thanks",
        "**Password:** |hunter2|",
        "export DB_PASSWORD=|p4ss| && run",
        "postgres://app:|s3cr@t|@db.example/orders",
        "https://a.example/v1?q=1&access_token=|abc|&page=2",
        "https://a.example/f?key=|a1b2c3d4|&X-Amz-Signature=|0f0f0f0f|",
        r#"{"user": "ada", "password": "|two \"words\"|", "pin": |1234|}"#,
        r#"{"body": "{\"client_secret\": \"|abc|\", \"id\": 1}"}"#,
        r#""first\npassword: |hunter2|\nthird""#,
        "{'token': '|a1b2c3d4e5|'}",
        "|-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----| is mine",
    ];
    for case in cases {
        let mut expected = String::new();
        for (index, piece) in case.split('|').enumerate() {
            expected += if index % 2 == 0 {
                piece
            } else {
                CREDENTIAL_MASK
            };
        }
        assert_eq!(reveal(&case.replace('|', "")), expected);
        assert_eq!(reveal(&expected), expected);
    }
}

#[test]
fn other_text_is_given_as_sent() {
    let cases = [
        "Dana Whitfield, dana@example.com, +1-202-555-0143, https://a.example/o?id=7",
        "Your password is incorrect. The PIN is required. The secret is that it works.",
        "Try basic troubleshooting/diagnostics first",
        "def login(password: str): token = make_token(user); secret = env['X']",
        r#"{"token": "ETH", "next_page_token": "a1b2c3d4e5", "max_tokens": 400000}"#,
        r#"{"authorization": "approved", "zip_code": "94110", "key": "PROJ-1234"}"#,
        "the spin: 12345, pwd: /home/ada, naïve key: é",
    ];
    for case in cases {
        assert_eq!(reveal(case), case);
    }
}

#[test]
fn a_key_masks_its_value() {
    let sent = json!({
        "password": "open sesame",
        "cvv": 123,
        "password_is_set": true,
        "auth": { "user": "ada", "pass": "x9y8z7w6" },
        "authorization": { "id": "auth_123456", "amount": 123456, "status": "approved" },
        "headers": { "X-Api-Key": "abc", "Accept": "text/html" },
    });
    let expected = json!({
        "password": "<credential>",
        "cvv": "<credential>",
        "password_is_set": true,
        "auth": { "user": "ada", "pass": "<credential>" },
        "authorization": { "id": "auth_123456", "amount": 123456, "status": "approved" },
        "headers": { "X-Api-Key": "<credential>", "Accept": "text/html" },
    });
    let arena = Bump::new();
    let text = sent.to_string();
    let revealed = Revealer::default().value(Raw::from(&*text).json(&arena));
    assert_eq!(revealed, expected);
}

#[test]
fn a_credential_that_was_noticed_is_masked_without_its_label() {
    let arena = Bump::new();
    let mut revealer = Revealer::default();
    revealer.notice(Raw::from(r#"{"password": "tr0ub4dor", "secret": "order"}"#).json(&arena));
    let text = revealer.text("Try tr0ub4dor for the order".into());
    assert_eq!(text.unwrap(), "Try <credential> for the order");
}

#[test]
fn a_schema_keeps_the_description_of_a_password() {
    let arena = Bump::new();
    let schema = json!({ "properties": { "password": { "pattern": "^[a-z0-9]{8,}$" } } });
    let text = schema.to_string();
    let revealed = Revealer::default().schema(Raw::from(&*text).json(&arena));
    assert_eq!(revealed, schema);
}

#[test]
fn the_work_grows_no_faster_than_the_text() {
    for unit in [
        "token=",
        "pin:\"",
        "pin:\\",
        "key",
        "://a:",
        "-----BEGIN ",
        "plain words, ",
    ] {
        let text = unit.repeat((1 << 20) / unit.len());
        let start = Instant::now();
        reveal(&text);
        assert!(start.elapsed() < Duration::from_secs(60), "{unit}");
    }
}
