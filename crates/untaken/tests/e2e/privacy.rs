//! Raw content lives in the encrypted archive and nowhere else.

use std::path::Path;

use arrow::util::pretty::pretty_format_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use crate::harness::{Capture, EXAMPLE, Folder, OF_SETTLING, files_under, items, text};
use crate::spans::*;

/// A file's bytes, with whatever in it is compressed or encoded opened up.
fn readable(file: &Path) -> String {
    let Ok(bytes) = std::fs::read(file) else {
        return String::new();
    };
    let mut all = String::from_utf8_lossy(&bytes).into_owned();
    // A server that is killed may leave half a file.
    if file.extension().is_some_and(|ending| ending == "parquet") && bytes.ends_with(b"PAR1") {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes.clone()))
            .unwrap()
            .build()
            .unwrap();
        all += &pretty_format_batches(&reader.map(Result::unwrap).collect::<Vec<_>>())
            .unwrap()
            .to_string();
    }
    for start in (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&[0x28, 0xb5, 0x2f, 0xfd])) {
        let frame = zstd::Decoder::with_buffer(&bytes[start..])
            .unwrap()
            .single_frame();
        all += &String::from_utf8_lossy(
            &untaken_ingest::read_capped(frame, 1 << 30).unwrap_or_default(),
        );
    }
    all
}

/// Everything that can be read without opening the payloads, in lower case.
pub(crate) fn everything(folder: &Folder, with_tables: bool) -> String {
    let files: String = files_under(&folder.path("data"))
        .iter()
        .map(|file| readable(file))
        .collect();
    let rest = || {
        OF_SETTLING
            .map(|name| folder.rows(&format!("SELECT * FROM {name}")))
            .concat()
    };
    let tables = if with_tables {
        [folder.dump(), rest()].concat().concat()
    } else {
        String::new()
    };
    (files + &tables + &readable(&folder.path("server.log"))).to_lowercase()
}

#[track_caller]
pub(crate) fn assert_hidden(everything: &str, secrets: &[&str]) {
    for secret in secrets {
        let found = everything.find(&secret.to_lowercase());
        let around = |at: usize| {
            &everything[everything.floor_char_boundary(at.saturating_sub(80))
                ..everything.ceil_char_boundary(at + 80)]
        };
        assert_eq!(found.map(around), None, "{secret} is readable");
    }
}

#[test]
fn no_captures_personal_data_is_readable_before_or_after_settling() {
    let (pending, settled) = (Folder::new(), Folder::new());
    let captures: Vec<_> = ["refund", "long", "agents", "approvals"]
        .into_iter()
        .flat_map(Capture::all_in)
        .collect();
    let mut secrets = vec![
        "Dana ",
        "Whitfield",
        "4242424242424242",
        "555-0143",
        "cus_8842QK",
        "user-5521",
    ];
    secrets.extend(
        captures
            .iter()
            .flat_map(|capture| items(&capture.expected["pii"]))
            .map(text),
    );
    let server = settled.serve();
    for capture in &captures {
        capture.post(&server);
        // Killed at once, this one leaves its batch unsettled.
        capture.post(&pending.serve());
    }
    server.signal_stop();
    server.wait();
    assert!(!files_under(&pending.path("data/batches")).is_empty());
    assert_hidden(&everything(&pending, false), &secrets);

    let on_disk = everything(&settled, false);
    assert!(
        on_disk.contains(r#"{"charge_id":"ch_3pqb94zdup","amount_cents":4900"#),
        "the scan must see through compression"
    );
    assert_hidden(&on_disk, &secrets);
    // In some captures the user approves the refund, and the holder of the key may read an approver.
    assert_hidden(
        &everything(&settled, true).replace("granted user-5521", "granted"),
        &secrets,
    );
}

#[test]
fn secrets_are_hidden_wherever_they_are_put() {
    let nested = json!({ "body": json!({ "auth": { "password": "hunter2-horse" }, "note": "ring Ada Byron" }).to_string() });
    let third_party = json!({
        "url.full": "https://crm.example/people?mail=ada@example.com", "http.request.header.authorization": "Bearer tok3nTok3n",
        "db.statement": "SELECT 1 WHERE surname = 'Lovelace'", "vendor.payload": nested, "user_id": "ada_byron_1815",
        "ada@example.com": 1, "http.route": "/people/{id}",
    });
    let folder = Folder::new();
    folder.import(&[
        agent().with(json!({ "user.id": "ada@example.com" })),
        span(2, 1, "GET /people/ada@example.com", third_party).failing("Ada Byron is not allowed"),
        tool(
            3,
            "get_person",
            json!({ "full_name": "Zo\u{eb} M\u{fc}ller" }),
            json!({ "Zoë Müller": nested, "zip": 94103 }),
        ),
        tool(
            4,
            "send_email",
            json!({ "to": "ada@example.com", "text": "Dear Ada Byron" }),
            json!("{'name': 'Ada Byron'}"),
        )
        .failing("no mailbox ada@example.com")
        .set(
            "events",
            event(
                "exception",
                json!({ "exception.type": "BounceError", "exception.stacktrace": "at Ada Byron" }),
            ),
        ),
        span(5, 1, "greet Zoë Müller", json!({})),
        tool(6, "get_x", json!({}), json!({}))
            .with(json!({ "error.type": "No such user Ada Byron" })),
    ]);
    let all = everything(&folder, true);
    assert_hidden(
        &all,
        &[
            "hunter2",
            "byron",
            "ada@",
            "tok3n",
            "lovelace",
            "müller",
            ":94103",
            "crm.example",
        ],
    );
    assert!(all.contains("/people/{id}") && all.contains("bounce"));
}

#[test]
fn approvers_and_principals_are_encrypted_and_read_with_the_key() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    assert_hidden(&everything(&folder, false), &["billing-lead", "user:5521"]);
    assert_eq!(
        folder.rows("SELECT name FROM actions WHERE approver = 'role:billing-lead'"),
        ["issue_refund"]
    );

    std::fs::remove_file(folder.path("data/key")).unwrap();
    assert_hidden(
        &(everything(&folder, true) + &folder.run(&["show", "38b4"]).ok()),
        &["billing-lead", "user:5521"],
    );
}

