//! The summaries of real runs can be understood, and name no customer.

use std::collections::BTreeSet;

use regex::bytes::Regex;
use serde_json::Value;

use super::{benchmark_file, read_transcripts, tool_calls};
use crate::harness::{Folder, items};

const BENCHMARKS: [&str; 4] = ["airline", "retail", "telecom-base", "telecom-tuned"];

/// The keys under which the benchmarks have a customer's name, id, email, street or birth date.
const PERSONAL_KEYS: [&str; 11] = [
    "first_name",
    "last_name",
    "full_name",
    "user_id",
    "customer_id",
    "email",
    "address1",
    "address2",
    "street",
    "dob",
    "date_of_birth",
];

/// The tools fill their messages with numbers and ids, all of which have a digit. Every other word
/// is their own.
fn template_words(message: &str) -> Vec<&str> {
    let is_value = |word: &&str| word.starts_with('<') || word.contains(char::is_numeric);
    message.split(' ').filter(|word| !is_value(word)).collect()
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn nine_errors_in_ten_keep_every_word_of_their_template() {
    for benchmark in ["airline", "retail", "telecom-tuned"] {
        let folder = Folder::new();
        folder.run(&["import", &benchmark_file(benchmark)]).ok();
        let failures = folder.sql(
            "SELECT session, error_message FROM actions JOIN runs USING (run_id) \
             WHERE actions.status = 'failed' ORDER BY position",
        );

        let mut total = 0;
        let mut understood = 0;
        for transcript in read_transcripts(benchmark) {
            let mut summaries = failures
                .iter()
                .filter(|row| row["session"] == transcript["id"]);
            for message in items(&transcript["messages"]) {
                let content = message["content"].as_str().unwrap_or_default();
                if message["role"] != "tool" || !content.starts_with("Error") {
                    continue;
                }
                let summary = summaries.next().unwrap()["error_message"]
                    .as_str()
                    .unwrap_or_default();
                assert!(!summary.contains(char::is_numeric), "{summary}");
                total += 1;
                understood += usize::from(template_words(summary) == template_words(content));
            }
        }
        println!("{benchmark}: {understood} of {total} errors keep their template");
        assert_eq!(total, failures.len());
        assert!(total > 0 && understood * 10 >= total * 9, "{benchmark}");
    }
}

fn add_personal_values(value: &Value, values: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        add_personal_values(item, values);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        if PERSONAL_KEYS.contains(&key.as_str())
            && let Some(text) = field.as_str()
            && !text.is_empty()
        {
            values.insert(regex::escape(text));
        }
        add_personal_values(field, values);
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn no_table_has_a_customers_name_id_email_street_or_birth_date() {
    let folder = Folder::new();
    let mut values = BTreeSet::new();
    for benchmark in BENCHMARKS {
        folder.run(&["import", &benchmark_file(benchmark)]).ok();
        for transcript in read_transcripts(benchmark) {
            for message in items(&transcript["messages"]) {
                let arguments = tool_calls(message)
                    .iter()
                    .map(|call| &call["function"]["arguments"]);
                for json in arguments.chain([&message["content"]]) {
                    add_personal_values(
                        &json
                            .as_str()
                            .unwrap_or_default()
                            .parse()
                            .unwrap_or_default(),
                        &mut values,
                    );
                }
            }
        }
    }
    folder.run(&["maintain"]).ok();

    let mut rows = folder.dump();
    let cold_rows = folder.rows("SELECT * FROM cold_actions");
    assert!(
        !cold_rows.is_empty() && values.len() > 300,
        "{}",
        values.len()
    );
    rows.extend(cold_rows);
    println!("{} personal values, {} rows", values.len(), rows.len());

    let alternatives = Vec::from_iter(values).join("|");
    let any_value = Regex::new(&format!(
        "(?i-u)(?:^|[^a-z0-9])(?:{alternatives})(?:$|[^a-z0-9])"
    ));
    let any_value = any_value.unwrap();
    for row in &rows {
        // Miami's airport has the same letters as one customer's first name.
        let row = row.replace("MIA", "airport");
        assert!(!any_value.is_match(row.as_bytes()), "{row}");
    }
}
