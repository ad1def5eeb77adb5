//! A result says what the tool sent.

use serde_json::{Value, json};
use untaken_conversation::EntryBody;
use untaken_testkit::spans::agent;

use crate::messages::{asks, conversation_of, executes, reply, result, turn, user};

/// The result's value when the tool's span has it, and when only a later prompt does.
fn values_of(sent: &str) -> [Value; 2] {
    let ask = user("look");
    let find = asks(&[("c1", "find", json!({}))]);
    let retold = turn(4, &[&ask, &find, &result("c1", sent)], &reply("done"));
    let executed = vec![
        agent(),
        turn(2, &[&ask], &find),
        executes(3, "c1", "find", json!({}), sent),
        retold.clone(),
    ];
    [executed, vec![agent(), retold]].map(|spans| {
        let mut values = Vec::new();
        for entry in conversation_of(&spans).entries {
            if let EntryBody::Result(result) = entry.body {
                values.push(result.value);
            }
        }
        assert_eq!(values.len(), 1, "{sent}");
        values.remove(0)
    })
}

#[test]
fn json_that_parsing_would_alter_stays_text() {
    for sent in [
        r#"{"price": 24.50}"#,
        r#"[{"k": 1, "k": 2}]"#,
        r#"{"n": 98765432109876543210987}"#,
    ] {
        assert_eq!(values_of(sent), [sent, sent]);
    }
}

#[test]
fn other_json_is_parsed() {
    let value = json!({ "at": "9:30 \"24.50\"", "sizes": [-2, 24.5, 3.0, true] });
    assert_eq!(values_of(&value.to_string()), [value.clone(), value]);
}

#[test]
fn a_credential_is_masked_in_json_that_parsing_would_alter() {
    for value in values_of(r#"{"price": 24.50, "password": "vq7Lm2xTz9"}"#) {
        assert!(!value.to_string().contains("vq7Lm2xTz9"), "{value}");
    }
}