#[test]
fn payloads_open_only_with_the_key_which_may_be_kept_elsewhere() {
    let folder = Folder::new();
    let key = folder.path("keys/untaken.key").display().to_string();
    folder
        .run(&[
            "import",
            "tests/captures/refund/pydantic-ai",
            "--key-file",
            &key,
        ])
        .ok();
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(&key).unwrap()) & 0o777,
        0o600
    );
    assert!(
        folder
            .run(&["show", "93ea", "--raw", "--key-file", &key])
            .ok()
            .contains("dana.whitfield@example.com")
    );

    assert_eq!(
        folder
            .run(&["show", "93ea", "--raw"])
            .fails(2, "key is missing")
            .stdout,
        ""
    );
    folder
        .run(&["runs", "--find", "INV-20931"])
        .fails(2, "is missing");
    folder
        .run(&["import", EXAMPLE])
        .fails(2, "No new key is made over existing data");
    assert!(!folder.path("data/key").exists());

    let another = folder.write("another", format!("untaken-key-v1:{}", "ab".repeat(32)));
    folder
        .run(&["show", "93ea", "--raw", "--key-file", &another])
        .fails(2, "is not the key that this store was written with");
}

#[test]
fn values_in_a_tools_enum_are_kept_unless_the_mode_is_strict() {
    let schema = json!({ "properties": { "cabin": { "enum": ["economy", "business"] } } });
    let spans = [
        agent(),
        chat(
            2,
            json!({ "gen_ai.tool.definitions": [{ "name": "book", "parameters": schema }] }),
        ),
        tool(
            3,
            "book",
            json!({ "cabin": "economy", "fare": 420, "meal": "halal", "trip": "to the sea" }),
            json!({}),
        ),
    ];
    let kept = |config| {
        let folder = Folder::with_config(config);
        let args = folder
            .import(&spans)
            .rows("SELECT args FROM actions")
            .concat();
        (
            ["economy", ":420", "halal"].map(|value| args.contains(value)),
            folder.rows("SELECT entities FROM actions").concat(),
        )
    };
    assert_eq!(kept(""), ([true, true, false], "[]".into()));
    assert_eq!(
        kept("[privacy]\nstrict = true\nsafe = ['book.fare']").0,
        [false, true, false]
    );
    assert_eq!(
        kept("[privacy.entities]\njourney = ['trip']").1,
        r#"["journey:to the sea"]"#
    );
}
