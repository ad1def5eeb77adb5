//! A password that has the shape of an id.

use serde_json::{Value, json};
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{Span, agent, chat, own, tool};

const PASSWORDS: [&str; 2] = ["QZ7781", "9fceb0d"];

/// Asserts that no row has the password in the spans that `spans_with` makes.
#[track_caller]
fn check_hidden(spans_with: impl Fn(&str) -> Vec<Value>) {
    for password in PASSWORDS {
        let mut spans = spans_with(password);
        spans.push(agent());
        let rows = format!("{:?}", assemble(&spans));
        assert!(!rows.contains(password), "{}", json!(spans));
    }
}

fn call(name: &str, arguments: Value) -> Value {
    tool(5, name, arguments, json!("ok"))
}

fn unlabelled(password: &str) -> Value {
    call("type", json!({ "typed": password }))
}

#[test]
fn a_password_is_hidden_under_any_key_that_says_so() {
    let keys = "pass new_pass temp_pass passkey passwords secrets creds totp psk api_keys apikeys
        secretkey clientsecret privatekey authtoken accesstoken master_key wifi_key hmac_key
        webhook_key app_key unlock_code door_code recovery_codes two_factor_code 2fa_code dbpasswd";
    for key in keys.split_whitespace() {
        check_hidden(|password| vec![call("act", json!({ key: password }))]);
    }
}

#[test]
fn a_password_is_hidden_beside_its_label() {
    for (label_key, label, key) in [
        ("label", "API key", "value"),
        ("selector", "input[type=password]", "value"),
        ("element", "Password field", "text"),
        ("Name", "DB_PASSWORD", "Value"),
    ] {
        check_hidden(|password| vec![call("fill", json!({ label_key: label, key: password }))]);
    }
}

#[test]
fn a_password_is_hidden_if_only_its_tool_names_it() {
    check_hidden(|password| vec![call("set_password", json!({ "new": password }))]);
    check_hidden(|password| vec![tool(2, "get_secret", json!({}), json!(password))]);
}

#[test]
fn a_password_that_a_text_labels_is_hidden_where_it_has_no_label() {
    for label in [
        "my password is ",
        "token: ",
        "mysql -p",
        "Das Passwort ist ",
    ] {
        check_hidden(|password| {
            let result = json!({ "note": format!("{label}{password}") });
            let rationale = json!({ "decision.rationale": format!("Tried {password} twice") });
            vec![
                tool(2, "read", json!({}), result),
                own(3, 1, "decision", rationale),
                unlabelled(password),
            ]
        });
    }
}

#[test]
fn a_label_counts_in_a_message_an_instruction_an_error_and_a_rationale() {
    let parts = |text: &str| json!([{ "type": "text", "content": text }]);
    let sources: [&dyn Fn(&str) -> Value; 4] = [
        &|text| {
            let messages = json!([{ "role": "user", "parts": parts(text) }]);
            chat(2, json!({ "gen_ai.input.messages": messages }))
        },
        &|text| chat(2, json!({ "gen_ai.system_instructions": parts(text) })),
        &|text| tool(2, "log_in", json!({}), Value::Null).failing(text),
        &|text| own(2, 1, "decision", json!({ "decision.rationale": text })),
    ];
    for source in sources {
        check_hidden(|password| {
            let text = format!("the password is {password}");
            vec![source(&text), unlabelled(password)]
        });
    }
}

#[test]
fn an_id_is_kept_near_talk_of_a_password() {
    let arguments = json!({
        "note": "the password is not working for ORD-7781",
        "order": "ORD-7781",
        "idempotency_key": "REQ-1187",
        "boarding_pass": "BP-2041",
        "field": { "label": "Order", "value": "ORD-7782" },
        "pass": 12,
    });
    let run = assemble(&[agent(), call("reset_password", arguments.clone())]);
    let stored: Value = serde_json::from_str(run.actions[0].args.as_deref().unwrap()).unwrap();
    for key in ["order", "idempotency_key", "boarding_pass", "pass"] {
        assert_eq!(stored[key], arguments[key]);
    }

    let run = assemble(&[agent(), call("fill", arguments)]);
    assert!(run.actions[0].args.as_deref().unwrap().contains("ORD-7782"));
}
