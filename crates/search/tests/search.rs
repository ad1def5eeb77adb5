//! What a search finds, and that the prefilter passes whatever it finds.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use untaken_codec::Bundle;
use untaken_conversation::{Block, Conversation, EntryBody};
use untaken_search::{InvalidQuery, Prefilter, TextQuery};
use untaken_testkit::import::{Import, repository};
use untaken_testkit::spans::{agent, chat, tool};

struct Searched {
    records: Bundle,
    conversation: Conversation,
}

impl Searched {
    fn all_in(import: &Import) -> Vec<Self> {
        let mut runs = Vec::new();
        for (records, conversation) in import.records().into_iter().zip(import.conversations()) {
            runs.push(Self {
                records,
                conversation,
            });
        }
        runs
    }

    fn of_steps(steps: &[Value]) -> Self {
        Self::all_in(Import::new().add_spans(&[agent()]).add_spans(steps)).remove(0)
    }

    fn of_message(text: &str) -> Self {
        Self::of_steps(&[model_call(2, &[("user", text)])])
    }

    /// The result is sent as exactly this text.
    fn of_result(text: &str) -> Self {
        Self::of_steps(&[tool(2, "look_up", json!({}), text.into())])
    }

    /// The snippet, with each match in brackets. It also checks that the prefilter agrees.
    #[track_caller]
    fn find(&self, words: &str) -> Option<String> {
        let query = TextQuery::parse(words).unwrap();
        let snippet = query.find_in(&self.conversation)?;
        assert!(
            Prefilter::new(&query).passes(&self.records),
            "the prefilter hides {words:?}"
        );

        let mut line = format!("{}: ", snippet.source.as_str());
        for part in snippet.parts {
            line += &if part.is_match {
                format!("[{}]", part.text)
            } else {
                part.text
            };
        }
        Some(line)
    }

    #[track_caller]
    fn check(&self, found: &[&str], not_found: &[&str]) {
        for words in found {
            assert!(self.find(words).is_some(), "{words:?} is not found");
        }
        for words in not_found {
            assert_eq!(self.find(words), None, "{words:?}");
        }
    }
}

fn model_call(number: u64, messages: &[(&str, &str)]) -> Value {
    let mut input = Vec::new();
    for (role, text) in messages {
        input.push(json!({ "role": role, "parts": [{ "type": "text", "content": text }] }));
    }
    let output =
        json!([{ "role": "assistant", "parts": [{ "type": "text", "content": "Noted" }] }]);
    chat(
        number,
        json!({ "gen_ai.input.messages": input, "gen_ai.output.messages": output }),
    )
}

#[test]
fn every_word_must_occur_but_they_may_be_in_different_places() {
    let run = Searched::of_steps(&[
        model_call(2, &[("user", "My parcel is late")]),
        tool(
            3,
            "track",
            json!({ "carrier": "Hermes" }),
            json!({ "depot": "Leipzig" }),
        ),
    ]);
    run.check(
        &["parcel", "leipzig parcel hermes noted"],
        &["parcel Dresden"],
    );
}

#[test]
fn a_word_matches_the_start_of_a_word_and_a_quoted_one_matches_all_of_it() {
    Searched::of_message("Cancelled for mia_li_3668, at location HAT136").check(
        &[
            "cancel",
            "\"cancelled\"",
            "li",
            "3668",
            "mia_li",
            "136",
            "hat136",
        ],
        &["\"cancel\"", "cat", "668"],
    );
}

#[test]
fn a_phrase_has_its_words_in_order_with_any_white_space_between() {
    Searched::of_message("I want a full\n  refund, please").check(
        &["\"full refund\"", "“full refund” want", "\"a full refund"],
        &["\"refund full\"", "\"want full\"", "\"full ref\""],
    );
}

#[test]
fn case_accents_and_equivalent_forms_do_not_matter() {
    let cases = [
        ("Café", "CAFE\u{301}"),
        ("Cafe\u{301}", "café"),
        ("Zoë", "zoe"),
        ("Straße", "STRASSE"),
        ("ΟΔΟΣ", "οδος"),
        ("İstanbul", "istanbul"),
        ("Vie\u{302}\u{323}t", "việt"),
        ("ﬁnal", "final"),
        ("ＡＢＣ１２", "abc12"),
        ("don’t", "don't"),
        ("re\u{ad}fund", "refund"),
        ("注文を返金してください", "返金"),
        ("\u{304b}\u{3099}", "が"),
        ("환불을", "\u{1112}\u{116a}\u{11ab}불"),
    ];
    for (said, searched) in cases {
        Searched::of_message(said).check(&[searched], &[]);
    }
    Searched::of_message("が 한").check(&[], &["か", "하"]);
}

