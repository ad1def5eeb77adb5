//! Files of no known form.

use crate::helpers::{import_damaged, sample};

#[test]
fn one_message_says_what_the_file_seems_to_be_and_what_is_read() {
    let json_lines = "{\"event\": 1, \"dana@example.com\": 2, \"at\": 3}\n".repeat(500);
    let cases: [(&[u8], &str); 12] = [
        (b"id,name,messages\n1,\"role\",\"messages\"\n", "CSV"),
        (b"id;name\r\n1;a\r\n", "CSV"),
        (b"PK\x03\x04\x14\0", "a ZIP archive"),
        (b"SQLite format 3\0\x10\0", "a SQLite database"),
        (b"\n<!DOCTYPE html>\n<html>", "an HTML page"),
        (b"<?xml version=\"1.0\"?>", "XML"),
        (b"# Notes\n\nHello, world.\n", "text that is not JSON"),
        (b"[INFO] started\n[INFO] stopped\n", "text that is not JSON"),
        (b"\x7fELF\x02\x01\x01\0", "binary data"),
        (
            json_lines.as_bytes(),
            "JSON with keys such as `at`, `event`.",
        ),
        (
            b"[\n{\"a\": 1},\n{\"a\": 2}\n]",
            "JSON with keys such as `a`.",
        ),
        (
            b"{\"events\": [1], \"result\": null}",
            "JSON with keys such as `events`, `result`.",
        ),
    ];
    for (content, guess) in cases {
        let (runs, errors) = import_damaged(content);
        assert!(runs.is_empty(), "{guess}");
        assert_eq!(errors.len(), 1, "{errors:?}");
        assert!(
            errors[0].contains(&format!("it seems to be {guess}")),
            "{errors:?}"
        );
        assert!(errors[0].contains("Untaken reads OTLP"), "{errors:?}");
    }
}

#[test]
fn in_a_known_file_only_the_first_unknown_lines_are_listed() {
    let content = "{\"other\": 1}\n".repeat(50) + &sample("openai-agents.jsonl");
    let (runs, errors) = import_damaged(content);
    assert_eq!(runs.len(), 1);
    assert_eq!(errors.len(), 21);
    assert!(errors[20].starts_with("30 more line(s)"), "{errors:?}");
}
