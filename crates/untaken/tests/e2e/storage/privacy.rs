//! Raw content lives in the encrypted payloads and nowhere else, and only the key opens them.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, event, span, tool};

use crate::harness::{
    Capture, EXAMPLE, Folder, assert_hidden, everything, files_under, items, text,
};

/// The personal data that the captures' scripts list, and parts of it that must not leak either.
fn personal_data(captures: &[Capture]) -> Vec<&str> {
    let mut secrets = vec![
        "Dana ",
        "Whitfield",
        "4242424242424242",
        "555-0143",
        "cus_8842QK",
        "user-5521",
    ];
    for capture in captures {
        match &capture.expected["pii"] {
            Value::Null => {}
            Value::Object(by_kind) => secrets.extend(by_kind.values().map(text)),
            listed => secrets.extend(items(listed).iter().map(text)),
        }
    }
    secrets
}

#[test]
fn no_captures_personal_data_is_readable_before_it_settles() {
    let captures = Capture::all();
    let folder = Folder::new();
    for capture in &captures {
        // The server is killed at once, so it leaves its batch unsettled.
        capture.post(&folder.serve());
    }

    assert!(!files_under(&folder.path("data/batches")).is_empty());
    assert_hidden(&everything(&folder, false), &personal_data(&captures));
}

#[test]
fn no_captures_personal_data_is_readable_after_it_settles() {
    let captures = Capture::all();
    let folder = Folder::new();
    let server = folder.serve();
    for capture in &captures {
        capture.post(&server);
    }
    server.signal_stop();
    server.wait();

    let secrets = personal_data(&captures);
    let on_disk = everything(&folder, false);
    assert!(
        on_disk.contains(r#"{"charge_id":"ch_3pqb94zdup","amount_cents":4900"#),
        "the scan must see through compression"
    );
    assert_hidden(&on_disk, &secrets);

    // In some captures the user approves the refund, and the holder of the key may read an approver.
    let with_tables = everything(&folder, true).replace("granted user-5521", "granted");
    assert_hidden(&with_tables, &secrets);
}

/// A run with secrets in attributes, keys, names, errors, events and JSON nested in text.
fn run_with_secrets_everywhere() -> Vec<Value> {
    let body = json!({ "auth": { "password": "hunter2-horse" }, "note": "ring Ada Byron" });
    let nested = json!({ "body": body.to_string() });
    let third_party = json!({
        "url.full": "https://crm.example/people?mail=ada@example.com",
        "http.request.header.authorization": "Bearer tok3nTok3n",
        "db.statement": "SELECT 1 WHERE surname = 'Lovelace'",
        "vendor.payload": nested,
        "user_id": "ada_byron_1815",
        "ada@example.com": 1,
        "http.route": "/people/{id}",
    });
    let person = json!({ "Zoë Müller": nested, "zip": 94103 });
    let email = json!({ "to": "ada@example.com", "text": "Dear Ada Byron" });
    let bounce = json!({ "exception.type": "BounceError", "exception.stacktrace": "at Ada Byron" });
    vec![
        agent().with(json!({ "user.id": "ada@example.com" })),
        span(2, 1, "GET /people/ada@example.com", third_party).failing("Ada Byron is not allowed"),
        tool(
            3,
            "get_person",
            json!({ "full_name": "Zoë Müller" }),
            person,
        ),
        tool(4, "send_email", email, json!("{'name': 'Ada Byron'}"))
            .failing("no mailbox ada@example.com")
            .set("events", event("exception", bounce)),
        span(5, 1, "greet Zoë Müller", json!({})),
        tool(6, "get_x", json!({}), json!({}))
            .with(json!({ "error.type": "No such user Ada Byron" })),
    ]
}

#[test]
fn secrets_are_hidden_wherever_they_are_put() {
    let folder = Folder::new();
    folder.import(&run_with_secrets_everywhere());

    let readable = everything(&folder, true);
    let secrets = [
        "hunter2",
        "byron",
        "ada@",
        "tok3n",
        "lovelace",
        "müller",
        ":94103",
        "crm.example",
    ];
    assert_hidden(&readable, &secrets);
    assert!(readable.contains("/people/{id}"));
    assert!(readable.contains("bounce"));
}

#[test]
fn approvers_and_principals_are_encrypted_and_read_with_the_key() {
    let names = ["billing-lead", "user:5521"];
    let folder = Folder::with_example();
    assert_hidden(&everything(&folder, false), &names);
    assert_eq!(
        folder.rows("SELECT name FROM actions WHERE approver = 'role:billing-lead'"),
        ["issue_refund"]
    );
    assert_eq!(folder.rows("SELECT principal FROM runs"), ["user:5521"]);

    std::fs::remove_file(folder.path("data/key")).unwrap();
    assert_hidden(&everything(&folder, true), &names);
    assert_hidden(&folder.run(&["show", "38b4"]).ok(), &names);
}

#[test]
fn payloads_open_only_with_the_key_which_may_be_kept_elsewhere() {
    let folder = Folder::new();
    let key_file = folder.path_argument("keys/untaken.key");
    let capture = "tests/captures/refund/pydantic-ai";
    folder
        .run(&["import", capture, "--key-file", &key_file])
        .ok();
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(std::fs::metadata(&key_file).unwrap().mode() & 0o777, 0o600);
    }
    let show_raw = |flags: &[&str]| folder.run(&[&["show", "93ea", "--raw"], flags].concat());

    let with_key = show_raw(&["--key-file", &key_file]).ok();
    assert!(with_key.contains("dana.whitfield@example.com"));

    let without_key = show_raw(&[]).fails(2, "key is missing");
    assert_eq!(without_key.stdout, "");
    folder
        .run(&["runs", "--find", "INV-20931"])
        .fails(2, "is missing");
    folder
        .run(&["import", EXAMPLE])
        .fails(2, "No new key is made over existing data");
    assert!(!folder.path("data/key").exists());

    let other_key = folder.write("another", format!("untaken-key-v1:{}", "ab".repeat(32)));
    show_raw(&["--key-file", &other_key])
        .fails(2, "is not the key that this store was written with");
}