#[test]
fn escapes_do_not_matter() {
    let cases = [
        (r#"{"name": "Ren\u00e9e"}"#, "renée"),
        (r#"{"body": "{\"name\": \"Ren\\u00E9e\"}"}"#, "renée"),
        (r#"{"name": "\u0052\u0065\u006e\u0061"}"#, "rena"),
        (r#"{"mood": "\ud83d\ude00"}"#, "😀"),
        (
            r#"{"note": "first\nsecond\tthird"}"#,
            "second \"first second third\"",
        ),
        (r#"{"url": "a\/b \u003cc\u003e \"d\""}"#, "a/b <c>"),
        (r"{'name': 'O\'Neil\xa0Ren\xe9e'}", "\"o'neil renée\""),
        (r#"It said {"note": "first\nRen\u00e9e"#, "renée"),
        (r"C:\new\table", r"new table C:\new"),
    ];
    for (sent, searched) in cases {
        Searched::of_result(sent).check(&[searched], &[]);
    }
}

#[test]
fn a_word_that_looks_like_an_escape_after_its_length_is_found() {
    Searched::of_result(&format!("{:<92}", "u1234")).check(&["u1234"], &[]);
}

#[test]
fn a_number_is_found_however_it_was_sent() {
    Searched::of_result(r#"{"a": 1.25e3, "b": 7.5E-4, "c": 149.50}"#)
        .check(&["1250", "0.00075", "149.5"], &["1251"]);
    Searched::of_steps(&[tool(2, "count", json!({}), json!(734_561))]).check(&["734561"], &[]);
}

#[test]
fn keys_and_other_plumbing_are_not_found() {
    let result = json!({ "status": "shipped", "nested": r#"{"warehouse": "north"}"#, "ok": true });
    let run = Searched::of_steps(&[
        model_call(2, &[("system", "Be polite"), ("user", "Hello")]),
        tool(3, "track", json!({ "carrier": "Hermes" }), result),
    ]);
    let plumbing = [
        "status",
        "warehouse",
        "carrier",
        "gen_ai",
        "role",
        "assistant",
        "track",
        "clerk",
        "true",
        "polite",
    ];
    run.check(&["shipped north"], &plumbing);
}

#[test]
fn a_masked_credential_is_not_found() {
    let key = ["sk-", "proj-Zq8vB2nLx4Tt7Kd9Wm3Rr6Yh1Uj5Pa0Cs"].concat();
    let run = Searched::of_steps(&[
        model_call(2, &[("user", &format!("My key is {key} okay"))]),
        tool(
            3,
            "log_in",
            json!({ "password": "hunter2hunter2" }),
            json!("welcome"),
        ),
    ]);
    run.check(
        &["okay welcome"],
        &[&key, "Zq8vB2", "hunter2", "okay hunter", "credential"],
    );
}

#[test]
fn a_word_that_crosses_the_end_of_a_repeated_history_is_found() {
    let history: String = (0..500_u64)
        .map(|turn| format!("{:x} ", turn * 2_654_435_761))
        .collect();
    let stem = "Donaudampfschifffahrtsgesellschaftskapitänsmützenabzeichen".repeat(2);
    for padding in 0..32 {
        let shared = format!("{history}{}{stem}", " ".repeat(padding));
        let run = Searched::of_steps(&[
            tool(2, "read", json!({}), format!("{shared}halter").into()),
            tool(3, "read", json!({}), format!("{shared}nadel").into()),
        ]);
        run.check(&[&format!("{stem}nadel")], &[]);
    }
}

#[test]
fn the_prefilter_rules_out_a_run_that_lacks_a_word() {
    let run = Searched::of_message("My parcel 48151 is late");
    for words in ["dresden", "parcel dresden", "返金", "962342"] {
        let prefilter = Prefilter::new(&TextQuery::parse(words).unwrap());
        assert!(!prefilter.passes(&run.records), "{words}");
    }
}

#[test]
fn the_snippet_is_one_short_line_from_the_passage_with_the_most_words() {
    let long = format!(
        "{}the Cafe\u{301}\n was closed{}",
        "and ".repeat(40),
        " so".repeat(90)
    );
    let run = Searched::of_steps(&[
        model_call(2, &[("user", "A café?")]),
        tool(3, "visit", json!({}), long.into()),
    ]);
    assert_eq!(run.find("café").unwrap(), "user: A [café]?");

    let snippet = run.find("closed café").unwrap();
    assert!(
        snippet.starts_with("result: …and and") && snippet.ends_with('…'),
        "{snippet}"
    );
    assert!(snippet.contains("the [Cafe\u{301}] was [closed] so") && snippet.len() < 230);
}

#[test]
fn a_query_needs_a_word_and_has_a_limit() {
    let cases = [
        (" \"\" ".into(), InvalidQuery::Empty),
        ("\u{301}".into(), InvalidQuery::Empty),
        ("a ".repeat(33), InvalidQuery::TooLong),
        ("a".repeat(1001), InvalidQuery::TooLong),
    ];
    for (text, error) in cases {
        assert_eq!(TextQuery::parse(&text).err(), Some(error));
    }
}

/// Some of the words of each text, from its start and its end, where a dialect would have changed it.
fn sample_words(value: &Value, words: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => {
            let all = || text.split_whitespace().filter(|word| word.len() < 60);
            words.extend(all().take(2).chain(all().rev().take(2)).map(String::from));
        }
        Value::Number(number) => _ = words.insert(number.to_string()),
        Value::Array(items) => {
            for item in items.iter().take(4) {
                sample_words(item, words);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                sample_words(field, words);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

fn words_of(conversation: &Conversation) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for entry in &conversation.entries {
        match &entry.body {
            EntryBody::Instructions { blocks }
            | EntryBody::User { blocks }
            | EntryBody::Reply { blocks } => {
                for block in blocks {
                    if let Block::Text { text } = block {
                        sample_words(&json!(text), &mut words);
                    }
                }
            }
            EntryBody::Call(call) => sample_words(&json!(call.arguments), &mut words),
            EntryBody::Result(result) => sample_words(&result.value, &mut words),
            EntryBody::Document(document) => sample_words(&json!(document.text), &mut words),
            EntryBody::Missing { .. } => {}
        }
    }
    words
}

/// Checks that the prefilter passes the words of each capture's conversations.
fn check_captures_in(groups: impl Iterator<Item = PathBuf>) {
    let mut run_count = 0;
    let mut hidden = Vec::new();
    for folder in groups.flat_map(|group| entries_of(&group)) {
        let mut import = Import::new();
        for file in entries_of(&folder).iter().filter(|path| path.is_file()) {
            import.try_add_content(std::fs::read(file).unwrap());
        }
        for run in Searched::all_in(&import) {
            run_count += 1;
            // A mask is our own text, and not the sender's.
            for word in words_of(&run.conversation)
                .iter()
                .filter(|word| !word.contains('<'))
            {
                if let Ok(query) = TextQuery::parse(word)
                    && !Prefilter::new(&query).passes(&run.records)
                {
                    hidden.push(format!("{}: {word}", folder.display()));
                }
            }
        }
    }
    assert!(run_count > 0);
    assert!(hidden.is_empty(), "{hidden:#?}");
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_prefilter_passes_the_words_of_every_capture() {
    let groups = ["refund", "decisions", "more"].into_iter();
    check_captures_in(groups.map(|group| repository("tests/captures").join(group)));
}

mod reference {
    use super::*;

    #[test]
    #[ignore = "needs UNTAKEN_REFERENCE_DATA"]
    fn the_prefilter_passes_the_words_of_every_capture() {
        let data = std::env::var("UNTAKEN_REFERENCE_DATA").unwrap();
        let groups = ["captures-decisions", "captures-more"].into_iter();
        check_captures_in(groups.map(|group| Path::new(&data).join(group)));
    }
}

#[test]
fn a_result_is_searched_as_it_was_sent() {
    let sent =
        r#"{"price": 24.50, "state": "held", "state": "paid", "n": 98765432109876543210987}"#;
    Searched::of_result(sent).check(
        &["24.50", "held", "paid", "98765432109876543210987"],
        &["price"],
    );
}
